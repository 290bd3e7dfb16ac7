"""Reductions and searches."""

from __future__ import annotations

import math

import numpy as np

from armpy.backends.compiler.decompositions import reduction_passes
from armpy.backends.compiler.lowering import need
from armpy.backends.opencl.abi import OP
from armpy.backends.opencl.lowering import Lowered, lowers, need_real
from armpy.backends.opencl.schedule import Builder, Tensor
from armpy.backends.opencl.tiles import row_lanes
from armpy.layers.reduction import ArgMinMax, Reduce
from armpy.value import Shape, Value

_FOLDS = {"Sum": "Add", "Mean": "Add", "Prod": "Mul", "Max": "Maximum", "Min": "Minimum"}
_FOLDS |= {"Any": "Maximum", "All": "Minimum"}
_LONG_REDUCTION = 4096


def _launch(
    builder: Builder, target: Tensor, source: Tensor, op: str, factor: float, sizes: Shape, gives_index: bool = False
) -> None:
    count, inner, size = sizes
    extents, width = (
        ((None, size), row_lanes(builder.device.capacity, size, count)) if inner == 1 else ((size, None), 16)
    )
    builder.launch("reduce", extents, target, source, OP[op], gives_index, float(factor), *sizes, width=width)


def _split_long_pass(count: int, inner: int) -> list[tuple[int, int]]:
    """One group would be left alone with a long pass, so it becomes two."""
    parts = max(n for n in range(1, math.isqrt(count) + 1) if count % n == 0) if count > _LONG_REDUCTION else 1
    return [(count // parts, inner), (parts, inner)] if parts > 1 else [(count, inner)]


def emit_reduction(builder: Builder, source: Value, target: Value, axes: Shape, op: str, factor: float) -> None:
    """The result is multiplied by `factor`. Quantized sums are in steps of the source, which float32 keeps exact."""
    passes = [split for whole in reduction_passes(source.shape, axes) for split in _split_long_pass(*whole)]
    read, size = builder.real(source), source.size
    if op == "Add":
        read, factor = read._replace(scale=1.0), factor * source.scale
    for count, inner in passes[:-1]:
        size //= count
        partial = builder.exact(Value((size,), np.float32))
        _launch(builder, partial, read, op, 1, (count, inner, size))
        read = partial
    _launch(builder, builder.real(target), read, op, factor, (*passes[-1], target.size))


@lowers(Reduce)
def lower_reduce(layer: Reduce) -> Lowered:
    source, op = layer.input, _FOLDS[layer.operation.name]
    if source.dtype == np.bool_:
        op = "Maximum" if op == "Add" else op
    else:
        need_real(source, layer.output)
    stepwise = op == "Mul" and source.quantization and layer.descriptor.m_AsLiteRt
    need(not stepwise, "LiteRT rounds a quantized product after each factor")
    factor = 1 / layer.count if layer.operation.name == "Mean" else 1
    return lambda builder: emit_reduction(builder, source, layer.output, layer.axes, op, factor)


@lowers(ArgMinMax)
def lower_search(layer: ArgMinMax) -> Lowered:
    source, target, op = layer.input, layer.output, _FOLDS[layer.operation.name]
    need(source.dtype.char in "fe?bBh", f"{source.dtype} does not fit the kernel's float32")
    ((count, inner),) = reduction_passes(source.shape, layer.axes)
    sizes = count, inner, target.size
    return lambda builder: _launch(builder, builder.raw(target), builder.raw(source), op, 1, sizes, gives_index=True)
