"""Pooling and resizing. A unit is an output row."""

from .codes import Element, Pooling
from .common import Affine, Resampling, Sliding
from .fields import DERIVED, Count, Kernel, Offset, Source, Struct, Table, Target


class Pool(Sliding, Kernel, module="windows"):
    """No window may be empty."""

    target: Target
    source: Source
    shares: Table = DERIVED  # one over each position's divisor
    pooling: Pooling
    element: Element
    zero: float
    affine: Affine
    # How much of the padding on each side counts in the divisor:
    counted_top: Count
    counted_left: Count
    counted_bottom: Count
    counted_right: Count
    end_inside: Offset = DERIVED  # the first column whose window passes the right edge
    separable: bool = DERIVED  # first down the columns, into scratch, and then along that line in whole vectors


class Resize(Kernel, module="windows"):
    target: Target
    source: Source
    row_samples: Table = DERIVED
    column_samples: Table = DERIVED
    element: Element
    affine: Affine
    resampling: Resampling
    images: Count
    channels: Count
    source_bytes: Count = DERIVED


class Tiling(Struct):
    """Windows that lie side by side. The sizes are those of the pooled image, with its batch among the rows."""

    target: Target
    source: Source
    rows: Count
    columns: Count
    channels: Count
    size_y: Count
    size_x: Count


class PoolWithTaps(Tiling, Kernel, module="ranking", vector=False):
    taps: Target


class Unpool(Tiling, Kernel, module="ranking", vector=False):
    """It objects to a tap out of range."""

    taps: Source
