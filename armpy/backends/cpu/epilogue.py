"""What a kernel does to its results before it stores them."""

from __future__ import annotations

import functools
import math
from typing import Any, Generic, TypeVar, cast

import numpy as np

from armpy._kernels.copies import aligned_zeros
from armpy._kernels.signatures import common
from armpy._kernels.signatures.codes import ByteTable, Function
from armpy._kernels.signatures.common import Bilinear, Encoding, Finish
from armpy._kernels.signatures.fields import ZEROS
from armpy.backends.cpu.formats import byte_encoding
from armpy.backends.cpu.lowering import need
from armpy.backends.cpu.machine import Variant
from armpy.layers.activation import Activation, ActivationFunction
from armpy.layers.elementwise import BinaryOperation, ElementwiseBinary
from armpy.network.graph import AnyLayer
from armpy.rewrites.fused import Lookup, Swish, WithEpilogue
from armpy.rewrites.tables import EVERY_BYTE, clamp_of
from armpy.value import ABSENT, Array, Value, divide_up, is_bytes

_A = ActivationFunction
_FUNCTIONS = {
    _A.Sigmoid: Function.SIGMOID,
    _A.TanH: Function.TANH,
    _A.Linear: Function.LINEAR,
    _A.LeakyReLu: Function.LEAKY,
    _A.Abs: Function.ABS,
    _A.Sqrt: Function.SQRT,
    _A.Square: Function.SQUARE,
    _A.Elu: Function.ELU,
    _A.HardSwish: Function.HARD_SWISH,
    _A.Gelu: Function.GELU,
    _A.GeluTanh: Function.GELU_TANH,
    _A.SoftReLu: Function.SOFTPLUS,
}
_IDENTITY = common.Activation(function=Function.IDENTITY)
Core = TypeVar("Core", bound=AnyLayer, covariant=True)


def function(code: Function, a: float = 0.0, b: float = 0.0) -> common.Activation:
    return common.Activation(function=code, a=a, b=b)


def activation_function(layer: Activation | Swish) -> common.Activation:
    if isinstance(layer, Swish):
        return function(Function.SWISH)
    if bounds := layer.bounds:
        return function(Function.CLAMP, bounds[1], bounds[0])
    return function(_FUNCTIONS[layer.function], layer.descriptor.m_A, layer.descriptor.m_B)


def bilinear(layer: ElementwiseBinary, first: Value, second: Value, encoding: Encoding) -> Bilinear:
    """A quantized sum or product, or the root of a squared difference, in terms of its operands' unsigned bytes."""
    flips = [128 if value.dtype == np.int8 else 0 for value in (first, second)]
    zero_a, zero_b = first.zero_point + flips[0], second.zero_point + flips[1]
    step = math.sqrt(layer.output.scale) if layer.operation == BinaryOperation.SqDiff else layer.output.scale
    a, b = first.scale / step, second.scale / step
    if layer.operation in (BinaryOperation.Mul, BinaryOperation.Prelu):
        product = a * second.scale
        terms = product, -product * zero_b, -product * zero_a, product * zero_a * zero_b
    else:
        b = b if layer.operation == BinaryOperation.Add else -b
        terms = 0.0, a, b, -a * zero_a - b * zero_b
    # The terms nearly cancel, and float32 must leave the difference well within a quantization step.
    need(max(abs(terms[0]) * 255, abs(terms[1]), abs(terms[2])) < 4096, "the output's scale is too fine")
    product, a, b, constant = terms
    return Bilinear(
        product=product,
        first=a,
        second=b,
        constant=constant,
        first_flip=flips[0],
        second_flip=flips[1],
        encoding=encoding,
    )


class Epilogue(Generic[Core]):
    """A layer with or without an epilogue, taken apart. It refuses one that no kernel can finish with."""

    def __init__(self, layer: AnyLayer) -> None:
        core, *rest = layer.parts if isinstance(layer, WithEpilogue) else [layer]
        self.core = cast("Core", core)
        self.output = layer.output
        self.residual = ABSENT
        self.low, self.high = -math.inf, math.inf
        self.activation = _IDENTITY
        self.table: Array | None = None
        self.encoding = byte_encoding(self.core.output) if is_bytes(self.core.output) else ZEROS
        self.addition: Bilinear = ZEROS
        result = self.core.output
        for part in rest:
            self._take(part, result)
            result = part.output

    @property
    def only_clamps(self) -> bool:
        return not self.residual and self.table is None and self.activation is _IDENTITY

    def _take(self, part: AnyLayer, result: Value) -> None:
        if isinstance(part, ElementwiseBinary):
            self.residual = part.inputs[part.inputs[0] is result]
            if is_bytes(result):
                self.addition = bilinear(part, result, self.residual, byte_encoding(part.output))
        elif not isinstance(part, Lookup):
            if isinstance(part, Activation) and part.bounds:
                self.low, self.high = part.bounds
            else:
                self.activation = activation_function(cast("Activation | Swish", part))
        elif bounds := clamp_of(part):
            if self.residual:
                self.addition.encoding = byte_encoding(result, bounds)
            else:
                self.encoding = byte_encoding(result, bounds)
        else:
            need(not self.residual, "a table cannot follow the residual")
            self.table = part.table

    def finish(self, channels: int, variant: Variant) -> Finish:
        return Finish(
            low=self.low,
            high=self.high,
            activation=self.activation,
            period=_period(channels, variant),
            encoding=self.encoding,
            addition=self.addition,
        )


def byte_table(results: Array, variant: Variant) -> Array:
    """As `look_up_run` takes it."""
    return _byte_table(results.tobytes(), variant.vector_bytes == 32)


@functools.lru_cache(256)  # many of a network's tables are the same
def _byte_table(results: bytes, wants_smooth: bool) -> Array:
    table = np.frombuffer(bytearray(results).ljust(ByteTable.BYTE_TABLE_SIZE, b"\0"), np.uint8)
    if wants_smooth:  # which a function with slopes from 0 to 2 has
        rests = (table[:256] - EVERY_BYTE).reshape(16, 16)
        starts = rests[:, 0] + (rests - rests[:, :1]).view(np.int8).min(1).view(np.uint8)
        own = rests - starts[:, None]
        table[ByteTable.SMOOTH_FORM :].reshape(2, 128)[:, :64] = (own[::2] | own[1::2] << 4).reshape(2, 64)
        table[ByteTable.SMOOTH_STARTS :][:16], table[ByteTable.HAS_SMOOTH_FORM] = starts, own.max() < 16
    return table


def _period(channels: int, variant: Variant) -> int:
    return channels * divide_up(variant.vector_bytes, channels)


def repeating(scales: Array, variant: Variant) -> Array:
    """Each channel's scale, repeated as the kernels read them."""
    repeats = divide_up(_period(len(scales), variant) + variant.vector_bytes, len(scales))
    result = aligned_zeros((repeats, len(scales)), np.dtype(np.float32))
    result[:] = scales
    return result


def padded(values: Array, dtype: Any, variant: Variant) -> Array:
    """With a vector of zeros after them. Integers wrap."""
    result = aligned_zeros((len(values) + variant.vector_bytes,), np.dtype(dtype))
    result[: len(values)] = values
    return result
