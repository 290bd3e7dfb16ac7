"""Oclgrind simulates a device, and reports accesses that are out of bounds or misaligned, races and split barriers."""

import re
import shutil
from pathlib import Path

import pytest

import armpy.backends.opencl

from .harness import run_python

pytestmark = [pytest.mark.usefixtures("gpu"), pytest.mark.skipif(not shutil.which("oclgrind"), reason="no Oclgrind")]


def simulate(folder, stride, *options):
    """What was printed, and what Oclgrind reported. It exits with 0 whatever it finds."""
    script, log = Path(__file__).with_name("under_oclgrind.py"), folder / "log"
    under = ["oclgrind", "--data-races", "--log", str(log), *options]
    done = run_python(script, stride, under=under, PYOPENCL_CTX=0, XDG_CACHE_HOME=folder)
    return done.stdout, log.read_text() if log.exists() else ""


def test_no_kernel_leaves_its_tensors_or_races(tmp_path):
    printed, reported = simulate(tmp_path, 7)
    assert reported == ""
    folder = Path(armpy.backends.opencl.__file__).with_name("kernels")
    sources = "".join(path.read_text() for path in folder.iterdir())
    assert set(printed.splitlines()[-1].split()) == set(re.findall(r"(?m)^kernel.* void (\w+)", sources))


def test_a_device_with_small_work_groups_gives_the_same_results(tmp_path):
    assert simulate(tmp_path, 101, "--max-wgsize", "12")[1] == ""


def test_an_overrun_would_be_seen(tmp_path):
    assert "Invalid read" in simulate(tmp_path, 0)[1]
