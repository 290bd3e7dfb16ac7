"""Layers that change a tensor's type. The type comes from the output's declaration."""

from __future__ import annotations

import math

import numpy as np

from armpy.fixed_point import rescale
from armpy.layers.base import Layer, require
from armpy.layers.descriptor import Descriptor
from armpy.layers.operands import FLOAT, STRING, centered, from_centered, kind_of, require_kind
from armpy.quantization import round_half_away
from armpy.value import Array, Shape, Value


class CastDescriptor(Descriptor):
    m_Saturate: bool = True
    """Whether a value past the range of an integer type or of float16 gives that range's end, as in Arm NN."""


NO_SATURATION = CastDescriptor(m_Saturate=False)


class Cast(Layer[CastDescriptor]):
    """Convert stored values, whatever their scales.

    Floats become integers by rounding towards zero and saturating, and NaN gives the highest. A complex number gives
    its real part. Without `m_Saturate`, integers wrap and float16 overflows to infinity. Backends see only that form.
    """

    converts = True

    def infer(self) -> list[Shape]:
        require(STRING not in (kind_of(self.input), kind_of(self.output)), "strings cannot be cast")
        return [self.input.shape]

    def reference(self, x: Array) -> Array:
        target = self.output.dtype
        if target.kind != "c":
            x = x.real
        if target.kind not in "iu" or x.dtype.kind in "iub":
            return x.astype(target)
        limits, doubles = np.iinfo(target), x.astype(np.float64)
        # The highest 64-bit integers are not floats, so compare with the power of two above them.
        return np.where(doubles < float(limits.max + 1), np.maximum(doubles, limits.min).astype(target), limits.max)


def _require_scales(value: Value) -> None:
    """Refuse an integer tensor whose scales are missing or do not fit its shape."""
    quantization = value.quantization
    require(quantization and value.dtype.kind in "iu", f"{value} must be an integer tensor with a quantization scale")
    assert quantization
    count, axis, block = quantization.scales.size, quantization.axis, quantization.block_size
    require(quantization.zero_points.size in (1, count), f"{count} scales need one zero point, or one each")
    if quantization.per_tensor:
        return
    if block:
        fits = value.rank and value.shape[-1] % block == 0
        fits = fits and quantization.scales.shape == (*value.shape[:-1], value.shape[-1] // block)
    else:
        fits = 0 <= axis < value.rank and value.shape[axis] == count
    require(fits, f"{quantization} do not fit {value}")


class Quantize(Layer[Descriptor]):
    """Floats to a quantized type, or one quantized type to another."""

    converts = True

    def infer(self) -> list[Shape]:
        if kind_of(self.input) != FLOAT:
            _require_scales(self.input)
        _require_scales(self.output.like(self.input.shape))
        output = self.output.quantization
        require(
            output and (output.scale if output.per_tensor else output.scales.min()) > 0,
            "the output's scales must be positive",
        )
        return [self.input.shape]

    def reference(self, x: Array) -> Array:
        source, output = self.input, self.output
        if all(value.quantization and value.quantization.per_tensor for value in (source, output)):
            return from_centered(output, rescale(centered(source, x), source.scale / output.scale))
        return output.encode(source.decode(x))


class Dequantize(Layer[Descriptor]):
    """Quantized values or narrow floats to floats. Scales may be per tensor, per axis or per block."""

    converts = True

    def default_output(self, index: int) -> Value:
        return Value((), np.float32)

    def infer(self) -> list[Shape]:
        if kind_of(self.input) != FLOAT:
            _require_scales(self.input)
        require_kind([self.output], [FLOAT])
        return [self.input.shape]

    def reference(self, x: Array) -> Array:
        return self.output.encode(self.input.decode(x))


class FakeQuantizationDescriptor(Descriptor):
    m_Min: float = -6.0
    m_Max: float = 6.0
    m_NumBits: int = 8
    m_NarrowRange: bool = False
    """Whether the lowest step is left unused."""


class FakeQuantization(Layer[FakeQuantizationDescriptor]):
    """Round floats to the steps of a quantized type, whose range is moved a little so that zero is one of them."""

    def infer(self) -> list[Shape]:
        d = self.descriptor
        require_kind([self.input], [FLOAT])
        require(-math.inf < d.m_Min < d.m_Max < math.inf, f"the range from {d.m_Min} to {d.m_Max} is empty or endless")
        require(1 + d.m_NarrowRange <= d.m_NumBits <= 31, f"it cannot quantize to {d.m_NumBits} bits")
        return [self.input.shape]

    @property
    def grid(self) -> tuple[np.float32, np.float32, np.float32]:
        """The lowest step, the highest, and the distance between two."""
        d = self.descriptor
        steps = np.float32((1 << d.m_NumBits) - 1 - d.m_NarrowRange)
        scale = (np.float32(d.m_Max) - np.float32(d.m_Min)) / steps
        zero = np.clip(round_half_away(np.asarray(-np.float32(d.m_Min) / scale)), 0, steps)
        return -zero * scale, (steps - zero) * scale, scale

    def reference(self, x: Array) -> Array:
        low, high, scale = self.grid
        return round_half_away((np.clip(self.input.decode(x), low, high) - low) * (1 / scale)) * scale + low
