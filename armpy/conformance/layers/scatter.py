"""ScatterNd, with each function."""

import operator
from collections.abc import Callable

import numpy as np

import armpy as ann
from armpy.conformance.calls import Call, Rng, fitted, layer_case, real, sample, tensor

_FUNCTIONS: dict[str, Callable[..., float]] = {
    "Update": lambda old, new: new,
    "Add": operator.add,
    "Sub": operator.sub,
    "Max": max,
    "Min": min,
    "Mul": operator.mul,
}


@layer_case(function=_FUNCTIONS, type=["float32", "float16", "uint8", "int8", "int32"], first=["tensor", "shape"])
@layer_case(function=["Update"], type=["float32"], first=["constant shape"])
def scatter_nd(rng: Rng, function: str, type: str, first: str) -> Call:
    x, updates = sample(rng, (3, 2, 4), type, -9, 9), sample(rng, (4, 4), type, -5, 7)
    coordinates = [[2, 0], [0, 1], [2, 0], [1, 1]]
    result = real(x) if first == "tensor" else np.zeros((3, 2, 4))
    for row, last in np.ndindex(4, 4):
        place = (*coordinates[row], last)
        result[place] = _FUNCTIONS[function](result[place], real(updates)[row, last])
    descriptor = ann.ScatterNdDescriptor(ann.ScatterNdFunction[function], m_InputEnabled=first == "tensor")
    target = x if first == "tensor" else tensor([3, 2, 4], constant=first == "constant shape")
    return Call(
        "AddScatterNdLayer", descriptor, inputs=[target, tensor(coordinates), updates], expected=[fitted(result, type)]
    )
