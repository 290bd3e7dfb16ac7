"""`armpy batch` on folders of pictures and sounds."""

import hashlib
import json
from pathlib import Path

import numpy as np
import pytest
import soundfile
from PIL import Image

FLAT = Image.new("RGB", (8, 8), (255, 255, 255))


@pytest.fixture
def batch(armpy, write, tmp_path, monkeypatch):
    (tmp_path / "in").mkdir()
    monkeypatch.chdir(tmp_path)
    return lambda model, *options: armpy("batch", write("m.tflite", model), "in", *options)


@pytest.fixture
def brightness(m):
    """Class 0 if the mean of its input is above 10."""
    m.op("MAXIMUM", [m.op("MUL", [m.op("MEAN", [m.input((1, 2, 2, 3)), [1, 2, 3]]), [1.0, 0.0]]), [-9.0, 10.0]])
    return m.build()


def records():
    return {record["file"]: record for record in map(json.loads, Path("results.jsonl").read_text().splitlines())}


def store_as_released(model, name, **report):
    """A record as version 0.1.0 wrote it with no options."""
    settings = "({}, Reading(normalize=None, mean=[], std=[], quantize=False), None, [5, 0.5, True], False)"
    status = Path("in", name).stat()
    job = hashlib.sha256(model + settings.encode()).hexdigest()[:16]
    record = {"job": job, "file": name, "stamp": [status.st_size, status.st_mtime_ns], **report}
    Path("results.jsonl").write_text(json.dumps(record) + "\n")
    return record


def test_it_takes_every_kind_of_picture_and_passes_over_sidecars(batch, brightness, write):
    pictures = [f"a.{ending}" for ending in ("JPG", "avif", "jfif", "tga", "webp")]
    for name in pictures:
        FLAT.save(f"in/{name}")
    for name in ("a.txt", "labels/a.txt", "classes.txt", "a.JPG.json", "a.xmp", "a.npy", "memo.mp3"):
        write(f"in/{name}", "0 0.5 0.5 0.1 0.1")
    write("in/pixels.txt", "1 " * 12)
    assert "6 done, 0 done earlier, 0 failed, 7 passed over: 3 .txt, " in batch(brightness).out
    assert list(records()) == [*pictures, "pixels.txt"]


def test_a_folder_with_nothing_for_the_model_says_what_it_has(batch, brightness, write):
    write("in/a.heic", "")
    assert "no file that suits the model's input, float32[1, 2, 2, 3]; it has 1 .heic" in batch(brightness).failure()


def test_a_guess_is_made_and_shown_once_for_the_job(batch, brightness):
    for number in range(9):
        FLAT.save(f"in/{number}.png")
    report = batch(brightness, "--json").json
    assert [rows[0]["class"] for rows in report["alternatives"].values()] == [1, 1, 1, 0]
    assert ["--normalize" in note for note in report["notes"]] == [True]
    assert {record["normalization"] for record in records().values()} == {"imagenet"}


def test_each_result_is_runs_whatever_the_threads(armpy, batch, brightness):
    for number in range(20):
        Image.fromarray(np.random.default_rng(number).integers(0, 256, (40, 50, 3), np.uint8)).save(f"in/{number}.jpg")
    batch(brightness, "--threads", 3, "--normalize", "raw")
    for name, record in records().items():
        assert (
            record["outputs"] == armpy("run", "m.tflite", f"in/{name}", "--normalize", "raw", "--json").json["outputs"]
        )


@pytest.mark.parametrize("option", ["--fit=crop", "--white=9", "--rate=8000", "--overlap=0.9"])
def test_each_option_that_can_change_a_result_makes_another_job(batch, brightness, option):
    FLAT.save("in/a.png")
    batch(brightness)
    assert "other options" in batch(brightness, option).failure()


def test_a_job_that_began_with_another_scaling_goes_on_with_it(batch, m):
    m.op("MUL", [m.input((1, 2, 2, 3)), 1 / 255])
    FLAT.save("in/a.png"), FLAT.save("in/b.png")
    earlier = store_as_released(m.build(), "a.png", outputs=[])
    report = batch(m, "--json").json
    assert (report["done"], records()["a.png"], records()["b.png"]["normalization"]) == (1, earlier, "imagenet")
    assert "--restart does all with --fit stretch and raw" in report["notes"][0]
    batch(m, "--restart")
    assert records()["a.png"]["outputs"][0]["first"] == pytest.approx([1] * 6)


def test_a_sound_of_which_one_window_was_stored_is_scored_whole(batch, m):
    m.op("NEG", [m.input((4,))])
    soundfile.write("in/a.wav", np.zeros(8), 8000), FLAT.save("in/cover.jpg")
    store_as_released(m.build(), "a.wav", outputs=[])
    assert [batch(m, "--json").json["done"] for _ in range(2)] == [1, 0]
    assert len(records()["a.wav"]["timeline"]) == 2
