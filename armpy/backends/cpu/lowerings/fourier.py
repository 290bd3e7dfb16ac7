"""The Fourier transform of real matrices: along the rows, and then down the columns."""

from __future__ import annotations

import math

import numpy as np

from armpy.backends.cpu.lowering import Lowered, lowers, need
from armpy.backends.cpu.step import Operand, Step
from armpy.backends.cpu.table import Builder
from armpy.layers.signal import Rfft2d
from armpy.value import Array, divide_up

_LONGEST = 1 << 16  # scratch holds two vectors for each point


def _roots_of_unity(length: int) -> Array:
    """Quarter turns are exact, so that bins which cancel come out as zero."""
    roots = np.exp(-2j * np.pi / length * np.arange(length)).view(np.float64)
    return np.where(np.abs(roots) < 1e-15, 0, roots)


def _bit_reversal(length: int) -> Array:
    return np.arange(length, dtype=np.int32).reshape((2,) * (length.bit_length() - 1)).T.ravel()


def _cost(builder: Builder, units: int, points: int) -> tuple[int, int, int]:
    """A step's units, work and scratch."""
    return units, units * points * (4 * points.bit_length() + 24), 2 * (points + 1) * builder.variant.vector_bytes


@lowers(Rfft2d)
def lower_fourier(layer: Rfft2d) -> Lowered:
    height, width, source, target = layer.descriptor.m_Height, layer.descriptor.m_Width, layer.input, layer.output
    need(height.bit_count() == width.bit_count() == 1, "the lengths must be powers of two")
    need(max(height, width) <= _LONGEST, f"a length is above {_LONGEST}")
    bins, only_rows = target.shape[-1], height == source.shape[-2] == 1
    rows = target if only_rows else target.like((*source.shape[:-1], bins))
    remainders = rows.like()

    def emit_rows(builder: Builder) -> None:
        lines, points = rows.size // bins, max(width // 2, 1)
        kernel = builder.variant.fourier.rows({"lines": lines, "length": width, "held": source.shape[-1], "kept": bins})
        tensors = [builder.place(rows), builder.operand(source), None if only_rows else builder.place(remainders)]
        operands: list[Operand] = [*tensors, _roots_of_unity(width), _bit_reversal(points)]
        units = divide_up(lines, builder.variant.lanes // 2)
        builder.add(Step("fourier", kernel, operands, *_cost(builder, units, points)))

    def emit_columns(builder: Builder) -> None:
        parameters = {"lines": bins, "length": height, "held": source.shape[-2], "kept": height}
        tensors = map(builder.place, (target, rows, remainders))
        operands: list[Operand] = [*tensors, _roots_of_unity(height), _bit_reversal(height)]
        units = math.prod(target.shape[:-2]) * divide_up(bins, builder.variant.lanes // 2)
        kernel = builder.variant.fourier.columns(parameters)
        builder.add(Step("fourier", kernel, operands, *_cost(builder, units, height)))

    return [emit_rows] if only_rows else [emit_rows, emit_columns]
