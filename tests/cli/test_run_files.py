"""`armpy run` with named inputs, text, saved outputs and drawings."""

import numpy as np
import pytest
from PIL import Image

from armpy.prediction.drawing import colour

QUANTIZED = {"type": "int8", "scale": 0.5, "zero_point": 1}


def first(result):
    return result.json["outputs"][0]["first"]


@pytest.mark.parametrize(
    "text", ["# x\n1 2.5 -3 400", "1\n2.5\n-3\n4e2\n\n", "\ufeff1,2.5\r\n-3,400\r\n", '"1";"2.5"\r-3;\t+400;']
)
def test_text_gives_the_same_numbers_however_it_was_saved(armpy, echo, write, text):
    assert first(armpy("run", echo((1, 4)), write("x.csv", text), "--json")) == [1, 2.5, -3, 400]


@pytest.mark.parametrize(
    ("traits", "text", "options", "expected"),
    [
        (QUANTIZED, "3 5.0", [], [1, 2]),
        (QUANTIZED, "3 5", ["--quantize"], [3, 5]),
        (QUANTIZED, "3 5", ["--quantize", "--no-dequantize"], [7, 11]),
        ({"type": "int64"}, f"{2**62 + 1} 1", [], [2**62 + 1, 1]),
        ({}, f"{2**70} 1", [], [2**70, 1]),
        ({"type": "string"}, "a b\r\né\r\n", [], ["a b", "é"]),
        ({}, "1 2 3 4", ["--shape", "0=2,2"], [1, 2, 3, 4]),
    ],
)
def test_text_is_converted_to_the_inputs_type(armpy, echo, write, traits, text, options, expected):
    assert first(armpy("run", echo((1, 2), **traits), write("x.txt", text), *options, "--json")) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [("1,5,2,5", "has 4 values"), ("1\nx\n2", "line 2: 'x' is not"), ("", "has 0 values"), ("0.5 1", "add --quantize")],
)
def test_text_that_could_be_misread_is_refused(armpy, echo, write, text, message):
    assert message in armpy("run", echo((1, 2), **QUANTIZED), write("x.txt", text)).failure()


@pytest.fixture
def subtract(m, write, tmp_path, monkeypatch):
    m.op("SUB", [m.input((2,), name="a"), m.input((2,), name="b")])
    write("big.txt", "5 7"), write("small.txt", "1 2")
    monkeypatch.chdir(tmp_path)
    return write("m.tflite", m)


@pytest.mark.parametrize("arguments", ["--input b=small.txt --input a=big.txt", "small.txt --input 0=big.txt"])
def test_inputs_go_by_name_or_position(armpy, subtract, arguments):
    assert first(armpy("run", subtract, *arguments.split(), "--json")) == [4, 5]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--input c=big.txt", "no input 'c'; it has 'a', 'b'"),
        ("--input a=big.txt", "other inputs, which is 1 and not 0: 'b'"),
        ("--input a=big.txt --input 0=big.txt small.txt", "given twice"),
        ("--input big.txt", "NAME=FILE"),
        ("--shape a=3", "do not broadcast"),
        ("--shape a=x", "not a valid integer"),
        (f"--shape a={2**70}", "not in the range"),
        ("--overlap nan", "not a number"),
        ("--option CpuAcc.NumberOfThreads=x", "threads is 'x'"),
        ("--option Other.Name=1", "one of the backends"),
        ("--option CpuAcc.NumberOfThreads=99", "threads is 99"),
        ("--draw out.png", "needs a picture"),
        ("--text", "needs --save"),
    ],
)
def test_a_misused_option_is_named(armpy, subtract, arguments, message):
    assert message in armpy("run", subtract, *arguments.split()).failure()


def test_outputs_are_saved_inside_the_folder_whatever_their_names(armpy, m, write, tmp_path):
    m.op("RESHAPE", [m.input((4,), **QUANTIZED), [2, 2]], m.tensor(name="../a\n", **QUANTIZED))
    arguments = "run", write("m.tflite", m), write("x.txt", "1 2 3 4"), "--save", tmp_path / "out"
    assert armpy(*arguments, "--json").json["files"] == [str(tmp_path / "out/0____a_.npy")]
    assert np.load(tmp_path / "out/0____a_.npy").tolist() == [[0, 0.5], [1, 1.5]]
    armpy(*arguments, "--text", "--no-dequantize")
    assert (tmp_path / "out/0____a_.txt").read_text() == "1 2\n3 4\n"


def test_a_16_bit_picture_keeps_its_greys(armpy, echo, tmp_path):
    Image.fromarray(np.full((2, 2), 0x4000, np.uint16)).save(tmp_path / "deep.png")
    assert first(armpy("run", echo((1, 2, 2, 1), "uint8"), tmp_path / "deep.png", "--json")) == [64] * 4


@pytest.fixture
def drawn(armpy, write, tmp_path):
    """Runs a model on a picture whose left half is black and whose right half is red."""

    def call(model, labels):
        picture = Image.new("RGB", (201, 101))
        picture.paste((255, 0, 0), (100, 0, 201, 101))
        picture.save(tmp_path / "in.png")
        options = "--labels", write("labels.txt", labels), "--draw", tmp_path / "out.png", "--normalize", "unit"
        report = armpy("run", write("m.tflite", model), tmp_path / "in.png", *options, "--json").json
        return report, Image.open(tmp_path / "out.png")

    return call


