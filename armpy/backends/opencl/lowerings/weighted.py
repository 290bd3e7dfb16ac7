"""Convolutions and fully connected layers with constant weights."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Hashable, Iterator
from typing import NamedTuple

import numpy as np

from armpy.backends.compiler.lowering import need
from armpy.backends.compiler.strided import View
from armpy.backends.compiler.weights import Filtered, centered_filters, real_filters
from armpy.backends.opencl.abi import TYPES, Pitches, Window
from armpy.backends.opencl.lowering import Lowered, is_float, lowers
from armpy.backends.opencl.lowerings.epilogue import Epilogue
from armpy.backends.opencl.lowerings.gemm import launch_gemm, operand_types
from armpy.backends.opencl.lowerings.movement import staged
from armpy.backends.opencl.lowerings.windows import check_window, window_of
from armpy.backends.opencl.schedule import Builder, Tensor
from armpy.backends.opencl.tiles import DEPTHWISE_COLUMNS, depthwise_columns
from armpy.layers.convolution import Convolution, Convolution2d, DepthwiseConvolution2d, TransposeConvolution2d
from armpy.layers.matmul import FullyConnected
from armpy.layers.weighted import LONGEST_EXACT_SUM
from armpy.network.graph import AnyLayer
from armpy.value import Array, Value, divide_up, is_bytes


@lowers(Convolution2d, DepthwiseConvolution2d, TransposeConvolution2d, FullyConnected)
def lower_weighted(fused: AnyLayer) -> Lowered:
    epilogue = Epilogue(fused)
    layer = epilogue.core
    need(layer.weights.is_constant and layer.bias.is_constant, "the weights and the bias must be constant")
    if layer.is_quantized:
        need(all(map(is_bytes, (layer.input, layer.weights, layer.output))), "integer sums take 8-bit tensors")
        need(layer.bias.dtype != np.int64, "an 8-bit layer's bias must be int32")
        need(layer.depth <= LONGEST_EXACT_SUM, f"more than {LONGEST_EXACT_SUM} products could overflow 32 bits")
    else:
        need(is_float(layer.input) and is_float(layer.output), "the float types are float32 and float16")
    if not isinstance(layer, FullyConnected):
        check_window(layer)
    depthwise = isinstance(layer, DepthwiseConvolution2d)
    return functools.partial(_emit_depthwise if depthwise else _emit_convolution, epilogue=epilogue)


class _Weights:
    """A layer's filters as the device holds them, and the biases and scales that go with them.

    Quantized weights stay integers even for a float input: their scales apply to the sums.
    """

    def __init__(self, builder: Builder, layer: Filtered, groups: int) -> None:
        self._builder, self._layer = builder, layer
        weights, count = layer.weights, layer.output_channels
        self._integers = is_bytes(weights) and not layer.weight_quantization.block_size
        if self._integers:
            self._type = "int8" if weights.dtype == np.int8 and not layer.weight_zero_points.any() else "int16"
        else:
            self._type = "float16" if builder.halves or layer.filters.dtype == np.float16 else "float32"
        if layer.is_quantized:
            biases, scales = layer.bias.data if layer.bias else np.zeros(count, np.int32), layer.multipliers
        else:
            biases, scales = layer.real_bias, layer.weight_scales if self._integers else np.ones(count)
        self.terms = biases.reshape(groups, -1), scales.reshape(groups, -1)

    @functools.cached_property
    def _filters(self) -> Array:
        return (centered_filters if self._integers else real_filters)(self._layer)

    def tensor(self, layout: Hashable, arrange: Callable[[Array], Array], *multiples: int) -> Tensor:
        """The filters, arranged and with their last axes padded to these multiples. Each layout goes up once."""

        def pack() -> Array:
            arranged = arrange(self._filters)
            padding = -np.array(arranged.shape) % ((1,) * (arranged.ndim - len(multiples)) + multiples)
            packed = np.zeros(padding + arranged.shape, self._type)
            packed[tuple(map(slice, arranged.shape))] = arranged
            return packed

        layer = self._layer
        key = layer.type, layer.output_axis, layer.weights.quantization, self._type, layout
        assert layer.weights.stored is not None
        memory = self._builder.uploaded(layer.weights.stored, key, pack)
        return Tensor(memory, TYPES[self._type], nbytes=memory.size)


def _in_vec4s(builder: Builder, source: Value, channels: int, repeats: int = 1) -> Tensor:
    """The source as runs of channels that each start a vec4, with each channel repeated."""
    size, runs, length = source.dtype.itemsize, source.size // channels, channels * repeats
    if repeats > 1:
        shape = source.size, repeats
        source = staged(builder, View(source, 0, (size, 0)), shape, shape)
    if length % 4:
        source = staged(builder, View(source, 0, (length * size, size)), (runs, length), (runs, length + -length % 4))
    return builder.raw(source)._replace(zero=source.zero_point)


def _emit_depthwise(builder: Builder, epilogue: Epilogue) -> None:
    layer, window = epilogue.core, window_of(epilogue.core)
    source = _in_vec4s(builder, layer.input, layer.groups, window.channels // layer.groups)
    weights = _Weights(builder, layer, 1)
    filters = weights.tensor((), lambda filters: filters.reshape(window.channels, -1).T, 4)
    capacity, types = builder.device.capacity, operand_types(source, filters)
    for columns in DEPTHWISE_COLUMNS if capacity.is_gpu else ():  # so that no later shape waits for the compiler
        builder.program("depthwise", COLUMNS=columns, **types)
    columns = depthwise_columns(capacity, layer.output.size // 4)
    tiles = window.pixels // window.columns * divide_up(window.columns, columns)
    builder.launch(
        "depthwise",
        [tiles * divide_up(window.channels, 4)],
        *(*epilogue.arguments(builder, *weights.terms), source, filters, window),
        multiply_adds=layer.output.size * layer.depth,
        COLUMNS=columns,
        **types,
    )


class _Axis(NamedTuple):
    """One axis of a launch: it makes `outputs` results, every `step` from `start`, with the filter's `taps`."""

    start: int
    step: int
    outputs: int
    taps: range
    stride: int
    dilation: int
    before: int


