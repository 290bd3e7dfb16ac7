import pytest

from armpy.backends.ref import RefWorkload
from armpy.backends.workloads import Event


def test_the_kernels_times_add_up_to_the_steps(armpy, digits, backend):
    report = armpy("profile", digits, "--backends", backend, "--json").json
    assert {step["backend"] for step in report["steps"]} == {backend}
    assert sum(kernel["seconds"] for kernel in report["kernels"]) == pytest.approx(report["step_seconds"])
    assert sum(kernel["steps"] for kernel in report["kernels"]) == len(report["steps"]) > 3


def test_a_step_shows_its_time_share_and_rates(armpy, digits, monkeypatch):
    def timed(workload):
        workload.Execute()
        return [Event("step", "kernel", 0.002, multiply_adds=10**8, bytes_moved=10**7, peak_rate=8e10)]

    monkeypatch.setattr(RefWorkload, "ExecuteTimed", timed)
    rows = [line.split() for line in armpy("profile", digits, "--backends", "CpuRef", "--top", 1).out.splitlines()]
    assert rows[1] == ["step", "kernel", "CpuRef", "2.00", "ms", "11.1%", "50.0", "80.0", "5.0"]
    assert rows[4] == ["9", "kernel", "CpuRef", "18.00", "ms", "100.0%", "50.0", "80.0", "5.0"]


def test_the_help_lists_each_command_and_an_unknown_one_is_an_error(armpy):
    assert all(f"\n  {name} " in armpy().out for name in ("profile", "run"))
    assert "No such command" in armpy("walk").failure()
