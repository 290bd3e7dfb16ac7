"""Convolve an image's global features once, not at every pixel.

Segmentation heads and point-cloud networks stretch a pooled pixel over the image, join it to the other channels, and
mix them pointwise.
"""

from __future__ import annotations

import numpy as np

from armpy.constants import interned
from armpy.layers.convolution import Convolution2d
from armpy.layers.elementwise import Addition, ElementwiseBinaryDescriptor
from armpy.layers.joining import Concat, CreateDescriptorForConcatenation
from armpy.layers.permutation import Transpose
from armpy.layers.resize import Resize
from armpy.layers.shape import BroadcastTo, Reshape, Tile
from armpy.network.graph import AnyLayer
from armpy.rewrites.driver import Replacement, Uses, rule
from armpy.rewrites.links import reshaped
from armpy.value import Value


@rule(Convolution2d)
def global_features_apart(layer: Convolution2d, uses: Uses) -> Replacement:
    reshape, weights, target = uses.private_maker(layer.input, Reshape), layer.weights, layer.output
    joined = uses.private_maker(reshape.input if reshape else layer.input, Concat)  # a sequence has no axis of rows
    if joined is None or len(joined.inputs) < 2 or not weights.is_constant:
        return None
    pointwise = weights.shape[1:] == (1, 1, layer.input.shape[3]) and not any(layer.window.before + layer.window.after)
    if not (pointwise and layer.input.shape[:3] == target.shape[:3] and weights.dtype == target.dtype == np.float32):
        return None
    found = next(((value, pixel) for value in joined.inputs if (pixel := _pixel_behind(value, uses))), None)
    *pixels, channels = joined.output.shape
    if found is None or (pixels[0], channels) != (target.shape[0], weights.shape[3]):
        return None
    if any(value.shape[:-1] != tuple(pixels) for value in joined.inputs):
        return None
    parts = list(zip(joined.inputs, (origin[-1] for origin in joined.descriptor.m_ViewOrigins), strict=True))
    stretched = parts.pop(joined.inputs.index(found[0]))
    layers: list[AnyLayer] = []
    local = parts[0][0]
    if len(parts) > 1:
        sources = [value for value, _ in parts]
        local = local.like((*pixels, sum(value.shape[-1] for value in sources)))
        descriptor = CreateDescriptorForConcatenation([value.shape for value in sources], len(pixels))
        layers.append(Concat(descriptor, sources, [local], joined.name))
    once, each = target.like((target.shape[0], 1, 1, target.shape[3])), target.like()
    pixel = reshaped(found[1], (target.shape[0], 1, 1, found[0].shape[-1]), layers, layer.name)
    local = reshaped(local, (*target.shape[:3], local.shape[-1]), layers, layer.name)
    global_inputs = [pixel, _columns(weights, [stretched]), *layer.inputs[2:]]
    local_inputs = [local, _columns(weights, parts)]
    return [
        *layers,
        Convolution2d(layer.descriptor, global_inputs, [once], layer.name),
        Convolution2d(layer.descriptor.replace(m_BiasEnabled=False), local_inputs, [each], layer.name),
        Addition(ElementwiseBinaryDescriptor(), [each, once], [target], layer.name),
    ]


def _pixel_behind(value: Value, uses: Uses) -> Value | None:
    """What holds the one pixel of each image that the value repeats, with the images first."""
    transpose = uses.maker(value, Transpose)
    order = transpose.order if transpose else tuple(range(value.rank))
    stretch: AnyLayer | None = uses.maker(transpose.input if transpose else value, (Resize, Tile, BroadcastTo))
    if stretch is None or not 2 < value.rank == stretch.input.rank or order[0]:
        return None
    is_pixel = [stretch.input.shape[axis] for axis in order] == [
        value.shape[0],
        *[1] * (value.rank - 2),
        value.shape[-1],
    ]
    return stretch.input if is_pixel else None


def _columns(weights: Value, parts: list[tuple[Value, int]]) -> Value:
    """The weights for these tensors, each of which comes with its first channel."""
    assert weights.stored is not None
    taken = np.concatenate([weights.stored[..., start : start + value.shape[-1]] for value, start in parts], 3)
    return weights.like(taken.shape, interned(taken))
