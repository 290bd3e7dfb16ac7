"""Convolutions, plain and transposed, in one to three dimensions."""

from armpy._kernels.sizes import maximum
from armpy.layers import convolution as layers
from armpy.layers.base import require
from armpy.layers.padding import Dilate, DilateDescriptor
from armpy.layers.window import Window
from armpy.onnx.node import Node
from armpy.onnx.registry import operator
from armpy.onnx.tensor import Tensor
from armpy.onnx.windows import (
    as_image,
    auto_pad,
    for_each_axis,
    from_image,
    stated_window,
    window_fields,
    window_of,
    with_padding,
)


def _kernel_shape(node: Node, x: Tensor, weights: Tensor) -> tuple[int, ...]:
    require(x.rank == weights.rank >= 3, "the input and the weights must have one rank, of 3 or more")
    require(
        tuple(node.get("kernel_shape") or weights.shape[2:]) == weights.shape[2:], "kernel_shape is not the weights'"
    )
    return weights.shape[2:]


@operator("Conv", takes_scales=True)
def conv(node: Node, x: Tensor, weights: Tensor, bias: Tensor | None = None) -> Tensor:
    window, groups = window_of(node, x.shape[2:], _kernel_shape(node, x, weights)), node.get("group", 1)
    require(x.shape[1] == groups * weights.shape[1], f"the input must have {groups * weights.shape[1]} channels")
    return from_image(_convolved(window, as_image(x), weights, bias, groups), x.rank)


def _as_filters(weights: Tensor, last_axis: int) -> Tensor:
    moved = weights.moveaxis(last_axis, -1)
    return moved.unsqueeze(1) if moved.rank == 3 else moved


def _convolved(window: Window, image: Tensor, weights: Tensor, bias: Tensor | None, groups: int) -> Tensor:
    """The weights are in ONNX's order."""
    fields = window_fields(window)
    fields["m_BiasEnabled"] = bool(bias)
    if weights.rank == 5:
        filters = weights.transpose(2, 3, 4, 1, 0)
        return image.through(layers.Convolution3d, layers.Convolution3dDescriptor(**fields), filters, bias)
    if groups > 1 and weights.shape[1] == 1:
        descriptor = layers.DepthwiseConvolution2dDescriptor(**fields)
        return image.through(layers.DepthwiseConvolution2d, descriptor, _as_filters(weights, 0), bias)
    filters = _as_filters(weights, 1)
    return image.through(layers.Convolution2d, layers.Convolution2dDescriptor(**fields), filters, bias)


@operator("ConvTranspose")
def conv_transpose(node: Node, x: Tensor, weights: Tensor, bias: Tensor | None = None) -> Tensor:
    window, groups = _transposed_window(node, x, _kernel_shape(node, x, weights)), node.get("group", 1)
    require(x.shape[1] == weights.shape[0] and 0 < groups <= x.shape[1], "the weights do not fit the input's channels")
    if groups == 1 and min(window.before) >= 0:
        return _transposed(window, x, weights, bias)
    return _as_convolution(window, x, weights, bias, groups)


def _transposed_window(node: Node, x: Tensor, size: tuple[int, ...]) -> Window:
    """Its padding is what is cut off the result, and is negative where that grows."""
    window, rank, mode = stated_window(node, size), len(size), auto_pad(node)
    extra = for_each_axis(node, "output_padding", 0, rank)
    axes = list(zip(x.shape[2:], window.stride, window.span, extra, strict=True))
    wanted = node.get("output_shape", [])[-rank:] or ([n * stride for n, stride, *_ in axes] if "SAME" in mode else [])
    if wanted:
        totals = [
            (n - 1) * stride + span + more - kept for (n, stride, span, more), kept in zip(axes, wanted, strict=True)
        ]
        window = with_padding(window, [maximum(total, 0) for total in totals], mode != "SAME_UPPER")
        window = window._replace(after=tuple(a - b for a, b in zip(totals, window.before, strict=True)))
    return window._replace(after=tuple(a - b for a, b in zip(window.after, extra, strict=True)))


def _transposed(window: Window, x: Tensor, weights: Tensor, bias: Tensor | None) -> Tensor:
    axes = zip(x.shape[2:], window.stride, window.span, window.before, window.after, strict=True)
    extent = [(n - 1) * stride + span - before - after for n, stride, span, before, after in axes]
    fields = window_fields(window._replace(after=tuple(maximum(after, 0) for after in window.after)))
    fields |= {"m_BiasEnabled": bool(bias), "m_OutputShapeEnabled": True}
    fields["m_OutputShape"] = [x.shape[0], *[1] * (x.rank == 3), *extent, weights.shape[1]]
    if x.rank == 5:
        descriptor, filters = layers.TransposeConvolution3dDescriptor(**fields), weights.transpose(2, 3, 4, 1, 0)
        return from_image(as_image(x).through(layers.TransposeConvolution3d, descriptor, filters, bias), x.rank)
    filters = _as_filters(weights, 0)
    result = as_image(x).through(
        layers.TransposeConvolution2d, layers.TransposeConvolution2dDescriptor(**fields), filters, bias
    )
    return from_image(result, x.rank)


def _as_convolution(window: Window, x: Tensor, weights: Tensor, bias: Tensor | None, groups: int) -> Tensor:
    """A grouped one is the plain convolution of the input, spread out with zeros, by the mirrored weights."""
    rank, image = len(window.size), as_image(x)
    spread = image.through(Dilate, DilateDescriptor([1] * (image.rank - 1 - rank) + [*window.stride, 1]), x.like(0))
    inputs, outputs = weights.shape[0] // groups, weights.shape[1]
    mirrored = weights[(slice(None), slice(None), *[slice(None, None, -1)] * rank)]
    filters = mirrored.reshape(groups, inputs, outputs, *window.size).moveaxis(1, 2).reshape(-1, inputs, *window.size)
    before, after = (
        [span - 1 - cut for span, cut in zip(window.span, side, strict=True)] for side in (window.before, window.after)
    )
    padding = tuple(maximum(amount, 0) for amount in before), tuple(maximum(amount, 0) for amount in after)
    result = from_image(
        _convolved(Window(window.size, (1,) * rank, window.dilation, *padding), spread, filters, bias, groups), x.rank
    )
    for axis, (first, last) in enumerate(zip(before, after, strict=True), 2):
        result = result.slice(axis, maximum(-first, 0), result.shape[axis] - maximum(-last, 0))
    return result