@pytest.mark.parametrize("order", [[0, 1, 2, 3], [2, 0, 3, 1]], ids=["tensorflow 1", "tensorflow 2"])
@pytest.mark.parametrize("labels", ["???\nant\nbee\ncat", "0 ant\n2 cat"])
def test_a_detectors_boxes_are_named_and_drawn(m, drawn, order, labels):
    m.input((1, 8, 8, 3))
    found = [[[[0.25, 0.5, 0.75, 0.75], [0, 0, 1, 1], [0, 0, 1, 1]]], [[2, 0, 0]], [[0.75, 0.25, 1]], [2]]
    m.output(*(m.op("ABS", [np.float32(found[index])]) for index in order))
    report, picture = drawn(m, labels)
    box = {"box": [0.25, 0.5, 0.75, 0.75], "pixels": [100.5, 25.2, 150.8, 75.8]}
    assert report["detections"] == [{"class": 2, "score": 0.75, **box, "label": "cat"}]
    assert [picture.getpixel(place) for place in ((100, 60), (150, 60), (125, 75))] == [colour(2)] * 3
    assert [picture.getpixel(place) for place in ((125, 60), (0, 60))] == [(255, 0, 0), (0, 0, 0)]


@pytest.mark.parametrize("as_numbers", [False, True])
def test_a_segmenters_regions_are_named_and_tinted(m, drawn, as_numbers):
    scores = m.op("ADD", [m.op("REVERSE_V2", [m.input((1, 8, 8, 3)), [3]]), [0.5, 0.0, 0.0]])
    if as_numbers:
        m.op("ARG_MAX", [scores, 3], "int64", output_type=4)
    report, picture = drawn(m, "background\ngreen\nred")
    assert [(region["label"], region["share"]) for region in report["regions"]] == [("background", 0.5), ("red", 0.5)]
    assert picture.getpixel((20, 80)) == (0, 0, 0)
    assert picture.getpixel((180, 80)) == pytest.approx(0.55 * np.array(colour(2)) + (0.45 * 255, 0, 0), abs=2)


@pytest.mark.parametrize(
    ("model", "photo", "labels", "kind", "name"),
    [
        ("ssd_mobilenet_v1_uint8", "coffee", "coco", "detections", "cup"),
        ("deeplab_v3_f32", "chelsea", "pascal_voc_segmentation", "regions", "cat"),
    ],
)
def test_real_models_find_what_is_in_a_photograph(armpy, shared, model, photo, labels, kind, name):
    files = shared / f"models/bench/{model}.tflite", shared / f"data/photos/{photo}.png"
    result = armpy("run", *files, "--labels", shared / f"data/labels/{labels}_labels.txt", "--iterations", 0, "--json")
    assert result.json[kind][0]["label"] == name


def test_no_command_writes_over_a_file_that_it_reads(armpy, digits, seven, write):
    model, picture = write("model.tflite", digits.read_bytes()), write("seven.png", seven.read_bytes())
    for arguments in (
        ("run", model, picture, "--draw", picture),
        ("run", model, "--input", f"0={picture}", "--draw", picture),
        ("inspect", model, "--graph", model),
        ("profile", model, "--trace", model),
    ):
        assert "never overwritten" in armpy(*arguments).failure()
    assert "not a file of results" in armpy("batch", model, model.parent, "--results", model, "--restart").failure()
    assert (model.read_bytes(), picture.read_bytes()) == (digits.read_bytes(), seven.read_bytes())


def test_many_missing_inputs_are_counted(armpy, m, write):
    m.op("ADD_N", [m.input((2,)) for _ in range(40)])
    message = armpy("run", write("m.tflite", m), write("x.txt", "1 2")).failure()
    assert "40 and not 1" in message
    assert "and 35 more" in message


def test_a_saved_output_that_is_an_input_again_is_not_overwritten(armpy, m, write, tmp_path):
    m.op("NEG", [m.input((2,))])
    model, options = write("m.tflite", m), ("--save", tmp_path / "out", "--json")
    (saved,) = armpy("run", model, write("x.txt", "1 2"), *options).json["files"]
    assert "never overwritten" in armpy("run", model, saved, *options).failure()
    assert np.load(saved).tolist() == [-1, -2]


@pytest.mark.parametrize("word", ["false", "False", "True"])
def test_a_backends_flag_may_be_in_either_case(armpy, digits, tmp_path, word):
    options = f"CpuAcc.CachedNetworkFilePath={tmp_path / 'plan'}", f"CpuAcc.SaveCachedNetwork={word}"
    assert armpy("run", digits, *(f"--option={each}" for each in options)).status == 0
    assert (tmp_path / "plan").exists() == (word == "True")


def test_an_empty_output_is_not_taken_for_scores(armpy, m, write):
    m.op("NEG", [m.input((0,))])
    assert "float32[0]" in armpy("run", write("m.tflite", m)).out


def test_a_drawing_that_cannot_be_encoded_leaves_the_old_file(armpy, m, seven, write):
    m.op("NEG", [m.input((1, 8, 8, 3))])
    old = write("old.xbm", "old")  # a format for black and white
    assert "give it an ending" in armpy("run", write("m.tflite", m), seven, "--draw", old).failure()
    assert old.read_text() == "old"
