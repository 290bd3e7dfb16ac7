"""What a model says about itself sets the defaults, and what it does not say is not guessed in silence."""

import json
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from armpy.limits import MAX_PACKED_BYTES
from armpy.prediction import Predictor, predict
from armpy.prediction.formats import load
from armpy.prediction.formats.properties import read_properties
from armpy.prediction.metadata import Metadata

SIGNED = {"units": [(1, "mean:[f] std:[f]", {"mean": [127.5], "std": [127.5]})]}
LABELLED = {"files": ["names.txt"]}


@pytest.fixture
def colours(m):
    """Its three classes' scores are the picture's mean red, green and blue."""
    m.op("MEAN", [m.input((1, 4, 4, 3)), [1, 2]])
    return m


def scores(report):
    return {
        row.get("label", row["class"]): pytest.approx(row["score"], abs=1e-5) for row in report["outputs"][0]["top"]
    }


def test_metadata_sets_the_scaling_and_the_labels_and_options_override_it(described, colours, wide):
    model = described(colours, [SIGNED], [LABELLED], {"names.txt": "red\ngreen\nblue\n"})
    assert scores(predict(model, wide)) == {"blue": 1, "green": -0.6, "red": -1}
    assert scores(predict(model, wide, normalize="raw", labels=["r", "g", "b"])) == {"b": 255, "g": 51, "r": 0}
    summary = load(model).metadata(None).summary()
    assert (summary["name"], summary["input 0"]["normalization"], summary["output 0"]) == (
        "A model",
        "signed",
        {"labels": 3},
    )


@pytest.mark.parametrize(
    ("files", "note"),
    [
        ({}, "names.txt is not packed"),
        ({"names.txt": "a\nb"}, "has 2 labels, and the model has 3 classes"),
        ({"names.txt": b"\xff"}, "not UTF-8"),
        ({"names.txt": bytes(MAX_PACKED_BYTES + 1)}, "hold more than"),
        ({"names.txt": "a\nb\nc", "metadata.json": "{"}, "packed description cannot be used"),
    ],
)
def test_a_packed_file_that_is_of_no_use_is_a_note_and_the_rest_holds(described, colours, wide, files, note):
    with pytest.warns(UserWarning, match=note):
        report = predict(described(colours, [SIGNED], [LABELLED], files), wide)
    assert report["outputs"][0]["first"] == pytest.approx([-1, -0.6, 1])


def test_a_packed_file_is_not_written_anywhere(described, colours, wide, tmp_path, monkeypatch):
    (tmp_path / "inner").mkdir()
    monkeypatch.chdir(tmp_path / "inner")
    model = described(colours, [SIGNED], [{"files": ["../names.txt"]}], {"../names.txt": "r\ng\nb"})
    assert scores(predict(model, wide))["b"] == 1
    assert [path.name for path in tmp_path.rglob("*")] == ["inner"]


def test_damage_to_the_metadata_never_stops_a_model(described, colours, wide):
    model = described(colours, [SIGNED], [LABELLED], {"names.txt": "red\ngreen\nblue\n"})
    start, archive, rng = model.index(b"M001") - 4, model.index(b"PK\x03\x04"), np.random.default_rng(0)
    for place in [*rng.integers(start, model.index(b"A model"), 60), *rng.integers(archive, len(model), 60)]:
        damaged = bytearray(model)
        damaged[place] = rng.integers(256)
        assert len(Predictor(bytes(damaged))(wide).report["outputs"][0]["top"]) == 3


@pytest.mark.parametrize("name", ["metadata.json", "temp_meta.txt"])
def test_ultralytics_description_gives_names_and_the_unit_range(described, colours, wide, name):
    said = {"task": "classify", "names": {0: "r", 1: "g", 2: "b"}}
    model = described(colours, files={name: json.dumps(said) if "json" in name else repr(said)})
    assert scores(predict(model, wide)) == {"b": 1, "g": 0.2, "r": 0}


KEYS = st.sampled_from(["names", "imgsz", "sample_rate", "kpt_shape", "end2end", "args", "mean", "std", "task", "name"])
LEAVES = st.none() | st.integers() | st.floats() | st.sampled_from(["", "detect", "a,b", "[1", "{", "\0"])
VALUES = st.recursive(
    LEAVES, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.integers(), inner, max_size=3)
)


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(st.dictionaries(KEYS, VALUES | VALUES.map(repr)))
def test_any_properties_give_a_summary_in_strict_json(properties):
    read_properties(properties, metadata := Metadata())
    assert isinstance(json.loads(json.dumps(metadata.summary(), allow_nan=False)), dict)


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ([("MUL", 1 / 255)], "raw"),
        ([("DIV", 127.5), ("SUB", 1.0)], "raw"),
        ([("SUB", [103.9, 116.8, 123.7])], "raw"),
        ([("MUL", 2.0), ("SUB", 1.0)], "unit"),
        ([("SUB", [0.485, 0.456, 0.406]), ("DIV", [0.229, 0.224, 0.225])], "unit"),
        ([("MUL", 1 / 255), ("MUL", 7.0)], "raw"),
        ([("MUL", 0.5), ("ADD", 0.5)], "signed"),
    ],
)
def test_a_models_own_rescaling_shows_what_it_takes(m, wide, steps, expected):
    x = m.input((1, 4, 4, 3))
    for code, constant in steps:
        x = m.op(code, [x, np.float32(constant)])
    m.op("MEAN", [x, [1, 2]])
    assert f"{expected} normalization (from the model's own" in predict(m.build(), wide)["inputs"][0]["origin"]


def test_a_float_input_that_is_quantized_at_once_shows_its_range(m, wide):
    stored = m.op("QUANTIZE", [m.input((1, 4, 4, 3))], m.tensor("int8", scale=1 / 128, zero_point=0))
    m.op("MEAN", [m.op("DEQUANTIZE", [stored], "float32"), [1, 2]])
    assert "signed normalization" in predict(m.build(), wide)["inputs"][0]["origin"]


@pytest.mark.parametrize(("weight", "first"), [(0.01, "raw"), (1, "imagenet")])
def test_scalings_that_disagree_are_each_shown_with_the_likeliest_first(m, wide, weight, first):
    filters, bias = np.float32([[[[0, 0, weight]]], [[[0, 0, 0]]]]), np.float32([0, 10 * weight])
    m.op("MEAN", [m.op("CONV_2D", [m.input((1, 4, 4, 3)), filters, bias], stride_h=1, stride_w=1), [1, 2]])
    with pytest.warns(UserWarning, match="--normalize"):
        answers = predict(m.build(), wide)["alternatives"]
    assert {name: rows[0]["class"] for name, rows in answers.items()} == {
        "raw": 0,
        "imagenet": 1,
        "unit": 1,
        "signed": 1,
    }
    assert next(iter(answers)) == first
    assert "alternatives" not in predict(m.build(), wide, normalize="unit")


def test_scalings_that_agree_need_no_note(colours, wide):
    assert predict(colours.build(), wide)["notes"] == []


def test_the_package_needs_neither_click_nor_rich():
    code = "import sys, armpy.prediction; assert not {'click', 'rich'} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", code], check=True)
