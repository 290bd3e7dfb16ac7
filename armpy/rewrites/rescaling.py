"""Arm NN's reference copies some layers' real values, and not their stored ones. Put Quantize layers around those."""

from __future__ import annotations

from collections.abc import Iterator

from armpy.layers.blocks import BatchToSpaceNd, ChannelShuffle, SpaceToBatchNd, SpaceToDepth
from armpy.layers.conversion import Quantize
from armpy.layers.descriptor import Descriptor
from armpy.layers.gather import Gather, GatherNd
from armpy.layers.joining import Splitter, Stack
from armpy.layers.padding import Pad
from armpy.layers.shape import BroadcastTo, Tile
from armpy.layers.slicing import ReverseV2
from armpy.network.graph import AnyLayer
from armpy.value import UNKNOWN_SHAPE, UNKNOWN_TYPE, Value

_RESCALE_INPUTS = {Stack, Pad}
_RESCALE_OUTPUTS = {
    *(BatchToSpaceNd, SpaceToBatchNd, SpaceToDepth, ChannelShuffle),
    *(BroadcastTo, Tile, ReverseV2, Splitter, Gather, GatherNd),
}


def rescaled(layer: AnyLayer) -> Iterator[AnyLayer]:
    """Yield the layer, and a Quantize for each tensor whose scale differs. Each must be inferred before the next."""
    after = []
    if type(layer) in _RESCALE_INPUTS and layer.inputs and layer.outputs:
        wanted = layer.input if layer.output.dtype == UNKNOWN_TYPE else layer.output
        for index, source in enumerate(layer.inputs):
            if _differ(source, wanted):
                layer.inputs[index] = wanted.like(UNKNOWN_SHAPE)
                yield Quantize(Descriptor(), [source], [layer.inputs[index]], layer.name)
    elif type(layer) in _RESCALE_OUTPUTS and layer.inputs:
        for index, output in enumerate(layer.outputs):
            if _differ(layer.input, output):
                layer.outputs[index] = layer.input.like(UNKNOWN_SHAPE)
                after.append(Quantize(Descriptor(), [layer.outputs[index]], [output], layer.name))
    yield layer
    yield from after


def _differ(first: Value, second: Value) -> bool:
    a, b = first.quantization, second.quantization
    return bool(a and b and a.per_tensor and b.per_tensor and a != b and first.dtype == second.dtype)
