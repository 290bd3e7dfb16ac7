"""Activation functions."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from enum import IntEnum

import numpy as np
from numpy.typing import DTypeLike

from armpy.fixed_point import quantize_multiplier, rescale, rounding_shift
from armpy.layers.base import Layer, require
from armpy.layers.descriptor import Descriptor
from armpy.layers.elementwise import BinaryOperation, ElementwiseBinary
from armpy.layers.interpolation import interpolated
from armpy.layers.operands import (
    INTEGER,
    NUMBER,
    QUANTIZED,
    REAL,
    centered,
    from_centered,
    kind_of,
    require_kind,
    scale_ratio,
)
from armpy.quantization import Quantization
from armpy.value import Array, Shape


class ActivationFunction(IntEnum):
    Sigmoid = 0
    TanH = 1
    Linear = 2
    ReLu = 3
    BoundedReLu = 4
    SoftReLu = 5
    LeakyReLu = 6
    Abs = 7
    Sqrt = 8
    Square = 9
    Elu = 10
    HardSwish = 11
    Gelu = 12
    GeluTanh = 13
    """TFLite's approximate GELU."""


class ActivationDescriptor(Descriptor):
    """TanH is A tanh(B x) and Linear is A x + B. BoundedReLu clamps to [B, A]. A scales LeakyReLu and Elu below 0."""

    m_Function: ActivationFunction = ActivationFunction.Sigmoid
    m_A: float = 0.0
    m_B: float = 0.0
    m_AsLiteRt: bool = False
    """Whether 16-bit GELU is interpolated, and 8-bit HardSwish is worked out in 16 bits."""


NORMAL_TAIL = (0.2316419, 0.319381530, -0.356563782, 1.781477937, -1.821255978, 1.330274429)
"""p, and b1 to b5, of formula 26.2.17 of Abramowitz and Stegun."""


def _normal_distribution(x: Array) -> Array:
    """The cumulative distribution, to 1e-7. NumPy has no erf."""
    p, b1, b2, b3, b4, b5 = NORMAL_TAIL
    t = 1 / (1 + p * np.abs(x))
    series = t * (b1 + t * (b2 + t * (b3 + t * (b4 + t * b5))))
    tail = np.exp(-0.5 * x * x) * series / math.sqrt(2 * math.pi)
    return np.where(x < 0, tail, 1 - tail)


def _hard_swish_in_16_bits(steps: Array, input_scale: float, output_scale: float) -> Array:
    """x times a ramp from 0 at -3 to 1 at 3, each a fraction with 15 bits. It errs by a step on some inputs."""

    def fraction_and_exponent(real: np.float32) -> tuple[int, int]:
        multiplier, exponent = map(int, quantize_multiplier(real))
        return min((multiplier + (1 << 15)) >> 16, 32767), exponent

    def doubled(x: Array, times: int) -> Array:
        return np.minimum(np.maximum(x << min(times, 16), -32768), 32767)

    fine, fine_scale = steps.astype(np.int64) << 7, np.float32(input_scale / 128)
    slope, exponent = fraction_and_exponent(fine_scale / np.float32(3 / 32768))
    ramp = (doubled(fine, max(exponent - 1, 0)) * slope + (1 << 14)) >> 15
    ramp = doubled(ramp, 1) if exponent > 0 else rounding_shift(ramp, -exponent)
    ratio, exponent = fraction_and_exponent(fine_scale / np.float32(output_scale))
    product = ((ramp + (1 << 15)) >> 1) * ((fine * ratio + (1 << 14)) >> 15)
    return rounding_shift(np.sign(product) * (np.abs(product) >> 15), max(-exponent, 0))


