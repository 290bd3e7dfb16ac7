import pytest

from ..cpu.conftest import drawn, model, pytest_generate_tests  # noqa: F401 - the same seeded models

pytest.register_assert_rewrite(f"{__package__}.harness")


@pytest.fixture
def gpu(request):
    """The device, for a test that needs one."""
    if "GpuAcc" not in request.config.option.backend:
        pytest.skip("GpuAcc is unavailable, or is not under test")
    from armpy.backends.opencl.choice import chosen_device

    return chosen_device()


@pytest.fixture
def plain_tiles(gpu, monkeypatch):
    """The choices that a CPU gets, whatever the device: no local tiles, and no split depth."""
    monkeypatch.setattr(gpu, "capacity", gpu.capacity._replace(is_gpu=False))
