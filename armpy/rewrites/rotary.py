"""Find rotary position embeddings by what each half of a row comes to, whichever way they are spelled.

Where neighbours turn together, each pair counts as a row.
"""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator
from typing import NamedTuple

from armpy._kernels.sizes import example, holds, same
from armpy.layers.base import Layer
from armpy.layers.descriptor import Descriptor
from armpy.layers.elementwise import BinaryOperation, ElementwiseBinary, ElementwiseUnary, UnaryOperation
from armpy.layers.joining import Concat
from armpy.layers.shape import Reshape
from armpy.limits import MAX_RANK
from armpy.network.graph import AnyLayer
from armpy.rewrites.views import NoView, View, ViewLinks, common_loops, destination_of, stride_of, view_of
from armpy.value import Shape, Value, is_float32

_SIGNS = {BinaryOperation.Add: 1.0, BinaryOperation.Sub: -1.0}


class Rotary(Layer[Descriptor]):
    """A row's halves x and y become a x cos + b y sin and c y cos + d x sin, where `factors` are a, b, c and d.

    `halves` has the rows of each half of the result, the source, the cosines and the sines. `loops` go over them.
    If it `is_interleaved`, a row has `count` neighbouring pairs of x and y.
    """

    def __init__(self, halves: list[tuple[View, View]], factors: list[float], count: int, name: str) -> None:
        if not all(first.base is second.base and first.runs == second.runs for first, second in halves):
            raise NoView
        bases = [first.base for first, _ in halves]
        super().__init__(Descriptor(), bases[1:], bases[:1], name)
        self.halves, self.factors, self.count = halves, factors, count
        self.loops = common_loops([first.runs for first, _ in halves])
        self.is_interleaved = holds(count == 1) and bool(self.loops) and _has_dense_pairs(halves, self.loops[-1][1])
        if self.is_interleaved:
            self.count = self.loops.pop()[0]
        if len(self.loops) > MAX_RANK:
            raise NoView


def _has_dense_pairs(halves: list[tuple[View, View]], strides: Shape) -> bool:
    """A table may have one entry for both of a pair."""
    forms = [(stride, second.offset - first.offset) for (first, second), stride in zip(halves, strides, strict=True)]
    return all(same(form, (2, 1)) or (array > 1 and same(form, (1, 0))) for array, form in enumerate(forms))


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
    if (stride := stride_of(last)) != 1 and (half is None or shape[-1] != 2):
        raise NoView
    return view._replace(offset=view.offset + (half or 0) * (shape[-1] // 2) * stride).with_axes(axes)


def _halved(shape: Shape) -> Shape:
    return (*shape[:-1], shape[-1] // 2)


def _leaf(value: Value, links: ViewLinks, spread: Shape, shape: Shape, half: int | None) -> _Term:
    """Of a factor that is broadcast to `spread`, and then taken as rows of `shape`."""
    layer = links.makers.get(value)
    if isinstance(layer, Reshape) and same(value.shape, spread):
        return _leaf(layer.input, links, layer.input.shape, shape, half)
    if layer and half is not None and _joins_halves(layer) and spread[-1] == shape[-1]:
        return _leaf(layer.inputs[half], links, _halved(spread), _halved(shape), None)
    if isinstance(layer, ElementwiseUnary) and layer.operation == UnaryOperation.Neg:
        factor, views = _leaf(layer.input, links, spread, shape, half)
        return _Term(-factor, views)
    view = view_of(value, links).broadcast(value.shape, spread)
    return _Term(view.scale, [_rows(view._replace(scale=1.0), shape, half)])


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


def _terms(
    products: list[tuple[float, AnyLayer]], links: ViewLinks, spread: Shape, shape: Shape, half: int | None
) -> list[_Term]:
    terms = []
    for sign, product in products:
        first, second = (_leaf(value, links, spread, shape, half) for value in product.inputs)
        terms.append(_Term(sign * first.factor * second.factor, first.views + second.views))
    return terms


def _row_width(value: Value, links: ViewLinks, width: int) -> int:
    """That of the rows whose halves were joined to make a factor, or 0."""
    layer = links.makers.get(value)
    if _joins_halves(layer):
        return width if value.shape[-1] == width else 0
    is_paired = isinstance(layer, Reshape) and _joins_halves(links.makers.get(layer.input))
    return 2 if layer and is_paired and layer.input.shape[-1] == 2 and width % 2 == 0 else 0


def _halves(layer: AnyLayer, links: ViewLinks) -> tuple[Shape, list[list[_Term]]]:
    """The result's shape as rows, and the terms of each half."""
    whole = layer.output.shape
    if isinstance(layer, Concat):
        if not (_joins_halves(layer) and all(map(links.is_private, layer.inputs))):
            raise NoView
        found = []
        for value in layer.inputs:
            if isinstance(stacking := links.makers.get(value), Reshape) and links.is_private(stacking.input):
                value = stacking.input
            found.append(_terms(_products(links.makers.get(value), links), links, value.shape, layer.input.shape, None))
        return whole, found
    products = _products(layer, links)
    # A table may be joined too, but has fewer elements than the rows do.
    factors = sorted((value for _, each in products for value in each.inputs), key=lambda value: -example(value.size))
    width = next(filter(None, (_row_width(value, links, whole[-1]) for value in factors if whole)), 0)
    if not width:
        raise NoView
    shape = whole if width == whole[-1] else (*_halved(whole), 2)
    return shape, [_terms(products, links, whole, shape, half) for half in (0, 1)]


def _readings(results: list[View], first: list[_Term], second: list[_Term], count: int, name: str) -> Iterator[Rotary]:
    """Each way to take the terms' factors as x, y and tables."""
    orders = slice(None), slice(None, None, -1)
    for (a, b), (c, d), *turns in itertools.product((first, first[::-1]), (second, second[::-1]), *[orders] * 4):
        (x, cos_x), (y, sin_y), (y_again, cos_y), (x_again, sin_x) = (
            t.views[o] for t, o in zip((a, b, c, d), turns, strict=True)
        )
        if x.base is y.base and x == x_again and y == y_again:
            with contextlib.suppress(NoView):
                halves = [(results[0], results[1]), (x, y), (cos_x, cos_y), (sin_y, sin_x)]
                yield Rotary(halves, [term.factor for term in (a, b, c, d)], count, name)


def recognised_rotary(layer: Concat | ElementwiseBinary, links: ViewLinks, absorbed: list[AnyLayer]) -> list[AnyLayer]:
    """The layer that replaces a pattern's last. `absorbed` gets the later layers whose work it does."""
    (shape, (first, second)), target = _halves(layer, links), layer.output
    if not (is_float32(target) and target.size):
        raise NoView
    results = [_rows(View.whole(target), shape, half) for half in (0, 1)]
    with contextlib.suppress(NoView):
        destination, path = destination_of(target, links)
        results = [_rows(destination, shape, half) for half in (0, 1)]
        absorbed += path
    readings = _readings(results, first, second, shape[-1] // 2, layer.name)
    if shape[-1] == 2:
        readings = iter(sorted(readings, key=lambda rotary: not rotary.is_interleaved))
    if rotary := next(readings, None):
        return [rotary]
    raise NoView
