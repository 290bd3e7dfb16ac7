import zlib
from unittest import mock

import pytest

from armpy.conformance.builder import ModelBuilder
from armpy.optimizer.planner import Planner


@pytest.fixture
def model(request):
    """An empty model, whose random numbers follow from the test's name."""
    return ModelBuilder(zlib.crc32(request.node.name.encode()))


@pytest.fixture
def plans():
    """The input shapes of each plan that has been attempted."""
    made, make = [], Planner._make_plan

    def counted(planner, shapes, *arguments):
        made.append(shapes)
        return make(planner, shapes, *arguments)

    with mock.patch.object(Planner, "_make_plan", counted):
        yield made
