"""Gather connected elementwise layers into formulas, each of which takes one pass over its tensors."""

from __future__ import annotations

import functools

from armpy._kernels.sizes import example, same
from armpy.backends.compiler.strided import broadcast_strides, merge_axes
from armpy.backends.cpu.recipe import core_of
from armpy.backends.cpu.terms import PLAIN_ARITHMETIC, Term, fit_one_step, terms_of
from armpy.errors import UnimplementedException
from armpy.layers.activation import Activation
from armpy.layers.conversion import Cast, Dequantize, Quantize
from armpy.layers.elementwise import Comparison, ElementwiseBinary, ElementwiseUnary, Select
from armpy.network.graph import AnyLayer, Graph
from armpy.rewrites.fused import Composite, Swish
from armpy.value import Value, is_float32

_KINDS = ElementwiseBinary, ElementwiseUnary, Activation, Swish, Comparison, Select, Cast, Quantize, Dequantize
_SHORTEST_RUN = 256  # floats. A shorter row that repeats is written out only once.


class Formula(Composite):
    """Elementwise layers, which may read each other's results any number of times."""


def with_formulas(graph: Graph) -> Graph:
    """A layer joins the formula that has all its readers, if its result has that formula's shape."""
    readers: dict[Value, _Group | None] = dict.fromkeys(graph.outputs)
    kept: list[AnyLayer | _Group] = []
    for layer in reversed(graph.layers):
        group = None
        if not isinstance(core_of(layer), _KINDS):
            kept.append(layer)
        elif not ((group := readers.get(layer.output)) and group.takes(layer)):
            kept.append(group := _Group(layer))
        for value in layer.inputs:
            if readers.setdefault(value, group) is not group:
                readers[value] = None
    layers = [each.layer() if isinstance(each, _Group) else each for each in reversed(kept)]
    return Graph(layers, graph.inputs, graph.outputs)


class _Group:
    """It grows from its last layer backwards."""

    def __init__(self, last: AnyLayer) -> None:
        self._layers = [last]

    @functools.cached_property
    def _terms(self) -> list[Term]:
        return _fusable_terms(self._layers[-1])

    def takes(self, layer: AnyLayer) -> bool:
        if not (same(layer.output.shape, self._layers[-1].output.shape) and self._terms):
            return False
        if not ((own := _fusable_terms(layer)) and fit_one_step(terms := own + self._terms)):
            return False
        self._layers, self._terms = [layer, *self._layers], terms
        return True

    def layer(self) -> AnyLayer:
        if len(self._layers) == 1:
            return self._layers[0]
        return Formula([leaf for layer in self._layers for leaf in _leaves(layer)])


def _fusable_terms(layer: AnyLayer) -> list[Term]:
    """A layer that can fail stays alone, so that the error names it."""
    if _broadcasts_faster_alone(core_of(layer)):
        return []
    try:
        terms = [term for leaf in _leaves(layer) for term in terms_of(leaf)]
    except UnimplementedException:
        return []
    return [] if any(term.fault for term in terms) else terms


def _broadcasts_faster_alone(layer: AnyLayer) -> bool:
    """A formula writes out an operand with short runs, where the kernel for float arithmetic reads it in place."""
    if not (isinstance(layer, ElementwiseBinary) and is_float32(layer.output) and layer.operation in PLAIN_ARITHMETIC):
        return False
    shape = layer.output.shape
    for value in layer.inputs:
        if value.shape and not same(value.shape, shape):
            extents, (strides,) = merge_axes(shape, [broadcast_strides(value, shape)])
            is_periodic = len(extents) == 2 and not example(strides[0])
            if len(extents) > 1 and not is_periodic and example(extents[-1]) < _SHORTEST_RUN:
                return True
    return False


def _leaves(layer: AnyLayer) -> list[AnyLayer]:
    return [leaf for part in layer.parts for leaf in _leaves(part)] if isinstance(layer, Composite) else [layer]
