import json
import warnings

import numpy as np
import pytest
from ai_edge_litert.interpreter import load_delegate

from armpy.backends.cpu import CpuBackend
from armpy.backends.interface import IBackendInternal
from armpy.backends.registry import BackendRegistryInstance
from armpy.conformance.builder import ModelBuilder
from armpy.conformance.compare import run
from armpy.conformance.delegate import NO_FALLBACK, delegate_runs, open_with_delegate
from armpy.tflite import delegate_path
from armpy.tflite.delegate.settings import OPTIONS

X, DOUBLED = np.float32([[1, -2, 3, 4]]), [[2, 0, 6, 8]]
WORKING = {
    "backends": "CpuAcc,CpuRef",
    "logging-severity": "error",
    "dynamic-backends-path": ".",
    "serialize-to-dot": "graph.dot",
    "disable-tflite-runtime-fallback": "true",
    "debug-data": "false",
    "infer-output-shape": "1",
    "allow-expanded-dims": True,
    "memory-import": "TRUE",
    "enable-fast-math": "1",
    "number-of-threads": 2,
    "save-cached-network": "false",
    "cached-network-filepath": "absent.plan",
    "enable-internal-profiling": "false",
}
IGNORED = {
    **dict.fromkeys(["gpu-tuning-file", "gpu-mlgo-tuning-file"], "unused"),
    **dict.fromkeys(["outgoing-capture-file", "incoming-capture-file"], "unused"),
    **dict.fromkeys(["reduce-fp32-to-fp16", "gpu-enable-profiling", "timeline-profiling"], "1"),
    **dict.fromkeys(["gpu-kernel-profiling-enabled", "enable-external-profiling"], "true"),
    "file-only-external-profiling": "true",
    "gpu-tuning-level": 3,
    "internal-profiling-detail": 2,
    "counter-capture-period": 10000,
    "profiling-file-format": "binary",
}


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def doubles(content, options, **arguments):
    with delegate_runs():
        return run(open_with_delegate(content, options, **arguments), [X])[0].tolist() == DOUBLED


@pytest.mark.parametrize("direction", [1, -1])
def test_all_of_arm_nns_keys_are_taken_in_any_order_and_each_ignored_one_warns_once(doubling, direction, capsys):
    options = dict(list((WORKING | IGNORED).items())[::direction])
    assert len(options) == 28
    assert options.keys() == OPTIONS.keys()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert doubles(doubling, options)
    assert sorted(str(warning.message).split()[3] for warning in caught) == sorted(IGNORED)
    assert capsys.readouterr().out == ""  # "false" turns neither debugging nor profiling on


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("reduce-fp32-to-bf16", "true"),
        ("backends", "CpuAc,CpuRef"),
        ("backends", ""),
        ("logging-severity", "loud"),
        ("number-of-threads", "65"),
        ("number-of-threads", "-1"),
        ("debug-data", "maybe"),
        ("gpu-tuning-level", "4"),
        ("serialize-to-dot", "missing/graph.dot"),
    ],
)
def test_an_unknown_key_or_a_bad_value_is_a_value_error_that_names_it(key, value):
    with pytest.raises(ValueError, match=f"option '?{key}"):
        load_delegate(delegate_path(), {key: value})


def test_a_backend_that_this_machine_may_lack_does_not_stop_the_others(doubling):
    assert doubles(doubling, {"backends": "GpuAcc, CpuRef"})


@pytest.mark.parametrize(
    ("options", "interpreter_threads", "expected"),
    [({}, None, 1), ({}, 3, 3), ({}, 100, 64), ({"number-of-threads": 2}, 3, 2), ({"number-of-threads": 0}, 3, 0)],
)
def test_the_thread_count_defaults_to_the_interpreters(doubling, monkeypatch, options, interpreter_threads, expected):
    told = []
    monkeypatch.setattr(CpuBackend, "Configure", lambda _, given: told.append(given.get("NumberOfThreads")))
    assert doubles(doubling, options, num_threads=interpreter_threads)
    assert told[-1] == expected


def test_a_backend_from_a_folder_runs_nodes_and_gets_its_options(pytestconfig, monkeypatch):
    registry, model, told = BackendRegistryInstance(), ModelBuilder(), {}
    monkeypatch.setattr(registry, "_factories", {"CpuRef": registry.GetFactory("CpuRef")})
    monkeypatch.setattr(registry, "_scanned", True)
    monkeypatch.setattr(IBackendInternal, "Configure", lambda _, given: told.update(given))
    x = model.input(X)
    model.op("MUL", [x, x])
    options = {"backends": "SampleAcc", "reduce-fp32-to-fp16": "1", "gpu-tuning-level": 2} | NO_FALLBACK
    options["dynamic-backends-path"] = pytestconfig.rootpath / "examples" / "sample_backend"
    with delegate_runs(), warnings.catch_warnings(action="error"):
        assert run(open_with_delegate(model.build(), options), [X])[0].tolist() == [[1, 4, 9, 16]]
    assert told == {"NumberOfThreads": 1, "ReduceFp32ToFp16": True, "TuningLevel": 2}


def test_logging_shows_why_each_node_is_declined(partly_declined, capsys):
    open_with_delegate(partly_declined, {"logging-severity": "info"})
    printed = capsys.readouterr().err
    assert "declines RESHAPE #1: its parameters are computed at run time" in printed
    assert "takes 2 of 3 nodes" in printed
    open_with_delegate(partly_declined, {"logging-severity": "error"})
    assert capsys.readouterr().err == ""


def test_without_fallback_a_declined_node_is_an_error(partly_declined):
    with pytest.raises(RuntimeError, match="1 of 3 nodes are declined: RESHAPE #1: its parameters"):
        open_with_delegate(partly_declined, NO_FALLBACK)


def test_the_dot_file_has_each_partition_with_its_backend(partly_declined, tmp_path):
    (tmp_path / "graph.dot").write_text("older contents")
    run(open_with_delegate(partly_declined, {"serialize-to-dot": "graph.dot"}), [X[0], np.int32([2, 2])])
    before, first, second = (tmp_path / "graph.dot").read_text().split("digraph")
    assert not before
    assert r"ABS #0\lCpuAcc" in first
    assert r"NEG #2\lCpuAcc" in second


def test_debugging_prints_each_layers_output(doubling, capsys):
    assert doubles(doubling, {"debug-data": "true"})
    assert [json.loads(line)["data"] for line in capsys.readouterr().out.splitlines()] == [[[2, -4, 6, 8]], DOUBLED]


def test_the_profile_is_printed_when_the_interpreter_goes(doubling, capsys):
    interpreter = open_with_delegate(doubling, {"enable-internal-profiling": "true"})
    for _ in range(3):
        run(interpreter, [X])
    del interpreter
    inference = json.loads(capsys.readouterr().out)["ArmNN"]["inference_measurements_#1"]
    assert len(inference["Wall clock time_#1"]["raw"]) == 3
