"""GEMMs and convolutions."""

from collections.abc import Sequence
from typing import Annotated

from .codes import Arithmetic, Element, Result, Staging, WeightType
from .common import Encoding, Finish, Sliding, Walk
from .fields import DERIVED, ZEROS, Count, Double, Kernel, Offset, Source, Struct, Table, Target


class Form(Struct):
    """The input as the tiles read it."""

    staging: Staging
    itemsize: Count
    padding: int  # 32 bits of real zeros


class Layout(Struct):
    """How a convolution's output is cut into blocks, and how the input that a block reads is staged."""

    height: Count  # of the input
    width: Count
    pixel_bytes: Offset
    row_bytes: Offset
    rows: Count  # of the output
    columns: Count
    stride_y: Count
    stride_x: Count
    reach_y: Count
    reach_x: Count
    top: Count
    left: Count
    block_rows: Count
    block_columns: Count
    grain: Count  # output pixels in a unit
    units: Count  # for each share of the output channels
    staging: Staging
    padding: int
    staged_pixel_bytes: Offset
    staged_row_bytes: Offset
    staged_bytes: Count


class PlainFilters(Struct):
    """Unpacked weights of a float layer, as [column][run][input]. A run is one row of a window."""

    runs: Count
    run: Count
    groups: Count
    pieces: Count  # of a run, between which lie the inputs of the other groups
    type: WeightType  # int8 has a scale for each column, in the kernel's `scales`
    zero_filled: bool  # a zero weight stands for no tap, so it takes no NaN


class Weighted(Sliding):
    """What every kernel with weights and an epilogue starts with."""

    target: Target
    source: Source
    residual: Source = None  # laid out as the target
    weights: Source
    bias: Source = None  # a 32-bit start for each column's sum, readable for a vector past the last
    scales: Source = None  # a float for each column, repeating for `period` and a vector of bytes
    table: Source = None  # from `byte_table`, to pass the result through
    finish: Finish


class Blocked(Weighted):
    """A convolution whose weights are panels. A unit is a few output pixels, for one share of the panels."""

    panels: Source = None  # a Panel for each
    pixels: Table = DERIVED  # where each pixel of a block starts, from the first
    form: Form
    outputs: Count  # channels
    runs: Count  # of inputs that lie side by side in a window: its rows, or its single pixels
    panel_count: Count
    weight_bytes: Count
    layout: Layout = DERIVED
    shares: Count = DERIVED


class Dequantizing(Blocked):
    """One that may be a dynamic-range layer, or have to sum some floats again plainly."""

    row_encodings: Source = None  # for dynamic range: each input row's scale, and its zero point as int32
    column_terms: Source = None  # for that too: each column's sum of weights as int32, then each column's bias
    real_source: Source = None  # the floats behind the source, if `row_encodings` has a row for each image
    plain_filters: Source = None  # with `real_source`, and for float sums that an outlier may spoil
    plain: PlainFilters = ZEROS


class Gemm(Dequantizing, Kernel, module="convolution"):
    word_indices: Source = None  # int32 numbers of a filter's words, of which each panel takes a range
    offsets: Table = DERIVED  # of each word in a window
    image_starts: Table = DERIVED
    arithmetic: Arithmetic
    result: Result
    groups: Count = 1
    word_length: Count  # how many inputs a word holds
    word_count: Count
    target_pitch: Count
    widened_form: Form = ZEROS  # for DOT_MIXED: a second staging, after the first
    widened: Layout = DERIVED
    lowest_weight: int = 0  # for DOT_PAIRED_I16: what a packed zero stands for
    multiply: Offset = DERIVED
    may_skip_padding: bool = DERIVED
    is_shallow: bool = DERIVED  # of few words and many columns, and so better off without the tiles
    chunk_columns: Count = DERIVED  # how many are summed before they are finished


