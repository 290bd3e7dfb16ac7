"""The benchmarks run and report. No test here holds a time to a limit."""

import importlib
import json
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner

from armpy.conformance.builder import ModelBuilder
from armpy.conformance.compare import check
from armpy.tflite.registry import TRANSLATIONS

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"


@pytest.fixture
def benchmark(tmp_path):
    def run(script, *arguments):
        saved = tmp_path / "figures.json"
        command = [sys.executable, BENCHMARKS / script, *arguments, "--json", saved]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done, json.loads(saved.read_text())["results"]

    return run


def write_model(path, code):
    model = ModelBuilder()
    model.op(code, [model.input((1, 8))])
    path.write_bytes(model.build())


def test_models_are_tabled_and_charted_and_failures_are_named(benchmark, tmp_path):
    pytest.importorskip("matplotlib", reason="the chart needs the benchmark extra")
    write_model(tmp_path / "a|$b$.tflite", "RELU")
    write_model(tmp_path / "unknown.tflite", "NoSuchOperator")
    (tmp_path / "damaged.tflite").write_bytes(b"not a model")
    chart = tmp_path / "chart.svg"
    done, results = benchmark("models.py", tmp_path, "--seconds=0", "--starts=1", "--no-openvino", "--chart", chart)
    assert [(each["model"], each["engine"]) for each in results] == [("a|$b$", "armpy"), ("a|$b$", "LiteRT")]
    assert r"| a\|$b$ " in done.stdout
    assert "LiteRT failed on 'unknown.tflite'" in done.stderr
    assert "cannot read 'damaged.tflite'" in done.stderr
    assert {"a|$b$", "geometric mean", "armpy"} <= set(ElementTree.parse(chart).getroot().itertext())


def test_layers_come_worst_first_and_a_seed_repeats_one(benchmark):
    _, results = benchmark("layers.py", "--count=1", "--seed=5", "--seconds=0", "--type=int8")
    assert len({each["family"] for each in results}) == 15
    assert results == sorted(results, key=lambda each: each["speed"])
    _, again = benchmark("layers.py", "--count=2", "--seed=4", "--seconds=0", "--type=int8", "--family=dense")
    assert {each["layer"] for each in results} & {each["layer"] for each in again}


@pytest.fixture
def sweep(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    return importlib.import_module("operators")


def test_every_operator_has_a_model_or_a_reason(sweep):
    models = importlib.import_module("operator_models")
    assert sorted([*models.RECIPES, *models.UNTIMED]) == sorted(TRANSLATIONS)
    assert {"f32", "f32/qi8", "qi8"} <= set(models.operator_types()["CONV_2D"])


def test_every_operators_model_holds_it_and_agrees_with_litert(sweep):
    for code, types in sweep.operator_types().items():
        model = sweep.operator_model(code, "f32" if "f32" in types else types[0], "tiny")
        assert code in {op.code for op in model.operators}
        check(model, "CpuAcc")


def test_operators_come_worst_first_with_their_backends(benchmark):
    done, results = benchmark("operators.py", "--only=relu?", "--only=CEIL", "--type=f32", "--seconds=0", "--worst=3")
    found = {(each["operator"], each["size"], each["backends"]) for each in results}
    assert found == {(code, size, "CpuAcc") for code in ("CEIL", "RELU6") for size in ("tiny", "realistic")}
    assert results == sorted(results, key=lambda each: each["speed"])
    assert done.stdout.count("CpuAcc") == 3


def test_a_wrong_answer_fails_the_sweep_and_is_not_timed(sweep, monkeypatch):
    model = sweep.operator_model("NEG", "f32", "tiny")
    model.oracle = abs
    monkeypatch.setattr(sweep, "operator_model", lambda *_: model)
    done = CliRunner().invoke(sweep.main, ["--only=NEG", "--type=f32", "--size=tiny"])
    assert done.exit_code == 1
    assert "NEG, f32, tiny" in done.output
    assert "Speed-up" not in done.output


@pytest.mark.wide
def test_overheads_cover_both_interfaces(benchmark):
    _, results = benchmark("overheads.py", "--seconds=0.01")
    assert len(results) == 4
    assert set(results["Call of a one-layer network, us"]) == {"armpy, EnqueueWorkload", "armpy, Interpreter", "LiteRT"}


def test_the_text_classifier_agrees_with_litert(benchmark):
    _, results = benchmark("text.py", "--seconds=0")
    assert {result["array_type"] for result in results} == {"object", "S", "U"}


def test_each_stream_agrees_with_litert_in_both_interfaces(benchmark):
    done, results = benchmark("streams.py", "--calls=2", "--rounds=1")
    assert len(results) == 7
    assert all(list(times) == ["armpy", "delegate", "LiteRT"] for times in results.values())
    assert "geometric mean" in done.stdout
