"""Every operator that LiteRT runs has cases that are compared with LiteRT's results."""

import pytest
from ai_edge_litert.schema_py_generated import BuiltinOperator

from armpy.conformance.builder import ModelBuilder
from armpy.conformance.cases import operator_cases
from armpy.conformance.compare import KERNEL_SETS, unallocated_litert
from armpy.tflite.registry import TRANSLATIONS

BUILTINS = [name for name in vars(BuiltinOperator) if name.isupper() and name != "CUSTOM"]
LITERTS_CUSTOM = ["AudioSpectrogram", "Mfcc", "NumericVerify", "TFLite_Detection_PostProcess", "aeq.hadamard_rotation"]
XNNPACKS_CUSTOM = [
    "Convolution2DTransposeBias",
    "MaxPoolingWithArgmax2D",
    "MaxUnpooling2D",
    "odml.scaled_dot_product_attention",
]


@pytest.fixture(scope="module")
def compared():
    """The operators in the cases that have LiteRT as their oracle. test_operator_cases runs those."""
    models = (case.model() for case in operator_cases())
    return {op.code for model in models if not model.oracle for graph in model.subgraphs for op in graph.operators}


def litert_has_kernel(code):
    """Whether any kernel set knows any version. The operator has no tensors, so it must never be allocated."""
    for version in (1, 2, 3):
        m = ModelBuilder()
        m.op(code, [], [], op_version=version)
        for kernels in KERNEL_SETS:
            try:
                unallocated_litert(m.build(), kernels)
                return True
            except ValueError as error:
                if "Didn't find op" not in str(error):
                    return True
    return False


@pytest.mark.parametrize("code", BUILTINS)
def test_a_builtin_has_cases_unless_litert_cannot_run_it(code, compared):
    assert (code in compared and code in TRANSLATIONS) or not litert_has_kernel(code)


@pytest.mark.parametrize("code", LITERTS_CUSTOM + XNNPACKS_CUSTOM)
def test_a_custom_operator_that_litert_registers_has_cases(code, compared):
    assert code in compared


def test_the_probe_tells_a_missing_kernel_from_one_that_starts_at_a_later_version():
    assert [litert_has_kernel(code) for code in ("ADD", "BROADCAST_TO", "CALL")] == [True, True, False]
