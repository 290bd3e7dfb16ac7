"""Layers that change, report or fill a shape, and the plain loop that checks every layer which moves data."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

import armpy as ann
from armpy.conformance.calls import ARMNN_TYPES, Call, Rng, encoded, layer_case, sample, tensor

TYPES = (*ARMNN_TYPES, "int32")

copies = partial(layer_case, accelerated=True)
Exact = partial(Call, tolerance="exact")


def built(like: ann.ConstTensor, shape: Sequence[int], element: Callable[..., Any]) -> ann.ConstTensor:
    """A tensor with another's type and quantization, whose stored value at each index is `element(*index)`."""
    stored = np.array([element(*index) for index in np.ndindex(*shape)], like.array.dtype).reshape(shape)
    return tensor(stored, like.info.GetQuantizationScale(), like.info.GetQuantizationOffset())


@copies(type=[*TYPES, "bfloat16", "bool"], target=[(4, 6), (-1, 6)])
def reshape(rng: Rng, type: str, target: tuple[int, int]) -> Call:
    x = sample(rng, (2, 3, 4), type, -50, 50)
    y = built(x, (4, 6), lambda row, column: x.array.flat[row * 6 + column])
    return Exact("AddReshapeLayer", ann.ReshapeDescriptor(target), inputs=[x], expected=[y])


@copies(type=TYPES)
def broadcast_to(rng: Rng, type: str) -> Call:
    x = sample(rng, (3, 1, 2), type, -50, 50)
    y = built(x, (2, 3, 4, 2), lambda a, b, c, d: x.array[b, 0, d])
    return Exact("AddBroadcastToLayer", ann.BroadcastToDescriptor((2, 3, 4, 2)), inputs=[x], expected=[y])


@copies(type=TYPES)
def tile(rng: Rng, type: str) -> Call:
    x = sample(rng, (2, 3, 2), type, -50, 50)
    y = built(x, (4, 3, 6), lambda a, b, c: x.array[a % 2, b, c % 2])
    return Exact("AddTileLayer", ann.TileDescriptor([2, 1, 3]), inputs=[x], expected=[y])


@copies(type=TYPES, constant=[False, True])
def fill_with_a_real_number(rng: Rng, type: str, constant: bool) -> Call:
    y = encoded(np.full((2, 1, 3), 7.0), sample(rng, (4,), type, 8, 20))
    return Exact("AddFillLayer", ann.FillDescriptor(7.0), inputs=[tensor([2, 1, 3], constant=constant)], expected=[y])


@copies(type=TYPES)
def shape(rng: Rng, type: str) -> Call:
    return Call("AddShapeLayer", inputs=[sample(rng, (3, 1, 4), type)], expected=[tensor([3, 1, 4])])


@copies(type=TYPES, output=[3, [3]])
def rank(rng: Rng, type: str, output: Any) -> Call:
    return Call("AddRankLayer", inputs=[sample(rng, (2, 1, 4), type)], expected=[tensor(output)])
