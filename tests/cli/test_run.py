import subprocess
import sys

import numpy as np
import pytest
from PIL import Image, ImageOps

NAMES = ["zero", "one", "two", "three", "four", "five", "six", "sept é", "eight", "nine"]


def best(result):
    return result.json["outputs"][0]["top"][0]


@pytest.fixture
def npy(tmp_path):
    def write(array):
        np.save(tmp_path / "input.npy", array)
        return tmp_path / "input.npy"

    return write


def test_with_no_model_it_reads_the_sample_digit(armpy, backend):
    result = armpy("run", "--backends", backend, "--threads", 2, "--json")
    assert best(result)["class"] == 7
    assert best(result)["score"] > 0.9
    assert result.json["backends"][backend]["Convolution2d"] == 4


def test_the_module_prints_the_classes_the_backends_and_the_time():
    command = [sys.executable, "-m", "armpy", "run", "--backends", "Missing,CpuRef"]
    lines = [line.split() for line in subprocess.check_output(command, text=True).splitlines() if line]
    assert lines[4][0] == "7"
    assert [line[0] for line in lines[-3:]] == ["CpuRef", "Note", "Time"]


def test_a_label_that_the_locale_lacks_is_escaped(tmp_path, monkeypatch):
    (tmp_path / "labels.txt").write_text("\n".join(NAMES), "utf-8")
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    command = [sys.executable, "-m", "armpy", "run", "--labels", tmp_path / "labels.txt"]
    assert rb"sept \xe9" in subprocess.check_output(command)


def test_a_picture_alone_goes_to_the_bundled_model_at_any_size_and_upright(armpy, seven, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 3  # upside down
    ImageOps.invert(Image.open(seven)).convert("RGB").resize((90, 120)).rotate(180).save(tmp_path / "a.jpg", exif=exif)
    assert best(armpy("run", tmp_path / "a.jpg", "--json"))["class"] == 7


def test_it_names_a_cat(armpy, shared):
    files = shared / "models/bench/mobilenet_v2_int8.tflite", shared / "data/photos/chelsea.png"
    result = armpy("run", *files, "--labels", shared / "data/labels/imagenet_labels.txt", "--iterations", 1, "--json")
    assert "cat" in best(result)["label"]
    assert "imagenet" in result.json["inputs"][0]["origin"]


@pytest.mark.parametrize(
    ("traits", "options", "named", "pixel"),
    [
        ({}, [], "imagenet", [-2.118, -1.143, 2.64]),
        ({}, ["--normalize", "signed"], "signed", [-1, -0.6, 1]),
        ({}, ["--mean", "0,0.1,0.5", "--std", "0.5"], "given", [0, 0.2, 1]),
        ({"type": "int8", "scale": 0.01866, "zero_point": -14}, [], "imagenet", [-2.118, -1.143, 2.64]),
        ({"type": "uint8", "scale": 1 / 128, "zero_point": 128}, [], "signed", [-1, -0.6, 1]),
        ({"type": "int8", "scale": 1 / 255, "zero_point": -128}, [], "unit", [0, 0.2, 1]),
        ({"type": "int8", "scale": 1.0, "zero_point": 0}, [], "-128 to 127", [-128, -77, 127]),
        ({"type": "uint8"}, [], "raw", [0, 51, 255]),
    ],
)
def test_a_picture_is_normalized_as_asked_or_as_the_input_suggests(
    armpy, echo, tmp_path, traits, options, named, pixel
):
    Image.new("RGB", (5, 5), (0, 51, 255)).save(tmp_path / "flat.png")
    report = armpy("run", echo((1, 2, 2, 3), **traits), tmp_path / "flat.png", *options, "--json").json
    assert f"with {named} normalization" in report["inputs"][0]["origin"]
    assert report["outputs"][0]["first"] == pytest.approx(pixel * 2, abs=0.02)


def test_a_channels_first_input_gets_its_picture_in_planes(armpy, echo, tmp_path):
    Image.new("RGB", (5, 5), (0, 51, 255)).save(tmp_path / "flat.png")
    report = armpy("run", echo((1, 3, 2, 2), "uint8"), tmp_path / "flat.png", "--json").json
    assert report["outputs"][0]["first"] == [0, 0, 0, 0, 51, 51]


@pytest.mark.parametrize(
    ("traits", "array", "first"),
    [
        ({}, np.array([1.5, np.nan]), [1.5, "nan"]),
        ({"type": "int8", "scale": 0.5, "zero_point": 1}, np.float32([[1.5, -2]]), [1.5, -2]),
        ({"type": "int8", "scale": 0.5, "zero_point": 1}, np.int8([[3, 5]]), [1, 2]),
        ({"type": "int32"}, np.array([[3, 5]]), [3, 5]),
        ({"type": "string"}, np.array([["é", "b"]]), ["é", "b"]),
        ({"signature": (-1, 2)}, np.float32([[1, 2], [3, 4]]), [1, 2, 3, 4]),
    ],
)
def test_an_npy_file_is_converted_to_the_inputs_type(armpy, echo, npy, traits, array, first):
    assert armpy("run", echo((1, 2), **traits), npy(array), "--json").json["outputs"][0]["first"] == first


@pytest.mark.parametrize("array", [np.zeros((3, 2), np.int8), np.array([[300, 0]]), np.array([[0.5, 1]])])
def test_an_npy_file_that_does_not_fit_is_refused(armpy, echo, npy, array):
    assert "does not fit input" in armpy("run", echo((1, 2), "int8"), npy(array)).failure()


@pytest.mark.parametrize(
    "text",
    [
        "\n".join(NAMES),
        "\ufeff" + " \r\n".join(NAMES) + "\r\n\r\n",
        "\r".join(NAMES),
        "\n".join(["background", *NAMES]),
        "\n".join(f"{number}  {name}" for number, name in enumerate(NAMES)),
        "\n".join([*NAMES, "", "a closing note"]),
    ],
)
def test_label_files_give_the_same_name_however_they_were_saved(armpy, digits, seven, tmp_path, text):
    (tmp_path / "labels.txt").write_bytes(text.encode())
    assert best(armpy("run", digits, seven, "--labels", tmp_path / "labels.txt", "--json"))["label"] == "sept é"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("\n".join([*NAMES, "ten"]).encode(), "11 labels, and the model has 10"),
        ("é".encode("utf-16"), "not UTF-8"),
        (b"\n", "has no labels"),
    ],
)
def test_labels_that_could_be_misread_are_refused(armpy, tmp_path, content, message):
    (tmp_path / "labels.txt").write_bytes(content)
    assert message in armpy("run", "--labels", tmp_path / "labels.txt").failure()


