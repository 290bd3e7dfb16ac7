"""Recognise, in float32 graphs, functions that converters write out as several layers."""

from __future__ import annotations

from armpy.layers.activation import Activation, ActivationFunction
from armpy.layers.elementwise import BinaryOperation, ElementwiseBinary
from armpy.layers.matmul import BatchMatMul
from armpy.layers.permutation import Transpose
from armpy.layers.softmax import Softmax
from armpy.network.graph import AnyLayer
from armpy.rewrites.driver import Replacement, Uses, rule
from armpy.rewrites.fused import MaskedSoftmax, Standardization, Swish, TransposedMatMul, WithEpilogue
from armpy.value import ABSENT, Value, is_float32


def _all_float32(layer: AnyLayer) -> bool:
    return is_float32(*layer.inputs, layer.output)


def _either_order(layer: AnyLayer) -> tuple[list[Value], list[Value]]:
    return layer.inputs, layer.inputs[::-1]


def _private(uses: Uses, value: Value, operation: BinaryOperation) -> ElementwiseBinary | None:
    layer = uses.private_maker(value, ElementwiseBinary)
    return layer if layer is not None and layer.operation == operation else None


def _with_scalar(layer: AnyLayer | None) -> tuple[Value, float] | None:
    """A commutative layer's tensor operand and its constant scalar one."""
    for tensor, scalar in _either_order(layer) if layer else ():
        if scalar.is_constant and scalar.size == 1 and layer and tensor.shape == layer.output.shape:
            return tensor, float(scalar.data.item())
    return None


@rule(ElementwiseBinary)
def swish(product: ElementwiseBinary, uses: Uses) -> Replacement:
    if product.operation != BinaryOperation.Mul or not _all_float32(product):
        return None
    for x, gate in _either_order(product):
        sigmoid = uses.private_maker(gate, Activation)
        if sigmoid and sigmoid.function == ActivationFunction.Sigmoid and sigmoid.input is x:
            return [Swish([sigmoid, product])]
    return None


@rule(Activation)
def clamp_into_standardization(clamp: Activation, uses: Uses) -> Replacement:
    norm = uses.private_maker(clamp.input, Standardization)
    return [WithEpilogue([norm, clamp])] if norm and clamp.bounds else None


@rule(Softmax)
def masked_softmax(softmax: Softmax, uses: Uses) -> Replacement:
    """Attention scales its scores and adds a mask just before the softmax."""
    if not _all_float32(softmax) or softmax.axis != softmax.input.rank - 1:
        return None
    parts: list[AnyLayer] = [softmax]
    source, scale, mask, shape = softmax.input, 1.0, ABSENT, softmax.input.shape
    if addition := _private(uses, source, BinaryOperation.Add):
        for scores, other in _either_order(addition):
            if not mask and scores.shape == shape and other.shape[-1:] == shape[-1:]:
                parts, source, mask = [addition, softmax], scores, other
    product = _private(uses, source, BinaryOperation.Mul)
    if product and (found := _with_scalar(product)):
        parts, (source, scale) = [product, *parts], found
    return [MaskedSoftmax(parts, source, scale, mask)] if len(parts) > 1 else None


@rule(BatchMatMul)
def transposed_operands(matmul: BatchMatMul, uses: Uses) -> Replacement:
    transposes = [layer for value in matmul.inputs if (layer := uses.private_maker(value, Transpose))]
    return [TransposedMatMul([*transposes, matmul])] if transposes and _all_float32(matmul) else None


@rule(Transpose)
def transposed_result(transpose: Transpose, uses: Uses) -> Replacement:
    """Only where the result's rows stay whole."""
    maker = uses.private_maker(transpose.input, (BatchMatMul, TransposedMatMul))
    if maker is None or not _all_float32(maker) or transpose.order[-1] != transpose.input.rank - 1:
        return None
    parts = maker.parts if isinstance(maker, TransposedMatMul) else [maker]
    return [TransposedMatMul([*parts, transpose])] if isinstance(parts[-1], BatchMatMul) else None
