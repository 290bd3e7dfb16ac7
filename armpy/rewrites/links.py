"""Who makes and who reads each value, for passes that look both ways."""

from __future__ import annotations

from collections import defaultdict

from armpy.layers.shape import Reshape, ReshapeDescriptor
from armpy.network.graph import AnyLayer, Graph
from armpy.value import Shape, Value


class Links:
    def __init__(self, graph: Graph) -> None:
        self.layers, self.outputs = graph.layers, set(graph.outputs)
        self.makers = {value: layer for layer in graph.layers for value in layer.outputs}
        self.readers: defaultdict[Value, list[int]] = defaultdict(list)
        """Indices of layers, in order, once for each input."""
        for index, layer in enumerate(graph.layers):
            for value in layer.inputs:
                self.readers[value].append(index)

    def is_private(self, value: Value) -> bool:
        """Whether it is read just once, and by a layer."""
        return len(self.readers[value]) == 1 and value not in self.outputs

    def before_reshapes(self, value: Value) -> Value:
        while isinstance(maker := self.makers.get(value), Reshape):
            value = maker.input
        return value


def reshaped(value: Value, shape: Shape, layers: list[AnyLayer], name: str) -> Value:
    """The value in this shape. A Reshape is added to `layers` if it takes one."""
    if value.shape == shape:
        return value
    layers.append(Reshape(ReshapeDescriptor(shape), [value], [value.like(shape)], name))
    return layers[-1].output
