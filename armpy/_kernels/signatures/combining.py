"""Kernels that combine or copy slices of any type. Their sizes count elements."""

from .codes import Fold
from .common import Counts, Strides
from .fields import Count, Kernel, Source, Target


class Combining(Kernel, module="combining", vector=False):
    """What those kernels start with: how an element joins the one in its place. Integers wrap."""

    target: Target
    source: Source
    itemsize: int
    replaces: bool
    fold: Fold = Fold.SUM
    real: bool = False
    unsigned_bytes: bool = False


class Scatter(Combining, module="combining", vector=False):
    """From [picks, run] into [*bounds, run], in order and in one unit. It objects to an index out of range."""

    indices: Source  # [picks, depth]
    rows: Source = None  # [picks], of the indices' type: which of the source's `row_count` rows each pick takes
    row_count: Count = 0
    index_bytes: int
    skips_negative: bool = False
    picks: Count
    run: Count
    depth: Count
    bounds: Counts


class FloatScatter(Scatter, module="reductions"):
    """The same in vectors, for a fold of float32."""


class QuantizedScatter(Scatter, module="combining", vector=False):
    """Makes the whole target, from sums of bytes around a zero point. Each sum is exact, and then saturates."""

    zero_point: int


class Slices(Combining, module="combining", vector=False):
    """Between slices [*extents, span, run] and a table [*bounds, run]. A span lies along the last of the bounds.

    A gather's unit is a span. A scatter is one unit, and drops what falls outside the table.
    """

    indices: Source
    index_bytes: int
    gathers: bool
    spans: Count
    span: Count
    run: Count
    rank: Count
    extents: Counts
    index_strides: Counts
    table_rank: Count
    # For each axis of the table:
    bounds: Counts
    starts: Strides  # where its start lies in a vector of indices, or -1
    lowest: Strides  # what a start is clamped to
    highest: Strides
    windows: Strides  # the axis of the slices that runs along it, or -1


class Reversal(Kernel, module="combining", vector=False):
    """Of [outer, first, middle, second, run]. A unit is all of `second`. It objects to a length above the steps."""

    target: Target
    source: Source
    indices: Source  # the lengths
    index_bytes: int
    itemsize: int
    batch_first: bool  # `first` is the batch and `second` the steps, and not the other way round
    outer: Count
    first: Count
    middle: Count
    second: Count
    run: Count


class WindowFold(Combining, module="combining", vector=False):
    """From [outer, count, inner] to [outer, positions, inner]. A unit is all of `inner`."""

    initial: Source = None  # one element, which joins each result
    outer: Count
    count: Count
    positions: Count
    inner: Count
    taps: Count
    stride: Count
    dilation: Count
