"""`armpy inspect`, `bench`, `compare`, `backends` and `hardware`."""

import json
import shutil
import subprocess
import sys
import zipfile
from xml.etree import ElementTree

import pytest

import armpy as ann
from armpy.backends.cpu.machine import runnable_instruction_sets
from armpy.backends.ref import RefBackend, RefWorkload
from armpy.conformance.cases import operator_cases


class DoublingWorkload(RefWorkload):
    def Execute(self):
        super().Execute()
        if self._layer.name == "CONV_2D #2":
            self._outputs[0].Import(self._outputs[0].Map() * 2)


class Odd(RefBackend):
    """It refuses Softmax, and gets one convolution wrong."""

    def GetId(self):
        return "Odd"

    def IsLayerSupported(self, layer):
        return ann.Support(layer.type != "Softmax", "it is too soft")

    def CreateLayerWorkload(self, layer, inputs, outputs):
        return DoublingWorkload(layer, inputs, outputs)


@pytest.fixture
def plug_ins():
    def broken():
        raise ann.BackendUnavailableException("the device is unplugged")

    registry = ann.BackendRegistryInstance()
    registry.Register("Odd", Odd), registry.Register("Broken", broken)
    yield
    registry.Deregister("Odd"), registry.Deregister("Broken")


def test_inspect_shows_tensors_operators_and_memory(armpy, digits):
    report = armpy("inspect", digits, "--json").json
    assert report["outputs"] == [
        {"name": "digit", "type": "int8", "shape": [1, 10], "scale": 1 / 256, "zero_point": -128}
    ]
    assert report["operators"] == {"CONV_2D": 4, "RESHAPE": 1, "SOFTMAX": 1}
    memory = report["memory"]
    assert (memory["file"], memory["inputs"], memory["outputs"]) == (digits.stat().st_size, 784, 10)
    assert memory["arenas"] >= memory["largest_tensor"] > 784


def test_inspect_lists_each_refusal(armpy, digits, plug_ins):
    last = armpy("inspect", digits, "--backends", "Odd,CpuRef").out.splitlines()[-1]
    assert " ".join(last.split()) == "SOFTMAX #5 Softmax CpuRef Odd: it is too soft"


def test_inspect_shows_a_model_that_cannot_load_and_then_why(armpy, m, write):
    m.op("FlexErf", [m.input((3,), name="x")])
    result = armpy("inspect", write("m.tflite", m))
    assert "x: float32[3]" in result.out
    assert "1 FlexErf" in result.out
    assert (result.status, "Flex operators need TensorFlow" in result.err) == (1, True)


def test_inspect_draws_the_graph_with_names_as_text(armpy, echo, tmp_path):
    model = echo((2,), name='"];<b>&\x1b')
    assert "\x1b" not in armpy("inspect", model, "--graph", tmp_path / "g.dot").out + (tmp_path / "g.dot").read_text()
    result = armpy("inspect", model, "--graph", tmp_path / "g.svg")
    if shutil.which("dot"):
        assert r'"];<b>&\x1b' in list(ElementTree.parse(tmp_path / "g.svg").getroot().itertext())
    else:
        assert "needs Graphviz" in result.failure()


def test_bench_gives_percentiles_beside_literts(armpy, digits):
    report = armpy("bench", digits, "--seconds", 0.05, "--threads", 1, "--json").json
    ours, theirs = report["engines"]["armpy"], report["engines"]["LiteRT"]
    assert all(0 < e["min"] <= e["p50"] <= e["p90"] <= e["p99"] <= e["max"] for e in (ours, theirs))
    assert ours["runs"] * ours["mean"] >= 0.049
    assert report["speedup"] == theirs["p50"] / ours["p50"]


def test_without_litert_bench_times_armpy_alone_and_compare_says_what_to_install(armpy, digits, monkeypatch):
    monkeypatch.setitem(sys.modules, "ai_edge_litert", None)
    assert "LiteRT" not in armpy("bench", digits, "--seconds", 0.01).out
    assert "pip install ai-edge-litert" in armpy("compare", digits, "--against", "LiteRT").failure()


