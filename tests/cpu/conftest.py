import zlib

import pytest

from armpy.conformance.builder import ModelBuilder

pytest.register_assert_rewrite(f"{__package__}.harness")


def pytest_generate_tests(metafunc):
    if "seed" in metafunc.fixturenames:
        metafunc.parametrize("seed", range(metafunc.config.option.seeds))


@pytest.fixture
def model(request):
    """An empty model, whose random numbers follow from the test's name."""
    return ModelBuilder(zlib.crc32(request.node.name.encode()))


@pytest.fixture
def drawn(model, seed):
    """The same for a sweep, which draws its sizes at random and runs once for each of --seeds."""
    return model
