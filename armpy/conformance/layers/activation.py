"""Activation and Prelu, against Python's own arithmetic on one number at a time."""

import math
from collections.abc import Callable

import numpy as np

from armpy import ActivationDescriptor, ActivationFunction
from armpy.conformance.calls import ARMNN_TYPES, Call, Rng, fitted, layer_case, real, sample

_A, _B = 1.5, -0.75
_ORACLES: dict[str, Callable[[float], float]] = {
    "Sigmoid": lambda x: (1 + math.tanh(x / 2)) / 2,
    "TanH": lambda x: _A * math.tanh(_B * x),
    "Linear": lambda x: _A * x + _B,
    "ReLu": lambda x: max(x, 0.0),
    "BoundedReLu": lambda x: sorted([_B, x, _A])[1],
    "SoftReLu": lambda x: math.log(1 + math.exp(x)),
    "LeakyReLu": lambda x: x if x > 0 else _A * x,
    "Abs": abs,
    "Sqrt": math.sqrt,
    "Square": lambda x: x**2,
    "Elu": lambda x: x if x > 0 else _A * (math.exp(x) - 1),
    "HardSwish": lambda x: x * sorted([0, x / 6 + 0.5, 1])[1],
    "Gelu": lambda x: x * (1 + math.erf(x / math.sqrt(2))) / 2,
    "GeluTanh": lambda x: x / (1 + math.exp(-math.sqrt(8 / math.pi) * (x + 0.044715 * x**3))),
}


@layer_case(function=[function.name for function in ActivationFunction], type=ARMNN_TYPES)
def activation(rng: Rng, function: str, type: str) -> Call:
    x = sample(rng, (2, 3, 19), type, 0 if function == "Sqrt" else -4, 4)
    y = fitted(np.vectorize(_ORACLES[function])(real(x)), type)
    return Call(
        "AddActivationLayer", ActivationDescriptor(ActivationFunction[function], _A, _B), inputs=[x], expected=[y]
    )


@layer_case(type=ARMNN_TYPES, slopes=[(5,), (1, 3, 1, 1), (2, 1, 4, 5)], constant=[False, True])
def prelu(rng: Rng, type: str, slopes: tuple[int, ...], constant: bool) -> Call:
    """Arm NN lets the slopes widen the input too."""
    x, alpha = sample(rng, (1, 3, 4, 5), type), sample(rng, slopes, type, constant=constant)
    y = np.vectorize(lambda x, slope: max(x, 0.0) + slope * min(x, 0.0))(real(x), real(alpha))
    return Call("AddPreluLayer", inputs=[x, alpha], expected=[fitted(y, type)])
