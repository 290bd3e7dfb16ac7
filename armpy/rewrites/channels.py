"""Stop computing the channels that the next convolution multiplies by nothing but zeros.

Weight decay and pruning leave many such channels in narrow networks.
"""

from __future__ import annotations

import copy
from typing import Any

import numpy as np

from armpy.constants import interned
from armpy.layers.activation import Activation
from armpy.layers.convolution import Convolution, Convolution2d, DepthwiseConvolution2d
from armpy.network.graph import AnyLayer
from armpy.quantization import Quantization
from armpy.rewrites.driver import Replacement, Uses, rule
from armpy.rewrites.fused import Lookup
from armpy.value import Array, Value, divide_up

_CHANNEL_MULTIPLE = 8  # kernels work on whole vectors, so fewer save nothing


def is_plain(layer: Convolution) -> bool:
    """Whether a convolution has constant weights, and takes all channels together or each on its own."""
    groups = layer.output_channels if isinstance(layer, DepthwiseConvolution2d) else 1
    weights = layer.weights
    blockwise = weights.quantization and weights.quantization.block_size
    return bool(layer.groups == groups and weights.is_constant and layer.bias.is_constant and not blockwise)


def _live_channels(layer: Convolution2d) -> Array | None:
    """The input channels to keep, if those are fewer than all."""
    filters, zero, channels = layer.filters, layer.weights.zero_point, layer.input.shape[3]
    first = filters[0, 0, 0]
    if channels - np.count_nonzero(first != zero if zero else first) < _CHANNEL_MULTIPLE:
        return None
    if np.count_nonzero((first == zero) & (filters[-1, 0, 0] == zero)) < _CHANNEL_MULTIPLE:
        return None  # the quick answer for most layers
    if layer.weights.quantization and (layer.weights.quantization.zero_points != zero).any():
        return None
    dead = np.logical_and.reduce(filters.reshape(-1, channels) == zero)
    count = divide_up(max(channels - int(np.count_nonzero(dead)), 1), _CHANNEL_MULTIPLE) * _CHANNEL_MULTIPLE
    return np.sort(dead.argsort(kind="stable")[:count]) if count < channels else None


def taken(constant: Value, axis: int, kept: Array) -> Value:
    assert constant.stored is not None
    stored, scaling = interned(constant.stored.take(kept, axis)), constant.quantization
    if scaling and not scaling.per_tensor and scaling.axis == axis:
        zero_points = scaling.zero_points[kept] if scaling.zero_points.size > 1 else scaling.zero_points
        scaling = Quantization(scaling.scales[kept], zero_points, axis)
    return Value(stored.shape, constant.dtype, scaling, constant.name, stored)


@rule(Convolution2d)
def without_dead_channels(reader: Convolution2d, uses: Uses) -> Replacement:
    if not (reader.weights.size and is_plain(reader)) or (kept := _live_channels(reader)) is None:
        return None
    chain: list[Any] = [reader]
    while len(chain) == 1 or not isinstance(chain[0], Convolution2d):
        maker = uses.private_maker(chain[0].input, (Convolution2d, DepthwiseConvolution2d, Activation, Lookup))
        if maker is None or (isinstance(maker, Convolution) and not is_plain(maker)):
            return None
        chain.insert(0, maker)
    return with_channels(chain, chain[0].input, kept)


def with_channels(chain: list[Any], source: Value, kept: Array) -> list[AnyLayer]:
    """Consecutive layers, of which the last is a convolution, with only these channels between them."""
    *makers, reader = layers = list(map(copy.copy, chain))
    for layer in makers:
        layer.inputs = [source, *layer.inputs[1:]]
        if not isinstance(layer, (Activation, Lookup)):
            layer.inputs[1] = taken(layer.weights, layer.output_axis, kept)
            if layer.bias:
                layer.inputs[2] = taken(layer.bias.like((layer.bias.size,), layer.bias.data.ravel()), 0, kept)
        source = layer.output.like((*layer.output.shape[:3], len(kept)))
        layer.outputs = [source]
    reader.inputs = [source, taken(reader.weights, 3, kept), *reader.inputs[2:]]
    return layers
