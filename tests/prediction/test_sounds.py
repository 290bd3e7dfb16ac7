"""A sound gives the same samples however it was saved, and all of it is scored."""

import numpy as np
import pytest
import soundfile

from armpy.prediction import Predictor, predict
from armpy.prediction.errors import InputError

AT_8000 = {"content": (4, "rate:I channels:I", {"rate": 8000, "channels": 1})}


def tone(rate):
    return 0.5 * np.sin(2 * np.pi * 440 * np.arange(rate // 2) / rate)


@pytest.mark.parametrize(
    ("suffix", "subtype", "rate", "tolerance"),
    [
        ("wav", "PCM_U8", 8000, 0.01),
        ("wav", "PCM_16", 48000, 1e-3),
        ("wav", "PCM_24", 44100, 1e-3),
        ("wav", "PCM_32", 4000, 1e-3),
        ("wav", "FLOAT", 16000, 1e-3),
        ("wav", "DOUBLE", 8000, 1e-6),
        ("flac", "PCM_24", 22050, 1e-3),
        ("ogg", "VORBIS", 44100, 0.05),
        ("opus", "OPUS", 48000, 0.05),
        ("mp3", "MPEG_LAYER_III", 44100, 0.05),
    ],
)
def test_any_format_is_mixed_and_resampled_to_the_models_rate(
    described, echo, tmp_path, suffix, subtype, rate, tolerance
):
    path = tmp_path / f"a.{suffix}"
    soundfile.write(path, np.outer(tone(rate), [1.5, 0.5]), rate, subtype, format="OGG" if suffix == "opus" else None)
    prediction = Predictor(described(echo((4000,)), [AT_8000]))(path)
    assert abs(prediction.arrays[0] - tone(8000))[400:-400].max() < tolerance
    assert prediction.report["notes"] == []


def test_a_tone_that_the_models_rate_cannot_hold_is_filtered_out(echo, tmp_path):
    soundfile.write(tmp_path / "a.wav", np.sin(np.arange(24000) * 2.0), 48000, "FLOAT")
    assert abs(Predictor(echo((4000,)).build(), rate=8000)(tmp_path / "a.wav").arrays[0][400:-400]).max() < 1e-3


def test_a_model_with_no_rate_says_so(echo, tmp_path):
    soundfile.write(tmp_path / "a.wav", tone(8000), 8000)
    with pytest.warns(UserWarning, match="kept its 8000 Hz; --rate"):
        predict(echo((4000,)).build(), tmp_path / "a.wav")


def test_a_long_recording_has_a_timeline_and_a_mean_over_its_time(m):
    m.op("MEAN", [m.op("MUL", [m.op("RESHAPE", [m.input((1, 100)), [100, 1]]), [1.0, -1.0]]), [0]])
    samples = np.repeat([-0.5, 0.5, 0.5, -1], 100)[:350]
    report = predict(m.build(), samples, rate=200, labels=["up", "down"])
    spans = [(row["start"], row["end"], row["label"]) for row in report["timeline"]]
    assert spans == [(0, 0.5, "down"), (0.5, 1, "up"), (1, 1.5, "up"), (1.5, 1.75, "down")]
    assert report["outputs"][0]["top"][0] == {"class": 0, "score": pytest.approx(0.25 / 3.5), "label": "up"}


def test_state_goes_from_window_to_window_and_not_from_sound_to_sound(m):
    m.op("RNN", [m.input((1, 2)), [[1.0, 1.0]], [[1.0]], [0.0], m.variable((1, 1))])
    predictor = Predictor(m.build(), rate=100)
    assert [predictor(np.full(6, 0.5)).arrays[0].ravel().tolist() for _ in range(2)] == [[1, 2, 3]] * 2


@pytest.mark.parametrize(("samples", "message"), [([], "has no samples"), ([0, np.nan], "not finite")])
def test_a_sound_with_nothing_to_hear_is_refused(echo, tmp_path, samples, message):
    soundfile.write(tmp_path / "a.wav", np.array(samples), 8000, "FLOAT")
    with pytest.raises(InputError, match=message):
        predict(echo((4,)).build(), tmp_path / "a.wav")


@pytest.mark.parametrize(("full_scale", "note"), [(1, None), (2**15, "16-bit"), (2**23, "24-bit"), (2**31, "32-bit")])
def test_integers_that_were_stored_as_floats_are_scaled(echo, tmp_path, full_scale, note):
    samples = np.linspace(-1, 0.5, 4000, dtype=np.float32)
    soundfile.write(tmp_path / "a.wav", samples * np.float32(full_scale), 8000, "FLOAT")
    prediction = Predictor(echo((4000,)).build(), rate=8000)(tmp_path / "a.wav")
    assert np.array_equal(prediction.arrays[0], samples)
    assert [note in each for each in prediction.report["notes"]] == [True] * bool(note)
