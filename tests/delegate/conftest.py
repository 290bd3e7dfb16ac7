import logging

import pytest

from armpy.conformance.builder import ModelBuilder


@pytest.fixture(autouse=True)
def unchanged_logger():
    logger = logging.getLogger("armpy")
    level, handlers = logger.level, list(logger.handlers)
    yield
    logger.setLevel(level)
    logger.handlers[:] = handlers


@pytest.fixture(scope="session")
def doubling():
    """A model that doubles a row of four floats and drops the negative ones."""
    model = ModelBuilder()
    weights = [[2.0 * (row == column) for column in range(4)] for row in range(4)]
    model.op("RELU", [model.op("FULLY_CONNECTED", [model.input((1, 4)), weights, None])])
    return model.build()


@pytest.fixture(scope="session")
def partly_declined():
    """A model of three nodes. The middle one has a computed shape, so only CpuRef takes it."""
    model = ModelBuilder()
    x, shape = model.input((4,)), model.input([2, 2])
    model.op("NEG", [model.op("RESHAPE", [model.op("ABS", [x]), shape])])
    return model.build()
