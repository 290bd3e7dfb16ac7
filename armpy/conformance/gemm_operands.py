"""The operands of convolutions and matrix products, in each of TFLite's type schemes."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from armpy.conformance.builder import ModelBuilder
from armpy.conformance.tensors import Tensor
from armpy.value import Shape

ACTIVATIONS = ("NONE", "RELU", "RELU_N1_TO_1", "RELU6")


class Scheme(NamedTuple):
    input: str
    weights: str
    per_channel: bool = False
    bias: str | None = None


SCHEMES = {
    "float32": Scheme("float32", "float32"),
    "uint8": Scheme("quint8", "quint8"),
    "int8": Scheme("qint8", "qint8"),
    "int8_per_channel": Scheme("qint8", "qint8", True),
    "8x4": Scheme("qint8", "qint4", True),
    "8x2": Scheme("qint8", "qint2", True),
    "16x8": Scheme("qint16", "qint8", True),
    "16x8_per_tensor": Scheme("qint16", "qint8"),
    "16x8_int32_bias": Scheme("qint16", "qint8", True, "int32"),
    "16x4": Scheme("qint16", "qint4", True),
    "16x16": Scheme("qint16", "qint16", True, "int64"),
    "dynamic": Scheme("float32", "qint8"),
    "dynamic_per_channel": Scheme("float32", "qint8", True),
    "dynamic_int4": Scheme("float32", "qint4", True),
    "dynamic_int2": Scheme("float32", "qint2", True),
}


class Operands(NamedTuple):
    x: Tensor
    weights: Tensor
    bias: Tensor
    output: Tensor
    options: dict[str, Any]
    """The options that the scheme needs."""


def operands(
    model: ModelBuilder, scheme: str, x_shape: Shape, weights_shape: Shape, axis: int = 0, constant: bool = True
) -> Operands:
    """`axis` counts the weights' output channels. The output's range lets a few of the sums saturate."""
    x_type, weights_type, per_channel, bias_type = SCHEMES[scheme]
    if scheme.startswith("dynamic"):
        model.tolerance = "dynamic-range"
    x = model.input(x_shape, x_type)
    make = model.constant if constant else model.input
    weights = make(weights_shape, weights_type, axis=axis if per_channel else None, symmetric=weights_type != "quint8")
    channels = weights_shape[axis]
    reach = 1 + 2.5 * math.sqrt(math.prod(weights_shape) / max(channels, 1))
    output = model.tensor(x_type, low=-reach, high=reach)
    options = {"quantized_bias_type": bias_type} if bias_type else {}
    return Operands(x, weights, model.bias(x, weights, channels, bias_type), output, options)
