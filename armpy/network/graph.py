"""Layers in an order that runs."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from typing import Any, TypeAlias

from armpy._kernels.sizes import Trace
from armpy.layers.base import HostLayer, Layer
from armpy.value import Value

AnyLayer: TypeAlias = Layer[Any]


class Graph:
    """Layers in topological order, and the values that enter and leave. Constants are values with data.

    A graph is *generic* as built: its values are declarations, and descriptors may be late.
    `rewrites.specialize` makes a *concrete* one, whose shapes and types are known and valid. Its sizes may be
    symbolic, if a backend takes those, and are then those of `trace`.
    """

    trace: Trace | None = None
    sizes_vary = False
    """Whether a size that is a symbol here is one in every plan, so that a backend may choose by that."""

    def __init__(self, layers: Sequence[AnyLayer], inputs: Sequence[Value], outputs: Sequence[Value]) -> None:
        self.layers = list(layers)
        self.inputs = list(inputs)
        self.outputs = list(outputs)

    def pruned(self) -> Graph:
        """Without the layers whose results nothing uses."""
        needed = set(self.outputs)
        kept = []
        for layer in reversed(self.layers):
            if not needed.isdisjoint(layer.outputs) or isinstance(layer, HostLayer):
                needed.update(layer.inputs)
                kept.append(layer)
        return Graph(kept[::-1], self.inputs, self.outputs)


def cut(runs: Sequence[Sequence[AnyLayer]], outputs: Iterable[Value]) -> list[Graph]:
    """Make a graph of each run of layers. It takes what it does not make, and gives what is needed later."""
    needed = set(outputs)
    graphs = []
    for run in reversed(runs):
        graphs.append(_enclose(run, needed))
        needed.update(graphs[-1].inputs)
    return graphs[::-1]


def _enclose(layers: Sequence[AnyLayer], needed: Collection[Value]) -> Graph:
    made = dict.fromkeys(value for layer in layers for value in layer.outputs)
    read = dict.fromkeys(v for layer in layers for v in layer.inputs if v.stored is None and v not in made)
    return Graph(layers, list(read), [value for value in made if value in needed])
