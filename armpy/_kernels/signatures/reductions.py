"""Kernels that combine, rank or transform the elements along an axis."""

from collections.abc import Sequence
from typing import Annotated

from .codes import Element, Fold, Number
from .common import Affine, Counts, Walk
from .fields import DERIVED, Count, Double, Kernel, Source, Struct, Target


class AlongAxis(Struct):
    """The source is [outer][count][inner]. A unit is a line along the middle axis."""

    target: Target
    source: Source
    outer: Count
    count: Count
    inner: Count = 1


class Reduction(AlongAxis, Kernel, module="reductions"):
    """Of floats, or of bytes in lines shorter than 2**23."""

    fold: Fold
    element: Element
    zero: int  # what a sum takes from each byte
    skips_nan: bool = False  # a float MAX does, as a pool's
    keeps_bytes: bool  # the target is the highest or lowest byte as it is
    affine: Affine  # its scale becomes `scale / divisor`
    scale: Double
    divisor: Count
    source_bytes: Count = DERIVED


class Search(AlongAxis, Kernel, module="reductions"):
    """The index of the first highest element, along an axis shorter than 2**24."""

    element: Element
    sign: float  # -1 to find the lowest
    int64_indices: bool


class PlainReduction(AlongAxis, Kernel, module="accumulations"):
    fold: Fold
    element_type: Number  # int16, int32, int64 or float64
    widens: bool  # the target has twice the bits: always for int16, and for a sum of int32 if wanted


class RunningSums(AlongAxis, Kernel, module="accumulations"):
    element_type: Number  # int32, int64, float32 or float64
    exclusive: bool
    reverse: bool


class Normalization(AlongAxis, Kernel, module="normalization"):
    """Divides each row by sqrt(max(scale * sum of squares + epsilon, least))."""

    gamma: Source = None  # a factor for each element of a row
    beta: Source = None  # and what is then added
    affine: bool = False  # whether there are those two
    centers: bool  # subtract the mean first
    averages: bool  # take the mean of the squares, and not their sum
    epsilon: float
    least: float
    scale: float = DERIVED


class GroupNormalization(AlongAxis, Kernel, module="normalization"):
    """Of [images][pixels][channels], by the statistics of each image's groups. A unit is an image's `span` channels."""

    gamma: Source = None  # a factor for each channel
    beta: Source = None  # and what is then added
    affine: bool  # whether there are those two
    width: Count  # the channels in a group
    span: Count
    centers: bool
    epsilon: float
    lowest: float
    highest: float


class RowQuantization(AlongAxis, Kernel, module="normalization"):
    """To bytes that span each row's own range."""

    encodings: Target  # each row's scale, and its zero point as int32
    element: Element
    channels: Count  # of a pixel. A row of several pixels that holds an outlier gets the scale NaN.


class TopIndices(AlongAxis, Kernel, module="ranking", vector=False):
    kept: Count
    element_type: Number  # int32, int64, float32 or float64


class Softmax(Kernel, module="normalization"):
    """Of beta * (scale * source + mask), with beta positive. A unit is a row."""

    target: Target
    source: Source
    mask: Source = None
    walk: Walk
    scale: float
    beta: float
    masked: bool
    logarithm: bool
    together: Count = DERIVED  # rows that go through each pass at once, so that none waits for its own statistics


class NonZero(Kernel, module="generators", vector=False):
    """Of booleans, in one unit. With `rank` 0 it stores their int64 count, and otherwise `found` coordinates."""

    target: Target
    source: Source
    count: Count
    rank: Count
    shape: Counts
    found: Count


class SegmentCount(Kernel, module="generators", vector=False):
    """One more than the last id, as int64. It objects unless the ids start at 0 and rise by at most 1 at a time."""

    target: Target
    source: Source
    count: Count
    itemsize: int


class Distinct(Kernel, module="ranking", vector=False):
    """The distinct elements in order of appearance, followed by zeros, in one unit."""

    target: Target
    source: Source
    places: Target  # int32: where each element is among them
    found: Target  # int64: how many they are
    count: Count
    itemsize: int
    infinity: Count  # its bits, or 0 for integers
    hash_bits: Count = DERIVED


class Buckets(Kernel, module="ranking", vector=False):
    """How many of the rising boundaries each number has reached, as int32. NaN reaches all. A unit is an element."""

    target: Target
    source: Source
    boundaries: Source  # float64
    count: Count
    boundary_count: Count
    element_type: Number  # float32 or float64, or int32 or int64, which are rounded to float32


class Detection(Kernel, module="detection"):
    """All of it is one unit."""

    boxes: Target
    detected: Target
    best_scores: Target
    scores: Source
    classes: Target
    encodings: Source  # floats, as are the anchors
    anchors: Source
    anchor_count: Count
    encoding_width: Count
    score_width: Count
    class_count: Count
    most: Count
    classes_per_box: Count
    boxes_per_class: Count  # for regular suppression, and 0 for fast
    element: Element  # of the scores
    zero: float
    scale: float
    least_score: float
    most_overlap: float
    scales: Annotated[Sequence[float], 4]


class Suppression(Kernel, module="detection"):
    """Hard or soft, in one unit. It objects to a negative sigma."""

    chosen: Target
    detected: Target
    best_scores: Target = None
    scores: Source
    corners: Source
    most_overlap: Source
    least_score: Source
    sigma: Source = None
    count: Count
    most: Count


class ClassSuppression(Kernel, module="detection"):
    """A unit is one class of one image. It lists up to `most` boxes as int32, and fills the rest with -1."""

    chosen: Target
    class_scores: Source
    image_boxes: Source
    thresholds: Source  # of the overlap, and of the score
    images: Count
    class_count: Count
    count: Count
    most: Count


class Forest(Kernel, module="trees", vector=False):
    """A unit is a few walks, each of one row through one tree."""

    target: Target
    source: Source
    roots: Source
    branches: Source
    thresholds: Source
    rows: Count
    features: Count
    trees: Count


class Fourier(Struct):
    """A unit is half a vector of a matrix's lines."""

    target: Target
    source: Source
    roots: Source  # of unity
    reversal: Source  # of the bits of each point's number
    matrices: Count
    lines: Count
    length: Count
    held: Count  # the elements of a source line
    kept: Count  # those of a target line


class FourierRows(Fourier, Kernel, module="fourier"):
    """Of float32 [lines][held], to complex64 [lines][kept]. It has half of the length as its points."""

    remainders: Target = None  # what rounding took from the target


class Spectrogram(Fourier, Kernel, module="fourier"):
    """Of float32 [matrices][samples], to the magnitudes [matrices][lines][kept] of frames that lie `stride` apart."""

    window: Source  # float64, with zeros up to the length
    samples: Count
    stride: Count
    squared: bool


class FourierColumns(Fourier, Kernel, module="fourier"):
    """Of complex64 [matrices][held][lines], to [matrices][kept][lines]."""

    remainders: Source
