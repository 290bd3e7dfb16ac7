"""Finding a device, caching programs and tuning."""

import json
from unittest import mock

import pytest

import armpy as ann

from ..cpu.models import convolve
from .harness import Loaded, check, run_python

_FALL_BACK = """
import armpy as ann
network, info = ann.INetwork(), ann.TensorInfo((2,), ann.DataType.Float32)
source, floor = network.AddInputLayer(0), network.AddFloorLayer()
source.GetOutputSlot(0).SetTensorInfo(info)
source.GetOutputSlot(0).Connect(floor.GetInputSlot(0))
floor.GetOutputSlot(0).Connect(network.AddOutputLayer(0).GetInputSlot(0))
optimized, messages = ann.Optimize(network, ["GpuAcc", "CpuRef"])
print(optimized.GetPlacement()[0].backend, *messages)
"""


def test_without_pyopencl_the_next_backend_takes_over():
    said = run_python("-c", f"import sys; sys.modules['pyopencl'] = None{_FALL_BACK}").stdout
    assert said.startswith("CpuRef WARNING: GpuAcc is unavailable: it needs pyopencl, which armpy[gpu] installs")


def test_without_a_driver_the_next_backend_takes_over(gpu, tmp_path):
    said = run_python("-c", _FALL_BACK, OCL_ICD_VENDORS=tmp_path, OCL_ICD_FILENAMES=None, PYOPENCL_CTX=None).stdout
    assert said.startswith("CpuRef WARNING: GpuAcc is unavailable: ")
    assert "OpenCL GPU" in said


def test_a_device_that_does_not_exist_is_named(gpu, monkeypatch):
    monkeypatch.setenv("PYOPENCL_CTX", "no such platform")
    with pytest.raises(ann.ClRuntimeUnavailableException, match="PYOPENCL_CTX=no such platform"):
        ann.BackendRegistryInstance().GetFactory("GpuAcc")()


@pytest.fixture
def programs(gpu, tmp_path, monkeypatch):
    """The module, with an empty cache on disk."""
    from armpy.backends.opencl import programs

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return programs


def compiles(programs, device):
    """Whether a new process would need the compiler for a kernel."""
    with mock.patch.object(programs, "_from_source", side_effect=programs._from_source) as from_source:
        assert programs.program.__wrapped__(device, "lookup", "").new_kernel().function_name == "lookup"
    return from_source.called


def test_a_program_is_compiled_once(programs, gpu):
    assert [compiles(programs, gpu), compiles(programs, gpu)] == [True, False]


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:-9], lambda data: data[:99] + data[:98:-1]])
def test_a_damaged_cache_is_rebuilt(programs, gpu, damage):
    compiles(programs, gpu)
    (file,) = programs.cache_folder().iterdir()
    file.write_bytes(damage(file.read_bytes()))
    assert [compiles(programs, gpu), compiles(programs, gpu)] == [True, False]


def test_a_new_driver_or_source_is_compiled_again(programs, gpu, monkeypatch):
    compiles(programs, gpu)
    monkeypatch.setattr(gpu, "identity", f"{gpu.identity}.1")
    assert compiles(programs, gpu)
    monkeypatch.setattr(programs, "declarations", lambda old=programs.declarations: f"{old()}\n")
    assert compiles(programs, gpu)


def test_a_cache_that_cannot_be_written_only_costs_time(programs, gpu, tmp_path):
    (tmp_path / "armpy").write_text("a file in the folder's place")
    assert [compiles(programs, gpu), compiles(programs, gpu)] == [True, True]


def test_a_failed_build_has_the_log_of_the_compiler(programs, gpu, monkeypatch):
    monkeypatch.setattr(programs, "source_of", lambda name: "kernel void lookup() { undeclared_name = 1; }")
    with pytest.raises(ann.RuntimeException, match=r"(?s)failed to build the kernel lookup.*undeclared_name"):
        compiles(programs, gpu)


@pytest.fixture
def tunable(plain_tiles, model):
    """It has each kind of work-group: tiles, a flat range, and each way of sharing a job."""
    y = model.op("MEAN", [convolve(model, convolve(model, model.input((1, 6, 7, 8)), 8, 36), 36, size=3), [1, 2]])
    y = model.op("FULLY_CONNECTED", [y, model.constant((21, 36)), None])
    model.output(model.op("SOFTMAX", [y], beta=1.0), model.op("ARG_MAX", [y, 1], "int32", output_type="INT32"))
    return model


def launched_groups(model, **options):
    import pyopencl as cl

    with mock.patch.object(cl, "enqueue_nd_range_kernel", side_effect=cl.enqueue_nd_range_kernel) as enqueue:
        check(model, **options)
    return [call.args[3] for call in enqueue.call_args_list]


@pytest.mark.parametrize("level", [1, 2, 3])
def test_tuning_fills_the_file_and_is_not_repeated(tunable, gpu, tmp_path, level):
    options, plain = {"TuningLevel": level, "TuningFile": str(tmp_path / "tuning")}, launched_groups(tunable)
    assert len(launched_groups(tunable, **options)) > 2 * len(plain)
    assert len(json.loads((tmp_path / "tuning").read_text())[gpu.identity]) == 6
    assert len(launched_groups(tunable, **options)) == len(plain)


@pytest.mark.parametrize("size, width", [(4, 1), (4, 4), (32, 2), (128, 128), (128, 8)])
def test_any_group_in_the_file_is_used_and_gives_the_right_result(tunable, gpu, tmp_path, size, width):
    path = tmp_path / "tuning"
    Loaded(tunable.build(), TuningLevel=1, TuningFile=path)
    known = json.loads(path.read_text())[gpu.identity]
    groups = {key: [size, 1] if key.startswith("depthwise") else [width, size // width] for key in known}
    path.write_text(json.dumps({gpu.identity: groups}))
    assert {group[0] for group in launched_groups(tunable, TuningFile=path)} == {size, width}


@pytest.mark.parametrize("damage", ["not json", "[1]", '{"device": {"step": [1]}}', "too large", "another device"])
def test_a_damaged_or_foreign_file_is_passed_over_and_tuning_repairs_it(tunable, gpu, tmp_path, damage):
    path = tmp_path / "tuning"
    Loaded(tunable.build(), TuningLevel=1, TuningFile=path)
    known = json.loads(path.read_text())[gpu.identity]
    files = {"too large": {gpu.identity: dict.fromkeys(known, (512, 512))}, "another device": {"other": known}}
    path.write_text(json.dumps(files[damage]) if damage in files else damage)
    assert launched_groups(tunable, TuningFile=path) == launched_groups(tunable)
    Loaded(tunable.build(), TuningLevel=1, TuningFile=path)
    repaired = json.loads(path.read_text())
    assert repaired[gpu.identity].keys() == known.keys()
    assert all(x * y <= 256 for x, y in repaired[gpu.identity].values())
    assert ("other" in repaired) == (damage == "another device")


def test_bad_tuning_options_are_named(tunable, tmp_path):
    with pytest.raises(ann.InvalidArgumentException, match="TuningLevel must be 0, 1, 2 or 3, not 4"):
        Loaded(tunable.build(), TuningLevel=4)
    with pytest.raises(ann.RuntimeException, match=r"cannot write its TuningFile .*missing"):
        Loaded(tunable.build(), TuningLevel=1, TuningFile=tmp_path / "missing" / "tuning")
