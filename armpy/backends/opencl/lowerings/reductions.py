"""Reductions, searches, softmax and normalization."""

from __future__ import annotations

import math

import numpy as np

from armpy.backends.compiler.decompositions import reduction_passes
from armpy.backends.compiler.lowering import need
from armpy.backends.compiler.norms import with_affine_apart, written_out
from armpy.backends.opencl.abi import OP
from armpy.backends.opencl.lowering import Emitter, Lowered, element_strides, lowers, need_real
from armpy.backends.opencl.schedule import Builder, Tensor
from armpy.backends.opencl.tiles import row_lanes
from armpy.layers.normalization import L2Normalization
from armpy.layers.reduction import ArgMinMax, Reduce
from armpy.layers.softmax import LogSoftmax, Softmax
from armpy.rewrites.fused import MaskedSoftmax, Standardization, WithEpilogue
from armpy.value import ABSENT, Shape, Value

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


def _normalizing(
    op: str, source: Value, target: Value, axis: int, parameter: float, scale: float = 1, mask: Value = ABSENT
) -> Emitter:
    need_real(source, target)
    count, inner = source.shape[axis], math.prod(source.shape[axis:][1:])
    rows = source.size // count

    def emit(builder: Builder) -> None:
        walk = builder.walk(source.shape[:-1], [element_strides(mask or source, source.shape)[:-1]])
        tensors = [builder.real(value) for value in (target, source, mask)]
        arguments = OP[op], float(scale), float(parameter), count, inner, rows
        lanes = row_lanes(builder.device.capacity, rows, count)
        builder.launch("normalize_rows", (None, rows), *tensors, *walk, *arguments, width=lanes)

    return emit


@lowers(Softmax, LogSoftmax)
def lower_softmax(layer: Softmax | LogSoftmax) -> Lowered:
    d, source = layer.descriptor, layer.input
    approximates = d.m_AsLiteRt and source.dtype == np.int16 and isinstance(layer, Softmax)
    need(not approximates, "LiteRT approximates it in 16 bits")
    return _normalizing(layer.type, source, layer.output, layer.axis, abs(d.m_Beta), math.copysign(1, d.m_Beta))


@lowers(MaskedSoftmax)
def lower_masked_softmax(layer: MaskedSoftmax) -> Lowered:
    beta = layer.parts[-1].descriptor.m_Beta
    need(beta > 0, "beta must be positive")
    return _normalizing("Softmax", layer.source, layer.output, -1, beta, layer.scale, layer.mask)


@lowers(L2Normalization)
def lower_l2_normalization(layer: L2Normalization) -> Lowered:
    return _normalizing(layer.type, layer.input, layer.output, -1, layer.descriptor.m_Eps)


@lowers(Standardization)
def lower_standardization(layer: Standardization | WithEpilogue) -> Lowered:
    if isinstance(layer, WithEpilogue):
        return layer.shortened()
    if len(layer.inputs) > 1:
        return with_affine_apart(layer)
    d, shape = layer.descriptor, layer.input.shape
    if not (d.m_Centers and tuple(d.m_Block) == (1,) * (len(shape) - 1) + shape[-1:]):
        return written_out(layer)
    return _normalizing(layer.type, layer.input, layer.output, -1, d.m_Eps)
