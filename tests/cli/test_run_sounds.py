"""`armpy run` on WAV files."""

import io
import wave
import zipfile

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
        ((2,), {}, [8192, 0, 5], [0.25, 0], ", cut from 3 samples"),
        ((4,), {}, [8192, 8192], [0.25, 0.25, 0, 0], ", padded from 2 samples"),
        ((2,), {"signature": (-1,)}, [0, 0, 0, 8192], [0, 0, 0, 0.25], ""),
        ((2,), {"type": "int16"}, [-7, 300], [-7, 300], ""),
    ],
)
def test_a_sound_becomes_one_row_of_the_inputs_length(armpy, echo, write, shape, traits, frames, expected, note):
    report = armpy("run", echo(shape, **traits), write("a.wav", wav(frames)), "--json").json
    assert report["outputs"][0]["first"] == expected
    assert report["inputs"][0]["origin"] == f"a.wav, at 8000 Hz{note}"


@pytest.mark.parametrize("content", [b"", b"not a sound at all", wav([1, 2])[:30], wav([1, 2])[:-1], wav([1], "u1")])
def test_other_files_are_refused(armpy, echo, write, content):
    assert "a.wav is not a WAV file of 16-bit PCM: " in armpy("run", echo((2,)), write("a.wav", content)).failure()


@pytest.mark.parametrize(("shape", "type"), [((1, 4, 2), "float32"), ((1, 4), "qint8")])
def test_a_model_that_takes_features_is_not_given_samples(armpy, echo, write, shape, type):
    assert "give the features" in armpy("run", echo(shape, type), write("a.wav", wav([1, 2]))).failure()


def test_yamnet_hears_speech(armpy, shared, write):
    model = shared / "models/zoo/yamnet_audio_classifier_with_metadata.tflite"
    labels = write("labels.txt", zipfile.Path(model, "yamnet_label_list.txt").read_bytes())
    report = armpy("run", model, shared / "data/speech/speech.wav", "--labels", labels, "--json").json
    assert report["outputs"][0]["top"][0]["label"] == "Speech"
