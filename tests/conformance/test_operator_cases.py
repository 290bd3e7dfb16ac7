import pytest

from armpy.conformance.cases import operator_cases


@pytest.mark.parametrize("case", operator_cases(), ids=lambda case: case.name)
def test_agrees_with_litert(case, backend):
    case.check(backend)
