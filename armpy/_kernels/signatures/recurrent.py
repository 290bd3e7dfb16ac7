"""Kernels that carry a state along a sequence. A unit is one member of the batch or, for floats, a group."""

from collections.abc import Sequence
from typing import Annotated

from .codes import Arithmetic
from .common import Activation
from .fields import DERIVED, ZEROS, Count, Kernel, Offset, Source, Struct, Target


class Matrix(Struct):
    """Its four operands are the packed weights, their panels, the words' offsets and each column's scale."""

    arithmetic: Arithmetic
    panels: Count
    depth: Count
    columns: Count
    reach: float  # for 8-bit weights and float rows: the largest integer input whose sums fit 32 bits
    multiply: Offset = DERIVED


class Order(Struct):
    """The order of a sequence's rows. Each gate's columns are padded to whole vectors, which is its `pitch`."""

    batch: Count
    time_steps: Count
    first_row: Count
    time_rows: Offset
    batch_rows: Count
    gates: Count
    units: Count
    pitch: Count
    outputs: Count


class Recurrence(Struct):
    """The products of the inputs do not depend on the state, so an earlier step has made them for all time steps."""

    result: Target
    last_output: Target
    last_cell: Target = None
    input_sums: Source
    first_output: Source
    first_cell: Source = None
    recurrent_weights: Source
    recurrent_panels: Source
    recurrent_offsets: Source
    recurrent_scales: Source = None
    projection_weights: Source = None
    projection_panels: Source = None
    projection_offsets: Source = None
    projection_scales: Source = None
    projection_bias: Source
    peephole_weights: Source = None  # these three have an entry for each column of the gates
    norm_weights: Source = None
    norm_bias: Source = None
    sequence: Order
    recurrent: Matrix
    projection: Matrix = ZEROS  # one of no panels is left out
    stride: Count  # scratch holds four rows and the gates, each this many words apart


class Cell(Recurrence, Kernel, module="cells"):
    """An LSTM or, with one gate, an RNN."""

    activation: Activation
    cell_limit: float
    output_limit: float
    group: Count = DERIVED


class GatedUnit(Recurrence, Kernel, module="cells"):
    """A GRU. `recurrent` is for the update and reset gates, and `projection`, with its bias, for the candidate."""

    resets_product: bool
    group: Count = DERIVED


class Gemv(Kernel, module="cells"):
    """A unit is a row."""

    target: Target
    source: Source
    bias: Source
    weights: Source
    weight_panels: Source
    weight_offsets: Source
    weight_scales: Source
    rows: Count
    matrix: Matrix


class Multiplier(Struct):
    mantissa: int
    shift: int


class Gate(Struct):
    input: Multiplier
    recurrent: Multiplier
    peephole: Multiplier
    norm: Multiplier
    least_variance: int


class IntegerCell(Recurrence, Kernel, module="integer_cells"):
    """An LSTM. Zero points are those of signed bytes. The sequence has at least one time step."""

    logistic: Source  # tables with an entry for each int16
    gate_tanh: Source
    state_tanh: Source
    gates: Annotated[Sequence[Gate], 4]
    basic: bool  # the uint8 form, which has one sum for each gate and rounds in its own way
    cell_exponent: int
    tanh_shift: int
    cell_limit: int
    output_limit: int
    hidden_zero: int
    output_zero: int
    hidden: Multiplier
    projected: Multiplier


class Svdf(Kernel, module="integer_cells"):
    result: Target
    new_state: Target
    feature_sums: Source
    old_state: Source
    time_weights: Source
    bias: Source
    batch: Count
    units: Count
    rank: Count
    memory: Count
    features: Multiplier
    time: Multiplier
    zero: int
