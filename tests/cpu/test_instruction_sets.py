"""Choosing the variant of the kernels."""

import platform
import re
from pathlib import Path

import pytest

import armpy as ann
from armpy._kernels import host
from armpy.backends.cpu import machine

from .harness import Loaded

_AVX2 = {"avx2", "fma", "f16c"}
_AVX512 = _AVX2 | {"avx512f", "avx512bw", "avx512dq", "avx512vl"}
_KERNEL_FLAGS = {
    "x86_64": {
        "avx2": _AVX2,
        "avxvnni": _AVX2 | {"avx_vnni"},
        "avx512": _AVX512,
        "avx512vnni": _AVX512 | {"avx512_vnni"},
    },
    "aarch64": {"neon": {"asimd"}, "dotprod": {"asimddp"}, "i8mm": {"asimddp", "i8mm"}},
}


@pytest.mark.skipif(host.SYSTEM != "linux", reason="it reads /proc")
def test_the_probe_agrees_with_the_operating_system():
    reported = set(Path("/proc/cpuinfo").read_text().split())
    for architecture, sets in _KERNEL_FLAGS.items():
        for name, flags in sets.items():
            assert host.runs(name) == (architecture == platform.machine() and flags <= reported), name


def test_the_manual_lists_the_builds_instruction_sets_in_order_of_preference():
    page = (Path(__file__).parents[2] / "docs" / "instruction-sets.md").read_text()
    names = [name for name in host.instruction_sets() if name != "emulated512"]
    assert [name for name in re.findall(r"^\| `(\w+)` \|.*\|.*\|.*\|$", page, re.M) if name in names] == names
    assert set(names) == {*_KERNEL_FLAGS[platform.machine().replace("arm64", "aarch64")], "portable"}


def test_the_best_variant_is_the_default_and_the_variable_chooses_another(monkeypatch):
    runnable = machine.runnable_instruction_sets()
    monkeypatch.delenv("ARMPY_ISA", raising=False)
    assert machine.chosen_variant().name == runnable[0] != "emulated512"
    monkeypatch.setenv("ARMPY_ISA", "portable")
    assert machine.chosen_variant().name == "portable"


@pytest.mark.parametrize("name", ["sse9", "neon" if platform.machine() == "x86_64" else "avx2"])
def test_a_variant_that_cannot_run_is_refused_with_those_that_can(monkeypatch, model, name):
    model.op("NEG", [model.input((3,))])
    monkeypatch.setenv("ARMPY_ISA", name)
    with pytest.raises(ann.InvalidArgumentException, match=f"ARMPY_ISA is '{name}'.*portable"):
        Loaded(model.build())


@pytest.mark.kernels
def test_a_variant_has_the_vector_width_that_its_name_promises():
    variant = machine.chosen_variant()
    assert variant.vector_bytes == (64 if "512" in variant.name else 32 if "avx" in variant.name else 16)
