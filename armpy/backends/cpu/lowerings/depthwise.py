"""Depthwise convolution."""

from __future__ import annotations

import functools
import math

import numpy as np

from armpy._kernels.signatures.codes import TRAITS, Arithmetic
from armpy._kernels.signatures.gemm import Depthwise, StagedDepthwise
from armpy._kernels.sizes import example, holds, maximum
from armpy.backends.compiler.strided import View, dense_strides, merged_copy
from armpy.backends.compiler.weights import centered_filters, real_filters
from armpy.backends.cpu.builder import Builder
from armpy.backends.cpu.epilogue import Epilogue
from armpy.backends.cpu.formats import labelled
from armpy.backends.cpu.geometry import Geometry
from armpy.backends.cpu.lowering import Lowered, lowers, need
from armpy.backends.cpu.lowerings import weighted
from armpy.backends.cpu.lowerings.convolution import emit_convolution
from armpy.backends.cpu.lowerings.movement import emit_copy
from armpy.backends.cpu.lowerings.strips import emit_strips, fits_strips
from armpy.backends.cpu.machine import Variant, is_runnable, load_variant
from armpy.layers.convolution import Convolution, Convolution2d, DepthwiseConvolution2d
from armpy.network.graph import AnyLayer
from armpy.value import Array, Shape, Value, divide_up, is_bytes, is_float32, round_up

_BUNDLE_VECTORS = 8
_FEW_COLUMNS = 4
_NARROWER_LANES = 8
_FEWEST_FLOAT_USES, _FEWEST_BYTE_USES = 10, 6  # of each input, for staging it to pay
_SCALED_SUM_LIMIT = 1 << 23  # signed bytes as int16 count 256 times
_MOST_INTEGER_TAPS = _SCALED_SUM_LIMIT // (128 * 255)


def _has_a_group_for_each_channel(layer: Convolution2d) -> bool:
    fits = layer.weights.is_constant and layer.bias.is_constant and (is_float32(layer.output) or is_bytes(layer.output))
    return fits and layer.groups == layer.input.shape[3] > 1


@lowers(DepthwiseConvolution2d)
@lowers(Convolution2d, when=_has_a_group_for_each_channel)
def lower_depthwise(layer: AnyLayer) -> Lowered:
    epilogue: Epilogue[Convolution] = Epilogue(layer)
    core = epilogue.core
    weighted.check_weighted(core)
    weighted.check_window(core)
    if _is_better_in_groups(core) or (core.is_quantized and core.depth > _MOST_INTEGER_TAPS):
        return functools.partial(emit_convolution, epilogue=epilogue)
    has_few = not core.is_quantized and core.output_channels < _NARROWER_LANES
    need(not (has_few and epilogue.residual), "a residual would keep few float channels from being bundled")
    return functools.partial(emit_depthwise, epilogue=epilogue)


