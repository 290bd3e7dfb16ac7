"""Run layers that do not care about layout in whichever order of axes leaves the fewest transposes.

Such layers form regions, through the values that they share. A region gets a Transpose at each entry and exit, and
those cancel against the ones that were there. So a channels-first CNN runs channels-last from end to end.
"""

from __future__ import annotations

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np

from armpy.constants import interned
from armpy.layers.activation import Activation
from armpy.layers.blocks import ChannelShuffle
from armpy.layers.conversion import Cast, Dequantize, Quantize
from armpy.layers.elementwise import Comparison, ElementwiseBinary, ElementwiseUnary
from armpy.layers.joining import Concat, Splitter
from armpy.layers.matmul import BatchMatMul
from armpy.layers.padding import Pad
from armpy.layers.permutation import Transpose, TransposeDescriptor
from armpy.layers.reduction import Reduce, ReduceDescriptor, ReduceOperation
from armpy.layers.shape import Reshape
from armpy.layers.slicing import Slice
from armpy.layers.softmax import LogSoftmax, Softmax
from armpy.layers.weighted import Weighted
from armpy.network.graph import AnyLayer, Graph
from armpy.rewrites.factors import by_axis
from armpy.rewrites.fused import Standardization
from armpy.rewrites.links import Links, reshaped
from armpy.rewrites.transposes import (
    Move,
    Order,
    combined,
    is_movable,
    move_of,
    moves_nothing,
    permuted,
    ranked,
    transpose_behind,
    with_transposes_merged,
)
from armpy.value import Shape, Value, is_float32

_ELEMENTWISE = (Activation, ElementwiseUnary, ElementwiseBinary, Comparison, Cast, Quantize, Dequantize)
_WITH_AXES = (Concat, Splitter, Slice, Pad, ChannelShuffle, Reduce, Softmax, LogSoftmax, Standardization)


def with_fewer_transposes(graph: Graph) -> Graph:
    if not any(isinstance(layer, Transpose) for layer in graph.layers):
        return graph
    graph = with_transposes_merged(graph)
    links = Links(graph)
    moved: dict[AnyLayer, _Region] = {}
    claimed: set[AnyLayer] = set()
    for layers in _regions(links):
        region = _Region(layers, links, claimed)
        if region.choose_order():
            moved.update(dict.fromkeys(layers, region))
            claimed.update(region.transposes)
    if not moved:
        return graph
    layers = [part for each in graph.layers for part in (moved[each].reordered(each) if each in moved else (each,))]
    return with_transposes_merged(Graph(layers, graph.inputs, graph.outputs).pruned())


def _takes_any_order(layer: Any) -> bool:
    if not isinstance(layer, _ELEMENTWISE + _WITH_AXES) or _rank(layer) < 2:
        return False
    if isinstance(layer, (Reduce, Softmax, LogSoftmax)) and not is_float32(layer.input):
        return False  # other types round, or are refused, in ways that depend on the axes
    if isinstance(layer, Reduce) and (layer.operation == ReduceOperation.Prod or not layer.axes):
        return False
    if isinstance(layer, (Pad, Splitter)) and (len(layer.inputs) > 1 or layer.output.rank != layer.input.rank):
        return False
    return all(value and is_movable(value) for value in (*layer.inputs, *layer.outputs))


def _rank(layer: AnyLayer) -> int:
    return layer.input.rank if isinstance(layer, Reduce) else layer.output.rank


def _regions(links: Links) -> Iterator[list[AnyLayer]]:
    """Those beside a Transpose. Their layers have one rank."""
    seen: set[AnyLayer] = set()
    for transpose in links.layers:
        if not isinstance(transpose, Transpose):
            continue
        for seed in (links.makers.get(links.before_reshapes(transpose.input)), *_readers(transpose.output, links)):
            if seed is None or seed in seen or not _takes_any_order(seed):
                continue
            seen.add(seed)
            region, rank = [seed], _rank(seed)
            for layer in region:
                for value in (*layer.inputs, *layer.outputs):
                    if value.is_constant or value.rank != rank:
                        continue
                    for other in (links.makers.get(value), *(links.layers[i] for i in links.readers[value])):
                        if other and other not in seen and _takes_any_order(other) and _rank(other) == rank:
                            seen.add(other)
                            region.append(other)
            yield region


