"""Norms, softmax and attention as simpler layers."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from armpy.backends.compiler.attention import attention_in_parts
from armpy.backends.compiler.lowering import need
from armpy.backends.compiler.norms import with_affine_apart, written_out
from armpy.backends.compiler.parts import Parts, floats
from armpy.export.decompositions.registry import decomposes, need_floats
from armpy.layers.activation import ActivationFunction
from armpy.layers.attention import Attention
from armpy.layers.descriptor import DataLayout
from armpy.layers.elementwise import BinaryOperation as B
from armpy.layers.elementwise import UnaryOperation as U
from armpy.layers.normalization import BatchNormalization, InstanceNormalization, L2Normalization, Normalization
from armpy.layers.pooling import PaddingMethod, Pooling2d, Pooling2dDescriptor, PoolingAlgorithm
from armpy.layers.reduction import ReduceOperation
from armpy.layers.softmax import LogSoftmax, Softmax, SoftmaxDescriptor
from armpy.network.graph import AnyLayer
from armpy.rewrites.fused import Composite, Standardization, StandardizationDescriptor
from armpy.rewrites.transposes import ranked
from armpy.value import is_float32

decomposes(Attention)(attention_in_parts)


@decomposes(Composite)
def composite(layer: Composite) -> Sequence[AnyLayer]:
    return layer.parts


@decomposes(Standardization)
def standardization(layer: Standardization) -> Sequence[AnyLayer]:
    return with_affine_apart(layer) if len(layer.inputs) > 1 else written_out(layer)


@decomposes(InstanceNormalization)
def instance_normalization(layer: InstanceNormalization) -> Parts:
    need_floats(layer)
    parts, d, x = Parts(layer), layer.descriptor, layer.input
    parts += written_out(
        Standardization(StandardizationDescriptor([1, *x.shape[1:-1], 1], d.m_Eps), [x], [x.like()], layer.name)
    )
    return parts.finish(parts.activated(ActivationFunction.Linear, parts[-1].output, d.m_Gamma, d.m_Beta), layer.output)


@decomposes(BatchNormalization)
def batch_normalization(layer: BatchNormalization) -> Parts:
    need(is_float32(*layer.inputs, layer.output), "it is written out only in float32")
    parts, (x, mean, variance, beta, gamma) = Parts(layer), layer.inputs
    spread = parts.unary(U.Sqrt, parts.binary(B.Add, variance, floats(layer.descriptor.m_Eps)))
    scaled = parts.binary(B.Mul, parts.binary(B.Sub, x, mean), parts.binary(B.Div, gamma, spread))
    return parts.finish(parts.binary(B.Add, scaled, beta), layer.output)


@decomposes(L2Normalization)
def l2_normalization(layer: L2Normalization) -> Parts:
    need_floats(layer)
    parts, x = Parts(layer), layer.input
    squares = parts.reduced(ReduceOperation.Sum, parts.binary(B.Mul, x, x), [x.rank - 1])
    length = parts.unary(U.Sqrt, parts.binary(B.Maximum, squares, floats(layer.descriptor.m_Eps)))
    return parts.finish(parts.binary(B.Div, x, length), layer.output)


@decomposes(Normalization)
def local_response_normalization(layer: Normalization) -> Parts:
    """An average pool along each axis gives the sums."""
    need_floats(layer)
    parts, d, x = Parts(layer), layer.descriptor, layer.input
    radius, means = d.m_NormSize // 2, parts.binary(B.Mul, x, x)
    pool = Pooling2dDescriptor(PoolingAlgorithm.Average, 0, 0, radius, radius, 1, 2 * radius + 1, 1, 1)
    pool = pool.replace(m_PaddingMethod=PaddingMethod.IgnoreValue, m_DataLayout=DataLayout.NHWC)
    for axis in layer.axes:
        outer, inner = (int(np.prod(part)) for part in (x.shape[:axis], x.shape[axis + 1 :]))
        means = parts.add(Pooling2d, pool, parts.viewed(means, (outer, x.shape[axis], 1, inner)))
    alpha = d.m_Alpha * (2 * radius + 1) ** len(layer.axes)
    base = parts.activated(ActivationFunction.Linear, parts.viewed(means, x.shape), alpha, d.m_K)
    return parts.finish(parts.binary(B.Mul, x, parts.binary(B.Power, base, floats(-d.m_Beta))), layer.output)


@decomposes(Softmax, LogSoftmax)
def along_the_last_axis(layer: Softmax | LogSoftmax) -> Parts:
    parts, x = Parts(layer), layer.input
    need(layer.axis != x.rank - 1, "its axis is the last")
    order = [*range(layer.axis), *range(layer.axis + 1, x.rank), layer.axis]
    result = parts.add(type(layer), layer.descriptor.replace(m_Axis=-1), parts.transposed(x, order), like=layer.output)
    return parts.finish(parts.transposed(result, ranked(order)), layer.output)


@decomposes(Softmax, LogSoftmax)
def with_beta_apart(layer: Softmax | LogSoftmax) -> Parts:
    need_floats(layer)
    parts, scaled = Parts(layer), floats(layer.descriptor.m_Beta)
    result = parts.add(type(layer), SoftmaxDescriptor(1, layer.axis), parts.binary(B.Mul, layer.input, scaled))
    return parts.finish(result, layer.output)
