"""Kernels that copy elements."""

from .common import Counts, Resampling, Strides, Walk
from .fields import DERIVED, Count, Kernel, Source, Struct, Table, Target


class Copy(Kernel, module="movement"):
    """A unit is an element. Strides may be zero or negative."""

    target: Target
    source: Source
    walk: Walk
    element_bytes: Count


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


class GatherNearest(Indexing, Kernel, module="movement"):
    """Whose table is images, and whose picks are the nearest pixels."""

    indices: Table = DERIVED
    resampling: Resampling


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
