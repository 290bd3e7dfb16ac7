"""Parameters that kernels of several families take."""

from collections.abc import Sequence
from typing import Annotated

from .codes import Element, Function
from .fields import ZEROS, Count, Offset, Struct

WALK_RANK = 18
Counts = Annotated[Sequence[Count], WALK_RANK]
Strides = Annotated[Sequence[Offset], WALK_RANK]


class Walk(Struct):
    """Over up to four strided arrays at once, which are a kernel's first operands. It has at least two axes."""

    rank: Count
    extents: Counts
    strides: Annotated[Sequence[Strides], 4]  # in bytes


class Activation(Struct):
    function: Function
    a: float = 0.0
    b: float = 0.0


class Affine(Struct):
    """What a float is multiplied by, and then moved by, before it is rounded and saturated to `element`."""

    element: Element
    scale: float
    offset: float


class Encoding(Struct):
    """An 8-bit type as signed bytes, which XOR with `flip` turns into the stored ones."""

    zero_point: int
    low: int
    high: int
    flip: int


class Bilinear(Struct):
    """product * a * b + first * a + second * b + constant, of two unsigned bytes: a quantized add or multiply."""

    product: float
    first: float
    second: float
    constant: float
    first_flip: int  # what makes the operand's bytes unsigned
    second_flip: int
    encoding: Encoding


class Finish(Struct):
    """What happens to sums before they are stored."""

    low: float  # floats: the clamp, after the residual add
    high: float
    activation: Activation = ZEROS  # floats: after the clamp
    period: Count  # a multiple of the column count, and at least a vector of bytes
    encoding: Encoding = ZEROS
    addition: Bilinear = ZEROS  # of the result, after the table, and the residual


class Sliding(Struct):
    """A 2-D window over channels-last images of height x width, which gives rows x columns."""

    images: Count
    height: Count
    width: Count
    channels: Count
    rows: Count
    columns: Count
    size_y: Count
    size_x: Count
    stride_y: Count
    stride_x: Count
    dilation_y: Count
    dilation_x: Count
    top: Count
    left: Count


class Resampling(Struct):
    """Where each of rows x columns outputs lies in an input of height x width."""

    height: Count
    width: Count
    rows: Count
    columns: Count
    nearest: bool
    aligns_corners: bool
    half_pixel_centers: bool
    fixed_point_step: bool  # of ten fraction bits


class Rows(Struct):
    """How a step makes its target, the first operand, a row at a time. Its units divide evenly among the rows.

    Row r reads `reach` rows of each source from r * stride - top on. `sources` has a bit for each such operand.
    """

    height: Count
    pixels: Count
    target_bytes: Count
    source_height: Count
    source_bytes: Count
    sources: Count
    stride: Count = 1
    reach: Count = 1
    top: Count = 0
