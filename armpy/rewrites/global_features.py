"""Convolve an image's global features once, not at every pixel.

Segmentation heads stretch a pooled pixel over the image, join it to the other channels, and mix them pointwise.
"""

from __future__ import annotations

import numpy as np

from armpy.constants import interned
from armpy.layers.convolution import Convolution2d
from armpy.layers.elementwise import Addition, ElementwiseBinaryDescriptor
from armpy.layers.joining import Concat
from armpy.layers.resize import Resize
from armpy.rewrites.driver import Replacement, Uses, rule
from armpy.value import Value


@rule(Convolution2d)
def global_features_apart(layer: Convolution2d, uses: Uses) -> Replacement:
    joined, weights, target = uses.private_maker(layer.input, Concat), layer.weights, layer.output
    if joined is None or len(joined.inputs) != 2 or not weights.is_constant:
        return None
    pointwise = weights.shape[1:] == (1, 1, layer.input.shape[3]) and not any(layer.window.before + layer.window.after)
    if not (pointwise and layer.input.shape[:3] == target.shape[:3] and weights.dtype == target.dtype == np.float32):
        return None
    starts = [origin[3] for origin in joined.descriptor.m_ViewOrigins]
    for index, (stretched, local) in enumerate((joined.inputs, joined.inputs[::-1])):
        resize = uses.maker(stretched, Resize)
        if resize is None or resize.input.shape[1:3] != (1, 1) or stretched.shape[:3] != target.shape[:3]:
            continue
        once, each = target.like((target.shape[0], 1, 1, target.shape[3])), target.like()
        global_inputs = [resize.input, _columns(weights, starts[index], stretched), *layer.inputs[2:]]
        local_inputs = [local, _columns(weights, starts[1 - index], local)]
        return [
            Convolution2d(layer.descriptor, global_inputs, [once], layer.name),
            Convolution2d(layer.descriptor.replace(m_BiasEnabled=False), local_inputs, [each], layer.name),
            Addition(ElementwiseBinaryDescriptor(), [each, once], [target], layer.name),
        ]
    return None


def _columns(weights: Value, start: int, source: Value) -> Value:
    assert weights.stored is not None
    part = weights.stored[..., start : start + source.shape[3]]
    return weights.like(part.shape, interned(np.ascontiguousarray(part)))
