"""Norms as simpler layers, for the forms that a backend's kernels do not take."""

from __future__ import annotations

import numpy as np

from armpy.backends.compiler.lowering import need
from armpy.backends.compiler.parts import Parts, floats
from armpy.layers.elementwise import (
    BinaryOperation,
    ElementwiseBinary,
    ElementwiseBinaryDescriptor,
    ElementwiseUnary,
    ElementwiseUnaryDescriptor,
    UnaryOperation,
)
from armpy.layers.normalization import BatchNormalization
from armpy.layers.reduction import Reduce, ReduceDescriptor, ReduceOperation
from armpy.layers.shape import Reshape, ReshapeDescriptor
from armpy.network.graph import AnyLayer
from armpy.rewrites.factors import block_runs
from armpy.rewrites.fused import Standardization
from armpy.rewrites.links import reshaped
from armpy.value import Value

_B = BinaryOperation


def _binary(operation: BinaryOperation, x: Value, y: Value, layers: list[AnyLayer], name: str) -> Value:
    """The result has the shape of `x`."""
    layers.append(ElementwiseBinary(ElementwiseBinaryDescriptor(operation), [x, y], [x.like()], name))
    return layers[-1].output


def with_affine_apart(layer: Standardization) -> list[AnyLayer]:
    (source, gamma, beta), name = layer.inputs, layer.name
    layers: list[AnyLayer] = [Standardization(layer.descriptor, [source], [source.like()], name)]
    _binary(_B.Add, _binary(_B.Mul, layers[0].output, gamma, layers, name), beta, layers, name)
    layers[-1].outputs = layer.outputs
    return layers


def written_out(layer: Standardization) -> list[AnyLayer]:
    """For one without gamma and beta."""
    d, name = layer.descriptor, layer.name
    runs = block_runs(layer.input.shape, d.m_Block)
    layers: list[AnyLayer] = []

    def mean(value: Value) -> Value:
        axes = [axis for axis, (_, varies) in enumerate(runs) if not varies]
        result = value.like(tuple(size if varies else 1 for size, varies in runs))
        layers.append(Reduce(ReduceDescriptor(True, axes, ReduceOperation.Mean), [value], [result], name))
        return result

    x = reshaped(layer.input, tuple(size for size, _ in runs), layers, name)
    if d.m_Centers:
        x = _binary(_B.Sub, x, mean(x), layers, name)
    epsilon = Value.constant(np.array(d.m_Eps, np.float32))
    spread = _binary(_B.Add, mean(_binary(_B.Mul, x, x, layers, name)), epsilon, layers, name)
    layers.append(ElementwiseUnary(ElementwiseUnaryDescriptor(UnaryOperation.Rsqrt), [spread], [spread.like()], name))
    result = _binary(_B.Mul, x, layers[-1].output, layers, name)
    return [*layers, Reshape(ReshapeDescriptor(layer.output.shape), [result], layer.outputs, name)]


def batch_normalization_in_parts(layer: BatchNormalization) -> Parts:
    need(all(value.is_constant for value in layer.inputs[1:]), "the statistics must be constant")
    parts, (mean, variance, beta, gamma) = Parts(layer), (v.decode(v.data) for v in layer.inputs[1:])
    with np.errstate(all="ignore"):
        factor = gamma / np.sqrt(variance.astype(np.float64) + layer.descriptor.m_Eps)
        offset = beta - mean * factor
    scaled = parts.binary(_B.Mul, parts.real(layer.input), floats(factor))
    return parts.finish_real(parts.binary(_B.Add, scaled, floats(offset)), layer.output)
