"""Pad."""

from armpy._kernels.sizes import maximum
from armpy.layers.base import require, wrap_axis
from armpy.layers.padding import PaddingMode
from armpy.onnx.node import Node
from armpy.onnx.operators.shape import listed
from armpy.onnx.registry import operator
from armpy.onnx.tensor import Tensor
from armpy.value import Array


@operator("Pad", reads=[1, 3])
def pad(
    node: Node, x: Tensor, pads: Array | None = None, number: Tensor | None = None, axes: Array | None = None
) -> Tensor:
    """A negative amount cuts."""
    amounts = listed(node, "pads", pads) or ()
    padded = range(x.rank) if axes is None else [wrap_axis(axis, x.rank) for axis in axes.ravel().tolist()]
    require(len(amounts) == 2 * len(padded), f"it needs {2 * len(padded)} amounts")
    margins, kept = [(0, 0)] * x.rank, [slice(None)] * x.rank
    for axis, before, after in zip(padded, amounts, amounts[len(padded) :], strict=False):
        margins[axis] = maximum(before, 0), maximum(after, 0)
        kept[axis] = slice(maximum(-before, 0), x.shape[axis] - maximum(-after, 0))
    mode = PaddingMode.Constant if node.choice("mode", "constant", "reflect") == "constant" else PaddingMode.Reflect
    return x[tuple(kept)].pad(margins, number if number and number.size else node.get("value", 0), mode)
