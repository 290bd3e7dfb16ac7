"""Pad, in each mode."""

from typing import Any

import armpy as ann
from armpy.conformance.calls import Call, Rng, sample
from armpy.conformance.layers.shape import TYPES, Exact, built, copies

_AMOUNTS = [(1, 2), (3, 0)]
_SOURCES = {
    "Reflect": ([1, 0, 1, 2, 1, 0], [3, 2, 1, 0, 1, 2, 3]),
    "Symmetric": ([0, 0, 1, 2, 2, 1], [2, 1, 0, 0, 1, 2, 3]),
}


@copies(type=TYPES, value=[0.0, 9.0])
def pad_with_a_stored_value(rng: Rng, type: str, value: float) -> Call:
    x = sample(rng, (3, 4), type, -20, 50)

    def element(row: int, column: int) -> Any:
        return x.array[row - 1, column - 3] if 1 <= row < 4 and column >= 3 else value

    return Exact("AddPadLayer", ann.PadDescriptor(_AMOUNTS, value), inputs=[x], expected=[built(x, (6, 7), element)])


@copies(type=TYPES, mode=_SOURCES)
def pad_with_a_mirror(rng: Rng, type: str, mode: str) -> Call:
    x, (rows, columns) = sample(rng, (3, 4), type, -50, 50), _SOURCES[mode]
    y = built(x, (6, 7), lambda row, column: x.array[rows[row], columns[column]])
    return Exact("AddPadLayer", ann.PadDescriptor(_AMOUNTS, 0, ann.PaddingMode[mode]), inputs=[x], expected=[y])
