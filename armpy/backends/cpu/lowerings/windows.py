"""Pooling and resizing."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from armpy._kernels.signatures import windows as kernels
from armpy._kernels.signatures.codes import Fold, Pooling
from armpy._kernels.signatures.combining import WindowFold
from armpy._kernels.signatures.common import Affine, Resampling
from armpy._kernels.signatures.movement import ResizeNearest
from armpy.backends.compiler.lowering import need_type
from armpy.backends.cpu import formats
from armpy.backends.cpu.geometry import Geometry
from armpy.backends.cpu.lowering import Lowered, lowers, need
from armpy.backends.cpu.lowerings.movement import emit_identity
from armpy.backends.cpu.lowerings.reductions import LONGEST_BYTE_ROW, emit_reduction, reduces_bytes
from armpy.backends.cpu.recipe import Recipe
from armpy.layers.pooling import Pooling2d, PoolingAlgorithm
from armpy.layers.resize import Resize, ResizeMethod
from armpy.layers.shape import BroadcastTo, BroadcastToDescriptor
from armpy.layers.stablehlo import Combiner, ReduceWindow
from armpy.network.graph import AnyLayer
from armpy.value import is_bytes, is_float32

_POOLINGS = {
    PoolingAlgorithm.Max: Pooling.HIGHEST,
    PoolingAlgorithm.Average: Pooling.AVERAGE,
    PoolingAlgorithm.L2: Pooling.L2,
}


def _blending(layer: AnyLayer, zero: int = 0) -> Affine:
    """Stored values, less `zero`, are blended as they are, so halves round as in LiteRT."""
    source = layer.input
    need_type(source.dtype.char in "fbBh", source)
    return formats.affine(layer.output, source.scale, (zero - source.zero_point) * source.scale)


@lowers(Pooling2d)
def lower_pool(layer: Pooling2d) -> Lowered:
    source, target, window = layer.input, layer.output, layer.window
    pooling = _POOLINGS[layer.descriptor.m_PoolType]
    need(not layer.has_empty_window, "a window holds only padding")
    zero = (
        source.zero_point
        if source.zero_point and (pooling == Pooling.L2 or any(window.counted_before + window.counted_after))
        else 0
    )
    affine, averages = _blending(layer, zero), pooling == Pooling.AVERAGE
    whole_image = window.size == source.shape[1:3] and not any(window.before + window.after)
    unchanged = (
        window.size == window.stride == (1, 1)
        and source.shape == target.shape
        and source.quantization == target.quantization
    )
    if unchanged and (averages or (pooling == Pooling.HIGHEST and not is_float32(source))):
        return functools.partial(emit_identity, source=source, target=target)
    reduces = reduces_bytes(source, target) or (is_float32(source) and not unchanged)
    if whole_image and pooling != Pooling.L2 and reduces:
        fold, count = (Fold.SUM, source.size // target.size) if averages else (Fold.MAX, 1)
        return functools.partial(
            emit_reduction, source=source, target=target, axes=(1, 2), fold=fold, divisor=count, skips_nan=not averages
        )
    if averages and is_bytes(source):
        need(math.prod(window.size) <= LONGEST_BYTE_ROW, "a window's sum may not fit 32 bits")
    if pooling == Pooling.HIGHEST and source.quantization == target.quantization:
        affine = affine.replace(scale=1, offset=zero)
    geometry = Geometry.upright(source, target, window)
    kernel = kernels.Pool(
        **geometry.fields,
        target=target,
        source=source,
        pooling=pooling,
        element=formats.element(source),
        zero=zero,
        affine=affine,
        counted_top=window.counted_before[0],
        counted_left=window.counted_before[1],
        counted_bottom=window.counted_after[0],
        counted_right=window.counted_after[1],
    )
    return lambda builder: builder.add("pool", kernel, rows=geometry.rows_of(source, target))


@lowers(ReduceWindow)
def lower_reduce_window(layer: ReduceWindow) -> Lowered:
    """One axis at a time, from the outermost, whose long runs leave the least for the others."""
    d, recipe, (source, initial), target = layer.descriptor, Recipe(layer), layer.inputs, layer.output
    if d.m_Function in (Combiner.All, Combiner.Any):
        source, initial = recipe.cast(source, np.bool_), recipe.cast(initial, np.bool_)
    fields = formats.combining(source, formats.COMBINER_FOLDS[d.m_Function])
    axes = [axis for axis in range(source.rank) if d.m_Window[axis] > 1 or d.m_Strides[axis] > 1] or [0]
    for axis in axes:
        result = source.like((*target.shape[: axis + 1], *source.shape[axis + 1 :]))
        kernel = WindowFold(
            **fields,
            target=result,
            source=source,
            initial=initial if axis == axes[-1] else None,
            outer=math.prod(source.shape[:axis]),
            count=source.shape[axis],
            positions=target.shape[axis],
            inner=math.prod(source.shape[axis + 1 :]),
            taps=d.m_Window[axis],
            stride=d.m_Strides[axis],
            dilation=d.m_Dilations[axis],
        )
        recipe.step("window", kernel)
        source = result
    return recipe.finish(recipe.cast(source, target.dtype), target)


def _resampling(layer: Resize) -> Resampling:
    d, (height, width), (rows, columns) = layer.descriptor, layer.input.shape[1:3], layer.output.shape[1:3]
    return Resampling(
        height=height,
        width=width,
        rows=rows,
        columns=columns,
        nearest=d.m_Method == ResizeMethod.NearestNeighbor,
        aligns_corners=d.m_AlignCorners,
        half_pixel_centers=d.m_HalfPixelCenters,
        fixed_point_step=d.m_FixedPointStep,
    )


@lowers(Resize)
def lower_resize(layer: Resize) -> Lowered:
    source, target = layer.input, layer.output
    if source.quantization == target.quantization and source.shape == target.shape:
        return functools.partial(emit_identity, source=source, target=target)
    if source.quantization == target.quantization and source.shape[1:3] == (1, 1):
        return [BroadcastTo(BroadcastToDescriptor(target.shape), [source], [target], layer.name)]
    need(math.prod(source.shape[1:3]) < 1 << 31, "an image has more pixels than 32 bits can number")
    images, channels = source.shape[0], source.shape[3]
    fields: dict[str, Any] = {"target": target, "source": source, "resampling": _resampling(layer), "images": images}
    if layer.only_copies:
        return Recipe(layer).step("gather", ResizeNearest(**fields, pixel_bytes=channels * source.dtype.itemsize))
    kernel = kernels.Resize(**fields, affine=_blending(layer), element=formats.element(source), channels=channels)
    return Recipe(layer).step("resize", kernel)
