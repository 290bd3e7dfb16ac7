"""Copies that each fill a run of the same lines, as in a Concat or a Pad along channels, in one pass."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from armpy._kernels.signatures.common import Rows
from armpy._kernels.signatures.movement import MOST_RUNS, Join, JoinedRun
from armpy._kernels.sizes import example, holds, is_fixed, same
from armpy.backends.compiler.strided import StridedCopy, dense_strides
from armpy.backends.cpu.builder import Builder
from armpy.backends.cpu.formats import walk
from armpy.backends.cpu.geometry import aligned_rows
from armpy.value import Shape, Value

_LONG_RUN = 1 << 13  # bytes, from which a copy of its own is as good, and threads can share it
_LONGEST_FILL = 1024  # bytes, which are kept as a constant


class _Part(NamedTuple):
    """A copy, as a run of each of the target's lines."""

    move: StridedCopy
    lines: Shape
    strides: Shape
    source: Value
    run: JoinedRun

    def goes_with(self, other: _Part) -> bool:
        one_target = self.move.target.value is other.move.target.value
        return one_target and bool(same(self.lines + self.strides, other.lines + other.strides))


def _as_part(move: StridedCopy) -> _Part | None:
    """If the source's runs are evenly spaced, or it is a short fill."""
    extents, (target, place, to), (source, offset, origin) = move
    itemsize = target.dtype.itemsize
    if not extents:
        return None
    if same(to[-1:], (itemsize,)):
        size, step, extents, to, origin = extents[-1] * itemsize, origin[-1], extents[:-1], to[:-1], origin[:-1]
    else:
        size, step = itemsize, itemsize
    if not extents or example(size) >= _LONG_RUN or not same(origin, dense_strides(extents, origin[-1])):
        return None
    if not holds(step == itemsize):
        if not (source.is_constant and source.size == 1 and is_fixed(size) and size <= _LONGEST_FILL):
            return None
        source = Value.constant(np.full(int(size) // itemsize, source.data.ravel()[0]))
    return _Part(move, extents, to, source, JoinedRun(place=place, size=size, offset=offset, pitch=origin[-1]))


def _rows(builder: Builder, parts: Sequence[_Part]) -> Rows | None:
    """With the source that the step before made, if lines are the last axis of both it and the target."""
    target, lines = parts[0].move.target.value, math.prod(parts[0].lines)
    whole = holds(sum(part.run.size for part in parts) * lines == target.nbytes)
    if not (whole and len(parts[0].lines) == 1 and target.rank > 1 and holds(target.size == lines * target.shape[-1])):
        return None
    latest = builder.steps[-1].operands[0] if builder.steps else None
    source = next((p.source for p in parts if not p.source.is_constant and builder.place(p.source) is latest), None)
    fed = [
        number
        for number, part in enumerate(parts, 1)
        if part.source is source and holds(part.run.pitch * lines == source.nbytes)
    ]
    return aligned_rows(target, source or target, sum(1 << number for number in fed))


def emit_joins(builder: Builder, moves: Sequence[StridedCopy]) -> list[StridedCopy]:
    """Of moves that write each element once. Returns those that are left."""
    if len(moves) < 2 or any(move.source.value is move.target.value for move in moves):  # a mirror has an order
        return list(moves)
    groups: list[list[_Part]] = []
    left = []
    for move in moves:
        if not (part := _as_part(move)):
            left.append(move)
        elif groups and len(groups[-1]) < MOST_RUNS and groups[-1][0].goes_with(part):
            groups[-1].append(part)
        else:
            groups.append([part])
    for parts in groups:
        if len(parts) == 1:
            left.append(parts[0].move)
            continue
        sources: dict[str, Any] = {f"source_{number}": part.source for number, part in enumerate(parts, 1)}
        kernel = Join(
            target=parts[0].move.target.value,
            **sources,
            walk=walk(parts[0].lines, [parts[0].strides]),
            run_count=len(parts),
            runs=[part.run for part in parts],
        )
        builder.add("join", kernel, rows=_rows(builder, parts))
    return left
