"""Layers that put other elements around, or between, those of a tensor."""

from __future__ import annotations

from collections.abc import Sequence
from enum import IntEnum

import numpy as np

from armpy._kernels.sizes import is_fixed, maximum
from armpy.errors import LayerValidationException
from armpy.layers.base import Movement, require
from armpy.layers.descriptor import Descriptor
from armpy.layers.operands import require_same_type
from armpy.layers.regions import Moves, integers, margins, region, stored_scalar, view
from armpy.value import Array, Shape, Value


class PaddingMode(IntEnum):
    Constant = 0
    Reflect = 1
    Symmetric = 2


class PadDescriptor(Descriptor):
    m_PadList: Sequence[Sequence[int]] = []
    m_PadValue: float = 0.0
    """A stored value, as in Arm NN: to pad a quantized tensor with real zeros, give its zero point."""
    m_PaddingMode: PaddingMode = PaddingMode.Constant
    m_ValueFromInput: bool = False
    """Whether a second input, of one element, replaces `m_PadValue`."""


class Pad(Movement[PadDescriptor]):
    """Reflect mirrors about the edge element, and Symmetric repeats it."""

    @classmethod
    def slot_counts(cls, descriptor: PadDescriptor) -> tuple[int, int]:
        return 1 + descriptor.m_ValueFromInput, 1

    def infer(self) -> list[Shape]:
        mode = PaddingMode(self.descriptor.m_PaddingMode)
        axes = list(zip(self.input.shape, margins(self.descriptor.m_PadList, self.input.rank, "padding"), strict=True))
        if self.descriptor.m_ValueFromInput:
            _require_filler(self.input, self.optional_input(1))
        else:
            stored_scalar(self.descriptor.m_PadValue, self.output.dtype)  # It refuses what the type cannot hold.
        if mode is not PaddingMode.Constant:
            for size, pair in axes:
                if maximum(*pair) > maximum(size - (mode is PaddingMode.Reflect), 0):
                    raise LayerValidationException(f"an axis of size {size} is too short for {mode.name} by {pair}")
        return [tuple(size + sum(pair) for size, pair in axes)]

    def moves(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> Moves:
        d, shape = self.descriptor, self.input.shape
        padded = outputs[0].reshape(self.infer()[0])
        origin = [before for before, _ in d.m_PadList]
        yield region(padded, origin, shape), inputs[0]
        filler = inputs[1].reshape(()) if d.m_ValueFromInput else stored_scalar(d.m_PadValue, self.output.dtype)
        skipped = int(d.m_PaddingMode == PaddingMode.Reflect)
        # From the last axis outwards, so that each border mirrors rows that are already padded.
        for axis in reversed(range(len(shape))):
            (before, after), end = d.m_PadList[axis], origin[axis] + shape[axis]
            rows, lead = region(padded, origin[:axis], shape[:axis]), (slice(None),) * axis
            for start, amount, mirrored in ((0, before, before + skipped), (end, after, end - skipped - after)):
                if is_fixed(amount) and not amount:
                    continue
                if d.m_PaddingMode == PaddingMode.Constant:
                    yield rows[(*lead, slice(start, start + amount))], filler
                else:
                    source = np.flip(rows[(*lead, slice(mirrored, mirrored + amount))], axis)
                    yield rows[(*lead, slice(start, start + amount))], source


def _require_filler(padded: Value, filler: Value) -> None:
    require_same_type(padded, filler)
    require(filler.size == 1, "the padding value must be one element")


class DilateDescriptor(Descriptor):
    m_Dilations: Sequence[int] = []


class Dilate(Movement[DilateDescriptor]):
    """Spread the elements `m_Dilations` apart, with the second input's one element between them."""

    required_inputs = 2

    def infer(self) -> list[Shape]:
        steps = integers(self.descriptor.m_Dilations, "the dilations")
        if len(steps) != self.input.rank or min(steps, default=1) < 1:
            raise LayerValidationException(f"it needs a dilation, 1 or more, for each axis, not {list(steps)}")
        _require_filler(*self.inputs)
        return [tuple(maximum((size - 1) * step + 1, 0) for size, step in zip(self.input.shape, steps, strict=True))]

    def moves(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> Moves:
        steps, filler = self.descriptor.m_Dilations, inputs[1].reshape(())
        kept = [slice(None, None, step) for step in steps]
        has_long_runs = len(steps) and is_fixed(steps, self.input.shape[-1]) and steps[-1] == 1 < self.input.shape[-1]
        if has_long_runs and max(steps) <= 2:  # each axis has one kind of gap
            for axis in (axis for axis, step in enumerate(steps) if step == 2):
                yield view(outputs[0], [*kept[:axis], slice(1, None, 2)]), filler
        else:
            yield outputs[0], filler
        yield view(outputs[0], kept), inputs[0]