class BatchGemm(Gemm, module="convolution"):
    """Of computed matrices, with Y in panels of `panel_width` columns. X has `width` rows of `channels` words."""

    batch: Walk  # over X, the target and Y
    panel_width: Count
    row_pitch: Offset
    word_pitch: Offset


class PairedGemm(Gemm, module="convolution"):
    """By Winograd's inner product. A word is a triple of inputs, and `column_terms` has minus each sum of pairs.

    The depth is cut into sections that suit L2. Each has its panels, bias, scales and terms, and adds to the target.
    """

    input_scales: Source  # a float for each input of a window, and two vectors more
    run_starts: Table = DERIVED
    row_starts: Table = DERIVED  # of the scaled rows
    sections: Count
    section_depth: Count  # the last may have fewer inputs


class SparseGemm(Blocked, Kernel, module="sparse"):
    """It skips zero inputs. Its panels are three to eight cache lines wide, and have every word."""

    chunks: Table = DERIVED
    image_bytes: Count = DERIVED
    chunk_count: Count = DERIVED
    masks_offset: Count = DERIVED
    sums_offset: Count = DERIVED


class InnerProducts(Blocked, Kernel, module="inner_products"):
    """A panel's `offsets` is where its inputs start in a pixel, in bytes."""

    ones: Source = None  # for `weight_offset`: a filter of them
    run_starts: Table = DERIVED
    arithmetic: Arithmetic
    run: Count  # inputs
    group_lanes: Count  # for shuffle panels. Otherwise it is 0.
    weight_offset: int  # what each integer weight is more than its byte
    chunk_columns: Count = DERIVED  # how many are summed before they are finished
    sums_offset: Count = DERIVED


class Winograd(Dequantizing, Kernel, module="winograd"):
    """`panel_count` panels for each position of a patch. The layout counts patches as its pixels."""

    offsets: Source  # of each word in a position
    pair_terms: Source = None  # for DOT_PAIRED_WORDS: the columns' terms as [position][column], in whole vectors
    patch_rows: Table = DERIVED  # where each patch's channels start in one position of the transformed block
    arithmetic: Arithmetic
    size: int  # of a patch
    # Groups are transformed a slice at a time, which stays in the cache. One group is one slice.
    slice_channels: Count
    slice_outputs: Count
    slice_panels: Count
    multiply: Offset = DERIVED
    image_bytes: Count = DERIVED  # of the input
    patch_bytes: Count = DERIVED  # of the transformed input, which is [patch][position][channel]
    position_bytes: Count = DERIVED
    products_offset: Count = DERIVED
    product_bytes: Count = DERIVED
    sums_offset: Count = DERIVED


class Winograd1d(Winograd, module="winograd"):
    """For floats, and a window of one row. A position holds the channels of each group of taps in turn."""

    span: int  # the inputs that a patch takes for one group: 4, 6 or 8
    tap_groups: Count


class Depthwise(Weighted, Kernel, module="depthwise"):
    """A unit is one block of one output row."""

    padding: Table = DERIVED  # an input row of it
    arithmetic: Arithmetic
    signed_input: bool
    unscales: bool  # signed bytes as int16 count 256 times: undo that, where the bias has no room for it
    sweeps: bool  # along a row, and does not gather
    zero_point: int
    pixel_bytes: Count  # between input pixels, which may overlap
    sweep: Offset = DERIVED
    prefetches: bool = DERIVED  # where floats are more streams than the hardware follows
    band_rows: Count = DERIVED
    padded_taps: Count = DERIVED  # to whole lanes
    first_inside: Count = DERIVED  # the output columns whose windows lie within a row
    end_inside: Count = DERIVED
    blocks: Count = DERIVED  # of one row
    block_channels: Count = DERIVED  # how many integer sums wait together in L1
    sums_offset: Count = DERIVED


