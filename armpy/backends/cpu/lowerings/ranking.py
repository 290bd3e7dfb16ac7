"""The largest elements of rows and of tiles, and the best boxes, with their places."""

from __future__ import annotations

import math

import numpy as np

from armpy._kernels.signatures.reductions import Detection, TopIndices
from armpy._kernels.signatures.windows import PoolWithTaps, Unpool
from armpy.backends.cpu.builder import Fault
from armpy.backends.cpu.formats import element
from armpy.backends.cpu.lowering import Lowered, lowers, need
from armpy.backends.cpu.recipe import Recipe
from armpy.layers.detection import DetectionPostProcess
from armpy.layers.gather import Gather, GatherDescriptor
from armpy.layers.search import TopK
from armpy.layers.unpooling import MaxPoolWithIndices, MaxUnpool
from armpy.value import Value, is_float32

_MOST_COMPARISONS = 1 << 26


@lowers(TopK)
def lower_top(layer: TopK) -> Lowered:
    recipe, source, (values, indices) = Recipe(layer), layer.input, layer.outputs
    need(source.dtype.char in "fbBhi", f"the kernel does not take {source.dtype}")
    width, count, real = source.shape[-1], layer.descriptor.m_K, is_float32(source)
    keys, found = source if real else recipe.cast(source, np.int32), Value(values.shape, np.int32)
    rows = math.prod(source.shape[:-1])
    recipe.step("top", TopIndices(target=found, source=keys, outer=rows, count=width, kept=count, real=real))
    recipe.finish(recipe.add(Gather, GatherDescriptor(-1, source.rank - 1), source, found), values)
    return recipe.finish(recipe.cast(found, indices.dtype), indices)


@lowers(DetectionPostProcess)
def lower_detection(layer: DetectionPostProcess) -> Lowered:
    d, recipe, (encodings, scores, anchors) = layer.descriptor, Recipe(layer), layer.inputs
    need(not d.m_UseRegularNms and d.m_MaxClassesPerDetection == 1, "the kernel ranks each box by its best class alone")
    need(is_float32(*layer.outputs) and d.m_MaxDetections, "the outputs must be float32, and not empty")
    need(anchors.shape[0] * d.m_MaxDetections <= _MOST_COMPARISONS, "so many boxes could not be interrupted")
    boxes, classes, best_scores, detected = layer.outputs
    kernel = Detection(
        boxes=boxes,
        classes=classes,
        best_scores=best_scores,
        detected=detected,
        encodings=recipe.real(encodings),
        scores=scores,
        anchors=recipe.real(anchors),
        anchor_count=anchors.shape[0],
        encoding_width=encodings.shape[2],
        score_width=scores.shape[2],
        class_count=d.m_NumClasses,
        most=d.m_MaxDetections,
        element=element(scores),
        zero=scores.zero_point,
        scale=scores.scale,
        least_score=d.m_NmsScoreThreshold,
        most_overlap=d.m_NmsIouThreshold,
        scales=[d.m_ScaleY, d.m_ScaleX, d.m_ScaleH, d.m_ScaleW],
    )
    return recipe.step("detect", kernel)


def _tiling(layer: MaxPoolWithIndices | MaxUnpool, pooled: Value) -> dict[str, int]:
    d, (batch, rows, columns, channels) = layer.descriptor, pooled.shape
    return {
        "rows": batch * rows,
        "columns": columns,
        "channels": channels,
        "size_y": d.m_PoolHeight,
        "size_x": d.m_PoolWidth,
    }


@lowers(MaxPoolWithIndices)
def lower_pool_with_indices(layer: MaxPoolWithIndices) -> Lowered:
    recipe, source, tiling = Recipe(layer), layer.input, _tiling(layer, layer.output)
    for axis, size in ((1, tiling["size_y"]), (2, tiling["size_x"])):
        length, extent = layer.output.shape[axis] * size, source.shape[axis]
        if length != extent:  # repeat or drop the edges
            places = (np.arange(length) - max(length - extent, 0) // 2).clip(0, extent - 1)
            source = recipe.add(Gather, GatherDescriptor(axis), source, Value.constant(places))
    return recipe.step(
        "pool with indices", PoolWithTaps(target=layer.output, source=source, taps=layer.outputs[1], **tiling)
    )


@lowers(MaxUnpool)
def lower_unpool(layer: MaxUnpool) -> Lowered:
    tiling = _tiling(layer, layer.input)
    fault = f"an index is out of range for a window of {tiling['size_y']} x {tiling['size_x']}"
    kernel = Unpool(target=layer.output, source=layer.input, taps=layer.inputs[1], **tiling)
    return Recipe(layer).step("unpool", kernel, Fault(fault))
