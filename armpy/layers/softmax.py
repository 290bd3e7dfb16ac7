"""Softmax and its logarithm."""

from __future__ import annotations

import math

import numpy as np

from armpy.layers.base import Layer, require, wrap_axis
from armpy.layers.descriptor import Descriptor
from armpy.layers.interpolation import interpolated
from armpy.layers.operands import QUANTIZED, REAL, kind_of, require_kind, require_same_type
from armpy.quantization import Quantization
from armpy.value import Array, Shape, Value

INTERPOLATED_EXPONENT = Value((), np.int16, Quantization(10 / 65535, 32767))
INTERPOLATED_POWER = Value((), np.int16, Quantization(2 / 65535))


class SoftmaxDescriptor(Descriptor):
    m_Beta: float = 1.0
    m_Axis: int = -1
    m_AsLiteRt: bool = False
    """Whether a 16-bit softmax interpolates its powers, and takes no exponent to be below -10."""


LogSoftmaxDescriptor = SoftmaxDescriptor


class _Exponential(Layer[SoftmaxDescriptor]):
    """A quantized output may be wider or narrower than the input."""

    converts = True

    @property
    def axis(self) -> int:
        return wrap_axis(self.descriptor.m_Axis, self.input.rank)

    def infer(self) -> list[Shape]:
        require_kind((self.input, self.output), REAL)
        if kind_of(self.input) != QUANTIZED:
            require_same_type(self.input, self.output)
        require(math.isfinite(self.descriptor.m_Beta), "m_Beta must be finite")
        wrap_axis(self.descriptor.m_Axis, self.input.rank)
        return [self.input.shape]

    def _exponents(self, x: Array) -> Array:
        """Beta times the input, moved so that the highest is zero and nothing overflows."""
        beta = float(self.descriptor.m_Beta)
        real = self.input.decode(x) if beta >= 0 else -self.input.decode(x)
        return (real - real.max(self.axis, keepdims=True, initial=-np.inf)) * abs(beta)


class Softmax(_Exponential):
    def reference(self, x: Array) -> Array:
        approximate = self.descriptor.m_AsLiteRt and x.dtype == np.int16
        powers = self._interpolated_powers(x) if approximate else np.exp(self._exponents(x))
        return self.output.encode(powers / powers.sum(self.axis, keepdims=True))

    def _interpolated_powers(self, x: Array) -> Array:
        exponents = INTERPOLATED_EXPONENT.encode(self._exponents(x))
        return interpolated(np.exp, INTERPOLATED_EXPONENT, INTERPOLATED_POWER, exponents)


class LogSoftmax(_Exponential):
    def reference(self, x: Array) -> Array:
        exponents = self._exponents(x)
        return self.output.encode(exponents - np.log(np.exp(exponents).sum(self.axis, keepdims=True)))
