"""What quantizers add to a float model: Hadamard rotations, fake quantization, and scales for each channel."""

from __future__ import annotations

import numpy as np

from armpy._kernels.signatures.elementwise import Hadamard
from armpy.backends.cpu.formats import is_half
from armpy.backends.cpu.lowering import Lowered, lowers, need
from armpy.backends.cpu.recipe import Recipe, floats
from armpy.layers.activation import ActivationFunction
from armpy.layers.conversion import Dequantize, FakeQuantization, Quantize
from armpy.layers.elementwise import BinaryOperation, UnaryOperation
from armpy.layers.signal import HadamardRotation
from armpy.quantization import Quantization
from armpy.value import Value, is_scaled


@lowers(HadamardRotation)
def lower_hadamard(layer: HadamardRotation) -> Lowered:
    kernel = Hadamard(target=layer.output, source=layer.input, count=layer.output.size, size=layer.descriptor.m_Size)
    return Recipe(layer).step("Hadamard", kernel)


@lowers(FakeQuantization)
def lower_fake_quantization(layer: FakeQuantization) -> Lowered:
    recipe, (low, high, scale), B = Recipe(layer), layer.grid, BinaryOperation
    clamped = recipe.activated(ActivationFunction.BoundedReLu, recipe.real(layer.input), float(high), float(low))
    steps = recipe.binary(B.Mul, recipe.binary(B.Sub, clamped, floats(low)), floats(1 / scale))
    # One half itself would carry the float just below it up to 1.
    rounded = recipe.unary(UnaryOperation.Floor, recipe.binary(B.Add, steps, floats(0.5 - 2.0**-25)))
    return recipe.finish(recipe.binary(B.Add, recipe.binary(B.Mul, rounded, floats(scale)), floats(low)), layer.output)


def _grid(value: Value) -> tuple[Value, Value]:
    """The scales and the zero points, as floats that broadcast to the value."""
    assert value.quantization
    need(not value.quantization.block_size, "blockwise scales are for constants")
    scales, zero_points = value.quantization.broadcast(value.rank)
    return floats(scales), floats(zero_points)


@lowers(Dequantize, when=lambda layer: layer.input.quantization and not layer.input.quantization.per_tensor)
def lower_dequantize_by_channel(layer: Dequantize) -> Lowered:
    recipe, source, (scales, zero_points) = Recipe(layer), layer.input, _grid(layer.input)
    stored = recipe.cast(recipe.viewed(source, source.shape, source.dtype), np.float32)
    steps = recipe.binary(BinaryOperation.Sub, stored, zero_points)
    return recipe.finish_real(recipe.binary(BinaryOperation.Mul, steps, scales), layer.output)


@lowers(Dequantize, when=lambda layer: is_scaled(layer.input) and is_half(layer.output))
def lower_dequantize_to_halves(layer: Dequantize) -> Lowered:
    recipe = Recipe(layer)
    return recipe.finish_real(recipe.real(layer.input), layer.output)


@lowers(Quantize, when=lambda layer: layer.output.quantization and not layer.output.quantization.per_tensor)
def lower_quantize_by_channel(layer: Quantize) -> Lowered:
    recipe, (scales, zero_points) = Recipe(layer), _grid(layer.output)
    steps = recipe.binary(BinaryOperation.Div, recipe.real(layer.input), scales)
    stored = recipe.binary(BinaryOperation.Add, steps, zero_points)
    return recipe.finish(recipe.encoded(stored, Value((), layer.output.dtype, Quantization(1))), layer.output)
