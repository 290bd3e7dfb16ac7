"""Dequantize, layer, Quantize becomes the 8-bit layer, whose result is within one step of theirs."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any

import numpy as np

from armpy.constants import interned
from armpy.errors import LayerValidationException
from armpy.layers.activation import Activation
from armpy.layers.conversion import Dequantize, Quantize
from armpy.layers.convolution import Convolution
from armpy.layers.elementwise import BinaryOperation, ElementwiseBinary
from armpy.layers.joining import Concat
from armpy.layers.matmul import FullyConnected
from armpy.layers.permutation import Transpose
from armpy.layers.pooling import Pooling2d, PoolingAlgorithm
from armpy.layers.shape import Reshape
from armpy.layers.weighted import Weighted
from armpy.network.graph import AnyLayer, Graph
from armpy.quantization import Quantization
from armpy.rewrites.driver import Replacement, Uses, rewrite, rule
from armpy.value import Array, Value, is_bytes, is_float32, is_scaled

_COPIES = (Reshape, Transpose)
_ARITHMETIC = (BinaryOperation.Add, BinaryOperation.Sub, BinaryOperation.Mul)
_LARGEST_BIAS = 2**30
_COARSENING = 4


def with_integer_layers(graph: Graph, is_supported: Callable[[AnyLayer], object]) -> Graph:
    quantized = (layer.input for layer in graph.layers if type(layer) is Quantize)
    if not any(is_float32(value) and value not in graph.inputs for value in quantized):
        return graph

    @rule(Quantize)
    def in_integers(layer: Quantize, uses: Uses) -> Replacement:
        layers = _making(layer.input, layer.output, uses) if _is_scaled_bytes(layer.output) else None
        return layers if layers and all(_is_valid(each) and is_supported(each) for each in layers) else None

    return rewrite(graph, [in_integers])


def _is_scaled_bytes(value: Value) -> bool:
    return is_bytes(value) and is_scaled(value)


def _is_valid(layer: AnyLayer) -> bool:
    try:
        layer.infer()
    except LayerValidationException:
        return False
    return True


def _with(layer: AnyLayer, inputs: list[Value], output: Value) -> AnyLayer:
    made = copy.copy(layer)
    made.inputs, made.outputs = inputs, [output]
    return made


def _making(real: Value, target: Value, uses: Uses) -> list[AnyLayer] | None:
    """Integer layers that give the target, which is `real` quantized."""
    tail: list[AnyLayer] = []
    kinds = (*_COPIES, Activation, Convolution, FullyConnected, ElementwiseBinary, Concat, Pooling2d)
    layer: Any = uses.private_maker(real, kinds)
    while isinstance(layer, _COPIES) or (isinstance(layer, Activation) and layer.bounds):
        tail.insert(0, _with(layer, [target.like(layer.input.shape)], target))
        target, layer = tail[0].input, uses.private_maker(layer.input, kinds)
    if layer is None or isinstance(layer, Activation) or not is_float32(layer.input, layer.output):
        return None
    layers: list[AnyLayer] = []
    inputs = []
    for value in layer.inputs[:1] if isinstance(layer, Weighted) else layer.inputs:
        stored = _before_dequantizing(value, uses, layers)
        if stored is None or not is_scaled(stored) or stored.dtype != target.dtype:
            return None
        inputs.append(stored)
    if isinstance(layer, Weighted):
        if not (constants := _integer_constants(layer, inputs[0], target)):
            return None
        inputs += constants
    elif isinstance(layer, ElementwiseBinary):
        if layer.operation not in _ARITHMETIC:
            return None
    elif any(value.quantization != target.quantization for value in inputs) or (
        isinstance(layer, Pooling2d) and (layer.descriptor.m_PoolType != PoolingAlgorithm.Max or layer.has_empty_window)
    ):
        return None
    return [*layers, _with(layer, inputs, target), *tail]


def _before_dequantizing(real: Value, uses: Uses, layers: list[AnyLayer]) -> Value | None:
    """The integers behind a float tensor. Copies of it since then are added to `layers`, as copies of those."""
    copies: list[AnyLayer] = []
    while moved := uses.maker(real, _COPIES):
        copies.insert(0, moved)
        real = moved.input
    conversion = uses.maker(real, Dequantize)
    stored = conversion.input if conversion else real.quantized
    if stored is None or not _is_scaled_bytes(stored):
        return None
    for each in copies:
        layers.append(_with(each, [stored], stored.like(each.output.shape)))
        stored = layers[-1].output
    return stored


def _integer_constants(layer: Weighted[Any], source: Value, target: Value) -> list[Value] | None:
    """The weights, and the bias if there is one."""
    weights, bias = layer.weights.quantized or layer.weights, layer.bias
    scaling = weights.quantization
    if not (weights.is_constant and bias.is_constant and is_bytes(weights) and scaling) or scaling.block_size:
        return None
    if not bias:
        return [weights]
    if scaling.scales.size not in (1, bias.size):
        return None
    real = bias.decode(bias.data).ravel()
    weights = _with_room_for_bias(layer, weights, np.abs(real) / source.scale, target.scale / source.scale)
    assert weights.quantization
    steps = weights.quantization.scales.astype(np.float64) * source.scale
    with np.errstate(all="ignore"):
        counts = np.rint(real / steps)
        fits = (np.abs(counts) < _LARGEST_BIAS) & (np.abs(counts * steps - real) <= target.scale / 4)
    return [weights, Value.constant(interned(counts.astype(np.int32)), Quantization(steps, 0))] if fits.all() else None


def _with_room_for_bias(layer: Weighted[Any], weights: Value, bias: Array, output_step: float) -> Value:
    """ONNX Runtime's quantizer gives an all but dead channel the scale at which its bias fills all of int32.

    Such a channel gets coarser weights, if that moves no result by a quarter of a step. `bias` and `output_step` are in
    units of the input's scale.
    """
    scaling = weights.quantization
    assert scaling
    is_crowded = bias >= _LARGEST_BIAS * scaling.scales
    if not is_crowded.any() or (not scaling.per_tensor and scaling.axis != layer.output_axis):
        return weights
    factors = np.where(
        is_crowded & (scaling.scales * layer.depth * 255 * _COARSENING / 2 <= output_step / 4), _COARSENING, 1
    )
    coarse = Quantization(scaling.scales * factors, scaling.zero_points, layer.output_axis)
    stored, channels = weights.data.copy(), np.flatnonzero(factors > 1)
    by_channel = np.moveaxis(stored, layer.output_axis, -1)
    zero_points = np.broadcast_to(scaling.zero_points, factors.shape)[channels]
    by_channel[..., channels] = np.rint((by_channel[..., channels] - zero_points) / _COARSENING) + zero_points
    return Value.constant(interned(stored), coarse)
