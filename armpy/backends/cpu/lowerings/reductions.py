"""Reductions and searches."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator

import numpy as np

from armpy._kernels.signatures.codes import Fold
from armpy._kernels.signatures.common import Affine
from armpy._kernels.signatures.reductions import Reduction, Search
from armpy._kernels.sizes import is_fixed, select
from armpy.backends.compiler.decompositions import in_float32, reduction_passes
from armpy.backends.cpu import formats
from armpy.backends.cpu.builder import Builder
from armpy.backends.cpu.formats import element
from armpy.backends.cpu.lowering import Lowered, lowers, need
from armpy.backends.cpu.lowerings.movement import emit_identity
from armpy.backends.cpu.recipe import Recipe
from armpy.layers.reduction import ArgMinMax, ArgMinMaxFunction, Reduce, ReduceOperation
from armpy.quantization import Quantization
from armpy.value import Shape, Value, is_bytes, is_float32, is_scaled

_R = ReduceOperation
FOLDS = {_R.Sum: Fold.SUM, _R.Mean: Fold.SUM, _R.Max: Fold.MAX, _R.Min: Fold.MIN, _R.Prod: Fold.PRODUCT}
_LONG_REDUCTION = 512
_SHARED_BYTES = 1 << 17  # with fewer, a second step costs more than threads save
LONGEST_BYTE_ROW = 1 << 23  # whose sum fits 32 bits


def _passes(shape: Shape, axes: tuple[int, ...]) -> Iterator[tuple[int, int]]:
    """The longest first, which leaves the least for the others."""
    kept = [axis for axis, size in enumerate(shape) if size > 1]
    passes = reduction_passes(tuple(shape[axis] for axis in kept), tuple(kept.index(a) for a in axes if a in kept))
    while passes:
        longest = max(range(len(passes)), key=lambda index: passes[index]) if len(passes) > 1 else 0
        count, inner = passes.pop(longest)
        passes[:longest] = [(outer_count, outer_inner // count) for outer_count, outer_inner in passes[:longest]]
        yield count, inner


def reduces_bytes(source: Value, target: Value) -> bool:
    return is_bytes(source) and is_scaled(source) and source.size // target.size <= LONGEST_BYTE_ROW


def emit_reduction(
    builder: Builder,
    source: Value,
    target: Value,
    axes: tuple[int, ...],
    fold: Fold,
    divisor: int,
    skips_nan: bool = False,
) -> None:
    is_same_type = (source.dtype, source.quantization) == (target.dtype, target.quantization)
    if is_same_type and is_fixed(source.size, target.size) and source.size == target.size:
        emit_identity(builder, source, target)
        return
    last = formats.affine(target, source.scale, 0 if fold == Fold.SUM else -source.zero_point * source.scale)
    extreme_bytes, passes = is_bytes(source) and fold != Fold.SUM, list(_passes(source.shape, axes))

    def add(source: Value, count: int, inner: int, is_last: bool) -> Value:
        shape = (source.size // count,)
        result = target if is_last else source.like(shape) if extreme_bytes else Value(shape, np.float32)
        affine = last if is_last else Affine(element=element(result), scale=1, offset=0)
        kernel = Reduction(
            target=result,
            source=source,
            outer=shape[0] // inner,
            count=count,
            inner=inner,
            fold=fold,
            skips_nan=skips_nan,
            element=element(source),
            zero=source.zero_point,
            keeps_bytes=(source.dtype, source.quantization) == (result.dtype, result.quantization),
            affine=affine,
            scale=affine.scale,
            divisor=divisor if is_last else 1,
        )
        builder.add("reduce", kernel)
        return result

    for number, (count, inner) in enumerate(passes, 1):
        # A long pass down columns goes as two, of which the first has parts that threads can share.
        is_long = (count >= _LONG_REDUCTION) & (count * inner * source.dtype.itemsize >= _SHARED_BYTES)
        parts = select(is_long & (inner > 1), 1 + (count % 2 == 0) + 2 * (count % 4 == 0), 1)
        if is_fixed(parts) or number < len(passes):
            if parts > 1:
                source, count = add(source, count // parts, inner, False), parts
            source = add(source, count, inner, number == len(passes))
            continue
        with builder.when(parts > 1):
            add(add(source, count // parts, inner, False), parts, inner, True)
        with builder.when(parts == 1):
            add(source, count, inner, True)


@lowers(Reduce)
def lower_reduce(layer: Reduce) -> Lowered:
    fold, source = FOLDS[layer.operation], layer.input
    if not (is_float32(source) or reduces_bytes(source, layer.output)):
        return in_float32(layer)
    divisor = layer.count if layer.operation == _R.Mean else 1
    return functools.partial(
        emit_reduction, source=source, target=layer.output, axes=layer.axes, fold=fold, divisor=divisor
    )


@lowers(Reduce, when=lambda layer: layer.input.dtype == np.bool_)
def lower_logical_reduction(layer: Reduce) -> Lowered:
    recipe, as_bytes = Recipe(layer), Value(layer.input.shape, np.uint8, Quantization(1))
    extreme = _R.Max if layer.operation in (_R.Any, _R.Max, _R.Sum) else _R.Min
    return recipe.finish(recipe.finish(layer.input, as_bytes).reduced(extreme, as_bytes, layer.axes), layer.output)


@lowers(ArgMinMax)
def lower_search(layer: ArgMinMax) -> Lowered:
    source, ((count, inner),) = layer.input, reduction_passes(layer.input.shape, layer.axes)
    need(count < 1 << 24, "the indices do not fit float32")
    kernel = Search(
        target=layer.output,
        source=source,
        outer=math.prod(source.shape[: layer.axes[0]]),
        count=count,
        inner=inner,
        element=element(source),
        sign=1 if layer.operation == ArgMinMaxFunction.Max else -1,
        int64_indices=layer.output.dtype == np.int64,
    )
    return Recipe(layer).step("search", kernel)
