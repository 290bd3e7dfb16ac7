import json
import os
import zipfile

import pytest

from armpy.conformance.builder import ModelBuilder


@pytest.fixture
def channels_first(write):
    m = ModelBuilder()
    x = m.op("TRANSPOSE", [m.input((1, 2, 4, 4), name="image", signature=(-1, 2, -1, -1)), [0, 2, 3, 1]])
    x = m.op("CONV_2D", [x, m.constant((4, 3, 3, 2)), m.constant((4,))], stride_w=1, stride_h=1)
    m.op("TRANSPOSE", [m.op("RELU", [x]), [0, 3, 1, 2]])
    return write("nchw.tflite", m)


def test_a_model_goes_through_both_formats_and_every_command_opens_them(armpy, digits, seven, tmp_path):
    saved, again = tmp_path / "digits.armnn", tmp_path / "again.tflite"
    (output,) = armpy("convert", digits, saved, "--json").json["outputs"]
    assert output["distance"]["armpy"] <= 1
    (output,) = armpy("convert", saved, again, seven, "--json").json["outputs"]
    assert list(output["distance"]) == ["armpy", "LiteRT"]
    assert max(output["distance"].values()) <= 1
    for path in (saved, again):
        assert (
            armpy("run", path, seven, "--json").json["outputs"] == armpy("run", digits, seven, "--json").json["outputs"]
        )
    nameless = saved.rename(tmp_path / "model")
    for command in (["inspect"], ["bench", "--seconds", "0.01"], ["profile"], ["compare"]):
        assert armpy(command[0], nameless, *command[1:], "--json").json


@pytest.mark.parametrize("suffix", [".tflite", ".armnn"])
def test_shapes_are_fixed_and_edges_become_channels_last(armpy, channels_first, tmp_path, suffix):
    target = tmp_path / f"nhwc{suffix}"
    assert "--shape" in armpy("convert", channels_first, target, "--channels-last").failure()
    assert not target.exists()
    report = armpy("convert", channels_first, target, "--channels-last", "--shape", "image=3,2,4,4", "--json").json
    assert report["inputs"] == [{"name": "image", "type": "float32", "shape": [3, 4, 4, 2]}]
    assert "transpose" not in map(str.lower, report["operators"])
    assert max(report["outputs"][0]["distance"].values()) < 1e-5
    assert "Distance at most" in armpy("convert", channels_first, target, "--shape", "0=1,2,5,6").out


def test_open_dimensions_of_a_tflite_model_stay_open(armpy, channels_first, tmp_path):
    assert armpy("convert", channels_first, tmp_path / "copy.tflite").status == 0
    assert (
        armpy("inspect", tmp_path / "copy.tflite", "--json").json["inputs"]
        == armpy("inspect", channels_first, "--json").json["inputs"]
    )


def test_the_source_is_never_overwritten_and_a_failure_leaves_nothing(armpy, channels_first, write, tmp_path):
    m = ModelBuilder()
    m.op("CUMSUM", [m.input((3,)), 0])
    source, old = write("sums.tflite", m), write("old.armnn", "old")
    os.symlink(source, tmp_path / "link.tflite")
    os.link(source, tmp_path / "same.tflite")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for name in ("sums.tflite", "link.tflite", "same.tflite"):
        assert "never overwritten" in armpy("convert", source, tmp_path / name).failure()
    assert "CumulativeSum 'CUMSUM #0'" in armpy("convert", source, old).failure()
    assert ".tflite or .armnn" in armpy("convert", source, tmp_path / "sums.onnx").failure()
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_attached_files_are_kept_and_a_target_that_loses_the_metadata_says_so(armpy, channels_first, tmp_path):
    with zipfile.ZipFile(channels_first, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("metadata.json", json.dumps({"names": ["cat", "dog"]}))
        archive.writestr("bomb", bytes(17 << 20))
    assert not armpy("convert", channels_first, tmp_path / "a.tflite", "--json").json["notes"]
    assert armpy("inspect", tmp_path / "a.tflite", "--json").json["metadata"] == {"output 0": {"labels": 2}}
    assert zipfile.ZipFile(tmp_path / "a.tflite").namelist() == ["metadata.json"]
    (note,) = armpy("convert", channels_first, tmp_path / "a.armnn", "--shape", "0=1,2,4,4", "--json").json["notes"]
    assert "lacks the source's metadata for output 0" in note


def test_an_onnx_models_properties_go_with_it(armpy, write, tmp_path):
    onnx = pytest.importorskip("onnx")
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["": 17]> g (float[1, 2] x) => (float[1, 2] y) { y = Neg(x) }'
    )
    onnx.helper.set_model_props(model, {"names": "{0: 'cat', 1: 'dog'}"})
    assert not armpy("convert", write("a.onnx", model.SerializeToString()), tmp_path / "a.tflite", "--json").json[
        "notes"
    ]
    (output,) = armpy("run", tmp_path / "a.tflite", write("x.txt", "2 1"), "--json").json["outputs"]
    assert output["top"][0]["label"] == "dog"


def test_a_target_that_is_replaced_keeps_its_permissions(armpy, digits, write):
    (target := write("private.tflite", "old")).chmod(0o600)
    assert armpy("convert", digits, target).status == 0
    assert target.stat().st_mode & 0o777 == 0o600
