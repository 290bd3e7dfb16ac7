"""Pooling and resizing."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from armpy._kernels.codes import Fold, Pooling
from armpy.backends.cpu import formats
from armpy.backends.cpu.lowering import Lowered, lowers, need
from armpy.backends.cpu.lowerings.movement import emit_identity
from armpy.backends.cpu.lowerings.reductions import emit_reduction, reduces_bytes
from armpy.backends.cpu.step import Rows, Step
from armpy.backends.cpu.table import Builder
from armpy.backends.simpler import resize_as_copies, sample_table
from armpy.layers.pooling import Pooling2d, PoolingAlgorithm
from armpy.layers.resize import Resize
from armpy.network.graph import AnyLayer
from armpy.value import is_float32

_POOLINGS = {
    PoolingAlgorithm.Max: Pooling.HIGHEST,
    PoolingAlgorithm.Average: Pooling.AVERAGE,
    PoolingAlgorithm.L2: Pooling.L2,
}
_NARROW = 64  # channels


def _blending(layer: AnyLayer, centered: bool = False) -> dict[str, Any]:
    """The parameters that both kernels have. Stored values are blended as they are, so halves round as in LiteRT."""
    source, target = layer.input, layer.output
    need(source.dtype.char in "fbBh", f"the kernel does not take {source.dtype}")
    zero = source.zero_point if centered else 0
    stored = formats.affine(target, source.scale, (zero - source.zero_point) * source.scale)
    sizes = zip(("height", "width", "channels", "rows", "columns"), source.shape[1:] + target.shape[1:3], strict=True)
    return {"source": formats.element(source), "zero": zero, "target": stored, **dict(sizes)}


def _turn_column(parameters: dict[str, Any], may_turn: bool = True) -> bool:
    """The kernels work along rows, so make a row of a narrow image that is one column."""
    turns = may_turn and parameters["width"] == parameters["columns"] == 1 and parameters["channels"] <= _NARROW
    if turns:
        parameters.update(height=1, rows=1, width=parameters["height"], columns=parameters["rows"])
    return bool(turns)


@lowers(Pooling2d)
def lower_pool(layer: Pooling2d) -> Lowered:
    source, target, window = layer.input, layer.output, layer.window
    pooling = _POOLINGS[layer.descriptor.m_PoolType]
    need(not layer.has_empty_window, "a window holds only padding")
    parameters = _blending(layer, pooling == Pooling.L2 or any(window.counted_before + window.counted_after))
    whole_image = window.size == source.shape[1:3] and not any(window.before + window.after)
    averages = pooling == Pooling.AVERAGE
    unchanged = source.shape == target.shape and source.quantization == target.quantization and window.size == (1, 1)
    if unchanged and window.stride == (1, 1) and (averages or (pooling == Pooling.HIGHEST and not is_float32(source))):
        return functools.partial(emit_identity, source=source, target=target)
    # A reduction keeps NaN, which a pool's maximum passes over.
    if whole_image and pooling != Pooling.L2 and (reduces_bytes(source, target) or (averages and is_float32(source))):
        fold, count = (Fold.SUM, source.size // target.size) if averages else (Fold.MAX, 1)
        return functools.partial(emit_reduction, source=source, target=target, axes=(1, 2), fold=fold, divisor=count)
    if pooling == Pooling.HIGHEST and source.quantization == target.quantization:
        parameters["target"]["scale"], parameters["target"]["offset"] = 1, parameters["zero"]
    turned = _turn_column(parameters, window.size[1] == 1)
    size, stride, before = (pair[::-1] if turned else pair for pair in (window.size, window.stride, window.before))
    names = "size_y", "size_x", "stride_y", "stride_x", "top", "left"
    parameters.update(zip(names, size + stride + before, strict=True), pooling=pooling)

    def emit(builder: Builder) -> None:
        keeps_bytes = pooling == Pooling.HIGHEST and source.dtype.itemsize == 1
        partial = stride[1] + size[1] > 2 and source.shape[3] < builder.variant.lanes * (4 if keeps_bytes else 1)
        saves_loads = size[0] * size[1] > 1.5 * (size[0] * stride[1] + size[1] + 2)
        parameters["separable"] = pooling != Pooling.L2 and (partial or saves_loads)
        shares = None if pooling == Pooling.HIGHEST else (1 / layer.divisors).astype(np.float32)
        kernel, operands = (
            builder.variant.windows.pool(parameters),
            [builder.place(target), builder.operand(source), shares],
        )
        work = 2 * window.size[0] * window.size[1] * target.nbytes / builder.variant.vector_bytes
        units = target.shape[0] * parameters["rows"]
        line = parameters["width"] * source.shape[3] * parameters["separable"]
        scratch = 4 * (target.size // units + line) + 3 * builder.variant.vector_bytes
        rows = None if turned else Rows.windowed(target, source, window)
        builder.add(Step("pool", kernel, operands, units, work, scratch, rows=rows))

    return emit


@lowers(Resize)
def lower_resize(layer: Resize) -> Lowered:
    source, target = layer.input, layer.output
    if source.quantization == target.quantization and source.shape == target.shape:
        return functools.partial(emit_identity, source=source, target=target)
    if simpler := resize_as_copies(layer):
        return simpler
    parameters = _blending(layer) | {"source_bytes": source.nbytes}
    order = -1 if _turn_column(parameters) else 1

    def emit(builder: Builder) -> None:
        variant, rows = builder.variant, target.shape[0] * parameters["rows"]
        operands = [builder.place(target), builder.operand(source), *map(sample_table, layer.samples[::order])]
        scratch = 12 * target.size // rows + 8 * variant.vector_bytes
        work = 5 * target.size / variant.lanes
        builder.add(Step("resize", variant.windows.resize(parameters), operands, rows, work, scratch))

    return emit
