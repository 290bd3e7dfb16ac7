"""Operators that write into a tensor at positions which another gives."""

from armpy.layers.scatter import ScatterNd, ScatterNdDescriptor, ScatterNdFunction
from armpy.onnx.node import Node
from armpy.onnx.operators.movement import from_the_start
from armpy.onnx.registry import operator
from armpy.onnx.tensor import Tensor


@operator("ScatterND")
def scatter_nd(node: Node, x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    reduction = node.choice("reduction", "none", "add", "sub", "mul", "max", "min")
    function = ScatterNdFunction.Update if reduction == "none" else ScatterNdFunction[reduction.capitalize()]
    if updates.size == 0:
        return x
    positions = from_the_start(indices, list(x.shape[: indices.shape[-1]]))
    return x.through(ScatterNd, ScatterNdDescriptor(function, m_OnStoredValues=True), positions, updates)
