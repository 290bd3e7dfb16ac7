"""Kernels for one layer each, which few models have."""

from .codes import Distribution
from .common import Strides, Walk
from .fields import DERIVED, Count, Double, Kernel, Offset, Source, Target


class RandomWords(Kernel, module="generators", vector=False):
    """`count` words of 32 bits from a uint64 state, which starts with the key. A unit is a block of the generator."""

    target: Target
    source: Source
    next_state: Target
    count: Count
    distribution: Distribution
    is_threefry: bool = False  # and not Philox
    state_size: int
    stream_at: int
    counter_at: int


class RandomClasses(Kernel, module="generators", vector=False):
    """From the state (key, stream, counter) and float32 [rows][classes], to integers [rows][samples]."""

    target: Target
    source: Source
    next_state: Target
    logits: Source
    rows: Count
    classes: Count
    samples: Count
    advance: Count  # of the counter
    itemsize: int


class ShapeBroadcast(Kernel, module="generators", vector=False):
    """Of two vectors of int32 or int64. It objects if they do not broadcast."""

    target: Target
    source: Source
    shorter: Source
    rank: Count
    shorter_rank: Count
    itemsize: int


class StepwiseProduct(Kernel, module="scalars", vector=False):
    """From int16 [rows][count] to int16 [rows], rescaled in fixed point after each factor. A unit is a row."""

    target: Target
    source: Source
    rows: Count
    count: Count
    source_scale: Double
    target_scale: Double
    source_zero: int
    target_zero: int
    low: int
    high: int
    multiplier: Offset = DERIVED
    shift: int = DERIVED


class SparseEmbedding(Kernel, module="scalars", vector=False):
    """Sums weighted rows of a float32 table into bags, in one unit. It objects to an id out of range."""

    target: Target
    source: Source
    ids: Source
    coordinates: Source  # [picks][rank], of the ids' type
    weights: Source
    index_bytes: int
    picks: Count
    table_rows: Count
    width: Count
    bags: Count
    rank: Count
    bag_strides: Strides
    norm: int  # a bag is divided by the sum of its weights for 1, and by their L2 norm for 2


class Projection(Kernel, module="scalars", vector=False):
    """From bytes [rows][row_bytes] to an int32 for each `bits` seeds, below its own index if `is_numbered`."""

    target: Target
    source: Source
    seeds: Source
    row_weights: Source = None  # float32
    count: Count
    bits: Count
    rows: Count
    row_bytes: Count
    is_numbered: bool


class KeyLookup(Kernel, module="scalars", vector=False):
    """The row of each int32 query among ascending keys, or zeros, and a byte for whether it is there. It is a unit."""

    target: Target
    source: Source
    queries: Source
    keys: Source
    hits: Target
    blank: Source = None  # a row, in place of the zeros
    count: Count
    key_count: Count
    row_bytes: Count


class HashLookup(Kernel, module="scalars", vector=False):
    """From int64 or pointers to strings, to int64, by the fields of a HashTable. A unit is an element."""

    target: Target
    source: Source
    entries: Source
    strings: Source = None  # the keys, if they are strings: the entries point to them
    count: Count
    bits: int
    seed: Offset
    missing: Offset


class StringEquality(Kernel, module="scalars", vector=False):
    """From pointers to strings, to booleans. It objects to a pointer to any other object. A unit is an element."""

    target: Target
    source: Source
    other: Source
    walk: Walk
    is_negated: bool


class Cepstrum(Kernel, module="scalars", vector=False):
    """From float32 [frames][bins] to [frames][coefficients], with float64 tables. A unit is a frame."""

    target: Target
    source: Source
    positions: Source  # of each bin that is used, among the filters' peaks: from -1 to `filters`
    cosines: Source  # [filters][coefficients]
    frames: Count
    bins: Count
    first_bin: Count
    used_bins: Count
    filters: Count
    coefficients: Count


class Int16Dots(Kernel, module="exact"):
    """Of int16 [rows][depth] and [columns][depth], with int64 sums, to int16. A unit is a result."""

    target: Target
    source: Source
    filters: Source
    wide_bias: Source = None  # int64
    factors: Source  # float64, from each column's sums to the target's steps
    rows: Count
    columns: Count
    depth: Count
    zero: int
