"""Merge the Transpose layers that have only Reshape layers between them, and drop those that add nothing."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

from armpy.layers.permutation import Transpose, TransposeDescriptor
from armpy.layers.shape import Reshape, ReshapeDescriptor
from armpy.limits import MAX_RANK
from armpy.network.graph import AnyLayer, Graph
from armpy.rewrites.factors import Factor, by_axis
from armpy.rewrites.links import Links, reshaped
from armpy.value import Shape, Value

Order: TypeAlias = tuple[int, ...]
Move: TypeAlias = tuple[Shape, Order]
"""A Transpose's input shape and order."""


def permuted(items: Sequence[Any], order: Order) -> tuple[Any, ...]:
    return tuple(items[axis] for axis in order)


def ranked(keys: Sequence[Any]) -> Order:
    """The indices in order of their keys. For an order, that is its inverse."""
    return tuple(sorted(range(len(keys)), key=keys.__getitem__))


def is_movable(value: Value) -> bool:
    return 0 not in value.shape and (value.quantization is None or value.quantization.per_tensor)


def combined(moves: Iterable[Move]) -> list[Factor] | None:
    """The factors of the result, each labelled with its place in the source. None if no one Transpose does it all."""
    factors = None
    for shape, order in moves:
        axes = by_axis(factors, shape) if factors else [[(size, 0)] if size != 1 else [] for size in shape]
        if axes is None:
            return None
        places = iter(ranked(ranked([label for axis in axes for _, label in axis])))
        axes = [[(size, next(places)) for size, _ in axis] for axis in axes]
        factors = [factor for axis in order for factor in axes[axis]]
    return factors or []


def moves_nothing(moves: Iterable[Move]) -> bool:
    factors = combined(moves)
    return factors is not None and all(label == place for place, (_, label) in enumerate(factors))


def move_of(layer: Transpose) -> Move:
    return layer.input.shape, layer.order


def transpose_behind(value: Value, makers: dict[Value, AnyLayer]) -> tuple[Transpose | None, list[Value]]:
    """The Transpose that makes a value, through any Reshape layers, and the values from it on."""
    path = [value]
    while isinstance(maker := makers.get(path[-1]), Reshape):
        path.append(maker.input)
    return maker if isinstance(maker, Transpose) and is_movable(maker.input) else None, path


def with_transposes_merged(graph: Graph) -> Graph:
    links = Links(graph)
    shared = {value for value in links.makers if not links.is_private(value)}
    makers: dict[Value, AnyLayer] = {}
    aliases: dict[Value, Value] = {}
    results: dict[tuple[Value, Order], Value] = {}
    layers = []
    for layer in graph.layers:
        if not aliases.keys().isdisjoint(layer.inputs):
            layer = copy.copy(layer)
            layer.inputs = [aliases.get(value, value) for value in layer.inputs]
        parts = [layer]
        if isinstance(layer, Transpose) and is_movable(layer.input) and is_movable(layer.output):
            parts = _merged(layer, makers, shared)
        if isinstance(layer, Transpose) and parts == [layer]:
            twin = results.setdefault((layer.input, layer.order), layer.output)
            if twin is not layer.output and _is_like(twin, layer.output):
                parts = [Reshape(ReshapeDescriptor(twin.shape), [twin], layer.outputs, layer.name)]
                shared.add(twin)
        if isinstance(parts[-1], Reshape) and layer.output not in links.outputs:
            source, target = parts[-1].input, layer.output
            while isinstance(maker := makers.get(source), Reshape) and source.rank != target.rank:
                source = maker.input
            if len(parts) == 1 and _is_like(source, target):
                aliases[target] = source
                shared.update([source] if target in shared or source is not parts[-1].input else [])
                continue
        layers += parts
        makers.update((value, part) for part in parts for value in part.outputs)
    return Graph(layers, graph.inputs, graph.outputs).pruned()


def _is_like(first: Value, second: Value) -> bool:
    alike = first.dtype == second.dtype and first.quantization == second.quantization and first.rank == second.rank
    return alike and not first.is_constant and first.shape == second.shape


def _merged(layer: Transpose, makers: dict[Value, AnyLayer], shared: set[Value]) -> list[AnyLayer]:
    target, name = layer.output, layer.name
    earlier, path = transpose_behind(layer.input, makers)
    if earlier and moves_nothing([move_of(earlier), move_of(layer)]):
        if not shared.isdisjoint(path):
            shared.add(earlier.input)
        return [Reshape(ReshapeDescriptor(target.shape), [earlier.input], [target], name)]
    if moves_nothing([move_of(layer)]):
        return [Reshape(ReshapeDescriptor(target.shape), [layer.input], [target], name)]
    factors = combined([move_of(earlier), move_of(layer)]) if earlier and shared.isdisjoint(path) else None
    if not earlier or not factors or len(factors) > MAX_RANK:
        return [layer]
    if len(path) == 1:
        return [Transpose(TransposeDescriptor(permuted(earlier.order, layer.order)), earlier.inputs, [target], name)]
    sizes, order = zip(*factors, strict=True)
    layers: list[AnyLayer] = []
    source = reshaped(earlier.input, permuted(sizes, ranked(order)), layers, name)
    result = target if sizes == target.shape else source.like(sizes)
    layers.append(Transpose(TransposeDescriptor(order), [source], [result], name))
    return layers if result is target else [*layers, Reshape(ReshapeDescriptor(target.shape), [result], [target], name)]
