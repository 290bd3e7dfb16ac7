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
from armpy.layers.resize import Resize
from armpy.layers.shape import BroadcastTo, Tile
from armpy.network.graph import AnyLayer
from armpy.rewrites.driver import Replacement, Uses, rule
from armpy.value import Value


@rule(Convolution2d)
def global_features_apart(layer: Convolution2d, uses: Uses) -> Replacement:
    joined, weights, target = uses.private_maker(layer.input, Concat), layer.weights, layer.output
    if joined is None or len(joined.inputs) < 2 or not weights.is_constant:
        return None
    pointwise = weights.shape[1:] == (1, 1, layer.input.shape[3]) and not any(layer.window.before + layer.window.after)
    if not (pointwise and layer.input.shape[:3] == target.shape[:3] and weights.dtype == target.dtype == np.float32):
        return None
    found = next(((value, pixel) for value in joined.inputs if (pixel := _pixel_behind(value, uses))), None)
    if found is None or any(value.shape[:3] != target.shape[:3] for value in joined.inputs):
        return None
    parts = list(zip(joined.inputs, (origin[3] for origin in joined.descriptor.m_ViewOrigins), strict=True))
    stretched = parts.pop(joined.inputs.index(found[0]))
    layers: list[AnyLayer] = []
    local = parts[0][0]
    if len(parts) > 1:
        sources = [value for value, _ in parts]
        local = local.like((*target.shape[:3], sum(value.shape[3] for value in sources)))
        descriptor = CreateDescriptorForConcatenation([value.shape for value in sources], 3)
        layers.append(Concat(descriptor, sources, [local], joined.name))
    once, each = target.like((target.shape[0], 1, 1, target.shape[3])), target.like()
    global_inputs = [found[1], _columns(weights, [stretched]), *layer.inputs[2:]]
    local_inputs = [local, _columns(weights, parts)]
    return [
        *layers,
        Convolution2d(layer.descriptor, global_inputs, [once], layer.name),
        Convolution2d(layer.descriptor.replace(m_BiasEnabled=False), local_inputs, [each], layer.name),
        Addition(ElementwiseBinaryDescriptor(), [each, once], [target], layer.name),
    ]


def _pixel_behind(value: Value, uses: Uses) -> Value | None:
    """The one pixel of each image that the value repeats."""
    stretch: AnyLayer | None = uses.maker(value, (Resize, Tile, BroadcastTo))
    return stretch.input if stretch and stretch.input.shape == (value.shape[0], 1, 1, value.shape[3]) else None


def _columns(weights: Value, parts: list[tuple[Value, int]]) -> Value:
    """The weights for these tensors, each of which comes with its first channel."""
    assert weights.stored is not None
    taken = np.concatenate([weights.stored[..., start : start + value.shape[3]] for value, start in parts], 3)
    return weights.like(taken.shape, interned(taken))
