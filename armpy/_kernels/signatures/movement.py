"""Kernels that copy elements."""

from collections.abc import Sequence
from typing import Annotated

from .common import Counts, Resampling, Strides, Walk
from .fields import DERIVED, Count, Kernel, Offset, Source, Struct, Table, Target


class Copy(Kernel, module="movement"):
    """A unit is an element. Strides may be zero or negative."""

    target: Target
    source: Source
    walk: Walk
    element_bytes: Count


MOST_RUNS = 6


class JoinedRun(Struct):
    """One source's part of each line, in bytes. Line n starts `offset + n * pitch` into the source."""

    place: Offset  # in the target's line
    size: Count
    offset: Offset
    pitch: Offset


class Join(Kernel, module="movement"):
    """Makes each line of the target from runs, so that the target is passed over once. A unit is a line."""

    target: Target
    source_1: Source
    source_2: Source = None
    source_3: Source = None
    source_4: Source = None
    source_5: Source = None
    source_6: Source = None
    walk: Walk  # over the target's lines
    run_count: int
    runs: Annotated[Sequence[JoinedRun], MOST_RUNS]
    block: Count = DERIVED  # of lines, which stay in L1 until they are whole


class Indexing(Struct):
    """The table is [batches, outer, *bounds, slice] and the indices are [batches, picks, depth].

    Its kernels object to an index out of range.
    """

    target: Target = None
    source: Source = None
    indices: Source
    batches: Count = 1
    outer: Count = 1
    picks: Count
    depth: Count
    bounds: Counts
    slice_bytes: Count
    index_bytes: int


class Gather(Indexing, Kernel, module="movement"):
    """From the table. A unit is a slice."""


class ResizeNearest(Kernel, module="movement"):
    """A unit is an output pixel."""

    target: Target
    source: Source
    picks: Table = DERIVED  # the source's column for each of the target's, and then the same for rows
    resampling: Resampling
    images: Count
    pixel_bytes: Count


class Blend(Kernel, module="blends"):
    """The table is [batches, outer, bound, inner] floats. Int32 indices and weights are [batches, picks, taps].

    A unit is the weighted sum of one pick's slices. A tap counts only with an index in range and a weight other than 0.
    """

    target: Target
    source: Source
    indices: Source
    weights: Source = None
    batches: Count
    outer: Count
    bound: Count
    inner: Count
    picks: Count
    taps: Count


class Update(Kernel, module="scalars", vector=False):
    """Copies to a place that is computed. A unit is a byte of the source."""

    target: Target
    source: Source
    start: Source
    walk: Walk  # whose last axis is the source's bytes
    rank: Count
    index_bytes: int
    latest: Counts  # for each axis of the target: the highest start, and the stride
    strides: Strides
