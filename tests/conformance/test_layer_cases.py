import pytest

from armpy.conformance.calls import layer_cases
from armpy.conformance.routes import check


@pytest.mark.parametrize("case", layer_cases(), ids=lambda case: case.name)
def test_agrees_with_its_oracle_along_every_route(case, backend):
    check(case, backend)
