"""Attention and rotary embeddings."""

from collections.abc import Sequence
from typing import Annotated

from .common import Walk
from .fields import DERIVED, Count, Kernel, Offset, Source, Struct, Table, Target

ATTENTION_RANK = 8
CHUNK_KEYS = 16
Axes = Annotated[Sequence[Offset], ATTENTION_RANK]


class Attending(Struct):
    """`rank` axes count groups of queries that share their keys and values, and two more count a group's queries.

    A row of the target, the queries or the mask is dense. The sizes of the other fields are in bytes.
    """

    target: Target
    queries: Source
    keys: Source
    values: Source
    mask: Source = None
    visibility: Source = None  # of the mask, from MaskScan. Without it, the mask hides no key.
    lengths: Source = None  # int32
    partials: Target = None  # for each piece and query: its sums, highest logit and total weight
    offsets: Table = DERIVED  # for the GEMM tiles
    rank: Count
    extents: Axes
    strides: Annotated[Sequence[Axes], 8]  # of the first seven operands, and then of a query's position
    key_count: Count
    depth: Count
    value_depth: Count
    key_pitch: Offset  # from one key to the next
    key_step: Offset  # along its depth
    value_pitch: Offset
    value_step: Offset
    scale: float
    cap: float
    hiding_gap: float  # as for MaskScan
    causal: bool
    window: Count
    first_position: Offset
    counts_from_end: bool  # whether the number of filled keys is added to `first_position`
    zero_hidden_rows: bool
    may_round: bool  # the operands of its products, to bfloat16
    pieces: Count  # With 0, lanes hold queries. Otherwise they hold keys, which are cut into this many pieces.


class Attention(Attending, Kernel, module="attention"):
    """A unit is a few vectors of one group's queries, or all of them with one piece of its keys."""


class AttentionMerge(Attending, Kernel, module="attention"):
    """From the partials of several pieces to the target. A unit is a group."""


class MaskScan(Kernel, module="attention"):
    """A byte for each CHUNK_KEYS of a row, with flags for what their masks do. A unit is a row."""

    target: Target
    source: Source
    rows: Count
    key_count: Count
    hiding_gap: float  # a key whose mask is this far below the row's highest is hidden


class Rotary(Kernel, module="rotary"):
    """Each row has halves x and y, which become a x cos + b y sin and c y cos + d x sin. A unit is a row."""

    target: Target
    source: Source
    cosines: Source
    sines: Source
    walk: Walk  # over the rows
    second_halves: Annotated[Sequence[Offset], 4]  # from the first, in each operand
    count: Count  # in a half
    interleaved: bool  # x and y alternate. So do a table's entries, unless its halves are the same.
    factors: Annotated[Sequence[float], 4]
