"""Find rotary position embeddings by what each half of a row comes to, whichever way they are spelled."""

from __future__ import annotations

import contextlib
import itertools
from typing import NamedTuple

from armpy.layers.base import Layer
from armpy.layers.descriptor import Descriptor
from armpy.layers.elementwise import BinaryOperation, ElementwiseBinary, ElementwiseUnary, UnaryOperation
from armpy.layers.joining import Concat
from armpy.limits import MAX_RANK
from armpy.network.graph import AnyLayer
from armpy.rewrites.views import NoView, View, ViewLinks, common_loops, destination_of, stride_of, view_of
from armpy.value import Shape, Value, is_float32

_SIGNS = {BinaryOperation.Add: 1.0, BinaryOperation.Sub: -1.0}


class Rotary(Layer[Descriptor]):
    """A row's halves x and y become a x cos + b y sin and c y cos + d x sin, where `factors` are a, b, c and d.

    `halves` has the rows of each half of the result, the source, the cosines and the sines. `loops` go over them.
    """

    def __init__(self, halves: list[tuple[View, View]], factors: list[float], count: int, name: str) -> None:
        if not all(first.base is second.base and first.runs == second.runs for first, second in halves):
            raise NoView
        bases = [first.base for first, _ in halves]
        super().__init__(Descriptor(), bases[1:], bases[:1], name)
        self.halves, self.factors, self.count = halves, factors, count
        self.loops = common_loops([first.runs for first, _ in halves])
        if len(self.loops) > MAX_RANK:
            raise NoView


class _Term(NamedTuple):
    factor: float
    views: list[View]


def _joins_halves(layer: AnyLayer | None) -> bool:
    if not (isinstance(layer, Concat) and len(layer.inputs) == 2 and layer.input.rank):
        return False
    return bool(layer.output.shape[-1] == 2 * layer.input.shape[-1])


def _rows(view: View, shape: Shape, half: int | None) -> View:
    """The starts of the rows of a tensor, or of one of their halves."""
    *axes, last = view.axes(shape)
    if stride_of(last) != 1:
        raise NoView
    return view._replace(offset=view.offset + (half or 0) * (shape[-1] // 2)).with_axes(axes)


def _leaf(value: Value, links: ViewLinks, rows: Shape, width: int, half: int | None) -> _Term:
    layer = links.makers.get(value)
    if layer and half is not None and _joins_halves(layer):
        return _leaf(layer.inputs[half], links, rows, width // 2, None)
    if isinstance(layer, ElementwiseUnary) and layer.operation == UnaryOperation.Neg:
        factor, views = _leaf(layer.input, links, rows, width, half)
        return _Term(-factor, views)
    view = view_of(value, links).broadcast(value.shape, (*rows, width))
    return _Term(view.scale, [_rows(view._replace(scale=1.0), (*rows, width), half)])


def _products(layer: AnyLayer | None, links: ViewLinks) -> list[tuple[float, AnyLayer]]:
    """The two products that a layer adds or subtracts."""
    if not (
        isinstance(layer, ElementwiseBinary) and layer.operation in _SIGNS and all(map(links.is_private, layer.inputs))
    ):
        raise NoView
    found: list[tuple[float, AnyLayer]] = []
    for sign, value in zip((1.0, _SIGNS[layer.operation]), layer.inputs, strict=True):
        product = links.makers.get(value)
        if not (isinstance(product, ElementwiseBinary) and product.operation == BinaryOperation.Mul):
            raise NoView
        found.append((sign, product))
    return found


def _terms(products: list[tuple[float, AnyLayer]], links: ViewLinks, shape: Shape, half: int | None) -> list[_Term]:
    terms = []
    for sign, product in products:
        first, second = (_leaf(value, links, shape[:-1], shape[-1], half) for value in product.inputs)
        terms.append(_Term(sign * first.factor * second.factor, first.views + second.views))
    return terms


def _halves(layer: AnyLayer, links: ViewLinks) -> list[list[_Term]]:
    if isinstance(layer, Concat):
        if not (_joins_halves(layer) and all(map(links.is_private, layer.inputs))):
            raise NoView
        sums = [_products(links.makers.get(value), links) for value in layer.inputs]
        return [_terms(products, links, layer.input.shape, None) for products in sums]
    products = _products(layer, links)
    joins = [value for _, product in products for value in product.inputs if _joins_halves(links.makers.get(value))]
    if not any(value.shape[-1] == layer.output.shape[-1] for value in joins):
        raise NoView
    return [_terms(products, links, layer.output.shape, half) for half in (0, 1)]


def recognised_rotary(layer: Concat | ElementwiseBinary, links: ViewLinks, absorbed: list[AnyLayer]) -> list[AnyLayer]:
    """The layer that replaces a pattern's last. `absorbed` gets the later layers whose work it does."""
    first, second = _halves(layer, links)
    target, shape = layer.output, layer.output.shape
    if not (is_float32(target) and target.size):
        raise NoView
    results = [_rows(View.whole(target), shape, half) for half in (0, 1)]
    with contextlib.suppress(NoView):
        destination, path = destination_of(target, links)
        results = [_rows(destination, shape, half) for half in (0, 1)]
        absorbed += path
    (a, b), orders = first, (slice(None), slice(None, None, -1))
    for (c, d), *turns in itertools.product((second, second[::-1]), *[orders] * 4):
        (x, cos_x), (y, sin_y), (y_again, cos_y), (x_again, sin_x) = (
            t.views[o] for t, o in zip((a, b, c, d), turns, strict=True)
        )
        if x.base is y.base and x == x_again and y == y_again:
            with contextlib.suppress(NoView):
                halves = [(results[0], results[1]), (x, y), (cos_x, cos_y), (sin_y, sin_x)]
                return [Rotary(halves, [term.factor for term in (a, b, c, d)], shape[-1] // 2, layer.name)]
    raise NoView
