"""The kit fails a backend that is wrong."""

import numpy as np
import pytest

from armpy.backends.interface import Support
from armpy.backends.ref import RefBackend, RefWorkload
from armpy.backends.registry import BackendRegistryInstance
from armpy.conformance.cases import operator_cases
from armpy.conformance.compare import check


@pytest.fixture
def check_with(m, monkeypatch):
    """Checks the model on a backend that passes each result through `distort`."""

    def check_distorted(distort, supported=True):
        class Workload(RefWorkload):
            def Execute(self):
                super().Execute()
                self._outputs[0].Import(distort(self._outputs[0].Map()))

        class Faulty(RefBackend):
            def IsLayerSupported(self, layer):
                return Support(supported, "no")

            def CreateLayerWorkload(self, *arguments):
                return Workload(*arguments)

        monkeypatch.setitem(BackendRegistryInstance()._factories, "Faulty", Faulty)
        check(m, "Faulty")

    return check_distorted


@pytest.mark.parametrize(
    ("type", "tolerance", "allowed", "refused"),
    [
        ("float32", "type", 5e-5, 2e-4),
        ("float32", "exact", 0, 1e-6),
        ("int64", "type", 0, 1),
        ("qint8", "type", 1, 2),
        ("qint16", "type", 1, 2),
        ("qint16", "approximated", 16, 17),
    ],
)
def test_an_error_past_the_contract_fails(m, check_with, type, tolerance, allowed, refused):
    m.op("TRANSPOSE", [m.input([[0, 1], [-1, 0]], type), [1, 0]])
    m.tolerance = tolerance
    check_with(lambda result: result + allowed)
    with pytest.raises(AssertionError, match="output 0 of run 0"):
        check_with(lambda result: result + refused)


def test_dynamic_range_is_held_to_literts_own_error(m, check_with):
    m.op("FULLY_CONNECTED", [m.input((2, 32)), m.constant((8, 32), "qint8", symmetric=True), None])
    m.tolerance = "dynamic-range"
    check_with(lambda result: result + 0.005)
    with pytest.raises(AssertionError, match="from the float result"):
        check_with(lambda result: result + 0.5)


def test_another_distribution_fails(m, check_with):
    m.op("NEG", [m.op("RANDOM_UNIFORM", [[4000]], "float32", seed=1)])
    m.tolerance = "random"
    check_with(np.flip)
    with pytest.raises(AssertionError, match="another distribution"):
        check_with(lambda result: result * 0.8)


def test_a_fallback_fails_only_a_case_that_must_be_accelerated_on_a_built_in_backend(m, check_with, monkeypatch):
    m.op("NEG", [m.input((2,))])
    check_with(np.copy, supported=False)
    m.accelerated = True
    check_with(np.copy, supported=False)
    monkeypatch.setattr("armpy.conformance.compare.is_built_in", lambda backend: True)
    with pytest.raises(AssertionError, match="must take every layer"):
        check_with(np.copy, supported=False)


def test_a_case_builds_the_same_model_every_time():
    assert all(case.model().build() == case.model().build() for case in operator_cases()[::100])
