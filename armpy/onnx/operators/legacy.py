"""Operators that left ONNX's standard in 2019. ONNX Runtime keeps them, since published models have them."""

from armpy.layers.activation import ActivationFunction
from armpy.layers.base import require
from armpy.onnx.node import Node
from armpy.onnx.operators.activation import softplus
from armpy.onnx.operators.movement import slice_
from armpy.onnx.registry import operator
from armpy.onnx.tensor import Tensor

operator("DynamicSlice", reads=[1, 2, 3], attributes="")(slice_)


@operator("Affine", attributes="alpha beta")
def affine(node: Node, x: Tensor) -> Tensor:
    return x * node.get("alpha", 1.0) + node.get("beta", 0.0)


@operator("Scale", attributes="scale")
def scale(node: Node, x: Tensor) -> Tensor:
    return x * node.get("scale", 1.0)


@operator("ImageScaler", attributes="bias scale")
def image_scaler(node: Node, x: Tensor) -> Tensor:
    return scale(node, x) + x.like(node.get("bias", 0.0)).along(1, x.rank)


@operator("ScaledTanh", attributes="alpha beta")
def scaled_tanh(node: Node, x: Tensor) -> Tensor:
    return x.activated(ActivationFunction.TanH, node["alpha"], node["beta"])


@operator("ParametricSoftplus", attributes="alpha beta")
def parametric_softplus(node: Node, x: Tensor) -> Tensor:
    return softplus(node, x * node["beta"]) * node["alpha"]


@operator("Crop", attributes="border scale")
def crop(node: Node, x: Tensor) -> Tensor:
    require(x.rank == 4, "it takes images")
    left, top, right, bottom = node["border"]
    height, width = node.get("scale") or (x.shape[2] - top - bottom, x.shape[3] - left - right)
    fits = min(left, top, height, width) >= 0 and top + height <= x.shape[2] and left + width <= x.shape[3]
    require(fits, "the crop does not fit the image")
    return x[..., top : top + height, left : left + width]
