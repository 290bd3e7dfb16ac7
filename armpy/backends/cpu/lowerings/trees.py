"""Decision trees."""

from __future__ import annotations

from armpy._kernels.signatures.reductions import Forest
from armpy.backends.compiler.lowering import need_type
from armpy.backends.cpu.lowering import Lowered, lowers
from armpy.backends.cpu.recipe import Recipe
from armpy.layers.trees import DecisionTrees
from armpy.value import is_float32


@lowers(DecisionTrees)
def lower_trees(layer: DecisionTrees) -> Lowered:
    x, roots, nodes, thresholds = layer.inputs
    need_type(is_float32(x), x)
    kernel = Forest(
        target=layer.output,
        source=x,
        roots=roots,
        branches=nodes,
        thresholds=thresholds,
        rows=x.shape[0],
        features=x.shape[1],
        trees=roots.size,
    )
    return Recipe(layer).step("trees", kernel)
