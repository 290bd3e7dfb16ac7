"""A flat index as a list of factors, outermost first. A Reshape leaves them as they are."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TypeAlias

from armpy.value import Shape

Factor: TypeAlias = tuple[int, int]
"""A size above 1, and a label."""
Runs: TypeAlias = tuple[Factor, ...]
"""Factors whose neighbours have other labels."""


def runs_of(factors: Iterable[Factor]) -> Runs:
    runs: list[Factor] = []
    for size, label in factors:
        if runs and runs[-1][1] == label:
            runs[-1] = runs[-1][0] * size, label
        elif size != 1:
            runs.append((size, label))
    return tuple(runs)


def by_axis(factors: Sequence[Factor], shape: Shape) -> list[list[Factor]] | None:
    """The factors of each axis, split where they span several. None if they do not divide so. No size is 0."""
    pending = list(factors[::-1])
    axes: list[list[Factor]] = []
    for extent in shape:
        axes.append([])
        while extent != 1:
            size, label = pending.pop()
            if size > extent:
                if size % extent:
                    return None
                pending.append((size // extent, label))
                size = extent
            elif extent % size:
                return None
            axes[-1].append((size, label))
            extent = 1 if size is extent else extent // size
    return axes


def block_runs(shape: Shape, block: Sequence[int]) -> Runs:
    """For a tensor cut into blocks: the label is true for factors that lead to another block."""
    pairs = zip(shape, block, strict=True)
    return runs_of(factor for size, part in pairs for factor in ((size // part, True), (part, False)) if factor[0] != 1)