def test_long_work_has_a_progress_bar_on_a_terminal(armpy, digits, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    result = armpy("bench", digits, "--seconds", 0.01, "--no-litert", "--json")
    assert "Timing" in result.err
    assert list(result.json["engines"]) == ["armpy"]


@pytest.mark.parametrize("against", ["CpuRef", "LiteRT"])
def test_compare_names_only_the_layer_that_is_wrong(armpy, digits, seven, plug_ins, against):
    assert armpy("compare", digits, seven, "--against", against, "--json").json["first_difference"] is None
    result = armpy("compare", digits, seven, "--backends", "Odd,CpuRef", "--against", against, "--json")
    assert [row["layer"] for row in json.loads(result.out)["layers"] if row["differs"]] == ["CONV_2D #2"]
    assert (result.status, result.err.split(" is ")[-1]) == (1, "CONV_2D #2\n")


def test_compare_does_not_fall_back_from_an_unavailable_backend(armpy, digits, plug_ins):
    assert "unplugged" in armpy("compare", digits, "--backends", "Broken,CpuRef").failure()


FAMILIES = {case.name.partition(".")[0]: case for case in reversed(operator_cases())}


@pytest.mark.parametrize("family", ["control_flow", "recurrent", "resources", "search", "sparse", "text"])
def test_compare_follows_state_subgraphs_and_shapes_that_depend_on_data(armpy, write, family):
    report = armpy("compare", write("m.tflite", FAMILIES[family].model()), "--json").json
    assert report["layers"]
    assert report["first_difference"] is None


def test_backends_says_why_one_is_unavailable(armpy, plug_ins):
    found = {each["id"]: each for each in armpy("backends", "--json").json}
    assert [found[name]["available"] for name in ("CpuAcc", "CpuRef", "Broken")] == [True, True, False]
    assert ["Broken", "no", "the device is unplugged"] in [
        line.split(None, 2) for line in map(str.strip, armpy("backends").out.splitlines())
    ]


@pytest.fixture
def two_signatures(m, write):
    m.op("NEG", [m.input((2,))])
    second = m.subgraph()
    second.op("MUL", [second.input((3,)), 2.0])
    m.signature_key, second.signature_key = "negate", "double"
    return write("m.tflite", m), "--signature", "double", "--json"


def test_every_command_takes_a_signature_and_its_names(armpy, two_signatures, write, tmp_path):
    model, *options = two_signatures
    given = model, "--input", f"x0={write('in/x.txt', '1 2 3')}", *options
    assert armpy("run", *given).json["outputs"][0]["first"] == [2, 4, 6]
    assert armpy("inspect", *two_signatures).json["outputs"] == [{"name": "y0", "type": "float32", "shape": [3]}]
    assert [step["name"] for step in armpy("profile", *given).json["steps"]] == ["MUL #0"]
    assert list(armpy("bench", *given, "--seconds", 0.01).json["engines"]) == ["armpy", "LiteRT"]
    for against in ("CpuRef", "LiteRT"):
        assert [row["layer"] for row in armpy("compare", *given, "--against", against).json["layers"]] == ["MUL #0"]
    assert armpy("batch", model, tmp_path / "in", "--results", tmp_path / "r", *options).json["done"] == 1
    assert "no signature 'x'; it has 'negate', 'double'" in armpy("run", model, "--signature", "x").failure()


def test_inspect_shows_what_a_model_says_about_itself(armpy, digits, write):
    model = write("m.tflite", digits.read_bytes())
    with zipfile.ZipFile(model, "a") as archive:
        archive.writestr(
            "metadata.json", json.dumps({"author": "\x1b[1m", "task": "classify", "names": [*"0123456789"]})
        )
    shown = [line.removeprefix("Metadata ") for line in armpy("inspect", model).out.splitlines() if "Metadata" in line]
    assert shown == [
        r"author: \x1b[1m",
        "input 0: normalization unit, mean 0, std 1",
        "output 0: labels 10",
        "task: classify",
    ]


def test_hardware_times_and_checks_every_variant(armpy):
    report = armpy("hardware", "--seconds", "0.001", "--json").json
    assert report["machine"]["Page, KiB"] in (4, 16, 64)
    assert {each["variant"] for each in report["layers"]} == set(runnable_instruction_sets())
    assert all(each["agrees"] and each["gmacs_by_threads"]["1"] > 0 for each in report["layers"])


def test_hardware_needs_no_litert():
    code = "import sys; sys.modules['ai_edge_litert'] = None; from armpy.cli import main; main()"
    command = [sys.executable, "-c", code, "hardware", "--seconds", "0.001"]
    assert "depthwise 3x3" in subprocess.check_output(command, text=True)
