"""Norms and softmax. The norms are written out, and the backends' rewrites make each one layer."""

from collections.abc import Iterable

import numpy as np

from armpy.frontend.view import OperatorView
from armpy.layers.base import require, wrap_axis
from armpy.layers.descriptor import DataLayout
from armpy.layers.normalization import Normalization, NormalizationDescriptor
from armpy.layers.softmax import LogSoftmax, Softmax, SoftmaxDescriptor
from armpy.onnx.datatypes import DType, dtype_of
from armpy.onnx.node import Node
from armpy.onnx.operators.reduction import along_softmax_axis
from armpy.onnx.registry import operator
from armpy.onnx.tensor import Tensor

_EPSILON = 1e-5


def standardized(x: Tensor, axes: Iterable[int], epsilon: float, centers: bool = True) -> list[Tensor]:
    """The result, the mean, and one over the deviation. Without `centers`, the mean is not taken out."""
    axes = list(axes)
    mean = x.mean(axes, keepdims=True)
    deviations = x - mean if centers else x
    factor = (deviations.square().mean(axes, keepdims=True) + epsilon).rsqrt()
    return [deviations * factor, mean, factor]


def affine(x: Tensor, scale: Tensor, bias: Tensor | None) -> Tensor:
    scaled = x * scale.cast(x.dtype)
    return scaled + bias.cast(x.dtype) if bias else scaled


def _by_channel(x: Tensor, *vectors: Tensor) -> list[Tensor]:
    require(x.rank >= 2, "the input needs a batch and channels")
    return [vector.cast(x.dtype).along(1, x.rank) for vector in vectors]


def _statistics_type(op: OperatorView) -> DType:
    return dtype_of(op.options.get("stash_type", 1))


@operator("Softmax", "LogSoftmax")
def softmax(node: Node, x: Tensor) -> Tensor:
    kind = Softmax if node.op.code == "Softmax" else LogSoftmax
    return along_softmax_axis(node, x, lambda rows, axis: rows.through(kind, SoftmaxDescriptor(m_Axis=axis)))


# ONNX Runtime had it in this domain before ONNX did, and its optimizer writes it in any opset.
@operator("LayerNormalization", gives=(0, _statistics_type), attributes="axis epsilon stash_type")
def layer_normalization(node: Node, x: Tensor, scale: Tensor, bias: Tensor | None = None) -> list[Tensor]:
    axes = range(wrap_axis(node.get("axis", -1), x.rank), x.rank)
    result, *statistics = standardized(x, axes, node.get("epsilon", _EPSILON))
    return [affine(result, scale, bias), *statistics]


@operator("RMSNormalization", gives=1)
@operator("SimplifiedLayerNormalization", gives=(1, np.float32), attributes="axis epsilon stash_type")
def rms_normalization(node: Node, x: Tensor, scale: Tensor) -> list[Tensor]:
    axes = range(wrap_axis(node.get("axis", -1), x.rank), x.rank)
    result, _, factor = standardized(x, axes, node.get("epsilon", _EPSILON), centers=False)
    return [affine(result, scale, None), factor]


@operator("InstanceNormalization")
def instance_normalization(node: Node, x: Tensor, scale: Tensor, bias: Tensor) -> Tensor:
    return affine(standardized(x, range(2, x.rank), node.get("epsilon", _EPSILON))[0], *_by_channel(x, scale, bias))


@operator("GroupNormalization")
def group_normalization(node: Node, x: Tensor, scale: Tensor, bias: Tensor) -> Tensor:
    """Before opset 21, the scale and the bias have an element for each group, not for each channel."""
    groups = node["num_groups"]
    require(x.rank >= 2 and groups > 0 and x.shape[1] % groups == 0, f"the channels do not divide into {groups} groups")
    grouped = x.reshape(x.shape[0], groups, x.shape[1] // groups, *x.shape[2:])
    result = standardized(grouped, range(2, grouped.rank), node.get("epsilon", _EPSILON))[0]
    if node.opset < 21:
        return affine(result, *_by_channel(result, scale, bias)).reshape(*x.shape)
    return affine(result.reshape(*x.shape), *_by_channel(x, scale, bias))


@operator("BatchNormalization", gives=(0, 3))
def batch_normalization(node: Node, x: Tensor, *parameters: Tensor) -> list[Tensor]:
    image = x.unsqueeze(1) if x.rank == 1 else x
    is_spatial = node.get("spatial", 1)
    scale, bias, mean, variance = _by_channel(image, *parameters) if is_spatial else parameters
    running = []
    if node.get("training_mode"):
        axes, momentum = [0, *range(2, image.rank)], node.get("momentum", 0.9)
        own_mean = image.mean(axes, keepdims=True)
        own_variance = (image - own_mean).square().mean(axes, keepdims=True)
        pairs = (mean, own_mean), (variance, own_variance)
        running = [(old * momentum + new * (1 - momentum)).reshape(image.shape[1]) for old, new in pairs]
        mean, variance = own_mean, own_variance
    factor = scale / (variance + node.get("epsilon", _EPSILON)).sqrt()
    return [affine(image, factor, bias - mean * factor).reshape(*x.shape), *running]


@operator("LpNormalization")
def lp_normalization(node: Node, x: Tensor) -> Tensor:
    axis = node.get("axis", -1)
    norm = x.square().sum(axis, True).sqrt() if node.choice("p", 2, 1) == 2 else abs(x).sum(axis, True)
    return x / norm.equal(0).where(1, norm)


@operator("LRN")
def local_response_normalization(node: Node, x: Tensor) -> Tensor:
    size, image = node["size"], x.moveaxis(1, -1)
    alpha, beta, bias = node.get("alpha", 1e-4) / size, node.get("beta", 0.75), node.get("bias", 1.0)
    if size % 2:
        descriptor = NormalizationDescriptor(
            m_NormSize=size, m_Alpha=alpha, m_Beta=beta, m_K=bias, m_DataLayout=DataLayout.NHWC
        )
        return image.through(Normalization, descriptor).moveaxis(-1, 1)
    channels = int(x.shape[1])
    squares = image.square().pad([(0, 0)] * (x.rank - 1) + [((size - 1) // 2, size // 2)])
    sums = squares.take(node.arange(channels).unsqueeze(1) + node.arange(size), -1).sum(-1)
    return (image * (sums * alpha + bias) ** -beta).moveaxis(-1, 1)