_F = ActivationFunction
_FUNCTIONS: dict[ActivationFunction, Callable[[Array, float, float], Array]] = {
    _F.Sigmoid: lambda x, a, b: 1 / (1 + np.exp(-x)),
    _F.TanH: lambda x, a, b: a * np.tanh(b * x),
    _F.Linear: lambda x, a, b: a * x + b,
    _F.ReLu: lambda x, a, b: np.maximum(x, 0),
    _F.BoundedReLu: lambda x, a, b: np.minimum(np.maximum(x, b), a),
    _F.SoftReLu: lambda x, a, b: np.logaddexp(x, 0),
    _F.LeakyReLu: lambda x, a, b: np.where(x > 0, x, a * x),
    _F.Abs: lambda x, a, b: np.abs(x),
    _F.Sqrt: lambda x, a, b: np.sqrt(x),
    _F.Square: lambda x, a, b: x * x,
    _F.Elu: lambda x, a, b: np.where(x < 0, a * np.expm1(x), x),
    _F.HardSwish: lambda x, a, b: x * np.minimum(np.maximum(x + 3, 0), 6) / 6,
    _F.Gelu: lambda x, a, b: x * _normal_distribution(x),
    _F.GeluTanh: lambda x, a, b: 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x))),
}


@functools.lru_cache(64)  # the clamps of a network tend to share one scale
def _stored_bounds(bounds: tuple[float, float], quantization: Quantization, dtype: DTypeLike) -> tuple[int, ...]:
    return tuple(quantization.quantize(np.array(bounds, np.float32), np.dtype(dtype)).tolist())


class Activation(Layer[ActivationDescriptor]):
    @property
    def function(self) -> ActivationFunction:
        return ActivationFunction(self.descriptor.m_Function)

    @property
    def bounds(self) -> tuple[float, float] | None:
        """The lowest and highest real result, if the function only clamps. ReLu's highest is infinity."""
        if self.descriptor.m_Function == _F.BoundedReLu:
            return float(self.descriptor.m_B), float(self.descriptor.m_A)
        return (0.0, math.inf) if self.descriptor.m_Function == _F.ReLu else None

    def infer(self) -> list[Shape]:
        require_kind((self.input, self.output), NUMBER if self.function in (_F.ReLu, _F.BoundedReLu) else REAL)
        if bounds := self.bounds:
            require(bounds[0] <= bounds[1], "BoundedReLu clamps to [m_B, m_A], so m_B cannot be above m_A")
        return [self.input.shape]

    def reference(self, x: Array) -> Array:
        source, output, kind = self.input, self.output, kind_of(self.input)
        a, b = float(self.descriptor.m_A), float(self.descriptor.m_B)
        if kind == INTEGER and self.bounds:
            limits = np.iinfo(x.dtype)
            low, high = (int(min(max(bound, limits.min), limits.max)) for bound in self.bounds)
            return np.clip(x, low, high)
        if kind == QUANTIZED and self.bounds:
            if source.quantization != output.quantization:
                x = from_centered(output, rescale(centered(source, x), scale_ratio(source, output)))
            low, high = _stored_bounds(self.bounds, output.quantization, output.dtype)
            return np.minimum(np.maximum(x, low), high)
        if kind == QUANTIZED and self.function == _F.LeakyReLu:
            steps = centered(source, x)
            below, above = rescale(steps, scale_ratio(source, output, a)), rescale(steps, scale_ratio(source, output))
            return from_centered(output, np.where(steps < 0, below, above))
        fits_16_bits = x.itemsize == 1 and source.scale < 128 * output.scale
        if self.descriptor.m_AsLiteRt and self.function == _F.HardSwish and fits_16_bits:
            return from_centered(output, _hard_swish_in_16_bits(centered(source, x), source.scale, output.scale))
        function = _FUNCTIONS[self.function]
        if self.descriptor.m_AsLiteRt and x.dtype == np.int16 and self.function in (_F.Gelu, _F.GeluTanh):
            return from_centered(output, interpolated(lambda real: function(real, a, b), source, output, x))
        return output.encode(function(source.decode(x), a, b))


class Prelu(ElementwiseBinary):
    """Input 0, times input 1 where it is negative."""

    operation = BinaryOperation.Prelu