def _readers(value: Value, links: Links) -> Iterator[AnyLayer | None]:
    """Through any Reshape layers. None stands for the graph's caller."""
    pending = [value]
    for each in pending:
        if each in links.outputs:
            yield None
        for layer in map(links.layers.__getitem__, links.readers[each]):
            if isinstance(layer, Reshape):
                pending.append(layer.output)
            else:
                yield layer


class _Region:
    def __init__(self, layers: list[AnyLayer], links: Links, claimed: set[AnyLayer]) -> None:
        """The `claimed` transposes are those that other regions have counted on."""
        self._layers, self._links, self._rank = layers, links, _rank(layers[0])
        self._order: Order = tuple(range(self._rank))
        self._values: dict[Value, Value] = {}
        members = set(layers)
        made = dict.fromkeys(value for layer in layers for value in layer.outputs if value.rank == self._rank)
        read = dict.fromkeys(v for layer in layers for v in layer.inputs if not v.is_constant and v not in made)
        self._entries: list[tuple[Shape, Transpose | None]] = []
        """With the Transpose that makes each, if that is for this region alone."""
        self._at_hand: list[set[Order]] = []
        """For each entry, the orders to which other layers transpose it."""
        for value in read:
            readers = map(links.layers.__getitem__, links.readers[value])
            self._at_hand.append({reader.order for reader in readers if isinstance(reader, Transpose)})
            transpose = transpose_behind(value, links.makers)[0]
            if transpose in claimed or (transpose and not self._feeds_only(transpose, members)):
                transpose = None
            self._entries.append((self._padded(value.shape), transpose))
        self._exits: list[tuple[Shape, Transpose | None]] = []
        """Once with each Transpose that reads it, and once for all other readers."""
        for value in made:
            outside = [reader for reader in _readers(value, links) if reader not in members]
            kinds = (each if isinstance(each, Transpose) and each not in claimed else None for each in outside)
            self._exits += [(value.shape, transpose) for transpose in dict.fromkeys(kinds)]
        self.transposes = [transpose for _, transpose in self._entries + self._exits if transpose]

    def _feeds_only(self, transpose: Transpose, members: set[AnyLayer]) -> bool:
        return all(reader in members for reader in _readers(transpose.output, self._links))

    def _padded(self, shape: Shape) -> Shape:
        return (1,) * (self._rank - len(shape)) + shape

    def choose_order(self) -> bool:
        """Whether there is a better one. Among equals, that is one in which a product can take the layers in."""
        orders = [_order_undoing(move_of(t), shape) for shape, t in self._entries if t]
        orders += [_order_undoing((t.output.shape, ranked(t.order)), shape) for shape, t in self._exits if t]
        costs = {order: self._cost(order) for order in dict.fromkeys([self._order, *orders]) if order}
        given, self._order = self._order, min(costs, key=costs.__getitem__)
        return self._order != given

    def _cost(self, order: Order) -> float:
        """About the number of copies. It leaves sizes out, so that a plan holds for all of them."""
        cost, unchanged = 0.0, order == tuple(range(self._rank))
        for (shape, transpose), at_hand in zip(self._entries, self._at_hand, strict=True):
            earlier = [move_of(transpose)] if transpose else []
            if order not in at_hand and not moves_nothing([*earlier, (shape, order)]):
                maker = transpose and self._links.makers.get(self._links.before_reshapes(transpose.input))
                cost += 1.25 if isinstance(maker, Weighted) else 0.5 if isinstance(maker, BatchMatMul) else 1
        for shape, transpose in self._exits:
            back = permuted(shape, order), ranked(order)
            if not moves_nothing([back, *([move_of(transpose)] if transpose else [])]):
                absorbed = transpose and all(type(r) is BatchMatMul for r in _readers(transpose.output, self._links))
                cost += 0.5 if absorbed and unchanged else 1
        return cost + sum(2 for layer in self._layers if _is_strided(layer, order))

    def reordered(self, layer: AnyLayer) -> list[AnyLayer]:
        """The layer in the chosen order, between transposes. Those that nothing needs are pruned afterwards."""
        order, name = self._order, layer.name
        layers: list[AnyLayer] = []
        inputs = [self._entered(value, layers, name) for value in layer.inputs]
        if isinstance(layer, Reduce):
            axes, keeps = [order.index(axis) for axis in layer.axes], layer.descriptor.m_KeepDims
            left = [axis for axis in order if keeps or axis not in layer.axes]
            order = ranked(ranked(left))
            made: AnyLayer = Reduce(ReduceDescriptor(keeps, axes, layer.operation), inputs, [], name)
        else:
            made = copy.copy(layer)
            made.inputs, made.descriptor = inputs, _descriptor(layer, order)
        layers.append(made)
        if len(order) < 2:
            made.outputs = layer.outputs
            return layers
        made.outputs = [value.like(permuted(value.shape, order)) for value in layer.outputs]
        for result, target in zip(made.outputs, layer.outputs, strict=True):
            if target.rank == self._rank:
                self._values[target] = result
            layers.append(Transpose(TransposeDescriptor(ranked(order)), [result], [target], name))
        return layers

    def _entered(self, value: Value, layers: list[AnyLayer], name: str) -> Value:
        if value not in self._values:
            shape = self._padded(value.shape)
            result = self._values[value] = value.like(permuted(shape, self._order))
            if value.stored is not None:
                result.stored = interned(np.ascontiguousarray(value.data.reshape(shape).transpose(self._order)))
            else:
                source = reshaped(value, shape, layers, name)
                layers.append(Transpose(TransposeDescriptor(self._order), [source], [result], name))
        return self._values[value]


