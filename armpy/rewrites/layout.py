"""Remove NCHW and NCDHW, so that references and kernels know only channels-last."""

from __future__ import annotations

from collections.abc import Iterator

from armpy.layers.base import require
from armpy.layers.descriptor import DataLayout
from armpy.layers.permutation import Transpose, TransposeDescriptor
from armpy.layers.shape import Reshape, ReshapeDescriptor
from armpy.network.graph import AnyLayer
from armpy.quantization import Quantization
from armpy.value import UNKNOWN_SHAPE, Value

_CHANNELS_LAST = {DataLayout.NCHW: DataLayout.NHWC, DataLayout.NCDHW: DataLayout.NDHWC}


def _layout_of(layer: AnyLayer) -> DataLayout:
    layout = layer.descriptor.m_DataLayout
    return layout if isinstance(layout, DataLayout) else DataLayout(layout)  # the call is slow


def is_channels_first(layer: AnyLayer) -> bool:
    return bool(layer.layout_inputs) and _layout_of(layer) in _CHANNELS_LAST


def channels_last(layer: AnyLayer) -> Iterator[AnyLayer]:
    """Yield the layer, between transposes if it is channels-first. Each must be inferred before the next is made."""
    if not is_channels_first(layer):
        yield layer
        return
    if 0 < layer.input.rank < layer.layout_rank:
        yield from _with_leading_axes(layer)
        return
    layout = _layout_of(layer)
    layer.descriptor = layer.descriptor.replace(m_DataLayout=_CHANNELS_LAST[layout])
    for name in layer.layout_fields:
        axes = list(getattr(layer.descriptor, name))
        setattr(layer.descriptor, name, axes[:1] + axes[2:] + axes[1:2])
    for index in layer.layout_inputs:
        source = layer.inputs[index]
        require(source.rank >= 3, f"{layout.name} needs a batch, a channel and a spatial axis")
        order = (0, *range(2, source.rank), 1)
        layer.inputs[index] = _reordered(source, order)
        yield Transpose(TransposeDescriptor(order), [source], [layer.inputs[index]], layer.name)
    declared = layer.outputs
    layer.outputs = [value.like(UNKNOWN_SHAPE) for value in declared]
    yield layer
    for result, output in zip(layer.outputs, declared, strict=True):
        order = (0, result.rank - 1, *range(1, result.rank - 1))
        yield Transpose(TransposeDescriptor(order), [result], [output], layer.name)


def _with_leading_axes(layer: AnyLayer) -> Iterator[AnyLayer]:
    """For a layer with one input, whose shape the output has too."""
    source, declared = layer.input, layer.output
    layer.inputs[0], layer.outputs[0] = source.like(UNKNOWN_SHAPE), declared.like(UNKNOWN_SHAPE)
    padded, result = (1,) * (layer.layout_rank - source.rank) + source.shape, layer.output
    yield Reshape(ReshapeDescriptor(padded), [source], [layer.input], layer.name)
    yield from channels_last(layer)
    yield Reshape(ReshapeDescriptor(source.shape), [result], [declared], layer.name)


def layout_note(layer: AnyLayer) -> str:
    """For an error, because channels-first is Arm NN's default and is easily left in place by mistake."""
    layout = getattr(layer.descriptor, "m_DataLayout", None)
    return "".join(f" (m_DataLayout is {first.name})" for first in _CHANNELS_LAST if first == layout)


def _reordered(value: Value, order: tuple[int, ...]) -> Value:
    moved = value.like(UNKNOWN_SHAPE)
    if (old := value.quantization) and not old.per_tensor:
        moved.quantization = Quantization(old.scales, old.zero_points, order.index(old.axis))
    return moved
