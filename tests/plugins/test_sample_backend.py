"""The sample backend, and the command that tests a backend."""

import ast
import json
import os
import re
import subprocess
import sys

import numpy as np
import pytest

import armpy as ann
from armpy import cli

A, B, C = np.random.default_rng(0).uniform(-2, 2, (3, 2, 5)).astype(np.float32)


def connected(layer, *sources):
    for index, source in enumerate(sources):
        source.GetOutputSlot(0).Connect(layer.GetInputSlot(index))
    return layer


@pytest.fixture
def product():
    """A network, its layer a * b, and its input c."""
    net = ann.INetwork()
    a, b, c = inputs = [net.AddInputLayer(index) for index in range(3)]
    for layer in inputs:
        layer.GetOutputSlot(0).SetTensorInfo(ann.TensorInfo(A.shape))
    return net, connected(net.AddMultiplicationLayer(), a, b), c


def optimized(net, *results):
    for index, layer in enumerate(results):
        connected(net.AddOutputLayer(index), layer)
    return ann.Optimize(net, ["SampleAcc", "CpuRef"])[0]


@pytest.mark.parametrize("order", [1, -1])
def test_a_product_and_a_sum_become_one_workload_with_copies_only_at_the_edge(run, product, order):
    net, times, c = product
    plus = connected(net.AddAdditionLayer(), *[times, c][::order])
    relu = connected(net.AddActivationLayer(ann.ActivationDescriptor(ann.ActivationFunction.ReLu)), plus)
    [[result]], steps = run(optimized(net, relu), [A, B, C], profile=True)
    np.testing.assert_array_equal(result, np.maximum(A * B + C, 0))
    assert [kernel for _, kernel in steps] == ["MemCopy"] * 3 + ["PreCompiled", "Activation"]
    assert {backend for backend, _ in steps} == {"SampleAcc"}


@pytest.mark.parametrize("reader", ["the caller", "another backend", "the same sum"])
def test_a_product_that_is_read_twice_is_not_fused(run, product, reader):
    net, times, c = product
    plus = connected(net.AddAdditionLayer(), times, times if reader == "the same sum" else c)
    other, expected = {
        "the caller": (times, [A * B + C, A * B]),
        "another backend": (connected(net.AddFloorLayer(), times), [A * B + C, np.floor(A * B)]),
        "the same sum": (c, [2 * A * B, C]),
    }[reader]
    [results], steps = run(optimized(net, plus, other), [A, B, C], profile=True)
    np.testing.assert_array_equal(results, expected)
    assert {("SampleAcc", "Multiplication"), ("SampleAcc", "Addition")} <= set(steps)


@pytest.mark.parametrize(
    ("substitutions", "message"),
    [
        (lambda layer: [([layer], [])], "leave .* unmade"),
        (lambda layer: [([layer], [layer])] * 2, "each once"),
        (lambda layer: [([], [layer])], "of its own run"),
    ],
)
def test_a_bad_substitution_is_blamed_on_its_backend(runtime, registry, product, monkeypatch, substitutions, message):
    def substitute(self, subgraph):
        views = ann.OptimizationViews()
        for old, new in substitutions(*subgraph.layers):
            views.AddSubstitution(old, new)
        return views

    monkeypatch.setattr(registry.GetFactory("SampleAcc"), "OptimizeSubgraphView", substitute)
    with pytest.raises(ann.GraphValidationException, match=f"SampleAcc.*{message}"):
        optimized(*product[:2])


def test_the_sample_uses_only_public_names(sample_folder):
    source = (sample_folder / "sample_backend.py").read_text()
    imports = [ast.unparse(node) for node in ast.walk(ast.parse(source)) if type(node) in (ast.Import, ast.ImportFrom)]
    assert [line for line in imports if "armpy" in line] == ["import armpy as ann"]
    assert set(re.findall(r"\bann\.(\w+)", source)) <= set(ann.__all__)


@pytest.mark.wide
def test_once_installed_it_is_listed_and_passes_its_cases_without_litert(sample_folder, tmp_path):
    pytest.importorskip("flit_core", reason="building the sample offline needs flit_core, from the test extra")
    pytest.importorskip("pip")
    offline = ["--no-index", "--no-build-isolation", "--no-deps", "--disable-pip-version-check"]
    subprocess.run([sys.executable, "-m", "pip", "install", *offline, "--target", tmp_path, sample_folder], check=True)
    script = """if True:
        import sys, armpy.cli
        sys.modules["ai_edge_litert"] = None
        assert "SampleAcc" in armpy.IRuntime().GetDeviceSpec().GetSupportedBackends()
        armpy.cli.main(["conform", "SampleAcc", "--json"])
    """
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])}
    report = json.loads(subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=environment))
    assert "layers/activation.activation-ReLu-float32" in report["passed"]
    assert "layers/activation.activation-ReLu-int8" in report["refused"]


def test_it_agrees_with_litert_on_arithmetic(runtime, capsys):
    cli.main(["conform", "SampleAcc", "--operators", "--match", "operators/elementwise", "--json"])
    assert len(json.loads(capsys.readouterr().out)["passed"]) > 10


def test_a_wrong_kernel_fails_its_case_by_name(sample_folder, tmp_path, capsys):
    source = (sample_folder / "sample_backend.py").read_text()
    (tmp_path / "wrong_backend.py").write_text(source.replace("(x, 0)", "(x, 0.01)").replace("SampleAcc", "Wrong"))
    with pytest.raises(SystemExit, match="1"):
        cli.main(["conform", "Wrong", "--dynamic-backends-path", str(tmp_path), "--match", "ReLu-float"])
    out, err = capsys.readouterr()
    assert re.findall("FAILED (.*)", out) == ["layers/activation.activation-ReLu-float32"]
    assert "Mismatched elements" in out
    assert "Wrong failed 1 of" in err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["Missing"], "no such backend"),
        (["SampleAcc", "--match", "softmax"], "refused every case"),
        (["SampleAcc", "--match", "nothing at all"], "no case has"),
    ],
)
def test_testing_nothing_is_no_success(runtime, capsys, arguments, message):
    with pytest.raises(SystemExit, match=r"[12]"):
        cli.main(["conform", *arguments])
    assert message in capsys.readouterr().err


def test_the_manuals_backend_passes_its_cases(pytestconfig, capsys):
    (code,) = re.findall(r"```python\n(.*?)```", (pytestconfig.rootpath / "docs/backends.md").read_text(), re.DOTALL)
    exec(code, {})
    cli.main(["conform", "FloorAcc", "--match", "floor", "--json"])
    assert json.loads(capsys.readouterr().out)["passed"]
