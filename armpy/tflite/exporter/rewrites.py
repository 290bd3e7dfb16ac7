"""What makes a graph run faster in LiteRT."""

from __future__ import annotations

import copy
from collections import Counter
from collections.abc import Sequence

import numpy as np

from armpy.backends.compiler.parts import Parts
from armpy.export.decompositions.windows import pool_with_padding_apart
from armpy.layers.activation import Activation
from armpy.layers.conversion import Dequantize, Quantize
from armpy.layers.convolution import Convolution
from armpy.layers.descriptor import Descriptor
from armpy.layers.elementwise import ElementwiseBinary
from armpy.layers.joining import Concat
from armpy.layers.matmul import BatchMatMul, FullyConnected, FullyConnectedDescriptor
from armpy.layers.permutation import Transpose
from armpy.layers.pooling import Pooling2d, PoolingAlgorithm
from armpy.layers.shape import Reshape
from armpy.network.graph import AnyLayer, Graph
from armpy.quantization import Quantization
from armpy.rewrites.driver import Replacement, Uses, rewrite, rule
from armpy.tflite.exporter.registry import Operator
from armpy.tflite.exporter.windows import padding_of
from armpy.value import Value, is_scaled

_TAKE_ACTIVATIONS = frozenset(
    """ADD SUB MUL DIV CONV_2D DEPTHWISE_CONV_2D CONV_3D TRANSPOSE_CONV FULLY_CONNECTED AVERAGE_POOL_2D MAX_POOL_2D
    L2_POOL_2D""".split()  # noqa: SIM905
)
_ON_REAL_NUMBERS = (
    Convolution,
    FullyConnected,
    Activation,
    Pooling2d,
    Concat,
    Reshape,
    Transpose,
    Quantize,
    Dequantize,
    ElementwiseBinary,
)
_FUSABLE = ("RELU", "RELU6", "RELU_N1_TO_1")


def prepared(graph: Graph) -> Graph:
    weighted = [layer for layer in graph.layers if isinstance(layer, (Convolution, FullyConnected))]
    if any(layer.input.dtype == np.uint8 and layer.weights.dtype == np.int8 for layer in weighted):
        graph = _in_signed_bytes(graph)
    return rewrite(graph, [_max_pool_of_positives, _product_by_a_matrix])


def _in_signed_bytes(graph: Graph) -> Graph:
    """Only int8 kernels take a scale for each channel. The edges stay uint8, as do layers on stored values."""
    signed: dict[Value, Value] = {}
    layers: list[AnyLayer] = []

    def twin(value: Value) -> Value:
        data = (value.data ^ 128).view(np.int8) if value.is_constant else None
        signed[value] = Value(value.shape, np.int8, Quantization(value.scale, value.zero_point - 128), value.name, data)
        return signed[value]

    def is_unsigned(value: Value) -> bool:
        return value.dtype == np.uint8 and is_scaled(value)

    for layer in graph.layers:
        if not isinstance(layer, _ON_REAL_NUMBERS):
            layers.append(layer)
            continue
        for value in filter(is_unsigned, layer.inputs):
            if value not in signed and not twin(value).is_constant:
                layers.append(Quantize(Descriptor(), [value], [signed[value]], layer.name))
        made = copy.copy(layer)
        made.inputs = [signed.get(value, value) for value in layer.inputs]
        made.outputs = [twin(value) if is_unsigned(value) else value for value in layer.outputs]
        layers.append(made)
        layers += [Quantize(Descriptor(), [signed[v]], [v], layer.name) for v in layer.outputs if v in signed]
    return Graph(layers, graph.inputs, graph.outputs).pruned()


@rule(Pooling2d)
def _max_pool_of_positives(pool: Pooling2d, uses: Uses) -> Replacement:
    """After a ReLu, zeros do as padding, and XNNPACK takes those."""
    clamp = uses.maker(pool.input, Activation)
    if pool.descriptor.m_PoolType != PoolingAlgorithm.Max or not (clamp and clamp.bounds and clamp.bounds[0] >= 0):
        return None
    if pool.has_empty_window or not any(pool.window.before + pool.window.after):
        return None
    is_plain = padding_of(pool.window, pool.input.shape[1:-1], pool.output.shape[1:-1]) is not None
    return None if is_plain else pool_with_padding_apart(pool, pool.input.zero_point)


@rule(BatchMatMul)
def _product_by_a_matrix(product: BatchMatMul, uses: Uses) -> Replacement:
    d, weights = product.descriptor, product.weights
    if not (product.is_plain and weights.is_constant and weights.rank == 2) or d.m_TransposeX:
        return None
    parts = Parts(product)
    filters = weights if d.m_TransposeY else parts.transposed(weights, (1, 0))
    descriptor = FullyConnectedDescriptor(m_TransposeWeightMatrix=True, m_KeepNumDims=True)
    return [*parts, FullyConnected(descriptor, [product.input, filters], product.outputs, product.name)]


def with_activations_fused(operators: Sequence[Operator], outputs: Sequence[Value]) -> list[Operator]:
    reads = Counter([*outputs, *(value for each in operators for value in each.inputs)])
    fused: list[Operator] = []
    open_places: dict[Value, int] = {}
    for each in operators:
        source = each.inputs[0] if each.code in _FUSABLE else None
        if source in open_places and reads[source] == 1 and source.quantization == each.outputs[0].quantization:
            maker = fused[place := open_places[source]]
            options = {**maker.options, "fused_activation_function": each.code}
            fused[place] = maker._replace(outputs=each.outputs, options=options)
            continue
        if each.code in _TAKE_ACTIVATIONS and not each.options.get("fused_activation_function"):
            open_places[each.outputs[0]] = len(fused)
        fused.append(each)
    return fused
