"""Layers on strings. Kernels see a string as a pointer, so those that only copy need no lowerings of their own."""

from __future__ import annotations

from armpy._kernels.signatures.rare import StringEquality
from armpy.backends.compiler.strided import broadcast_strides, merge_axes
from armpy.backends.cpu.builder import Fault
from armpy.backends.cpu.formats import walk
from armpy.backends.cpu.lowering import Lowered, lowers
from armpy.backends.cpu.recipe import Recipe
from armpy.layers.elementwise import Comparison, ComparisonOperation


@lowers(Comparison, when=lambda layer: layer.input.dtype.hasobject)
def lower_string_equality(layer: Comparison) -> Lowered:
    target, (x, y) = layer.output, layer.inputs
    kernel = StringEquality(
        target=target,
        source=x,
        other=y,
        walk=walk(*merge_axes(target.shape, [broadcast_strides(value, target.shape) for value in (target, x, y)])),
        is_negated=layer.operation == ComparisonOperation.NotEqual,
    )
    return Recipe(layer).step("compare strings", kernel, Fault("a string must be an object of type bytes"))
