"""Attach activations and residual additions to the layer whose result they take."""

from __future__ import annotations

import numpy as np

from armpy.layers.activation import Activation
from armpy.layers.convolution import Convolution
from armpy.layers.elementwise import BinaryOperation, ElementwiseBinary
from armpy.layers.matmul import FullyConnected
from armpy.network.graph import AnyLayer
from armpy.rewrites.driver import Replacement, Uses, rule
from armpy.rewrites.fused import Lookup, Swish, WithEpilogue
from armpy.value import Value, is_bytes

_WEIGHTED = (Convolution, FullyConnected)


def _parts_making(value: Value, uses: Uses, reads: int = 1) -> list[AnyLayer]:
    """The layers that make a value which nothing else needs, if they can take an epilogue."""
    maker = uses.maker(value, (WithEpilogue, ElementwiseBinary, *_WEIGHTED))
    if maker is None or uses.counts[value] != reads or not (value.dtype == np.float32 or is_bytes(value)):
        return []
    return maker.parts if isinstance(maker, WithEpilogue) else [maker]


@rule(Activation, Swish, Lookup)
def function_into_epilogue(function: AnyLayer, uses: Uses) -> Replacement:
    parts = _parts_making(function.input, uses, len(function.inputs))
    if not parts or not isinstance(parts[-1], (ElementwiseBinary, *_WEIGHTED)):
        return None
    return [WithEpilogue([*parts, function])] if isinstance(function, Lookup) == is_bytes(function.input) else None


@rule(ElementwiseBinary)
def addition_into_epilogue(addition: ElementwiseBinary, uses: Uses) -> Replacement:
    first, second = addition.inputs
    if addition.operation != BinaryOperation.Add or not first.size == second.size == addition.output.size:
        return None
    for value in addition.inputs:
        parts = _parts_making(value, uses)
        only_a_table = len(parts) == 2 and isinstance(parts[1], Lookup)
        if parts and isinstance(parts[0], _WEIGHTED) and (len(parts) == 1 or only_a_table):
            return [WithEpilogue([*parts, addition])]
    return None
