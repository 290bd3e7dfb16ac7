"""The outputs whose type LiteRT's kernels set themselves, whatever the file records."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from armpy.tflite.storage import TYPE_NAMES

_LIKE_INPUT = {
    0: """ADD_N BITWISE_XOR CEIL DYNAMIC_UPDATE_SLICE EXP EXPAND_DIMS FAKE_QUANT FLOOR FLOOR_DIV FLOOR_MOD GATHER
        GATHER_ND LOGICAL_AND LOGICAL_OR MATRIX_DIAG MATRIX_SET_DIAG MAXIMUM MINIMUM NEG POW PRELU RANGE RESIZE_BILINEAR
        RESIZE_NEAREST_NEIGHBOR RIGHT_SHIFT ROUND STABLEHLO_SHIFT_LEFT TOPK_V2 ZEROS_LIKE""",
    1: "ADD DIV FILL SCATTER_ND SELECT SELECT_V2 SQUARED_DIFFERENCE SUB",
    2: "ONE_HOT SPARSE_TO_DENSE",
}
_FIXED = {
    "BOOL": "EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL NOT_EQUAL",
    "COMPLEX64": "RFFT2D",
    "INT32": "BUCKETIZE RANK",
    "INT64": "WHERE",
}
TYPE_OPTIONS = {"ARG_MAX": "output_type", "ARG_MIN": "output_type", "SHAPE": "out_type"}
_INDEX_TYPES = TYPE_NAMES.index("INT32"), TYPE_NAMES.index("INT64")
_SOURCES = {code: position for position, codes in _LIKE_INPUT.items() for code in codes.split()}
_TYPES = {code: TYPE_NAMES.index(name) for name, codes in _FIXED.items() for code in codes.split()}


def settle_output_types(
    types: list[int],
    codes: Sequence[str],
    inputs: Sequence[Sequence[int]],
    outputs: Sequence[Sequence[int]],
    options: Callable[[int], Mapping[str, Any]],
) -> None:
    """Correct `types`, the type code of each tensor, for each operator's first output. `options` goes by position."""
    for number, (code, reads, writes) in enumerate(zip(codes, inputs, outputs, strict=True)):
        if writes and code in _TYPES:
            types[writes[0]] = _TYPES[code]
        elif writes and code in TYPE_OPTIONS and (chosen := options(number)[TYPE_OPTIONS[code]]) in _INDEX_TYPES:
            types[writes[0]] = chosen
        elif writes and (position := _SOURCES.get(code, len(reads))) < len(reads) and reads[position] >= 0:
            types[writes[0]] = types[reads[position]]
