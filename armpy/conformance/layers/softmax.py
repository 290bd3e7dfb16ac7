"""Softmax and LogSoftmax, against plain loops."""

import math

import numpy as np

from armpy import SoftmaxDescriptor
from armpy.conformance.calls import ARMNN_TYPES, Call, Rng, fitted, layer_case, real, sample
from armpy.value import Array


@layer_case(layer=["Softmax", "LogSoftmax"], type=ARMNN_TYPES, axis=[-1, 1], beta=[1.0])
@layer_case(layer=["Softmax", "LogSoftmax"], type=["float32", "int8"], axis=[0, -1], beta=[2.5, 0.0, -1.0])
def softmax(rng: Rng, layer: str, type: str, axis: int, beta: float) -> Call:
    def shares(row: Array) -> list[float]:
        return [1 / math.fsum(math.exp(beta * (other - own)) for other in row) for own in row]

    x = sample(rng, (3, 4, 11), type)
    y = np.apply_along_axis(shares, axis, real(x))
    expected = fitted(y if layer == "Softmax" else np.log(y), type)
    return Call(f"Add{layer}Layer", SoftmaxDescriptor(beta, axis), inputs=[x], expected=[expected])
