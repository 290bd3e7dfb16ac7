"""Layers that move real values, between tensors whose scales differ."""

import numpy as np

import armpy as ann
from armpy.conformance.calls import Call, Rng, encoded, fitted, layer_case, real, sample, tensor

_TYPES = ["uint8", "int8", "int16"]


@layer_case(type=_TYPES, accelerated=True)
def stack(rng: Rng, type: str) -> Call:
    parts = [sample(rng, (9,), type, -3, 1), sample(rng, (9,), type, 0, 5)]
    whole = fitted([real(part) for part in parts], type)
    return Call("AddStackLayer", ann.StackDescriptor(0, 2), inputs=parts, expected=[whole])


@layer_case(type=_TYPES, accelerated=True)
def splitter(rng: Rng, type: str) -> Call:
    x = sample(rng, (18,), type)
    parts = [encoded(real(x)[:9], x), encoded(real(x)[9:], sample(rng, (9,), type, -3, 9))]
    return Call("AddSplitterLayer", ann.CreateDescriptorForSplit((18,), 2, 0), inputs=[x], expected=parts)


@layer_case(type=_TYPES, accelerated=True)
def pad(rng: Rng, type: str) -> Call:
    x = sample(rng, (9,), type)
    y = encoded([0, *real(x)], sample(rng, (9,), type, -3, 9))
    return Call("AddPadLayer", ann.PadDescriptor([(1, 0)], y.info.GetQuantizationOffset()), inputs=[x], expected=[y])


@layer_case(type=_TYPES, accelerated=True)
def gather(rng: Rng, type: str) -> Call:
    x = sample(rng, (9,), type)
    y = fitted([real(x)[7], real(x)[2]], type)
    return Call("AddGatherLayer", ann.GatherDescriptor(), inputs=[x, tensor([7, 2])], expected=[y])


@layer_case(type=_TYPES, accelerated=True)
def channels_first_space_to_batch(rng: Rng, type: str) -> Call:
    x = sample(rng, (1, 3, 1), type)
    y = encoded([np.zeros((3, 1)), real(x)[0]], sample(rng, (9,), type, -3, 9))
    return Call("AddSpaceToBatchNdLayer", ann.SpaceToBatchNdDescriptor([2], [(1, 0)]), inputs=[x], expected=[y])