def _is_better_in_groups(layer: Convolution) -> bool:
    """This kernel needs a copy of the input for each multiple, while the direct one leaves most lanes idle."""
    multiplier = layer.output_channels // layer.groups
    if not 1 < multiplier < 8:
        return bool(multiplier > 1)
    copying = layer.input.size * (24 + multiplier * layer.input.dtype.itemsize)
    return bool(copying > layer.output.size // multiplier * 8 * (layer.depth + 4))


def _variant_for(channels: int, variant: Variant) -> Variant:
    """The fast tiles need a whole vector of channels, so few channels are better off with narrower vectors."""
    narrower = _NARROWER_LANES <= channels < variant.lanes and variant.name.startswith("avx512") and is_runnable("avx2")
    return load_variant("avx2") if narrower else variant


def _pack(builder: Builder, filters: Array, arithmetic: Arithmetic, lanes: int) -> Array:
    """From [channel][row][tap] to [vector][group of rows][tap][lane][row of the group]."""
    channels, rows, taps = filters.shape
    together = TRAITS[arithmetic].inputs_per_lane
    whole = np.zeros((max(channels, lanes), round_up(rows, together), taps), TRAITS[arithmetic].weight_type)
    whole[:channels, :rows] = filters
    if len(whole) % lanes:
        whole = np.concatenate([whole[: len(whole) // lanes * lanes], whole[-lanes:]])
    ordered = whole.reshape(-1, lanes, whole.shape[1] // together, together, taps).transpose(0, 2, 4, 1, 3)
    packed = builder.allocator.take(whole.nbytes)
    packed[: whole.nbytes].view(whole.dtype).reshape(ordered.shape)[...] = ordered
    return packed


def _copy(builder: Builder, extents: Shape, target: View, source: View) -> None:
    emit_copy(builder, merged_copy(extents, target, source), "regroup")


def _pack_computed(builder: Builder, weights: Value, bundle: int, lanes: int) -> Value:
    """As `_pack` does, in steps, from floats of [tap][channel] that fill at least a vector once they are bundled."""
    taps, channels = math.prod(weights.shape[:-1]), weights.shape[-1]
    if bundle > 1:
        tiled = weights.like((taps, bundle, channels))
        whole = View(tiled, 0, dense_strides(tiled.shape, 4))
        _copy(builder, tiled.shape, whole, View(weights, 0, (4 * channels, 0, 4)))
        weights, channels = tiled, channels * bundle
    packed = weights.like((divide_up(channels, lanes), taps, lanes))
    to, origin = dense_strides(packed.shape, 4), (4 * lanes, 4 * channels, 4)
    _copy(builder, (channels // lanes, taps, lanes), View(packed, 0, to), View(weights, 0, origin))
    if channels % lanes:
        last = View(packed, channels // lanes * to[0], to[1:])
        _copy(builder, (taps, lanes), last, View(weights, 4 * (channels - lanes), origin[1:]))
    return packed


def _repeated_channels(builder: Builder, layer: Convolution) -> Value:
    """The input with each channel once for each output channel that reads it."""
    source: Value = layer.input
    multiplier, itemsize = layer.output_channels // layer.groups, source.dtype.itemsize
    if multiplier == 1:
        return source
    repeated = source.like((source.size, multiplier))
    _copy(builder, repeated.shape, View(repeated, 0, (multiplier * itemsize, itemsize)), View(source, 0, (itemsize, 0)))
    return repeated


def _bundle_size(layer: Convolution, geometry: Geometry, variant: Variant) -> int:
    """With few channels, this many neighbouring pixels pass for one pixel with many."""
    channels = layer.output_channels
    has_masks = variant.lanes > _NARROWER_LANES  # without them, part of a vector is slow to load
    if channels >= variant.lanes or (
        has_masks and layer.weights.is_constant and holds(geometry.columns <= _FEW_COLUMNS)
    ):
        return 1
    span = example((geometry.columns - 1) * geometry.window.stride[1] + 1)
    bundles = divide_up(span * channels, _BUNDLE_VECTORS * variant.lanes)
    multiple = variant.lanes // math.gcd(variant.lanes, channels)
    return round_up(divide_up(span, bundles), multiple)


def _bundled(builder: Builder, source: Value, geometry: Geometry, channels: int, bundle: int) -> tuple[Value, Geometry]:
    """The source with its rows padded, and the geometry of bundles, whose outputs are a single input pixel apart."""
    window, lines, size = geometry.window, geometry.images * geometry.height, source.dtype.itemsize
    bundles, left = (geometry.columns - 1) * window.stride[1] // bundle + 1, window.before[1]
    width = maximum(bundles * bundle + window.span[1] - 1, left + geometry.width)
    if not holds(width == geometry.width):
        padded, run = source.like((lines, width, channels)), geometry.width * channels
        zero = source.like((1,), np.full(1, source.zero_point, source.dtype))
        _copy(builder, (padded.size,), View(padded, 0, (size,)), View(zero, 0, (0,)))
        inside = View(padded, left * channels * size, (width * channels * size, size))
        _copy(builder, (lines, run), inside, View(source, 0, (run * size, size)))
        source = padded
    window = window._replace(stride=(window.stride[0], bundle), before=(window.before[0], 0))
    return source, geometry._replace(width=width, columns=bundles, window=window)


def _unbundle(builder: Builder, bundled: Value, target: Value, geometry: Geometry) -> None:
    extents, size = (geometry.images * geometry.rows, geometry.columns, target.shape[-1]), target.dtype.itemsize
    strides = math.prod(bundled.shape[1:]) * size, geometry.window.stride[1] * extents[2] * size, size
    _copy(builder, extents, View(target, 0, dense_strides(extents, size)), View(bundled, 0, strides))


def _can_sweep(layer: Convolution, geometry: Geometry) -> bool:
    """A sweep of one row meets padding only in its first and last turns, and a strip must have both."""
    window = geometry.window
    size, stride, dilation = window.size[1], window.stride[1], window.dilation[1]
    right = geometry.extent(1, geometry.columns) - window.before[1] - geometry.width
    return bool(
        window.size[0] == size in ((3, 5) if layer.is_quantized else (2, 3, 5, 7))
        and (stride == 1 or (stride, dilation) == (2, 1))
        and maximum(window.before[1], right) <= size // 2 * dilation
        and geometry.columns // dilation >= (size - 1) // stride
    )


def _can_stage(layer: Convolution, geometry: Geometry) -> bool:
    """The taps must be many, and lie close together. A row must have a whole segment of outputs."""
    window, uses = geometry.window, _FEWEST_BYTE_USES if layer.is_quantized else _FEWEST_FLOAT_USES
    pays = math.prod(window.size) >= max(uses * math.prod(window.stride), math.prod(window.span) / 4)
    return pays and layer.weights.is_constant and bool(geometry.columns >= _FEW_COLUMNS)


def emit_depthwise(builder: Builder, epilogue: Epilogue[Convolution]) -> None:
    layer, target = epilogue.core, epilogue.output
    geometry, channels = Geometry.of(layer.input, layer.output, layer.window), layer.output_channels
    source = _repeated_channels(builder, layer)
    if fits_strips(layer, geometry, builder.variant):
        emit_strips(builder, epilogue, source, geometry)
        return
    bundle = 1 if epilogue.residual else _bundle_size(layer, geometry, _variant_for(channels, builder.variant))
    if bundle == 1:
        _convolve(builder, epilogue, source, target, geometry, 1)
        return
    source, bundled = _bundled(builder, source, geometry, channels, bundle)
    exact = holds(bundled.columns * bundle == geometry.columns)
    result = target if exact else target.like((bundled.images * bundled.rows, bundled.columns, bundle, channels))
    _convolve(builder, epilogue, source, result, bundled, bundle)
    if not exact:
        _unbundle(builder, result, target, geometry)


def _convolve(
    builder: Builder, epilogue: Epilogue[Convolution], source: Value, target: Value, geometry: Geometry, bundle: int
) -> None:
    layer, window = epilogue.core, geometry.window
    channels = layer.output_channels * bundle
    variant = _variant_for(channels, builder.variant)
    (size_y, size_x), signed = window.size, layer.input.dtype == np.int8
    has_whole_vectors = bundle == 1 and channels >= variant.lanes
    sweeps = has_whole_vectors and _can_sweep(layer, geometry)
    stages = has_whole_vectors and not sweeps and _can_stage(layer, geometry)
    taps = size_x if sweeps else 1
    unscales = False
    if layer.is_quantized:
        filters = centered_filters(layer)
        uses_dot_i8 = variant.exact_dot_i8 and not sweeps and filters.min() >= -128 and filters.max() <= 127
        arithmetic = Arithmetic.DOT_I8 if uses_dot_i8 else Arithmetic.DOT_I16
        zero = layer.input.zero_point + 128 * uses_dot_i8 * (signed - variant.signed_dot_i8)
        bias, scales = weighted.integer_bias(builder, layer, zero), layer.multipliers
        if signed and not uses_dot_i8:
            unscales = np.abs(bias).max() + 128 * 255 * layer.depth >= _SCALED_SUM_LIMIT
            bias, scales = (bias, scales) if unscales else (bias * 256, scales / 256)
    else:
        arithmetic, bias, scales = Arithmetic.FMA_F32, layer.real_bias, None
    if bundle > 1:
        bias, scales = np.tile(bias, bundle), None if scales is None else np.tile(scales, bundle)

    def pack() -> Array:
        bundled = np.concatenate([filters if layer.is_quantized else real_filters(layer)] * bundle)
        grid = (
            bundled.reshape(channels, size_y, size_x).swapaxes(1, 2) if stages else bundled.reshape(channels, -1, taps)
        )
        return _pack(builder, grid, arithmetic, variant.lanes)

    layout = ("staged", size_y) if stages else taps if layer.is_quantized else 0
    key = "depthwise", variant.name, arithmetic, layout, bundle, layer.weights.quantization
    weights = (
        builder.shared(layer.weights.stored, key, pack)
        if layer.weights.is_constant
        else _pack_computed(builder, layer.weights, bundle, variant.lanes)
    )
    fields = weighted.weighted_fields(builder, epilogue, geometry._replace(channels=channels), bias, scales, channels)
    fields["target"] = target
    kernel = (StagedDepthwise if stages else Depthwise)(
        **fields,
        source=source,
        weights=weights,
        arithmetic=arithmetic,
        signed_input=signed,
        unscales=unscales,
        sweeps=sweeps,
        zero_point=layer.input.zero_point,
        pixel_bytes=layer.output_channels * source.dtype.itemsize,
    )
    builder.add(
        labelled(f"depthwise {size_y}x{size_x}", arithmetic),
        kernel,
        rows=geometry.rows_of(source, target) if bundle == 1 else None,
        multiply_adds=layer.output.size * layer.depth,
        arithmetic=arithmetic,
        variant=variant,
    )
