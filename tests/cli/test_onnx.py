"""Every command on .onnx files."""

import json
import sys
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest
import soundfile
from PIL import Image

from armpy.prediction import predict

COLOURS = """
colours (float[N, 3, H, W] image) => (float[N, 3] scores) {
    bright = Relu(image)
    means = GlobalAveragePool(bright)
    scores = Flatten(means)
}"""


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in").mkdir()
    Image.new("RGB", (256, 128), (0, 51, 255)).save("in/a.png")

    def write(text=COLOURS, constants=(), external=False, **properties):
        proto = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21, "ai.onnx.ml": 3]> {text}')
        proto.graph.initializer.extend(onnx.numpy_helper.from_array(x, name) for name, x in dict(constants).items())
        onnx.helper.set_model_props(proto, {key: str(value) for key, value in properties.items()})
        onnx.save(proto, "m.onnx", save_as_external_data=external, size_threshold=0)
        return "m.onnx"

    return write


def test_properties_set_the_size_the_scaling_and_the_names(armpy, model):
    path = model(names={0: "r", 1: "g", 2: "b"}, imgsz=[8, 16], **{"Image.NominalPixelRange": "NominalRange_0_255"})
    report = armpy("run", path, "in/a.png", "--json").json
    assert report["inputs"][0]["shape"] == [1, 3, 8, 16]
    assert report["outputs"][0]["top"][0] == {"class": 2, "score": 255, "label": "b"}
    assert predict(Path(path).read_bytes(), "in/a.png")["outputs"] == report["outputs"]


def test_properties_give_a_mean_and_the_order_of_the_channels(armpy, model):
    path = model(mean=[5, 1, 0], std=2, **{"Image.BitmapPixelFormat": "Bgr8"})
    assert armpy("run", path, "in/a.png", "--json").json["outputs"][0]["first"] == pytest.approx([125, 25, 0])


def test_properties_give_the_rate_and_an_open_length_takes_the_whole_sound_or_text(armpy, model, write):
    path = model("g (float[N, T] x) => (float[N, T] y) { y = Neg(x) }", sample_rate=4000)
    soundfile.write("a.flac", np.zeros(1000), 8000)
    assert armpy("run", path, "a.flac", "--json").json["outputs"][0]["shape"] == [1, 500]
    path = model("g (int64[N, T] x) => (int64[N, T] y) { y = Neg(x) }")
    assert armpy("run", path, write("ids.txt", "5 6 7"), "--json").json["outputs"][0]["first"] == [-5, -6, -7]


def test_a_yolo_gives_named_boxes_in_the_pictures_pixels(armpy, model):
    table = np.zeros((1, 6, 84), np.float32)
    table[0, :, 3] = 16, 32, 16, 8, 0.1, 0.9
    text = "g (float[N, 3, H, W] images) => (float[1, 6, 84] output0) { output0 = Relu(table) }"
    path = model(text, {"table": table}, task="detect", names={0: "ant", 1: "bee"}, imgsz=[64, 64])
    (found,) = armpy("run", path, "in/a.png", "--json").json["detections"]
    assert (found["label"], found["pixels"]) == ("bee", [32, 48, 96, 80])


def test_inspect_bench_and_profile_choose_sizes_that_are_open(armpy, model):
    report = armpy("inspect", model(author="someone"), "--json").json
    assert (report["inputs"][0]["shape"], report["outputs"][0]["shape"]) == ([-1, 3, -1, -1], [-1, 3])
    assert (report["operators"]["Relu"], report["metadata"], list(report["backends"])) == (
        1,
        {"author": "someone"},
        ["CpuAcc"],
    )
    assert list(armpy("bench", "m.onnx", "--seconds", 0.01, "--json").json["engines"]) == ["armpy", "ONNX Runtime"]
    assert armpy("profile", "m.onnx", "--shape", "image=2,3,8,8", "--json").json["steps"]


@pytest.mark.parametrize("against", ["CpuRef", "ONNXRuntime"])
def test_compare_goes_node_by_node(armpy, model, against):
    report = armpy("compare", model(), "in/a.png", "--against", against, "--json").json
    assert [row["tensor"] for row in report["layers"] if not row["differs"]] == ["bright", "means", "scores"]


