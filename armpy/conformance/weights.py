"""The weights and biases of Add...Layer cases, in each of Arm NN's type schemes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from armpy.conformance.calls import ARMNN_TYPES, Call, Rng, fitted, real, sample, tensor
from armpy.tensor import ConstTensor
from armpy.value import Array, Shape

WEIGHTED_TYPES = (*ARMNN_TYPES, "int8_per_axis", "bfloat16")


def weighted_call(
    rng: Rng,
    method: str,
    descriptor: Any,
    type: str,
    shapes: tuple[Shape, Shape],
    axis: int,
    oracle: Callable[[Array, Array, Array], Array],
    given_as: str = "arguments",
) -> Call:
    """`shapes` are the input's and the weights', whose `axis` counts outputs. The oracle gets real numbers.

    The weights and bias are given as "arguments", or through slots as "constants" or "inputs".
    """
    base, constant = type.removesuffix("_per_axis"), given_as != "inputs"
    x = sample(rng, shapes[0], base)
    weights = sample(rng, shapes[1], base, symmetric=base == "int8", constant=constant)
    channels, scales, per_axis = shapes[1][axis], np.array(weights.info.to_value().scale), type != base
    if per_axis:
        scales = scales * rng.uniform(0.5, 1, channels)
        weights = tensor(weights.array, scales.tolist(), axis=axis, constant=constant)
    bias = sample(rng, (channels,), base, constant=constant)
    if bias.array.dtype.kind in "iu":
        step = scales * x.info.to_value().scale
        steps = (real(bias) / step).astype(np.int32)
        bias = tensor(steps, step.tolist(), axis=0 if per_axis else None, constant=constant)
    y = fitted(oracle(real(x), real(weights), real(bias) * descriptor.m_BiasEnabled), base)
    held: list[ConstTensor] = [weights, bias] if descriptor.m_BiasEnabled else [weights]
    if given_as == "arguments":
        return Call(method, descriptor, *held, inputs=[x], expected=[y])
    return Call(method, descriptor, inputs=[x, *held], expected=[y])
