"""What float32 layers compute from a tensor and its statistics, as algebra in which all spellings come out the same.

The tensor is DEVIATION + MEAN. Taking a mean turns DEVIATION into 0 and its square into VARIANCE, so that
E[x^2] - E[x]^2 is just VARIANCE. Other symbols are an `InverseRoot`, and constant tensors.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from armpy._kernels.sizes import example
from armpy.layers.activation import Activation, ActivationFunction
from armpy.layers.elementwise import ElementwiseBinary, ElementwiseUnary
from armpy.layers.reduction import Reduce, ReduceOperation
from armpy.layers.shape import BroadcastTo, Reshape
from armpy.rewrites.factors import Runs, by_axis, runs_of
from armpy.rewrites.polynomials import (
    ONE,
    ROUNDING,
    Polynomial,
    added,
    collected,
    monomial,
    multiplied,
    reciprocal,
    times,
)
from armpy.value import Shape, Value

DEVIATION, MEAN, VARIANCE = "deviation", "mean", "variance"
FOLLOWED = (Reshape, BroadcastTo, Reduce, ElementwiseBinary, ElementwiseUnary, Activation)
_MOST_TERMS = 8
_VARIANCE, _MEAN_SQUARED = monomial(VARIANCE), monomial(MEAN, MEAN)


class InverseRoot(NamedTuple):
    """1 / sqrt(epsilon + the variance), or of the mean square if it is not centered."""

    centered: bool
    epsilon: float


class Formula(NamedTuple):
    terms: Polynomial
    layouts: dict[Hashable, Runs]
    """How each constant tensor, and under MEAN the statistics, lie in the value: true where they vary."""
    has_sum: bool = False
    """Whether a coefficient depends on how many elements a statistic has."""


def source_formula(groups: Runs) -> Formula:
    return Formula({monomial(DEVIATION): 1, monomial(MEAN): 1}, {MEAN: groups})


def constant_formula(value: Value) -> Formula | None:
    if value.size != 1:
        return Formula({monomial(value): 1}, {value: ((value.size, True),)})
    number = float(value.data.item())
    return Formula({ONE: number} if number else {}, {}) if math.isfinite(number) else None


def groups_of(reduce: Reduce) -> Runs:
    axes = reduce.axes
    return runs_of((size, axis not in axes) for axis, size in enumerate(reduce.input.shape))


def formula_of(layer: Any, operands: Sequence[Formula], groups: Runs) -> Formula | None:
    """That of a FOLLOWED layer's result, where the source's statistics are taken over `groups`."""
    if isinstance(layer, Reshape):
        return operands[0]
    if isinstance(layer, Reduce):
        return _reduced(layer, operands[0], groups)
    polynomials = [operand.terms for operand in operands]
    terms = polynomials[0] if isinstance(layer, BroadcastTo) else _elementwise(layer, *polynomials)
    if terms is None or len(terms) > _MOST_TERMS:
        return None
    layouts: dict[Hashable, Runs] = {}
    shape = layer.output.shape
    for value, operand in zip(layer.inputs, operands, strict=False):
        stretched = operand.layouts and value.shape != shape and value.size != layer.output.size
        if stretched and any(symbol == DEVIATION for term in operand.terms for symbol, _ in term):
            return None
        for key, runs in operand.layouts.items():
            layout = _broadcast(runs, value.shape, shape) if stretched else runs
            if layout is None or layouts.setdefault(key, layout) != layout:
                return None
    return Formula(terms, layouts, operands[0].has_sum or operands[-1].has_sum)


def _broadcast(runs: Runs, shape: Shape, wanted: Shape) -> Runs | None:
    axes = by_axis(runs, (1,) * (len(wanted) - len(shape)) + shape)
    if axes is None:
        return None
    return runs_of(factor for axis, size in zip(axes, wanted, strict=True) for factor in axis or [(size, False)])


def _reduced(layer: Reduce, operand: Formula, groups: Runs) -> Formula | None:
    sums = layer.operation == ReduceOperation.Sum
    if not (sums or layer.operation == ReduceOperation.Mean):
        return None
    if operand.layouts != {MEAN: groups} or groups_of(layer) != groups:
        return None
    factor, terms = example(layer.count) if sums else 1, []
    for term, coefficient in operand.terms.items():
        power = dict(term).get(DEVIATION, 0)
        if power not in (0, 1, 2):
            return None
        if power != 1:
            terms.append((times(term - {(DEVIATION, 2)}, _VARIANCE) if power else term, coefficient * factor))
    return Formula(collected(terms), {MEAN: runs_of([(layer.output.size, True)])}, sums or operand.has_sum)


def _elementwise(layer: Any, x: Polynomial, y: Polynomial | None = None) -> Polynomial | None:
    name = (layer.function if isinstance(layer, Activation) else layer.operation).name
    if y is None:
        if name == "Neg":
            return added({}, x, -1)
        if name == ActivationFunction.Linear.name:
            a, b = float(layer.descriptor.m_A), float(layer.descriptor.m_B)
            return added(multiplied(x, {ONE: a}), {ONE: b}) if math.isfinite(a + b) else None
        if name in ("ReLu", "Abs"):
            return _if_never_negative(x)
        return _raised(x, {"Square": 2, "Sqrt": 0.5, "Rsqrt": -0.5}.get(name))
    if name in ("Add", "Sub"):
        return added(x, y, 1 if name == "Add" else -1)
    if name == "Mul":
        return multiplied(x, y)
    if name == "Div":
        inverse = reciprocal(y)
        return inverse and multiplied(x, inverse)
    if name == "SqDiff":
        return _raised(added(x, y, -1), 2)
    if name == "Maximum" and not (x and y):
        return _if_never_negative(x or y)
    return _raised(x, y.get(ONE)) if name == "Power" and len(y) == 1 else None


def _if_never_negative(x: Polynomial) -> Polynomial | None:
    return x if all(term in (ONE, _VARIANCE, _MEAN_SQUARED) and x[term] > 0 for term in x) else None


def _raised(x: Polynomial, power: float | None) -> Polynomial | None:
    if power == 2:
        return multiplied(x, x)
    if power == -1:
        return reciprocal(x)
    if power not in (0.5, -0.5) or _VARIANCE not in x or not _if_never_negative(x):
        return None
    if any(abs(coefficient - 1) > ROUNDING for term, coefficient in x.items() if term):
        return None
    root = InverseRoot(_MEAN_SQUARED not in x, x.get(ONE, 0.0))
    return {frozenset([(root, 1 if power == -0.5 else -1)]): 1}
