"""Decision trees."""

from __future__ import annotations

import numpy as np

from armpy.layers.base import Layer, require
from armpy.layers.descriptor import Descriptor
from armpy.value import Array, Shape, Value, all_constant


class DecisionTrees(Layer[Descriptor]):
    """The number of the leaf that each row of features reaches in each tree.

    The other inputs are constants: the trees' roots, the nodes, and their thresholds. A node is four int32: a feature,
    and children for a value up to the threshold, above it, and NaN. A child is a node, or ~n for leaf n.
    """

    required_inputs = 4

    def default_output(self, index: int) -> Value:
        return Value((), np.int32)

    def infer(self) -> list[Shape]:
        x, roots, nodes, thresholds = self.inputs
        require(x.rank == 2 and x.dtype == thresholds.dtype and x.dtype.kind == "f", "it takes a matrix of floats")
        require(all_constant(self.inputs[1:]) and roots.dtype == nodes.dtype == np.int32, "the trees must be constant")
        count = thresholds.size
        require(count and nodes.shape == (count, 4) and roots.rank == 1, "each node needs four numbers")
        features, children = nodes.data[:, 0], nodes.data[:, 1:]
        require(features.min() >= 0 and int(features.max()) < x.shape[1], "a node asks for a feature that is not there")
        require(max(children.max(), roots.data.max(initial=0)) < count, "a child or a root is not there")
        require(_has_no_cycle(children), "a path through a tree never ends")
        return [(x.shape[0], roots.size)]

    def reference(self, x: Array, roots: Array, nodes: Array, thresholds: Array) -> Array:
        reached = np.tile(roots, len(x))
        walks = np.flatnonzero(reached >= 0)
        while walks.size:
            at = reached[walks]
            feature = x[walks // len(roots), nodes[at, 0]]
            reached[walks] = nodes[at, 1 + (feature > thresholds[at]) + 2 * np.isnan(feature)]
            walks = walks[reached[walks] >= 0]
        return ~reached.reshape(self.output.shape)


def _has_no_cycle(children: Array) -> bool:
    """Nodes that nothing leads to are taken away, a level at a time."""
    parents = np.bincount(children[children >= 0], minlength=len(children))
    free = np.flatnonzero(parents == 0)
    while free.size:
        reached, counts = np.unique(children[free][children[free] >= 0], return_counts=True)
        parents[reached] -= counts
        free = reached[parents[reached] == 0]
    return not parents.any()