def test_names_stay_text_on_the_terminal(armpy, echo, tmp_path):
    hostile = "[/bold]\x1b[31m:smile:"
    (tmp_path / "labels.txt").write_text(f"{hostile}\n" * 10)
    for result in (armpy("run", echo((2,), name=hostile)), armpy("run", "--labels", tmp_path / "labels.txt")):
        assert r"[/bold]\x1b[31m:smile:" in result.out
        assert "\x1b" not in result.out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.tflite"], "does not exist"),
        (["empty"], "empty"),
        (["text"], "TFLite"),
        (["cut.tflite"], "damaged"),
        (["whole.tflite", "text"], "or a readable picture"),
        (["whole.tflite", "cut.png"], "or a readable picture"),
        (["whole.tflite", "text.npy"], "not a readable .npy file"),
        (["whole.tflite", "empty.npy"], "not a readable .npy file"),
        (["whole.tflite", "text", "text"], "give a file for each of the model's inputs"),
        (["--backends", "Missing"], "no such backend"),
        (["--normalize", "imagenet"], "1 channels"),
        (["--std", "0"], "finite"),
        (["--mean", "red"], "not a valid float"),
        (["--threads", "0"], "--threads"),
    ],
)
def test_bad_input_is_one_line_that_names_the_cause(armpy, digits, seven, tmp_path, monkeypatch, arguments, message):
    model, text = digits.read_bytes(), b"not what it should be"
    files = {"empty": b"", "empty.npy": b"", "text": text, "text.npy": text, "cut.png": seven.read_bytes()[:100]}
    for name, content in (files | {"whole.tflite": model, "cut.tflite": model[:5000]}).items():
        (tmp_path / name).write_bytes(content)
    monkeypatch.chdir(tmp_path)
    assert message in armpy("run", *arguments).failure()


def test_an_input_before_the_model_is_named(armpy, digits, seven):
    assert "the model comes first" in armpy("run", seven, digits).failure()
