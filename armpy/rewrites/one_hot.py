"""A product with one-hot rows, as TensorFlow writes an embedding, takes rows of the weights."""

from __future__ import annotations

import numpy as np

from armpy.constants import interned
from armpy.layers.conversion import Cast
from armpy.layers.elementwise import (
    BinaryOperation,
    Comparison,
    ComparisonOperation,
    ElementwiseBinary,
    ElementwiseBinaryDescriptor,
)
from armpy.layers.gather import Gather, GatherDescriptor
from armpy.layers.matmul import FullyConnected
from armpy.layers.shape import Reshape, ReshapeDescriptor
from armpy.network.graph import AnyLayer
from armpy.rewrites.driver import Replacement, Uses, rule
from armpy.value import Value, is_float32

_B = BinaryOperation


@rule(FullyConnected)
def one_hot_product(product: FullyConnected, uses: Uses) -> Replacement:
    cast = uses.maker(product.input, Cast)
    test = cast and uses.maker(cast.input, Comparison)
    if not (
        test
        and test.operation == ComparisonOperation.Equal
        and product.weights.is_constant
        and product.bias.is_constant
    ):
        return None
    count, (classes, every) = product.depth, test.inputs[::-1] if test.input.is_constant else test.inputs
    is_listing = every.is_constant and every.shape[-1:] == (count,) and np.array_equal(every.data.ravel(), range(count))
    if not (is_listing and classes.dtype.char in "ilq" and classes.shape[-1:] == (1,) and not classes.quantization):
        return None
    if not (is_float32(product.weights, product.output) and np.isfinite(product.weights.data).all()):
        return None
    # A class that is out of range has no one. It takes a row of zeros, from either end.
    table = np.pad(product.filters.T.astype(np.float32), [(1, 1), (0, 0)]) + (
        product.bias.data.ravel() if product.bias else 0
    )
    layers: list[AnyLayer] = []
    for operation, number in ((_B.Maximum, -1), (_B.Minimum, count), (_B.Add, 1)):
        inputs = [classes, Value.constant(np.array(number, classes.dtype))]
        layers.append(ElementwiseBinary(ElementwiseBinaryDescriptor(operation), inputs, [classes.like()], product.name))
        classes = layers[-1].output
    rows = product.output.like((*classes.shape, product.output_channels))
    layers.append(Gather(GatherDescriptor(), [Value.constant(interned(table)), classes], [rows], product.name))
    return [*layers, Reshape(ReshapeDescriptor(product.output.shape), [rows], product.outputs, product.name)]
