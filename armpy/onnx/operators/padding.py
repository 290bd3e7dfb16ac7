"""Pad."""

from collections.abc import Sequence

from armpy._kernels.sizes import holds, maximum, minimum
from armpy.layers.base import require, wrap_axis
from armpy.layers.padding import PaddingMode
from armpy.onnx.node import Node
from armpy.onnx.operators.shape import listed
from armpy.onnx.registry import operator
from armpy.onnx.tensor import Tensor, concat
from armpy.value import Array


@operator("Pad", reads=[1, 3])
def pad(
    node: Node, x: Tensor, pads: Array | None = None, number: Tensor | None = None, axes: Array | None = None
) -> Tensor:
    """A negative amount cuts: after a constant is added, and before anything is repeated."""
    amounts = listed(node, "pads", pads) or ()
    padded = range(x.rank) if axes is None else [wrap_axis(axis, x.rank) for axis in axes.ravel().tolist()]
    require(len(amounts) == 2 * len(padded), f"it needs {2 * len(padded)} amounts")
    margins, cuts = [(0, 0)] * x.rank, [(0, 0)] * x.rank
    for axis, before, after in zip(padded, amounts, amounts[len(padded) :], strict=False):
        margins[axis], cuts[axis] = (maximum(before, 0), maximum(after, 0)), (maximum(-before, 0), maximum(-after, 0))
    mode = node.choice("mode", "constant", "reflect", "edge", "wrap")
    if mode != "constant":
        return _repeated(node, _cut(x, cuts), margins, mode)
    default = b"" if x.dtype == object else node.get("value", 0)
    return _cut(x.pad(margins, number if number and number.size else default), cuts)


def _cut(x: Tensor, cuts: Sequence[tuple[int, int]]) -> Tensor:
    axes = list(zip(x.shape, cuts, strict=True))
    require(all(before + after <= size for size, (before, after) in axes), "it cuts more than there is")
    return x[tuple(slice(before, size - after) for size, (before, after) in axes)]


def _repeated(node: Node, x: Tensor, margins: Sequence[tuple[int, int]], mode: str) -> Tensor:
    axes = [(axis, x.shape[axis], *pair) for axis, pair in enumerate(margins) if not holds(maximum(*pair) == 0)]
    require(all(size > 0 or before + after == 0 for _, size, before, after in axes), "an empty axis cannot be repeated")
    if mode == "reflect" and all(maximum(before, after) < size for _, size, before, after in axes):
        return x.pad(margins, mode=PaddingMode.Reflect)
    if mode == "edge":
        return _with_edges(x, margins)
    for axis, size, before, after in axes:
        if mode == "wrap" and maximum(before, after) <= size:
            x = concat([x.slice(axis, size - before, size), x, x.slice(axis, 0, after)], axis)
        else:
            period = maximum(size if mode == "wrap" else 2 * size - 2, 1)
            phase = node.arange(-before, size + after) % period
            x = x.take(phase if mode == "wrap" else phase.minimum(period - phase), axis)
    return x


def _with_edges(x: Tensor, margins: Sequence[tuple[int, int]]) -> Tensor:
    """Each mirroring doubles the run of equal elements at an edge."""
    run = 1
    while any(maximum(*pair) >= run for pair in margins):
        amounts = [[minimum(maximum(amount + 1 - run, 0), run) for amount in pair] for pair in margins]
        x, run = x.pad(amounts, mode=PaddingMode.Symmetric), 2 * run
    return x
