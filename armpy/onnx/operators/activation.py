"""Activation functions. The rarer ones come from their ONNX functions."""

import math

from armpy.layers.activation import ActivationFunction as F
from armpy.layers.base import require
from armpy.layers.elementwise import BinaryOperation
from armpy.onnx.node import Node
from armpy.onnx.operators.elementwise import log1p
from armpy.onnx.registry import operator
from armpy.onnx.tensor import Tensor


@operator("Relu")
def relu(node: Node, x: Tensor) -> Tensor:
    return x.activated(F.ReLu)


@operator("Sigmoid")
def sigmoid(node: Node, x: Tensor) -> Tensor:
    return x.sigmoid()


@operator("Tanh")
def tanh(node: Node, x: Tensor) -> Tensor:
    return x.tanh()


@operator("LeakyRelu")
def leaky_relu(node: Node, x: Tensor) -> Tensor:
    return x.activated(F.LeakyReLu, node.get("alpha", 0.01))


@operator("PRelu")
def prelu(node: Node, x: Tensor, slope: Tensor) -> Tensor:
    return (x < 0).where(x * slope, x) if x.dtype.kind in "iu" else x.binary(BinaryOperation.Prelu, slope)


@operator("Elu")
def elu(node: Node, x: Tensor) -> Tensor:
    return x.activated(F.Elu, node.get("alpha", 1.0))


@operator("Selu")
def selu(node: Node, x: Tensor) -> Tensor:
    return x.activated(F.Elu, node.get("alpha", 1.6732632423543772)) * node.get("gamma", 1.0507009873554805)


@operator("HardSigmoid")
def hard_sigmoid(node: Node, x: Tensor) -> Tensor:
    return x.activated(F.Linear, node.get("alpha", 0.2), node.get("beta", 0.5)).clip(0, 1)


@operator("HardSwish")
def hard_swish(node: Node, x: Tensor) -> Tensor:
    return x.activated(F.HardSwish)


@operator("Gelu")
def gelu(node: Node, x: Tensor) -> Tensor:
    return x.activated(F.Gelu if node.choice("approximate", "none", "tanh") == "none" else F.GeluTanh)


def soft_plus(x: Tensor) -> Tensor:
    return x.activated(F.ReLu) + log1p((-abs(x)).exp())


@operator("Softplus")
def softplus(node: Node, x: Tensor) -> Tensor:
    return soft_plus(x)


@operator("Softsign")
def softsign(node: Node, x: Tensor) -> Tensor:
    return x / (abs(x) + 1)


@operator("ThresholdedRelu")
def thresholded_relu(node: Node, x: Tensor) -> Tensor:
    return (x > node.get("alpha", 1.0)).where(x, 0)


@operator("Clip")
def clip(node: Node, x: Tensor, low: Tensor | None = None, high: Tensor | None = None) -> Tensor:
    """Where the bounds cross, the upper one holds."""
    require(all(bound.size == 1 for bound in (low, high) if bound), "each bound must be one number")
    if x.dtype.kind == "f" and all(bound.is_constant for bound in (low, high) if bound):
        lowest = low.data.item() if low else node.get("min", -math.inf)
        highest = high.data.item() if high else node.get("max", math.inf)
        return x.clip(min(lowest, highest), highest)
    x = x.maximum(low.reshape()) if low else x
    return x.minimum(high.reshape()) if high else x


@operator("Dropout", gives=(0, bool), reads=[1, 2])
def dropout(node: Node, x: Tensor, ratio: object = None, training: object = None) -> list[Tensor]:
    require(not training or ratio == 0, "armpy does not train, so training_mode must be false")
    return [x, node.full(x.shape, True, bool)] if node.output_count > 1 else [x]
