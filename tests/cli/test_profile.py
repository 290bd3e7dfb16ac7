import json

import numpy as np
import pytest

from armpy.backends.ref import RefWorkload
from armpy.backends.workloads import Event


def test_the_kernels_times_add_up_to_the_steps(armpy, digits, backend):
    report = armpy("profile", digits, "--backends", backend, "--json").json
    assert {step["backend"] for step in report["steps"]} == {backend}
    assert sum(kernel["seconds"] for kernel in report["kernels"]) == pytest.approx(report["step_seconds"])
    assert sum(kernel["steps"] for kernel in report["kernels"]) == len(report["steps"]) > 0


def test_a_step_shows_its_time_share_and_rates(armpy, digits, monkeypatch):
    def timed(workload):
        workload.Execute()
        return [Event("step", "kernel", 0.002, multiply_adds=10**8, bytes_moved=10**7, peak_rate=8e10)]

    monkeypatch.setattr(RefWorkload, "ExecuteTimed", timed)
    rows = [line.split() for line in armpy("profile", digits, "--backends", "CpuRef", "--top", 1).out.splitlines()]
    assert rows[1] == ["step", "kernel", "CpuRef", "2.00", "ms", "11.1%", "50.0", "80.0", "5.0"]
    assert rows[4] == ["9", "kernel", "CpuRef", "18.00", "ms", "100.0%", "50.0", "80.0", "5.0"]


def test_a_trace_has_each_runs_steps_inside_it(armpy, digits, tmp_path):
    report = armpy("profile", digits, "--iterations", 3, "--trace", tmp_path / "trace.json", "--json").json
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert {event["ph"] for event in events} == {"X"}
    for run, *steps in np.reshape(events, (3, -1)):
        assert [step["name"] for step in steps] == [step["name"] for step in report["steps"]]
        edges = [run["ts"], *(t for s in steps for t in (s["ts"], s["ts"] + s["dur"])), run["ts"] + run["dur"]]
        assert edges == sorted(edges)


def test_the_help_lists_each_command_and_an_unknown_one_is_an_error(armpy):
    assert all(
        f"\n  {name} " in armpy().out for name in ("backends", "batch", "bench", "compare", "inspect", "profile", "run")
    )
    assert "No such command" in armpy("walk").failure()
