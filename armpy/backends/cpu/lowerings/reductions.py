"""Reductions, searches, softmax and normalization."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from armpy._kernels.codes import Fold
from armpy.backends.cpu import formats
from armpy.backends.cpu.formats import element
from armpy.backends.cpu.lowering import Emitter, Lowered, lowers, need
from armpy.backends.cpu.memory import round_up
from armpy.backends.cpu.step import Step
from armpy.backends.cpu.table import Builder
from armpy.backends.simpler import in_float32, reduction_passes
from armpy.backends.strided import broadcast_strides, merge_axes
from armpy.layers.normalization import L2Normalization
from armpy.layers.permutation import Transpose, TransposeDescriptor
from armpy.layers.reduction import ArgMinMax, ArgMinMaxFunction, Reduce, ReduceOperation
from armpy.layers.shape import BroadcastTo, BroadcastToDescriptor
from armpy.layers.softmax import LogSoftmax, Softmax
from armpy.network.graph import AnyLayer
from armpy.rewrites.fused import MaskedSoftmax, Standardization
from armpy.value import ABSENT, Shape, Value, is_bytes, is_float32, is_scaled

_R = ReduceOperation
FOLDS = {_R.Sum: Fold.SUM, _R.Mean: Fold.SUM, _R.Max: Fold.MAX, _R.Min: Fold.MIN, _R.Prod: Fold.PRODUCT}
_LONG_REDUCTION = 512
_SOFTMAX_BYTES = 12 << 10  # of the rows that go through it together
_LONGEST_BYTE_ROW = 1 << 23  # whose sum fits 32 bits


def _split_long_pass(count: int, inner: int) -> list[tuple[int, int]]:
    """A long pass down columns as two, of which the first has parts that threads can share."""
    parts = math.gcd(count, 4) if count >= _LONG_REDUCTION and inner > 1 else 1
    return [(count // parts, inner), (parts, inner)] if parts > 1 else [(count, inner)]


def _passes(shape: Shape, axes: tuple[int, ...]) -> Iterator[tuple[int, int]]:
    """The longest first, which leaves the least for the others."""
    kept = [axis for axis, size in enumerate(shape) if size > 1]
    passes = reduction_passes(tuple(shape[axis] for axis in kept), tuple(kept.index(a) for a in axes if a in kept))
    while passes:
        longest = passes.index(max(passes))
        count, inner = passes.pop(longest)
        passes[:longest] = [(outer_count, outer_inner // count) for outer_count, outer_inner in passes[:longest]]
        yield from _split_long_pass(count, inner)


def reduces_bytes(source: Value, target: Value) -> bool:
    return is_bytes(source) and is_scaled(source) and source.size // target.size <= _LONGEST_BYTE_ROW


def emit_reduction(
    builder: Builder, source: Value, target: Value, axes: tuple[int, ...], fold: int, divisor: int
) -> None:
    passes = list(_passes(source.shape, axes))
    scale = source.scale / divisor
    last = formats.affine(target, scale, 0 if fold == Fold.SUM else -source.zero_point * scale)
    extreme_bytes, module = is_bytes(source) and fold != Fold.SUM, builder.variant.reductions
    for number, (count, inner) in enumerate(passes, 1):
        shape = (source.size // count,)
        if number == len(passes):
            result, stored = target, last
        elif extreme_bytes:
            result = source.like(shape)
            stored = {"element": element(source), "scale": 1, "offset": 0}
        else:
            result = Value(shape, np.float32)
            stored = formats.affine(result)
        parameters = {"count": count, "inner": inner, "fold": fold, "source": element(source), "target": stored}
        parameters |= {"source_bytes": source.nbytes, "zero": source.zero_point}
        parameters["keeps_bytes"] = (source.dtype, source.quantization) == (result.dtype, result.quantization)
        operands, work = [builder.place(result), builder.operand(source)], source.nbytes / builder.variant.lanes / 2
        tasks = result.size // inner if module.takes_whole_rows(parameters) else result.size
        builder.add(Step("reduce", module.reduction(parameters), operands, result.size, work, most_tasks=tasks))
        source = result


@lowers(Reduce)
def lower_reduce(layer: Reduce) -> Lowered:
    need(layer.operation in FOLDS, f"there is no kernel for {layer.operation.name}")
    fold, source = FOLDS[layer.operation], layer.input
    need(fold != Fold.PRODUCT or is_float32(source), "only floats are multiplied")
    if not (is_float32(source) or reduces_bytes(source, layer.output)):
        return in_float32(layer)
    divisor = layer.count if layer.operation == _R.Mean else 1
    return functools.partial(
        emit_reduction, source=source, target=layer.output, axes=layer.axes, fold=fold, divisor=divisor
    )


@lowers(ArgMinMax)
def lower_search(layer: ArgMinMax) -> Lowered:
    source, ((count, inner),) = layer.input, reduction_passes(layer.input.shape, layer.axes)
    need(source.dtype != np.int32 and count < 1 << 24, "the values or their indices do not fit float32")
    parameters = {
        "count": count,
        "inner": inner,
        "source": element(source),
        "sign": 1 if layer.operation == ArgMinMaxFunction.Max else -1,
        "wide_indices": layer.output.dtype == np.int64,
    }

    def emit(builder: Builder) -> None:
        kernel, size = builder.variant.reductions.search(parameters), layer.output.size
        work = 6 * source.size / builder.variant.lanes + 20 * size
        builder.add(Step("search", kernel, [builder.place(layer.output), builder.operand(source)], size, work))

    return emit


def _along_last_axis(layer: Any) -> list[AnyLayer]:
    order = list(range(layer.input.rank))
    order[layer.axis], order[-1] = order[-1], order[layer.axis]
    shape, swap = tuple(layer.input.shape[axis] for axis in order), TransposeDescriptor(order)
    source, result = layer.input.like(shape), layer.output.like(shape)
    return [
        Transpose(swap, layer.inputs, [source], layer.name),
        type(layer)(layer.descriptor.replace(m_Axis=-1), [source], [result], layer.name),
        Transpose(swap, [result], layer.outputs, layer.name),
    ]


@lowers(Softmax, LogSoftmax, MaskedSoftmax)
def lower_softmax(fused: Any) -> Lowered:
    masked = isinstance(fused, MaskedSoftmax)
    layer, source, scale, mask = (
        (fused.parts[-1], fused.source, fused.scale, fused.mask) if masked else (fused, fused.input, 1.0, ABSENT)
    )
    if layer.axis != source.rank - 1:
        return _along_last_axis(layer)
    if source.shape[-1] == 1 and is_scaled(source):  # nothing competes, and nothing is NaN
        certainty = layer.output.encode(np.array(not isinstance(layer, LogSoftmax), np.float32))
        inputs = [layer.output.like((), certainty)]
        return [BroadcastTo(BroadcastToDescriptor(source.shape), inputs, layer.outputs, layer.name)]
    if not is_float32(source):
        return in_float32(layer)
    beta, count = layer.descriptor.m_Beta, source.shape[-1]
    need(beta > 0, "beta must be positive")

    def emit(builder: Builder) -> None:
        strides = [broadcast_strides(value, source.shape)[:-1] for value in (source, source, mask or source)]
        rows, strides = merge_axes(source.shape[:-1], strides)
        walk = formats.padded_walk((*rows, count), [(*steps, 4) for steps in strides])
        row_bytes = round_up(4 * count, builder.variant.vector_bytes)
        together = min(max(_SOFTMAX_BYTES // row_bytes, 1), builder.variant.lanes)
        options = scale, beta, bool(mask), isinstance(layer, LogSoftmax), together
        kernel = builder.variant.normalization.softmax(*walk, *options)
        operands = [builder.place(layer.output), builder.operand(source), builder.operand(mask)]
        work = source.size * (14 / builder.variant.lanes + 20 / count)
        builder.add(Step("softmax", kernel, operands, source.size // count, work, together * row_bytes))

    return emit


def _normalization(layer: AnyLayer, centers: bool, scale: float, epsilon: float, least: float) -> Emitter:
    source, count = layer.input, layer.input.shape[-1]
    parameters = {"count": count, "centers": centers, "scale": scale, "epsilon": epsilon, "least": least}

    def emit(builder: Builder) -> None:
        kernel, operands = (
            builder.variant.normalization.normalization(parameters),
            [builder.place(layer.output), builder.operand(source)],
        )
        builder.add(Step("normalize", kernel, operands, source.size // count, 6 * source.size / builder.variant.lanes))

    return emit


@lowers(Standardization)
def lower_standardization(layer: Standardization) -> Lowered:
    return _normalization(layer, True, 1 / layer.input.shape[-1], layer.epsilon, -math.inf)


@lowers(L2Normalization)
def lower_l2_normalization(layer: L2Normalization) -> Lowered:
    return _normalization(layer, False, 1, 0, layer.descriptor.m_Eps) if is_float32(layer.input) else in_float32(layer)
