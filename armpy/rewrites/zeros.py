"""Which tensors can be expected to hold many zeros."""

from __future__ import annotations

from collections.abc import Iterable

from armpy.layers.activation import Activation
from armpy.layers.elementwise import BinaryOperation, ElementwiseBinary
from armpy.network.graph import AnyLayer
from armpy.rewrites.fused import WithEpilogue
from armpy.value import Value


def rectified_values(layers: Iterable[AnyLayer], found: set[Value] | None = None) -> set[Value]:
    """The results of clamps at zero, and products with those. They are added to any that were `found` before."""
    found = found or set()
    for layer in layers:
        last = layer.parts[-1] if isinstance(layer, WithEpilogue) else layer
        clamps = isinstance(last, Activation) and last.bounds and last.bounds[0] == 0
        scales = isinstance(last, ElementwiseBinary) and last.operation == BinaryOperation.Mul
        if clamps or (scales and any(value in found and value.size == last.output.size for value in last.inputs)):
            found.add(layer.output)
    return found
