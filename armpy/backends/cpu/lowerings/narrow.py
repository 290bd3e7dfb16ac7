"""Fully connected layers with a float input, whose weights are packed in 4, 8 or 16 bits.

With 4-bit weights of its own, a layer quantizes its rows and takes byte products. One that has blockwise 8-bit weights,
or weights behind a Dequantize, multiplies floats. So does one whose float32 weights are all exactly bfloat16.
A convolution of one pixel counts as such a layer, if its weights are behind a Dequantize.
"""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import numpy as np

from armpy._kernels.signatures.gemm import NarrowGemm, NarrowPanels
from armpy._kernels.sizes import is_fixed
from armpy.backends.compiler.weights import Filtered
from armpy.backends.cpu.builder import Builder
from armpy.backends.cpu.epilogue import Epilogue
from armpy.backends.cpu.geometry import Geometry
from armpy.backends.cpu.lowering import Lowered, lowers
from armpy.backends.cpu.lowerings import weighted
from armpy.backends.cpu.lowerings.convolution import emit_convolution
from armpy.backends.cpu.lowerings.dynamic_range import quantized_rows
from armpy.backends.cpu.machine import on_threads
from armpy.constants import packed_nibbles
from armpy.layers.convolution import Convolution2d
from armpy.layers.matmul import FullyConnected
from armpy.network.graph import AnyLayer
from armpy.value import Array, Value, divide_up, in_order, is_bytes, is_float32, round_up

_RUN = 8  # the most inputs whose weights share a lane
_FEWEST_WEIGHTS = 1 << 15  # below this floats are as fast, and more exact
_DEEPEST = 1 << 20  # for the 32-bit sums and offsets
_SAMPLED_WEIGHTS = 256
_FEWEST_HALVED_WEIGHTS = 1 << 16


class _Packed(NamedTuple):
    shape: dict[str, Any]
    weights: Array
    column_sums: Array | None


def _narrow_weights(layer: Filtered) -> Value:
    return layer.weights.quantized or layer.weights


def _block_size(layer: Filtered) -> int:
    scaling = _narrow_weights(layer).quantization
    return (scaling and scaling.block_size) or layer.depth


def _fits_int4(numbers: Array, dtype: np.dtype[Any]) -> bool:
    lowest = -8 * (dtype.kind == "i")
    return bool(numbers.min() >= lowest and numbers.max() < lowest + 16)


def _may_be_bfloat16(layer: Filtered) -> bool:
    """Not where many are zero, which the other kernels skip."""
    weights = layer.weights
    if not (weights.is_constant and weights.size >= _FEWEST_HALVED_WEIGHTS and is_float32(layer.input, weights)):
        return False
    if layer.depth % _RUN or layer.depth > _DEEPEST or layer.filters.dtype != np.float32:
        return False
    sample = layer.filters[0, :_SAMPLED_WEIGHTS]
    return not (sample.view(np.uint32) & 0xFFFF).any() and bool(8 * np.count_nonzero(sample) > 7 * sample.size)


def _may_stay_narrow(layer: Filtered) -> bool:
    """Only a sample of the weights is looked at, since asking must be cheap."""
    weights = _narrow_weights(layer)
    if not weights.quantization:
        return _may_be_bfloat16(layer)
    if not (
        (scaling := weights.quantization) and weights.is_constant and is_bytes(weights) and is_float32(layer.input)
    ):
        return False
    if weights.size < _FEWEST_WEIGHTS or _block_size(layer) % _RUN or layer.depth > _DEEPEST:
        return False
    if scaling.block_size:
        return layer.output_axis == 0
    if layer.weights.quantized:
        return scaling.per_tensor or scaling.axis == layer.output_axis
    return packed_nibbles(weights) is not None or _fits_int4(layer.filters[0, :_SAMPLED_WEIGHTS], weights.dtype)


def _is_narrow_on_one_pixel(layer: Convolution2d) -> bool:
    """As in squeeze-excite and a classifier's head. More pixels gain more from the algorithms that take floats."""
    if not (layer.weights.quantized and is_fixed(layer.input.shape) and layer.filter_shape[1:3] == (1, 1)):
        return False
    return layer.input.size == layer.depth and layer.output.size == layer.output_channels and _may_stay_narrow(layer)


def _column_bytes(layer: Filtered) -> tuple[int, Array]:
    """The bits of a weight, and each column's weights in order."""
    weights = _narrow_weights(layer)
    if layer.output_axis == 0 and (nibbles := packed_nibbles(weights)) is not None:
        return 4, nibbles
    filters = in_order(weights.data.T if layer.output_axis else weights.data).reshape(-1, layer.depth)
    if not (_fits_int4(filters[0], weights.dtype) and _fits_int4(filters, weights.dtype)):
        return 8, filters.view(np.uint8)
    pairs = filters.view(np.uint16)
    return 4, (pairs & 0x0F | pairs >> 4 & 0xF0).astype(np.uint8)