class StagedDepthwise(Depthwise, module="depthwise"):
    """Its pitches count vectors."""

    tap_offsets: Table = DERIVED  # in bytes, of each word
    words: Count = DERIVED  # the window's taps, once those that share a lane count as one
    phases: Count = DERIVED
    phase_pitch: Count = DERIVED
    row_pitch: Count = DERIVED


class DepthwiseStrips(Weighted, Kernel, module="strips"):
    """A unit is an output row. The weights hold the bias and the scales."""

    second_rounds: Source  # for each phase, whether it has weights too large for one byte
    padding_row: Table = DERIVED  # with `overreach` on each side
    zero_point: int
    flip: int  # what is XORed into the inputs
    padding: int  # the zero point after that
    bundle: Count
    phases: Count
    phase_bytes: Count
    overreach: Count  # how far a strip may read past either end of a row. It is less than a row.
    # For each tap, the bytes of an output row for which it is not in the padding.
    inside: Annotated[Sequence[Annotated[Sequence[Offset], 2]], 5] = DERIVED
    sweep: Offset = DERIVED
    band_rows: Count = DERIVED
    copies_offset: Count = DERIVED


class ComputedGemm(Kernel):
    """Of computed matrices, read where they lie."""

    target: Target
    x: Source
    y: Source
    batch: Walk  # over the three
    rows: Count
    columns: Count
    depth: Count
    x_pitch: Offset  # in bytes. Along the other axis each is dense.
    y_pitch: Offset
    target_pitch: Offset
    along_depth: bool  # whether that axis of Y is the depth, and not the columns
    x_element: Element
    y_element: Element
    x_zero: int
    y_zero: int


class ThinGemm(ComputedGemm, module="dots"):
    """A unit is a strip of one product's columns. Bytes are of one type, lie along the depth, and give int32."""


class ByteGemm(ComputedGemm, module="dots"):
    """A unit is one panel of Y, for a block of rows."""

    pixels: Table = DERIVED  # for the GEMM tiles
    offsets: Table = DERIVED
    zero_row: Table = DERIVED  # a staged row of X's zero point
    multiplier: float = 0.0  # from sums to bytes. Without one, the target is the int32 sums.
    encoding: Encoding = ZEROS
    block_rows: Count = DERIVED
    panel_width: Count = DERIVED
    staged_pitch: Count = DERIVED
    panel_offset: Count = DERIVED
    terms_offset: Count = DERIVED


class NarrowPanels(Struct):
    bits: int  # of a weight: 4, 8, or 16 for bfloat16
    blocks: Count
    block_size: Count  # a multiple of 8
    half_scales: bool  # whether they are float16
    has_zero_points: bool


class NarrowGemm(Weighted, Kernel, module="narrow"):
    """A pointwise one, whose `columns` are the source's rows. A unit is a panel, or those that make one of floats."""

    row_encodings: Source = None  # for `byte_inputs`: each row's scale, and its zero point as int32
    column_sums: Source = None  # for those too: the real sum of each column's weights
    offsets: Table = DERIVED  # for the GEMM tiles
    panels: NarrowPanels
    outputs: Count
    byte_inputs: bool  # signed ones, with 4-bit weights. Otherwise they are floats.
    quantizes_blocks: bool  # for `byte_inputs`: whether it makes them itself from floats, with a scale for each block
    block_rows: Count = DERIVED


class Int16Depthwise(Sliding, Kernel, module="exact"):
    """To int32 sums. A unit is an output row."""

    target: Target
    source: Source
    weights: Source  # [tap][channel] and a vector more, each in the low half of 32 bits whose high half is zero


class Rescaling(Kernel, module="exact"):
    """Of int32 sums, in doubles. A unit is an element. Halves round up."""

    target: Target
    source: Source
    high_sums: Source = None  # they count 256 times, for a 16-bit target
    bias: Source
    multipliers: Source
    count: Count
    period: Count  # of the biases and multipliers: a multiple of the channels
    target_bytes: int
    zero: Double
    low: Double
    high: Double
