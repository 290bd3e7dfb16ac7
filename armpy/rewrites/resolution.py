"""From symbolic values and layers to concrete ones."""

from __future__ import annotations

import numpy as np

from armpy._kernels.sizes import Sizes, is_fixed
from armpy.network.graph import AnyLayer, Graph
from armpy.value import Value


class Resolution:
    """For one set of sizes. It makes each value once, so what it gives fits together."""

    def __init__(self, sizes: Sizes) -> None:
        self.sizes = sizes
        self._values: dict[Value, Value] = {}

    def value(self, value: Value) -> Value:
        if value.is_constant and not value.holds_sizes:
            return value
        if value not in self._values:
            made = self._values[value] = value.like(self.sizes.resolve(value.shape))
            if value.holds_sizes:
                made.stored = np.array(self.sizes.resolve(value.numbers.tolist()), value.dtype)
        return self._values[value]

    def layer(self, layer: AnyLayer) -> AnyLayer:
        """Not for a fused one."""
        fields = {name: self.sizes.resolve(old) for name, old in vars(layer.descriptor).items() if not is_fixed(old)}
        descriptor = layer.descriptor.replace(**fields) if fields else layer.descriptor
        inputs, outputs = (list(map(self.value, side)) for side in (layer.inputs, layer.outputs))
        made = type(layer)(descriptor, inputs, outputs, layer.name)
        made.guid = layer.guid
        return made

    def graph(self, graph: Graph) -> Graph:
        inputs, outputs = (list(map(self.value, side)) for side in (graph.inputs, graph.outputs))
        return Graph(list(map(self.layer, graph.layers)), inputs, outputs)
