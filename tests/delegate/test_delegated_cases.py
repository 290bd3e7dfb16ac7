"""The project's operator cases, in LiteRT alone and in LiteRT with the delegate."""

import pytest

from armpy.conformance.cases import operator_cases
from armpy.conformance.compare import check_interpreter
from armpy.conformance.delegate import NO_FALLBACK, delegate_runs, open_with_delegate
from armpy.tflite.options import BUILTINS

# These call subgraphs or use resources, and a delegate sees neither.
LEFT_TO_LITERT = {
    *("IF", "WHILE", "CALL_ONCE", "STABLEHLO_CASE", "STABLEHLO_COMPOSITE", "STABLEHLO_SCATTER"),
    *("STABLEHLO_REDUCE_WINDOW", "VAR_HANDLE", "READ_VARIABLE", "ASSIGN_VARIABLE"),
    *("HASHTABLE", "HASHTABLE_FIND", "HASHTABLE_IMPORT", "HASHTABLE_SIZE"),
}
ARM_NN_BUILTINS = """
    ABS ADD ARG_MAX ARG_MIN AVERAGE_POOL_2D BATCH_MATMUL BATCH_TO_SPACE_ND BROADCAST_TO CAST CEIL CONCATENATION CONV_2D
    CONV_3D DEPTH_TO_SPACE DEPTHWISE_CONV_2D DEQUANTIZE DIV ELU EQUAL EXP EXPAND_DIMS FILL FLOOR FLOOR_DIV
    FULLY_CONNECTED GATHER GATHER_ND GELU GREATER GREATER_EQUAL HARD_SWISH L2_NORMALIZATION L2_POOL_2D LEAKY_RELU LESS
    LESS_EQUAL LOCAL_RESPONSE_NORMALIZATION LOG LOGICAL_AND LOGICAL_NOT LOGICAL_OR LOGISTIC LOG_SOFTMAX LSTM MAXIMUM
    MAX_POOL_2D MEAN MINIMUM MIRROR_PAD MUL NEG NOT_EQUAL PACK PAD PADV2 POW PRELU QUANTIZE RANK REDUCE_MAX REDUCE_MIN
    REDUCE_PROD RELU RELU6 RELU_N1_TO_1 RESHAPE RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR REVERSE_V2 RSQRT SCATTER_ND
    SHAPE SIN SLICE SOFTMAX SPACE_TO_BATCH_ND SPACE_TO_DEPTH SPLIT SPLIT_V SQRT SQUARED_DIFFERENCE SQUEEZE
    STRIDED_SLICE SUB SUM TANH TILE TRANSPOSE TRANSPOSE_CONV UNIDIRECTIONAL_SEQUENCE_LSTM UNPACK
"""


def codes_in(model):
    return {op.code for graph in model.subgraphs for op in graph.operators}


@pytest.mark.wide
@pytest.mark.parametrize("case", operator_cases(), ids=lambda case: case.name)
def test_the_delegate_runs_the_case_and_agrees_with_litert(case, backend):
    model = case.model()
    content, options = model.build(), {"backends": f"{backend},CpuRef"}
    if codes_in(model).isdisjoint(LEFT_TO_LITERT):
        with delegate_runs():
            check_interpreter(model, content, open_with_delegate(content, options | NO_FALLBACK))
        return
    with pytest.raises(RuntimeError, match="nodes are declined"):
        open_with_delegate(content, options | NO_FALLBACK)
    if not model.oracle:  # LiteRT runs those operators, and the delegate any around or inside them
        check_interpreter(model, content, open_with_delegate(content, options))


def test_the_cases_that_run_with_no_fallback_cover_the_operators_of_arm_nn():
    wanted = set(ARM_NN_BUILTINS.split())
    assert len(wanted & set(BUILTINS)) == 91
    each = (codes_in(case.model()) for case in operator_cases())
    covered = {code for codes in each if codes.isdisjoint(LEFT_TO_LITERT) for code in codes}
    assert covered >= wanted | {"AveragePool3D", "MaxPool3D"}
