"""8-bit 3x3 and 5x5 depthwise convolutions, on CPUs with exact int8 dot products."""

from __future__ import annotations

import functools

import numpy as np

from armpy._kernels.signatures.codes import Arithmetic
from armpy._kernels.signatures.gemm import DepthwiseStrips
from armpy._kernels.sizes import example, is_fixed, minimum
from armpy.backends.compiler.weights import centered_filters
from armpy.backends.cpu.builder import Builder
from armpy.backends.cpu.epilogue import Epilogue
from armpy.backends.cpu.formats import labelled
from armpy.backends.cpu.geometry import Geometry
from armpy.backends.cpu.lowerings import weighted
from armpy.backends.cpu.machine import Variant
from armpy.layers.convolution import Convolution
from armpy.value import Array, Value, divide_up, round_up

_USUAL_COLUMNS = 8  # to choose a bundle for, where they are symbolic
_MOST_PHASES = 24  # of a bundle of several pixels
_PHASE_COST = 0.3  # fetching one more phase's weights, in strips
_MANY_VECTORS = 2  # of channels, with which a bundle of one pixel wastes little
_WIDEST = 5


def fits_strips(layer: Convolution, geometry: Geometry, variant: Variant) -> bool:
    window, channels = geometry.window, layer.output_channels
    if not (layer.is_quantized and variant.exact_dot_i8 and window.size in ((3, 3), (5, 5))):
        return False
    if window.stride[0] > 3 or window.stride[0] > 1 < window.dilation[0]:
        return False
    if window.stride[1] > 2 and 2 * channels <= variant.vector_bytes:  # gathering the pixels is all the work
        return False
    if minimum(geometry.columns, geometry.width) * channels < variant.vector_bytes:
        return False
    bundle = _bundle_for(geometry, channels, variant)
    if bundle > geometry.columns or _overreach(geometry, channels, bundle, variant) > geometry.width * channels:
        return False
    filters = centered_filters(layer)
    return filters.dtype == np.int8 or int(filters.max()) < 255  # two rounds of bytes reach 254


def _bundle_for(geometry: Geometry, channels: int, variant: Variant) -> int:
    columns = geometry.columns if is_fixed(geometry.columns) else min(example(geometry.columns), _USUAL_COLUMNS)
    if not is_fixed(geometry.columns) and channels >= _MANY_VECTORS * variant.vector_bytes:
        return 1
    return _bundle(columns, channels, geometry.window.stride[1], variant.vector_bytes)


@functools.lru_cache(256)
def _bundle(columns: int, channels: int, stride: int, vector_bytes: int) -> int:
    """The number of pixels whose strips cover a row most cheaply."""

    def cost(bundle: int) -> float:
        phases = divide_up(bundle * channels, vector_bytes)
        joins = 0 if stride == 1 or bundle == 1 else 0.3 * bundle
        return divide_up(columns, bundle) * (phases + joins) + _PHASE_COST * phases + (bundle > 1)

    fewest = divide_up(vector_bytes, channels)
    return min(range(fewest, max(min(columns, _MOST_PHASES * vector_bytes // channels), fewest) + 1), key=cost)


def _overreach(geometry: Geometry, channels: int, bundle: int, variant: Variant) -> int:
    stride = geometry.window.stride[1]
    return 0 if bundle == 1 else variant.vector_bytes + (variant.vector_bytes + channels) * (stride - 1)


@functools.lru_cache(64)
def _lane_channels(channels: int, bundle: int, lanes: int) -> Array:
    """The channel of each [phase][part][lane], in the order that zipping gives."""
    size, run = 4 * lanes, bundle * channels
    grouped = np.arange(size).reshape(-1, 4, 4).transpose(1, 0, 2).ravel()
    return np.add.outer(np.minimum(np.arange(0, run, size), run - size), grouped) % channels


def _pack(builder: Builder, layer: Convolution, zero: int, bundle: int) -> tuple[Array, Array]:
    """Each phase's terms and weights, and whether it needs the second round."""
    channels, size = layer.output_channels, layer.window.size[0]
    filters = centered_filters(layer).reshape(channels, size, size)
    first = filters if filters.dtype == np.int8 else filters.clip(-128, 127)
    rounds = [first] if first is filters else [first, filters - first]
    taps = np.zeros((len(rounds), size, channels, round_up(size, 4)), np.int8)
    for part, weights in zip(taps, rounds, strict=True):
        part[..., :size] = weights.transpose(1, 0, 2)
        if size == _WIDEST:
            part[3, :, 4:] = weights[:, 3::-1, 4]
    tap_words = taps.view(np.int32).transpose(0, 1, 3, 2)
    words = np.empty((2 + tap_words.size // channels, channels), np.int32)
    words[0], words[1].view(np.float32)[:] = weighted.integer_bias(builder, layer, zero), layer.multipliers
    words[2:] = tap_words.reshape(-1, channels)
    by_phase = words.take(_lane_channels(channels, bundle, builder.variant.lanes), 1).transpose(1, 0, 2)
    packed = builder.allocator.take(by_phase.nbytes)[: by_phase.nbytes].view(np.int32).reshape(by_phase.shape)
    packed[...] = by_phase
    if len(rounds) == 1:
        return packed, np.zeros(len(packed), np.bool_)
    return packed, np.asarray(packed[:, 2 + tap_words[0].size // channels :].any((1, 2)))


def emit_strips(builder: Builder, epilogue: Epilogue[Convolution], source: Value, geometry: Geometry) -> None:
    layer, window, variant = epilogue.core, geometry.window, builder.variant
    channels, size, signed = layer.output_channels, window.size[0], source.dtype == np.int8
    shift = 128 * (signed - variant.signed_dot_i8)
    bundle, zero = _bundle_for(geometry, channels, variant), source.zero_point + shift
    key = "strips", layer.weights.quantization, id(layer.bias.stored), zero, bundle, source.scale, layer.output.scale
    (packed, second_rounds), _ = builder.shared(
        layer.weights.stored, key, lambda: (_pack(builder, layer, zero, bundle), layer.bias.stored)
    )
    kernel = DepthwiseStrips(
        **weighted.weighted_fields(builder, epilogue, geometry._replace(channels=channels), None, None, channels),
        source=source,
        weights=packed,
        second_rounds=second_rounds,
        zero_point=source.zero_point,
        flip=abs(shift),
        padding=zero,
        bundle=bundle,
        phases=len(packed),
        phase_bytes=packed[0].nbytes,
        overreach=_overreach(geometry, channels, bundle, variant),
    )
    builder.add(
        labelled(f"depthwise {size}x{size}", Arithmetic.DOT_I8) + " strips",
        kernel,
        rows=geometry.rows_of(source, layer.output),
        multiply_adds=layer.output.size * layer.depth,
        arithmetic=Arithmetic.DOT_I8,
    )
