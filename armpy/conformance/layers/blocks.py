"""Layers that trade blocks of space for batches or channels."""

from typing import Any

import armpy as ann
from armpy.conformance.calls import ARMNN_TYPES, Call, Rng, sample
from armpy.conformance.layers.shape import Exact, built, copies

_LAYOUTS = ["NHWC", "NCHW"]


def _call(method: str, descriptor: Any, layout: str, x: ann.ConstTensor, y: ann.ConstTensor) -> Call:
    """Both tensors are given channels-last."""

    def laid_out(t: ann.ConstTensor) -> ann.ConstTensor:
        batch, *space, channels = t.GetShape()
        return t if layout == "NHWC" else built(t, (batch, channels, *space), lambda n, c, *at: t.array[(n, *at, c)])

    descriptor.m_DataLayout = ann.DataLayout[layout]
    return Exact(method, descriptor, inputs=[laid_out(x)], expected=[laid_out(y)])


@copies(type=ARMNN_TYPES, layout=_LAYOUTS)
def space_to_batch(rng: Rng, type: str, layout: str) -> Call:
    x = sample(rng, (2, 3, 4, 5), type)

    def element(n: int, h: int, w: int, c: int) -> Any:
        row, column = h * 2 + n // 2 // 3 - 1, w * 3 + n // 2 % 3
        return x.array[n % 2, row, column, c] if row >= 0 and column < 4 else x.info.GetQuantizationOffset()

    descriptor = ann.SpaceToBatchNdDescriptor([2, 3], [(1, 0), (0, 2)])
    return _call("AddSpaceToBatchNdLayer", descriptor, layout, x, built(x, (12, 2, 2, 5), element))


@copies(type=ARMNN_TYPES, layout=_LAYOUTS)
def batch_to_space(rng: Rng, type: str, layout: str) -> Call:
    x = sample(rng, (12, 2, 3, 4), type)
    y = built(x, (2, 3, 6, 4), lambda n, h, w, c: x.array[(h % 2 * 3 + (w + 2) % 3) * 2 + n, h // 2, (w + 2) // 3, c])
    return _call("AddBatchToSpaceNdLayer", ann.BatchToSpaceNdDescriptor([2, 3], [(0, 1), (2, 1)]), layout, x, y)


@copies(layout=_LAYOUTS, to_batch=[False, True])
def batches_of_one_spatial_axis(rng: Rng, layout: str, to_batch: bool) -> Call:
    space = sample(rng, (1, 6, 4))
    batches = built(space, (2, 3, 4), lambda n, w, c: space.array[0, 2 * w + n, c])
    if to_batch:
        return _call("AddSpaceToBatchNdLayer", ann.SpaceToBatchNdDescriptor([2], [(0, 0)]), layout, space, batches)
    return _call("AddBatchToSpaceNdLayer", ann.BatchToSpaceNdDescriptor([2], [(0, 0)]), layout, batches, space)


@copies(type=ARMNN_TYPES, layout=_LAYOUTS, to_depth=[False, True])
def between_space_and_depth(rng: Rng, type: str, layout: str, to_depth: bool) -> Call:
    deep = sample(rng, (2, 2, 3, 12), type)
    spatial = built(deep, (2, 4, 6, 3), lambda n, h, w, c: deep.array[n, h // 2, w // 2, (h % 2 * 2 + w % 2) * 3 + c])
    if to_depth:
        return _call("AddSpaceToDepthLayer", ann.SpaceToDepthDescriptor(2), layout, spatial, deep)
    return _call("AddDepthToSpaceLayer", ann.DepthToSpaceDescriptor(2), layout, deep, spatial)


@copies(type=ARMNN_TYPES, axis=[1, 3])
def channel_shuffle(rng: Rng, type: str, axis: int) -> Call:
    x, dealt = sample(rng, (2, 6, 2, 6), type), [0, 3, 1, 4, 2, 5]
    y = built(x, (2, 6, 2, 6), lambda *i: x.array[(*i[:axis], dealt[i[axis]], *i[axis + 1 :])])
    return Exact("AddChannelShuffleLayer", ann.ChannelShuffleDescriptor(2, axis), inputs=[x], expected=[y])
