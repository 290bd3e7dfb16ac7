"""What a GPU may do, or lack, although the drivers for CPUs do not."""

import itertools
import re
import shutil
import subprocess
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import armpy as ann
from armpy.backends.opencl import tiles
from armpy.backends.opencl.abi import Type
from armpy.conformance.compare import run
from armpy.tflite import Interpreter

from ..cpu.models import convolve, weighted
from .harness import Loaded, check, reference

pytestmark = pytest.mark.usefixtures("gpu")


def refusals(model):
    """Of a model that must come out right with CpuRef behind GpuAcc."""
    interpreter, (feed,) = Interpreter(model_content=model.build(), backends=["GpuAcc", "CpuRef"]), model.feeds()
    interpreter.allocate_tensors()
    np.testing.assert_array_equal(run(interpreter, feed), reference(model.build(), feed))
    return " ".join(record.refusals.get("GpuAcc", "") for record in interpreter.placement())


@pytest.mark.skipif(not shutil.which("clang"), reason="no Clang")
def test_every_kernel_is_plain_opencl_c_for_a_32_bit_device_with_no_extension(tmp_path):
    from armpy.backends.opencl import programs

    folder, tile = Path(programs.__file__).with_name("kernels"), tiles.LOCAL_TILES[-1]
    names = [path.stem for path in folder.iterdir() if re.search(r"(?m)^kernel ", path.read_text())]
    for name in names:
        (tmp_path / f"{name}.cl").write_text(programs.source_of(name))
    extensions = "-cl-ext=-all,+cl_khr_fp16"  # for vload_half in Clang 14. Half arithmetic still needs a pragma.
    clang = ["clang", "--target=spir", "-cl-std=CL1.2", "-Xclang", extensions, "-fsyntax-only", "-Werror"]
    for on, source, weights in [(0, Type.Half, Type.Half), (1, Type.UInt8, Type.Int8), (1, Type.Float, Type.Float)]:
        defines = {name.upper(): number for name, number in tile._asdict().items()}
        defines |= {"SOURCE": source, "WEIGHTS": weights, "HEAVY": on, "WIDE": on, "SPLIT": 64 * on, "COLUMNS": 4}
        flags = [f"-D{name}={int(number)}" for name, number in defines.items()]
        done = subprocess.run([*clang, *flags, *tmp_path.iterdir()], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr


def test_a_whole_quotient_is_exact_although_division_is_not(model, monkeypatch, tmp_path):
    from armpy.backends.opencl import programs

    rough = programs.source_of("chain").replace("rough = x / y", "rough = x / y * (1 - 0x1p-22f)")
    assert rough != programs.source_of("chain")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(programs, "source_of", lambda _: rough)
    monkeypatch.setattr(programs, "program", programs.program.__wrapped__)
    wanted, divisors = np.float32(list(itertools.product(range(-9, 99), range(1, 99)))).T.copy()
    model.op("FLOOR", [model.op("DIV", [model.input(wanted * divisors), model.input(divisors)])])
    np.testing.assert_array_equal(Loaded(model.build()).run([wanted * divisors, divisors])[0], wanted)


def test_a_device_without_64_bit_integers_leaves_them_to_the_next_backend(model, gpu, monkeypatch):
    monkeypatch.setattr(gpu, "has_long", False)
    model.op("ADD", [model.input((3,), "int64"), model.input((3,), "int64")])
    assert refusals(model) == "the device has no 64-bit integers"


@pytest.mark.parametrize("image, filters", [((1, 16, 16, 1), (1, 1, 1, 1)), ((1, 1, 1, 128), (1, 1, 1, 128))])
def test_what_padding_makes_too_large_goes_to_the_next_backend(model, gpu, monkeypatch, image, filters):
    monkeypatch.setattr(gpu, "largest_buffer", 2000)
    weighted(model, "CONV_2D", "float32", image, filters, stride_h=1, stride_w=1)
    assert "needs 4096 bytes at once" in refusals(model)


def test_several_arenas_still_reuse_their_memory(model, gpu, monkeypatch):
    monkeypatch.setattr(gpu, "largest_buffer", 5000)
    y = model.input((1, 8, 8, 16))
    for _ in range(6):
        y = convolve(model, y, 16, 16)
    check(model)
    with mock.patch.object(gpu, "allocate", side_effect=gpu.allocate) as allocate:
        Loaded(model.build())
    assert sum(call.args[0] for call in allocate.call_args_list) < 3 * 4096


def test_a_kernel_that_outgrows_local_memory_is_not_launched(gpu, monkeypatch):
    from armpy.backends.opencl import programs

    monkeypatch.setattr(gpu, "capacity", gpu.capacity._replace(local_bytes=1024))
    with pytest.raises(ann.BackendUnavailableException, match="too little local memory for the kernel reduce"):
        programs.program.__wrapped__(gpu, "reduce", "")


def test_a_long_chain_is_cut_to_fit_constant_memory(model):
    y = model.input((5,))
    for _ in range(30):
        y = model.op("NEG", [y])
    assert check(model) == ["chain", "chain"]
