"""`armpy run` on WAV files."""

import io
import wave

import numpy as np
import pytest


def wav(frames, dtype=np.int16):
    frames, file = np.array(frames, dtype).reshape(len(frames), -1), io.BytesIO()
    with wave.open(file, "wb") as sound:
        sound.setparams((frames.shape[1], frames.itemsize, 8000, 0, "NONE", ""))
        sound.writeframes(frames.tobytes())
    return file.getvalue()


@pytest.mark.parametrize(
    ("shape", "traits", "frames", "expected", "note"),
    [
        ((2,), {}, [-32768, 16384], [-1, 0.5], ""),
        ((1, 2), {}, [[32767, 1], [-32768, -32768]], [0.5, -1], ""),
        ((2,), {}, [8192, 0, 5], [0.25, 0, 5 / 32768, 0], ", in 2 windows"),
        ((4,), {}, [8192, 8192], [0.25, 0.25, 0, 0], ", padded from 2 samples"),
        ((2,), {"signature": (-1,)}, [0, 0, 0, 8192], [0, 0, 0, 0.25], ""),
        ((2,), {"type": "int16"}, [-7, 300], [-7, 300], ""),
    ],
)
def test_a_sound_becomes_one_row_of_the_inputs_length(armpy, echo, write, shape, traits, frames, expected, note):
    report = armpy("run", echo(shape, **traits), write("a.wav", wav(frames)), "--json").json
    assert report["outputs"][0]["first"] == expected
    assert report["inputs"][0]["origin"] == f"a.wav, at 8000 Hz{note}"


@pytest.mark.parametrize("content", [b"", b"not a sound at all", wav([1, 2])[:30]])
def test_other_files_are_refused(armpy, echo, write, content):
    assert "a.wav is not a readable WAV, FLAC" in armpy("run", echo((2,)), write("a.wav", content)).failure()


@pytest.mark.parametrize(("shape", "type"), [((1, 4, 2), "float32"), ((1, 4), "qint8")])
def test_a_model_that_takes_features_is_not_given_samples(armpy, echo, write, shape, type):
    assert "give the features" in armpy("run", echo(shape, type), write("a.wav", wav([1, 2]))).failure()


def test_a_timeline_joins_neighbouring_windows_of_one_class(armpy, echo, write):
    sound = write("a.wav", wav([8192, 0] * 4000 + [0, 16384] * 2000))
    lines = [line.split() for line in armpy("run", echo((2,)), sound, "--rate", 8000).out.splitlines()]
    assert [line for line in lines if line.count("s") == 2] == [
        ["0.00", "s", "1.00", "s", "0", "0.25"],
        ["1.00", "s", "1.50", "s", "1", "0.5"],
    ]
