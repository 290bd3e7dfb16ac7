"""Layers that join tensors into one, or split one into several."""

import numpy as np

import armpy as ann
from armpy.conformance.calls import Call, Rng, fitted, real, sample
from armpy.conformance.layers.shape import TYPES, Exact, built, copies

# The origins and sizes of boxes that cover a 4 by 5 matrix, and that follow each other along neither axis.
_QUILT = [((2, 0), (2, 3)), ((0, 0), (2, 2)), ((0, 2), (2, 3)), ((2, 3), (2, 2))]


def _box(whole: ann.ConstTensor, origin: tuple[int, ...], size: tuple[int, ...]) -> ann.ConstTensor:
    return built(whole, size, lambda *index: whole.array[tuple(np.add(origin, index))])


@copies(type=TYPES, axis=[0, 1, 2])
def concat_along_an_axis(rng: Rng, type: str, axis: int) -> Call:
    whole, step = sample(rng, (3, 3, 3), type, -50, 50), np.eye(3, dtype=int)[axis]
    parts = [_box(whole, (0, 0, 0), tuple(3 - step)), _box(whole, tuple(2 * step), tuple(3 - 2 * step))]
    descriptor = ann.CreateDescriptorForConcatenation([part.GetShape() for part in parts], axis)
    return Exact("AddConcatLayer", descriptor, inputs=parts, expected=[whole])


@copies()
def concat_at_any_origins(rng: Rng) -> Call:
    whole, descriptor = sample(rng, (4, 5)), ann.ConcatDescriptor(len(_QUILT), 2)
    for view, axis in np.ndindex(len(_QUILT), 2):
        descriptor.SetViewOriginCoord(view, axis, _QUILT[view][0][axis])
    return Exact("AddConcatLayer", descriptor, inputs=[_box(whole, *box) for box in _QUILT], expected=[whole])


@copies(type=["uint8", "int8", "int16"])
def concat_rescales(rng: Rng, type: str) -> Call:
    parts = [sample(rng, (2, 9), type, -3, 1), sample(rng, (1, 9), type, 0, 5)]
    whole = fitted([row for part in parts for row in real(part)], type)
    return Call(
        "AddConcatLayer", ann.CreateDescriptorForConcatenation([(2, 9), (1, 9)], 0), inputs=parts, expected=[whole]
    )


@copies(type=TYPES)
def splitter_views_may_overlap_and_skip(rng: Rng, type: str) -> Call:
    boxes = [*_QUILT[:2], ((1, 1), (3, 1))]
    whole, descriptor = sample(rng, (4, 5), type, -50, 50), ann.SplitterDescriptor(len(boxes), 2)
    for view, axis in np.ndindex(len(boxes), 2):
        descriptor.SetViewOriginCoord(view, axis, boxes[view][0][axis])
        descriptor.SetViewSize(view, axis, boxes[view][1][axis])
    return Exact("AddSplitterLayer", descriptor, inputs=[whole], expected=[_box(whole, *box) for box in boxes])


@copies(type=TYPES, axis=[0, 1, 2])
def stack(rng: Rng, type: str, axis: int) -> Call:
    whole = sample(rng, (*(2, 4)[:axis], 3, *(2, 4)[axis:]), type, -50, 50)
    parts = [built(whole, (2, 4), lambda *i, n=n: whole.array[(*i[:axis], n, *i[axis:])]) for n in range(3)]
    return Exact("AddStackLayer", ann.StackDescriptor(axis, 3, (2, 4)), inputs=parts, expected=[whole])
