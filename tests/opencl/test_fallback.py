"""A driver or a device that does not work leaves the network to one that does."""

from unittest import mock

import numpy as np
import pytest

import armpy as ann
from armpy.conformance.compare import run
from armpy.tflite import Interpreter

from ..cpu.models import convolve
from .harness import Loaded, reference

cl = pytest.importorskip("pyopencl")
pytestmark = pytest.mark.usefixtures("gpu")


@pytest.fixture
def break_kernel(monkeypatch):
    """Makes the compiler reject one kernel, which this process may have built already."""
    from armpy.backends.opencl import programs

    def break_kernel(broken):
        build, source_of = programs.program, programs.source_of
        monkeypatch.setattr(programs, "source_of", lambda name: "no_type x;" if name == broken else source_of(name))
        monkeypatch.setattr(programs, "program", lambda *key: (build.__wrapped__ if broken in key else build)(*key))

    return break_kernel


@pytest.fixture
def network(model):
    model.op("SOFTMAX", [convolve(model, model.input((1, 3, 3, 4)), 4, 8)], beta=1.0)
    return model


def test_a_kernel_that_does_not_build_leaves_the_network_to_the_next_backend(network, break_kernel):
    break_kernel("normalize_rows")
    runtime, parsed = ann.IRuntime(), ann.ITfLiteParser().CreateNetworkFromBinary(network.build())
    optimized, (message,) = ann.Optimize(parsed, ["GpuAcc", "CpuAcc"], runtime.GetDeviceSpec())
    runtime.LoadNetwork(optimized)
    assert message.startswith("WARNING: GpuAcc is unavailable: GpuAcc failed to build the kernel normalize_rows")
    for record in optimized.GetPlacement():
        assert record.backend == "CpuAcc"
        assert "no_type" in record.refusals["GpuAcc"]


def test_a_build_that_fails_for_a_later_shape_falls_back_too(network, break_kernel):
    interpreter = Interpreter(model_content=network.build(), backends=["GpuAcc", "CpuAcc"])
    assert {record.backend for record in interpreter.placement()} == {"GpuAcc"}
    break_kernel("normalize_rows")
    (feed,) = network.feeds()
    (result,) = run(interpreter, [np.concatenate(2 * feed)])
    np.testing.assert_allclose(result, np.concatenate(2 * reference(network.build(), feed)), atol=1e-5)
    assert {record.backend for record in interpreter.placement()} == {"CpuAcc"}


def test_with_no_other_backend_a_failed_build_raises(network, break_kernel):
    break_kernel("normalize_rows")
    with pytest.raises(ann.RuntimeException, match=r"(?s)failed to build the kernel normalize_rows.*no_type"):
        Loaded(network.build())


def handle(name, **traits):
    working = {"type": cl.device_type.GPU, "opencl_c_version": "OpenCL C 1.2"}
    mocked = mock.Mock(**working | traits)
    mocked.name = name
    return mocked


def fail(*_):
    cl.Context([])


@pytest.fixture
def choose(monkeypatch):
    """The name of the device that is chosen, given each platform's `get_devices`."""
    from armpy.backends.opencl import choice, programs

    def build(device, *_):
        if device.name == "no build":
            raise programs.UnfitDeviceException("no build has a broken compiler")

    def choose(*listings):
        monkeypatch.setattr(cl, "get_platforms", lambda: [mock.Mock(get_devices=listing) for listing in listings])
        return choice.first_working_gpu().name

    monkeypatch.setattr(choice, "Device", lambda handle: fail() if handle.name == "no context" else handle)
    monkeypatch.setattr(choice, "program", build)
    return choose


def listing(name, **traits):
    return lambda: [handle(name, **traits)]


@pytest.mark.parametrize(
    "first, reason",
    [
        (listing("old", opencl_c_version="OpenCL C 1.1"), "old has no OpenCL C 1.2 compiler"),
        (listing("bare", compiler_available=False), "bare has no OpenCL C 1.2 compiler"),
        (listing("busy", available=False), "busy is not available"),
        (listing("no context"), "no context cannot be opened"),
        (listing("no build"), "no build has a broken compiler"),
        (fail, "cannot list its devices"),
        (listing("a processor", type=cl.device_type.CPU), "PYOPENCL_CTX can name a processor"),
    ],
)
def test_an_unusable_device_does_not_hide_the_next_gpu(choose, first, reason):
    assert choose(first, listing("second"), listing("third")) == "second"
    with pytest.raises(ann.ClRuntimeUnavailableException, match=f"no usable OpenCL GPU; .*{reason}"):
        choose(first)
