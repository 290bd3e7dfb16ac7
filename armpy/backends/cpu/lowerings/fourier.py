"""The Fourier transform of real matrices: along the rows, and then down the columns."""

from __future__ import annotations

import functools
import math

import numpy as np

from armpy.backends.cpu.lowering import Lowered, lowers, need
from armpy.backends.cpu.step import Step
from armpy.backends.cpu.table import Builder
from armpy.layers.signal import Rfft2d
from armpy.value import Value, divide_up

_LONGEST = 1 << 16  # scratch holds two vectors for each point


def _emit(builder: Builder, source: Value, target: Value, axis: int, length: int) -> None:
    variant, bits, numbers = builder.variant, length.bit_length() - 1, np.arange(length, dtype=np.int32)
    reversal = sum(((numbers >> bit & 1) << (bits - 1 - bit) for bit in range(bits)), 0 * numbers)
    roots = np.exp(-2j * np.pi / length * numbers).astype(np.complex64)
    lines = target.size // target.shape[axis]
    parameters = {"lines": lines, "inner": math.prod(target.shape[axis:][1:]), "length": length}
    parameters.update(held=source.shape[axis], kept=target.shape[axis], real_source=source.dtype == np.float32)
    operands, units = [builder.place(target), builder.operand(source), roots, reversal], divide_up(lines, variant.lanes)
    work, scratch = length * (8 * bits * units + 6 * lines), 2 * length * variant.vector_bytes
    builder.add(Step("fourier", variant.fourier.transform(parameters), operands, units, work, scratch))


@lowers(Rfft2d)
def lower_fourier(layer: Rfft2d) -> Lowered:
    height, width, source, target = layer.descriptor.m_Height, layer.descriptor.m_Width, layer.input, layer.output
    need(height.bit_count() == width.bit_count() == 1, "the lengths must be powers of two")
    need(max(height, width) <= _LONGEST, f"a length is above {_LONGEST}")
    rows = target if height == source.shape[-2] == 1 else target.like((*source.shape[:-1], target.shape[-1]))
    passes = [functools.partial(_emit, source=source, target=rows, axis=-1, length=width)]
    if rows is not target:
        passes.append(functools.partial(_emit, source=rows, target=target, axis=-2, length=height))
    return passes
