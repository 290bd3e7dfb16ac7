import numpy as np
import pytest

from ..cpu.conftest import drawn, model, pytest_generate_tests  # noqa: F401 - the same seeded models

pytest.register_assert_rewrite(f"{__package__}.harness")


@pytest.fixture
def gpu(request, monkeypatch):
    """The device, for a test that needs one. New memory holds NaNs, as a GPU's may, and not a CPU driver's zeros."""
    if "GpuAcc" not in request.config.option.backend:
        pytest.skip("GpuAcc is unavailable, or is not under test")
    import pyopencl as cl

    from armpy.backends.opencl.choice import chosen_device

    device = chosen_device()
    allocate = type(device).allocate

    def allocate_dirty(device, size):
        buffer = allocate(device, size)
        cl.enqueue_copy(device.queue, buffer, np.full(buffer.size, 255, np.uint8))
        return buffer

    monkeypatch.setattr(type(device), "allocate", allocate_dirty)
    return device


@pytest.fixture
def plain_tiles(gpu, monkeypatch):
    """The choices that a CPU gets, whatever the device: no local tiles, and no split depth."""
    monkeypatch.setattr(gpu, "capacity", gpu.capacity._replace(is_gpu=False))
