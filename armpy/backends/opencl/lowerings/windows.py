"""Pooling and resizing."""

from __future__ import annotations

from typing import Any

import numpy as np

from armpy.backends.compiler.lowering import need, need_type
from armpy.backends.opencl.abi import OP, Window
from armpy.backends.opencl.lowering import Lowered, lowers
from armpy.backends.opencl.lowerings.reductions import emit_reduction
from armpy.backends.opencl.lowerings.resize_copies import resize_as_copies, sample_table
from armpy.backends.opencl.schedule import Builder
from armpy.layers.convolution import Convolution
from armpy.layers.pooling import Pooling, Pooling2d, PoolingAlgorithm
from armpy.layers.resize import Resize
from armpy.network.graph import AnyLayer
from armpy.value import divide_up

_POOLINGS = {PoolingAlgorithm.Max: "Maximum", PoolingAlgorithm.Average: "Add", PoolingAlgorithm.L2: "Square"}
_LONGEST_REACH = 1 << 24


def check_window(layer: Convolution | Pooling) -> None:
    """Coordinates must stay well within 32 bits."""
    window = layer.window
    numbers = window.span + window.stride + window.dilation + window.before + window.after
    need(max(numbers) <= _LONGEST_REACH, "the window is too large")


def window_of(layer: Convolution | Pooling | Resize) -> Window:
    """Of a layer that takes and gives images."""
    images, rows, columns, channels = layer.output.shape
    numbers = [number for field in getattr(layer, "window", ())[:4] for number in field]
    return Window._make(
        [*layer.input.shape[1:3], rows, columns, images * rows * columns, channels, *(numbers or [0] * 8)]
    )


def _check_blendable(layer: AnyLayer) -> None:
    need_type(layer.input.dtype.char in "febBh", layer.input)


def _launch_blend(builder: Builder, kernel: str, layer: Pooling | Resize, tables: list[Any], *arguments: Any) -> None:
    source, target, window = layer.input, layer.output, window_of(layer)
    tensors = builder.raw(target), builder.real(source)._replace(scale=1.0)
    stored = source.scale / target.scale, target.zero_point
    extents = [window.pixels * divide_up(window.channels, 4)]
    builder.launch(kernel, extents, *tensors, *tables, window, *arguments, *stored)


@lowers(Pooling2d)
def lower_pool(layer: Pooling2d) -> Lowered:
    source, target, window, op = layer.input, layer.output, layer.window, _POOLINGS[layer.descriptor.m_PoolType]
    _check_blendable(layer)
    check_window(layer)

    def emit(builder: Builder) -> None:
        if op == "Add" and window.size == source.shape[1:3] and not any(window.before + window.after):
            emit_reduction(builder, source, target, (1, 2), op, target.size / source.size)
        else:
            divisors = None if op == "Maximum" else builder.table(layer.divisors, np.float32)
            _launch_blend(builder, "pool", layer, [divisors], OP[op])

    return emit


@lowers(Resize)
def lower_resize(layer: Resize) -> Lowered:
    if decomposed := resize_as_copies(layer):
        return decomposed
    _check_blendable(layer)

    def emit(builder: Builder) -> None:
        _launch_blend(builder, "resize", layer, [builder.table(sample_table(samples)) for samples in layer.samples])

    return emit
