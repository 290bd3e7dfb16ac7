"""Reduce, Mean and ArgMinMax, against plain loops."""

import math
import statistics
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import armpy as ann
from armpy.conformance.calls import ARMNN_TYPES, Call, Rng, fitted, layer_case, real, sample
from armpy.value import Array

_ORACLES: dict[str, Callable[[list[float]], float]] = {
    "Sum": math.fsum,
    "Max": max,
    "Mean": statistics.fmean,
    "Min": min,
    "Prod": math.prod,
}
_AXES = [[], [1], [2, 0]]


def _reduced(function: Callable[[list[float]], Any], x: Array, axes: Sequence[int], keep: bool = False) -> Array:
    """Arm NN takes no axes for all of them, and writes a scalar as [1]."""
    kept = [axis for axis in range(x.ndim) if axes and axis not in axes]
    groups: dict[tuple[int, ...], list[float]] = {}
    for index, element in np.ndenumerate(x):
        groups.setdefault(tuple(index[axis] for axis in kept), []).append(element)
    shape = [size if axis in kept else 1 for axis, size in enumerate(x.shape) if keep or axis in kept]
    return np.reshape([function(group) for group in groups.values()], shape or [1])


@layer_case(operation=_ORACLES, type=[*ARMNN_TYPES, "int32"], axes=[[1]], keep=[False])
@layer_case(operation=_ORACLES, type=["float32"], axes=[[], [2, 0]], keep=[False, True])
def reduce(rng: Rng, operation: str, type: str, axes: list[int], keep: bool) -> Call:
    x = sample(rng, (2, 3, 4), type, -4, 5)  # lopsided, or a ramp would sum to nothing but rounding
    y = fitted(_reduced(_ORACLES[operation], real(x), axes, keep), type)
    descriptor = ann.ReduceDescriptor(keep, axes, ann.ReduceOperation[operation])
    return Call("AddReduceLayer", descriptor, inputs=[x], expected=[y])


@layer_case(type=ARMNN_TYPES, axes=_AXES, keep=[False, True])
def mean(rng: Rng, type: str, axes: list[int], keep: bool) -> Call:
    x = sample(rng, (3, 5, 4), type, -1, 4)
    y = fitted(_reduced(statistics.fmean, real(x), axes, keep), type)
    return Call("AddMeanLayer", ann.MeanDescriptor(axes, keep), inputs=[x], expected=[y])


@layer_case(function=["Min", "Max"], type=[*ARMNN_TYPES, "int32"], axis=[0, -1], index=["int32"])
@layer_case(function=["Max"], type=["float32"], axis=[1], index=["int64"])
def arg_min_max(rng: Rng, function: str, type: str, axis: int, index: str) -> Call:
    x = sample(rng, (3, 4, 9), type)
    y = _reduced(lambda group: group.index(_ORACLES[function](group)), real(x), [axis % 3]).astype(index)
    descriptor = ann.ArgMinMaxDescriptor(ann.ArgMinMaxFunction[function], axis, ann.DataType.of(index))
    return Call("AddArgMinMaxLayer", descriptor, inputs=[x], expected=[y])