def test_batch_takes_external_data_and_notices_when_it_changes(armpy, model, write):
    write("in/a.txt", "1 2")
    text = "g (float[2] x) => (float[2] y) { y = Mul(x, w) }"
    assert armpy("batch", model(text, {"w": np.float32([3, 4])}, external=True), "in", "--json").json["done"] == 1
    assert json.loads(Path("results.jsonl").read_text())["outputs"][0]["first"] == [3, 8]
    assert "another model" in armpy("batch", model(text, {"w": np.float32([3, 5])}, external=True), "in").failure()


def test_what_cannot_be_done_is_named(armpy, model, write, monkeypatch):
    assert "LiteRT does not run ONNX models" in armpy("compare", model(), "--against", "LiteRT").failure()
    assert "no signature 'x'; it has none" in armpy("run", "m.onnx", "--signature", "x").failure()
    assert "no ONNX model" in armpy("run", write("bad.onnx", "not a model")).failure()
    pairs = model("g (float[N] x) => (float[2, M] y) { y = Reshape(x, to) }", {"to": np.int64([2, -1])})
    assert "set them with --shape" in armpy("run", pairs).failure()
    shown = armpy("inspect", model("g (float[2] x) => (float[2] y) { y = Unknown(x) }"))
    assert ("1 Unknown" in shown.out, "does not support" in shown.err) == (True, True)
    monkeypatch.setitem(sys.modules, "onnx", None)
    assert "pip install 'armpy[onnx]'" in armpy("run", "m.onnx").failure()


def test_made_up_sizes_that_fail_on_the_run_name_the_option(armpy, write):
    text = '<ir_version: 8, opset_import: ["": 17]> g (float[N] x, int64[1] i) => (float[1] y) { '
    text += "one = Constant<value_ints = [1]>() m = Add(i, one) y = Gather(x, m) }"
    model = write("open.onnx", onnx.parser.parse_model(text).SerializeToString())
    assert "--shape" in armpy("run", model).failure()
    assert armpy("run", model, "--shape", "x=2").status == 0


@pytest.mark.parametrize(
    ("kind", "node", "expected"),
    [
        ("seq(map(string, float))", 'ai.onnx.ml.ZipMap<classlabels_strings=["a", "b"]>(x)', [{"a": 1, "b": 2}]),
        ("seq(map(int64, float))", "ai.onnx.ml.ZipMap<classlabels_int64s=[3, 5]>(x)", [{"3": 1, "5": 2}]),
        ("seq(float[1, 1])", "SplitToSequence<axis=1>(x)", [[[1]], [[2]]]),
        ("optional(float[1, 2])", "Optional(x)", [[[1, 2]]]),
    ],
)
def test_an_output_that_is_no_tensor_is_shown_saved_and_compared(armpy, model, write, kind, node, expected):
    files = model(f"g (float[1, 2] x) => ({kind} y) {{ y = {node} }}"), write("x.txt", "1 2")
    (output,) = armpy("run", *files, "--save", "out", "--json").json["outputs"]
    assert output["type"] == kind.partition("(")[0]
    assert output["first"] == [each if "map" in kind else each[0] for each in expected]
    assert json.loads(Path("out/0_y.json").read_text()) == expected
    assert armpy("run", *files).status == 0
    for against in ("CpuRef", "ONNXRuntime"):
        assert armpy("compare", *files, "--against", against, "--json").json["outputs"][0]["difference"] == 0


def test_an_input_that_is_no_tensor_is_refused(armpy, model, write):
    path = model("g (seq(float[2]) x) => (float[N] y) { y = ConcatFromSequence<axis=0>(x) }")
    for files in ([], [write("x.txt", "1 2")]):
        assert "armpy.onnx" in armpy("run", path, *files).failure()


@pytest.mark.parametrize("kind", ["bfloat16", "float8e5m2", "float8e4m3fn", "int4"])
@pytest.mark.parametrize("option", ["--dequantize", "--no-dequantize"])
def test_types_that_numpy_lacks_are_saved_as_numbers(armpy, model, write, kind, option):
    path = model(f"g (float[2] x) => ({kind}[2] y) {{ y = Cast<to={getattr(onnx.TensorProto, kind.upper())}>(x) }}")
    assert armpy("run", path, write("x.txt", "-2 3"), "--save", "out", option).status == 0
    assert np.load("out/0_y.npy").tolist() == [-2, 3]