def _pack_bfloat16(builder: Builder, layer: Filtered) -> _Packed | None:
    """None if some weight turns out to need more bits."""
    kernels, stored = builder.variant.narrow, in_order(layer.weights.data)
    by_column, width = layer.output_axis == 0, kernels.PANEL_WIDTH
    shape = {"bits": 16, "blocks": 1, "block_size": layer.depth, "half_scales": False, "has_zero_points": False}
    count, size = divide_up(layer.output_channels, width), kernels.panel_bytes(shape)
    packed, are_exact = builder.allocator.take(count * size), []

    def pack(first: int, end: int) -> None:
        are_exact.append(kernels.pack_bfloat16(stored, by_column, first * width, end * width, packed))

    on_threads(pack, count, packed.nbytes, builder.threads)
    return _Packed(shape, packed, None) if all(are_exact) else None


def _pack(builder: Builder, layer: Filtered) -> _Packed | None:
    """None if a dynamic-range layer's weights turn out to need 8 bits."""
    kernels, weights, (bits, source) = builder.variant.narrow, _narrow_weights(layer), _column_bytes(layer)
    scaling, columns, blocks = weights.quantization, len(source), layer.depth // _block_size(layer)
    assert scaling
    if bits == 8 and not (scaling.block_size or layer.weights.quantized):
        return None

    def by_column(numbers: Array) -> Array:
        return in_order(np.broadcast_to(numbers.reshape(-1, blocks if numbers.size > 1 else 1), (columns, blocks)))

    scales, halves = by_column(scaling.scales), np.empty((columns, blocks), np.uint16)
    signed, middle = weights.dtype.kind == "i", 1 << bits - 1
    shape = {
        "bits": bits,
        "blocks": blocks,
        "block_size": _block_size(layer),
        "half_scales": kernels.to_halves(scales.ravel(), halves.ravel()),
        "has_zero_points": bool((scaling.zero_points != middle * (not signed)).any()),
    }
    scales = (halves if shape["half_scales"] else scales).view(np.uint8)
    zero_points = scales
    if shape["has_zero_points"]:
        zero_points = by_column((scaling.zero_points + middle * signed).astype(np.int16)).view(np.uint8)
    width, size = kernels.PANEL_WIDTH, kernels.panel_bytes(shape)
    sums = np.zeros(round_up(columns, width), np.float32)
    packed = builder.allocator.take(len(sums) // width * size)

    def pack(first: int, end: int) -> None:
        part = slice(first * width, end * width)
        kernels.pack_panels(
            shape, source[part], signed, scales[part], zero_points[part], packed[first * size :], sums[part]
        )

    on_threads(pack, len(sums) // width, packed.nbytes, builder.threads)
    return _Packed(shape, packed, sums)


def _emit(builder: Builder, epilogue: Epilogue[Filtered]) -> None:
    layer = epilogue.core
    weights, is_weight_only = _narrow_weights(layer), bool(layer.weights.quantized)
    key = "narrow", layer.output_axis, weights.quantization, is_weight_only
    pack = _pack if weights.quantization else _pack_bfloat16
    rounds = builder.rounds_to_bfloat16 and not weights.quantization  # fast math's products are faster still
    if rounds or not (packed := builder.shared(weights.stored, key, lambda: pack(builder, layer))):
        emit_convolution(builder, epilogue)
        return
    source, encodings, byte_inputs = layer.input, None, packed.shape["bits"] == 4 and not is_weight_only
    quantizes_blocks = byte_inputs and layer.descriptor.m_QuantizeByBlock
    if byte_inputs and not quantizes_blocks:
        source, encodings = quantized_rows(builder, source, layer.depth, signed=True)
    geometry, columns = Geometry.pointwise(layer.input.size // layer.depth, layer.depth), layer.output_channels
    kernel = NarrowGemm(
        **weighted.weighted_fields(builder, epilogue, geometry, layer.real_bias, None, columns),
        source=source,
        weights=packed.weights,
        row_encodings=encodings,
        column_sums=packed.column_sums,
        panels=NarrowPanels(**packed.shape),
        outputs=columns,
        byte_inputs=byte_inputs,
        quantizes_blocks=quantizes_blocks,
    )
    kind = f"{'int' if weights.quantization else 'bfloat'}{packed.shape['bits']}"
    label = "GEMM int4" if byte_inputs else f"GEMM float32 by {kind}"
    builder.add(label, kernel, multiply_adds=layer.output.size * layer.depth)


@lowers(Convolution2d, when=_is_narrow_on_one_pixel)
@lowers(FullyConnected, when=_may_stay_narrow)
def lower_narrow_weights(fused: AnyLayer) -> Lowered:
    epilogue: Epilogue[Filtered] = Epilogue(fused)
    weighted.check_weighted(epilogue.core)
    return functools.partial(_emit, epilogue=epilogue)
