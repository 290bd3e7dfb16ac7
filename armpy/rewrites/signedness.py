"""Keep the 8-bit tensors between layers in the signedness that the CPU's int8 dot products take.

Adding 128 to the stored values and to the zero point changes no real number, and saves each reader a conversion.
"""

from __future__ import annotations

import copy

import numpy as np
from numpy.typing import DTypeLike

from armpy.layers.convolution import Convolution2d, DepthwiseConvolution2d
from armpy.layers.elementwise import BinaryOperation, ElementwiseBinary
from armpy.layers.matmul import FullyConnected
from armpy.layers.reduction import Reduce, ReduceOperation
from armpy.network.graph import AnyLayer, Graph
from armpy.quantization import Quantization
from armpy.rewrites.fused import Lookup
from armpy.rewrites.tables import EVERY_BYTE, clamp_of
from armpy.value import Array, Value, is_bytes, is_scaled

_WEIGHTED = (Convolution2d, DepthwiseConvolution2d, FullyConnected)
_ARITHMETIC = (BinaryOperation.Add, BinaryOperation.Sub, BinaryOperation.Mul)


def _takes_either(layer: AnyLayer) -> bool:
    """Whether the layer means the same whichever of its computed inputs and its output are signed."""
    if isinstance(layer, _WEIGHTED):
        plain = layer.weights.is_constant and is_bytes(layer.weights) and layer.bias.dtype.itemsize != 8
    elif isinstance(layer, ElementwiseBinary):
        plain = layer.operation in _ARITHMETIC and is_scaled(layer.inputs[1])
    else:
        plain = isinstance(layer, Lookup) or (isinstance(layer, Reduce) and layer.operation == ReduceOperation.Mean)
    return (
        plain
        and is_bytes(layer.input)
        and is_bytes(layer.output)
        and is_scaled(layer.input)
        and is_scaled(layer.output)
    )


def with_bytes_as(graph: Graph, dtype: DTypeLike) -> Graph:
    dtype, fixed = np.dtype(dtype), set(graph.outputs)
    changed: dict[Value, Value] = {}
    for layer in reversed(graph.layers):
        if not _takes_either(layer):
            fixed.update(layer.inputs)
        elif isinstance(layer, Reduce):
            continue  # its ties could round the other way around another zero point
        elif (value := layer.output).dtype != dtype and value not in fixed:
            scaling = Quantization(value.scale, value.zero_point + (128 if dtype.char == "B" else -128))
            changed[value] = Value(value.shape, dtype, scaling, value.name)
        elif isinstance(layer, Lookup) and clamp_of(layer):  # between two types it would be a whole table
            fixed.add(layer.input)
    if not changed:
        return graph
    return Graph([_with_values(layer, changed) for layer in graph.layers], graph.inputs, graph.outputs)


def _with_values(layer: AnyLayer, changed: dict[Value, Value]) -> AnyLayer:
    inputs, outputs = [changed.get(v, v) for v in layer.inputs], [changed.get(v, v) for v in layer.outputs]
    if inputs == layer.inputs and outputs == layer.outputs:
        return layer
    if isinstance(layer, Lookup):
        table: Array = layer.table.view(np.uint8)
        table = table.take(EVERY_BYTE ^ 128) if layer.input in changed else table
        table = table ^ 128 if layer.output in changed else table
        return Lookup(table.view(outputs[0].dtype), inputs[0], outputs[0], layer.name)
    layer = copy.copy(layer)
    layer.inputs, layer.outputs = inputs, outputs
    return layer
