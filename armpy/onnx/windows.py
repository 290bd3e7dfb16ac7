"""What convolutions and pools share: their attributes as a Window, and images as the layers take them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from armpy._kernels.sizes import maximum
from armpy.layers.base import require
from armpy.layers.descriptor import DataLayout
from armpy.layers.window import AFTER_FIELDS, BEFORE_FIELDS, DILATION_FIELDS, STRIDE_FIELDS, Window, window_span
from armpy.onnx.node import Node
from armpy.onnx.tensor import Tensor
from armpy.value import Shape, divide_up

WINDOW_ATTRIBUTES = "kernel_shape strides dilations pads auto_pad"


def for_each_axis(node: Node, name: str, default: int, count: int) -> Shape:
    numbers = tuple(node.get(name) or [default] * count)
    require(len(numbers) == count, f"{name} must have {count} entries")
    return numbers


def auto_pad(node: Node) -> str:
    return str(node.choice("auto_pad", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", "")) or "NOTSET"


def with_padding(window: Window, totals: Sequence[int], odd_one_first: bool) -> Window:
    before = tuple((total + odd_one_first) // 2 for total in totals)
    return window._replace(before=before, after=tuple(a - b for a, b in zip(totals, before, strict=True)))


def stated_window(node: Node, size: Sequence[int]) -> Window:
    """With the padding that `pads` gives."""
    rank = len(size)
    stride, dilation = (for_each_axis(node, name, 1, rank) for name in ("strides", "dilations"))
    require(min(*size, *stride, *dilation) >= 1, "the kernel's shape, the strides and the dilations must be positive")
    pads = for_each_axis(node, "pads", 0, 2 * rank) if auto_pad(node) == "NOTSET" else (0,) * (2 * rank)
    return Window(tuple(size), stride, dilation, pads[:rank], pads[rank:])


def window_of(node: Node, extent: Shape, size: Sequence[int]) -> Window:
    """For an image with these spatial sizes."""
    require(len(extent) == len(size) > 0, f"the input must have a batch, channels and {len(size) or 'some'} more axes")
    window = stated_window(node, size)
    if not (mode := auto_pad(node)).startswith("SAME"):
        return window
    axes = zip(extent, window.stride, window_span(window.size, window.dilation), strict=True)
    totals = [maximum((divide_up(n, stride) - 1) * stride + span - n, 0) for n, stride, span in axes]
    return with_padding(window, totals, mode == "SAME_LOWER")


def tap_positions(node: Node, window: Window, counts: Shape) -> list[Tensor]:
    """For each axis, the coordinate that each tap has at each of these positions, as [taps, positions]."""
    rank, shape, found = len(counts), (*window.size, *counts), []
    for axis, count in enumerate(counts):
        taps = node.arange(0, window.span[axis], window.dilation[axis]).along(axis, 2 * rank)
        starts = (node.arange(count) * window.stride[axis] - window.before[axis]).along(rank + axis, 2 * rank)
        found.append((taps + starts).broadcast_to(shape).reshape(math.prod(window.size), math.prod(counts)))
    return found


def as_image(x: Tensor) -> Tensor:
    """Channels last. A sequence becomes an image of one row."""
    moved = x.moveaxis(1, -1)
    return moved.unsqueeze(1) if x.rank == 3 else moved


def from_image(image: Tensor, rank: int) -> Tensor:
    return (image.squeeze(1) if rank == 3 else image).moveaxis(-1, 1)


def window_fields(window: Window, dilates: bool = True) -> dict[str, Any]:
    """Those of the descriptor of a layer that takes `as_image`."""
    rank = max(len(window.size), 2)
    require(rank <= 3, "armpy takes at most three spatial axes")
    fields: dict[str, Any] = {"m_DataLayout": DataLayout.NHWC if rank == 2 else DataLayout.NDHWC}
    for names, numbers, idle in (
        (STRIDE_FIELDS, window.stride, 1),
        (BEFORE_FIELDS, window.before, 0),
        (AFTER_FIELDS, window.after, 0),
        *([(DILATION_FIELDS, window.dilation, 1)] if dilates else []),
    ):
        fields.update(zip(names[-rank:], (idle, *numbers)[-rank:], strict=True))
    return fields