def _phases(count: int, size: int, stride: int, dilation: int, before: int) -> Iterator[_Axis]:
    """A transposed convolution is a plain one, backwards, for each position within a stride. No tap is wasted."""
    period = stride // math.gcd(stride, dilation)
    for start in range(min(stride, count)):
        first = next((tap for tap in range(min(period, size)) if (start + before - tap * dilation) % stride == 0), size)
        reach = (start + before - first * dilation) // stride
        taps = range(first, size, period)
        yield _Axis(start, stride, divide_up(count - start, stride), taps, 1, -period * dilation // stride, -reach)


def _axes(layer: Convolution, axis: int) -> list[_Axis]:
    if isinstance(layer, FullyConnected):
        return [_Axis(0, 1, layer.rows if axis else 1, range(1), 1, 1, 0)]
    count, (size, *steps) = layer.output.shape[1 + axis], (field[axis] for field in layer.window[:4])
    if isinstance(layer, TransposeConvolution2d):
        return list(_phases(count, size, *steps))
    return [_Axis(0, 1, count, range(size), *steps)]


def _emit_convolution(builder: Builder, epilogue: Epilogue) -> None:
    layer = epilogue.core
    if isinstance(layer, FullyConnected):
        images, height, width, rows, columns, groups = 1, 1, layer.rows, 1, layer.rows, 1
    else:
        (images, height, width), (rows, columns), groups = layer.input.shape[:3], layer.output.shape[1:3], layer.groups
    depth, outputs = layer.input.size // (images * height * width * groups), layer.output_channels
    source, vec4s, channels = _in_vec4s(builder, layer.input, depth), divide_up(depth, 4), outputs // groups
    weights = _Weights(builder, layer, groups)
    finish = epilogue.arguments(builder, *weights.terms)

    def arrange(taps: tuple[range, range], filters: Array) -> Array:
        """[group][tap][depth][channel]"""
        y, x = (slice(each.start, None, each.step) for each in taps)
        chosen = filters.reshape(groups, channels, *(filters.shape[1:-1] or (1, 1)), depth)[:, :, y, x]
        return np.moveaxis(chosen, 1, -1)

    for y, x in itertools.product(_axes(layer, 0), _axes(layer, 1)):
        filters = weights.tensor((groups, y.taps, x.taps), functools.partial(arrange, (y.taps, x.taps)), 4, 8)
        sizes = height, width, y.outputs, x.outputs, images * y.outputs * x.outputs, channels, len(y.taps), len(x.taps)
        window = Window(*sizes, y.stride, x.stride, y.dilation, x.dilation, y.before, x.before)
        row_pitch = y.step * columns * outputs if y.step * x.step > 1 else 0
        pitches = Pitches(groups * vec4s, vec4s, rows * columns * outputs, row_pitch, x.step * outputs)
        group_weights = len(y.taps) * len(x.taps) * 4 * vec4s * 2 * divide_up(channels, 8)
        slices = np.outer(np.arange(groups), (vec4s, group_weights, channels, divide_up(channels, 4)))
        slices[:, 2] += (y.start * columns + x.start) * outputs
        launch_gemm(builder, finish, source, filters, slices, window, pitches)
