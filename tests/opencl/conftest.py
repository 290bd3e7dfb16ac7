import zlib

import pytest

from armpy.conformance.builder import ModelBuilder

pytest.register_assert_rewrite(f"{__package__}.harness")


def pytest_generate_tests(metafunc):
    if "seed" in metafunc.fixturenames:
        metafunc.parametrize("seed", range(metafunc.config.option.seeds))


@pytest.fixture
def gpu(request):
    """The device, for a test that needs one."""
    if "GpuAcc" not in request.config.option.backend:
        pytest.skip("GpuAcc is unavailable, or is not under test")
    from armpy.backends.opencl.device import chosen_device

    return chosen_device()


@pytest.fixture
def model(request):
    return ModelBuilder(zlib.crc32(request.node.name.encode()))


@pytest.fixture
def drawn(model, seed):
    return model
