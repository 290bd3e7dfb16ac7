"""Find layer, RMS, group and instance norms, however they are written out, and make each one Standardization."""

from __future__ import annotations

import heapq
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from armpy._kernels.sizes import example
from armpy.constants import interned
from armpy.layers.activation import Activation
from armpy.layers.elementwise import ElementwiseBinary, ElementwiseUnary
from armpy.layers.reduction import Reduce, ReduceOperation
from armpy.limits import MAX_TENSOR_BYTES
from armpy.network.graph import AnyLayer, Graph
from armpy.rewrites.factors import Runs, by_axis
from armpy.rewrites.fused import Standardization, StandardizationDescriptor
from armpy.rewrites.links import Links, reshaped
from armpy.rewrites.moments import (
    DEVIATION,
    FOLLOWED,
    MEAN,
    Formula,
    InverseRoot,
    constant_formula,
    formula_of,
    groups_of,
    source_formula,
)
from armpy.rewrites.polynomials import Polynomial, added, monomial, multiplied
from armpy.value import Array, Shape, Value, is_float32

_ARITHMETIC = (ElementwiseUnary, ElementwiseBinary, Activation)


def with_standardizations(graph: Graph) -> Graph:
    reductions = [layer for layer in graph.layers if isinstance(layer, Reduce) and is_float32(layer.input)]
    if not reductions or not any(_operation(layer) in ("Rsqrt", "Sqrt", "Power") for layer in graph.layers):
        return graph
    links = Links(graph)
    replacements: dict[AnyLayer, list[AnyLayer]] = {}
    explained: set[AnyLayer] = set()
    for reduce in reductions:
        if reduce in explained or reduce.operation not in (ReduceOperation.Mean, ReduceOperation.Sum):
            continue
        if 0 not in reduce.input.shape and reduce.count != 1:
            replacements.update(_norms_of(_source_of(reduce, links), groups_of(reduce), links, explained))
    layers = [part for layer in graph.layers for part in replacements.get(layer, (layer,))]
    return Graph(layers, graph.inputs, graph.outputs).pruned() if replacements else graph


def _operation(layer: Any) -> str:
    if not isinstance(layer, _ARITHMETIC):
        return ""
    return (layer.function if isinstance(layer, Activation) else layer.operation).name


def _source_of(reduce: Reduce, links: Links) -> Value:
    """The tensor of which it takes the mean, or the mean square."""
    source = links.before_reshapes(reduce.input)
    maker: Any = links.makers.get(source)
    name = _operation(maker)
    if name in ("Square", "Power") or (name == "Mul" and len(set(map(links.before_reshapes, maker.inputs))) == 1):
        return links.before_reshapes(maker.input) if maker.input.size == source.size else source
    return source


def _norms_of(
    source: Value, groups: Runs, links: Links, explained: set[AnyLayer]
) -> Iterator[tuple[AnyLayer, list[AnyLayer]]]:
    """Each layer whose result is a norm of the source, and its replacement. Their reductions become `explained`."""
    formulas = {source: source_formula(groups)}
    pending = sorted(links.readers[source])
    reductions = []
    while pending:
        layer = links.layers[heapq.heappop(pending)]
        if not isinstance(layer, FOLLOWED) or layer.output in formulas or not is_float32(*layer.inputs, layer.output):
            continue
        operands: list[Any] = [constant_formula(v) if v.is_constant else formulas.get(v) for v in layer.inputs]
        if not all(operands) or 0 in layer.output.shape or not (formula := formula_of(layer, operands, groups)):
            continue
        if isinstance(layer, Reduce):
            reductions.append(layer)
        if formula.has_sum:
            _guard_divisors(reductions[-1].count, formula)
        if replacement := _as_norm(layer, formula, source, groups):
            explained.update(reductions)
            yield layer, replacement
            if not links.is_private(layer.output):
                continue  # it is needed as it is, so taking in what follows would compute the norm twice
        formulas[layer.output] = formula
        for reader in links.readers[layer.output]:
            heapq.heappush(pending, reader)


def _guard_divisors(count: int, formula: Formula) -> None:
    """A sum over a symbolic count is a mean where that equals its divisor, and such sizes need a plan of their own."""
    for coefficient in formula.terms.values():
        if coefficient and (divisor := example(count) / abs(coefficient)) < MAX_TENSOR_BYTES:
            bool(count == round(divisor))


def _as_norm(layer: AnyLayer, formula: Formula, source: Value, groups: Runs) -> list[AnyLayer] | None:
    target = layer.output
    root = next((symbol for term in formula.terms for symbol, _ in term if isinstance(symbol, InverseRoot)), None)
    if root is None or formula.layouts[MEAN] != groups:
        return None
    core, shift = monomial(DEVIATION, root), {term: c for term, c in formula.terms.items() if (root, 1) not in term}
    scale = {term - core: coefficient for term, coefficient in formula.terms.items() if core <= term}
    plain: Polynomial = {core: 1} if root.centered else {core: 1, monomial(MEAN, root): 1}
    if not scale or added(added(multiplied(plain, scale), shift), formula.terms, -1):
        return None
    block, affine = _block(groups, target.shape), _affine(scale, shift, formula, target.shape)
    if block is None or affine is None:
        return None
    if formula.has_sum:
        int(math.prod(block))  # pins a symbolic count, to which the divisor belongs
    layers: list[AnyLayer] = []
    inputs = [reshaped(source, target.shape, layers, layer.name), *affine]
    descriptor = StandardizationDescriptor(block, root.epsilon, root.centered)
    return [*layers, Standardization(descriptor, inputs, [target], layer.name)]


def _block(groups: Runs, shape: Shape) -> Shape | None:
    axes = by_axis(groups, shape)
    if axes is None or any(not varies for axis in axes for _, varies in axis[:-1]):
        return None
    return tuple(axis[-1][0] if axis and not axis[-1][1] else 1 for axis in axes)


def _affine(scale: Polynomial, shift: Polynomial, formula: Formula, shape: Shape) -> list[Value] | None:
    """Gamma and beta, if they are made of constants of one shape."""
    if scale == {monomial(): 1} and not shift:
        return []
    arrays: dict[Any, Array] = {}
    for symbol, _ in (item for term in (*scale, *shift) for item in term):
        if not isinstance(symbol, Value):
            return None
        axes = by_axis(formula.layouts[symbol], shape)
        if axes is None or any(len(axis) > 1 for axis in axes):
            return None
        arrays[symbol] = symbol.data.reshape([int(axis[0][0]) if axis and axis[0][1] else 1 for axis in axes])
    common, *others = {array.shape for array in arrays.values()} or {(1,) * len(shape)}
    if others:
        return None
    results = [np.zeros(common), np.zeros(common)]
    with np.errstate(all="ignore"):
        for result, terms in zip(results, (scale, shift), strict=True):
            for term, coefficient in terms.items():
                result += math.prod((arrays[symbol] ** power for symbol, power in term), start=np.float64(coefficient))
        return [Value.constant(interned(result.astype(np.float32))) for result in results]
