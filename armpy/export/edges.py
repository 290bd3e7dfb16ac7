"""Make a graph's inputs and outputs channels-last."""

from __future__ import annotations

from collections.abc import Collection

from armpy.layers.permutation import Transpose, TransposeDescriptor
from armpy.layers.shape import Reshape
from armpy.network.graph import AnyLayer, Graph
from armpy.rewrites.regions import with_fewer_transposes
from armpy.rewrites.transposes import Order, is_movable, permuted, ranked
from armpy.value import Value


def to_channels_last(rank: int) -> Order:
    return (0, *range(2, rank), 1)


def with_edges_channels_last(graph: Graph) -> tuple[Graph, Collection[int]]:
    """Axis 1 goes last in each input and output of rank 3 or more, unless that only adds copies, as for tokens.

    It also returns the positions of those that changed, among the inputs and then the outputs.
    """
    moved = {index for index, value in enumerate(graph.inputs + graph.outputs) if value.rank > 2 and is_movable(value)}
    best = _with_moved(graph, moved)
    for index in sorted(moved):
        if _copies(without := _with_moved(graph, moved - {index})) <= _copies(best):
            best, moved = without, moved - {index}
    plain = with_fewer_transposes(graph)
    return (plain, ()) if _copies(plain) < _copies(best) else (best, moved)


def _copies(graph: Graph) -> tuple[int, int]:
    """Transposes, and then the reshapes that stand for one where an axis has size 1."""
    reshapes = sum(isinstance(layer, Reshape) and layer.input.shape != layer.output.shape for layer in graph.layers)
    return sum(isinstance(layer, Transpose) for layer in graph.layers), reshapes


def _with_moved(graph: Graph, moved: Collection[int]) -> Graph:
    edges: list[Value] = []
    before: list[AnyLayer] = []
    after: list[AnyLayer] = []
    for index, value in enumerate(graph.inputs + graph.outputs):
        order = to_channels_last(value.rank)
        edges.append(value.like(permuted(value.shape, order)) if index in moved else value)
        if index in moved and index < len(graph.inputs):
            before.append(Transpose(TransposeDescriptor(ranked(order)), edges[-1:], [value], value.name))
        elif index in moved:
            after.append(Transpose(TransposeDescriptor(order), [value], edges[-1:], value.name))
    count = len(graph.inputs)
    return with_fewer_transposes(Graph([*before, *graph.layers, *after], edges[:count], edges[count:]))