def _order_undoing(move: Move, shape: Shape) -> Order | None:
    """The order of axes that may bring a Transpose's result, in this shape, back to how it was."""
    source, order = move
    if shape == permuted(source, order):
        return ranked(order)
    axes = by_axis(combined([move]) or [], shape)
    return None if axes is None else ranked([axis[0][1] if axis else -1 for axis in axes])


def _is_strided(layer: AnyLayer, order: Order) -> bool:
    """Whether its statistics would leave the last axis, where they are fastest."""
    if isinstance(layer, Standardization):
        return bool(
            layer.descriptor.m_Block[order[-1]] == 1 and sum(size != 1 for size in layer.descriptor.m_Block) == 1
        )
    return isinstance(layer, (Softmax, LogSoftmax)) and layer.axis != order[-1]


def _descriptor(layer: Any, order: Order) -> Any:
    d = layer.descriptor
    if isinstance(layer, (Concat, Splitter)):
        d = d.replace(m_ViewOrigins=[list(permuted(origin, order)) for origin in d.m_ViewOrigins])
        if isinstance(layer, Concat):
            return d.replace(m_ConcatAxis=order.index(d.m_ConcatAxis % len(order)))
        return d.replace(m_ViewSizes=[list(permuted(sizes, order)) for sizes in d.m_ViewSizes], m_Axis=None)
    if isinstance(layer, (ChannelShuffle, Softmax, LogSoftmax)):
        return d.replace(m_Axis=order.index(d.m_Axis % len(order)))
    if isinstance(layer, Slice):
        return d.replace(m_Begin=permuted(d.m_Begin, order), m_Size=permuted(d.m_Size, order))
    if isinstance(layer, Pad):
        return d.replace(m_PadList=permuted(d.m_PadList, order))
    return d.replace(m_Block=permuted(d.m_Block, order)) if isinstance(layer, Standardization) else d
