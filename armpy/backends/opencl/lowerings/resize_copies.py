"""Resizing as GpuAcc's broadcasts and gathers, and the table of samples for its bilinear kernel."""

from __future__ import annotations

import numpy as np

from armpy.layers.gather import Gather, GatherDescriptor
from armpy.layers.resize import Resize, Samples
from armpy.layers.shape import BroadcastTo, BroadcastToDescriptor, Reshape, ReshapeDescriptor
from armpy.network.graph import AnyLayer
from armpy.value import Array, Value

_LONG_PIXEL_BYTES = 256  # from which a pixel copies about as fast as a row


def resize_as_copies(layer: Resize) -> list[AnyLayer] | None:
    source, target = layer.input, layer.output
    if source.quantization == target.quantization and source.shape[1:3] == (1, 1):
        return [BroadcastTo(BroadcastToDescriptor(target.shape), [source], [target], layer.name)]
    if layer.only_copies:
        (batch, height, width, channels), (rows, columns) = source.shape, (each.lower for each in layer.samples)
        if len(rows) <= height or len(columns) == 1 or channels * source.dtype.itemsize >= _LONG_PIXEL_BYTES:
            flat = source.like((batch, height * width, channels))
            pixels = Value.constant(np.add.outer(rows * width, columns))
            return [
                Reshape(ReshapeDescriptor(flat.shape), [source], [flat], layer.name),
                Gather(GatherDescriptor(1), [flat, pixels], [target], layer.name),
            ]
        widened = source.like((batch, height, *target.shape[2:]))
        return [
            Gather(GatherDescriptor(2), [source, Value.constant(columns)], [widened], layer.name),
            Gather(GatherDescriptor(1), [widened, Value.constant(rows)], [target], layer.name),
        ]
    return None


def sample_table(samples: Samples) -> Array:
    return np.stack([samples.lower, samples.upper, samples.weight.view(np.int32)], 1)
