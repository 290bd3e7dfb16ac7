"""Kernels whose unit is an element. A target never overlaps a source."""

from collections.abc import Sequence
from typing import Annotated

from .codes import Element, Number, OperandAccess, Operation
from .common import Activation, Affine, Bilinear, Counts, Strides, Walk
from .fields import DERIVED, ZEROS, Count, Double, Kernel, Offset, Source, Struct, Target


class Mapping(Struct):
    target: Target
    source: Source
    count: Count


class Broadcasting(Struct):
    """A source's last stride is an element or zero."""

    target: Target
    left: Source
    right: Source
    walk: Walk


class Unary(Mapping, Kernel, module="elementwise"):
    activation: Activation


class Hadamard(Mapping, Kernel, module="elementwise"):
    """The orthonormal transform of each block, which is the unit."""

    size: Count  # of a block: a power of two


class Lookup(Mapping, Kernel, module="elementwise"):
    table: Source  # from `byte_table`


class Int16Lookup(Mapping, Kernel, module="exact"):
    lookup_table: Source  # of 65,536 entries


class Conversion(Mapping, Kernel, module="elementwise"):
    element: Element
    zero: float
    affine: Affine


class Binary(Broadcasting, Kernel, module="elementwise"):
    operation: Operation
    low: float  # a maximum and a minimum take no clamp
    high: float


class ByteBinary(Broadcasting, Kernel, module="elementwise"):
    form: Bilinear
    squares: bool = False  # the form's value, before rounding. The right operand must be the same along a row.


MOST_STAGES = 4


class ByteChannels(Kernel, module="elementwise"):
    """Unsigned bytes go through linear functions that differ by column, and are rounded after each. A unit is a row.

    One that `rectifies` has two stages, and takes only the first below `zero`, and only the second from there up.
    """

    target: Target
    source: Source
    terms: Source  # for each vector of a period: the lowest and highest signed results, and each stage's Line
    rows: Count
    columns: Count
    period: Count  # the bytes of some whole rows. Their last vector overlaps the one before it.
    stages: int
    source_flip: int  # to unsigned bytes
    target_flip: int  # from signed ones
    rectifies: bool
    zero: float


class ByteExtreme(Broadcasting, Kernel, module="elementwise"):
    flip: int  # what makes the wanted byte the higher signed one


MOST_SOURCES = 10
MOST_INSTRUCTIONS = 24


class Spread(Struct):
    """How an operand's elements spread over those of a formula's result. Its last stride is an element or zero."""

    access: OperandAccess = DERIVED
    itemsize: int
    rank: Count
    strides: Strides  # in bytes
    extents: Counts


class Instruction(Struct):
    """`result` and `arguments` are numbers of registers, and the result is none of the arguments."""

    operation: Operation
    operand_type: Number
    result_type: Number
    result: int
    arguments: Annotated[Sequence[int], 3]  # a condition comes last
    activation: Activation = ZEROS
    affine: Affine = ZEROS  # for DECODE it has the source's type, scale and zero point


class Formula(Kernel, module="formulas"):
    """It objects to an integer division by zero, and to a negative power of an integer."""

    target: Target
    source_1: Source
    source_2: Source = None
    source_3: Source = None
    source_4: Source = None
    source_5: Source = None
    source_6: Source = None
    source_7: Source = None
    source_8: Source = None
    source_9: Source = None
    source_10: Source = None
    count: Count
    strip: Count = DERIVED
    widest_itemsize: int
    operand_count: int
    register_count: int
    instruction_count: int
    instructions: Annotated[Sequence[Instruction], MOST_INSTRUCTIONS]
    spreads: Annotated[Sequence[Spread], 1 + MOST_SOURCES]


class ByteType(Struct):
    scale: Double
    zero: int  # of the bytes as unsigned, which XOR with the flip makes them
    flip: int


class ExactAddition(Kernel, module="exact"):
    """Of two 8-bit tensors, in doubles."""

    target: Target
    left: Source
    right: Source
    count: Count
    target_type: ByteType
    left_type: ByteType
    right_type: ByteType


class Progression(Kernel, module="generators", vector=False):
    """Of int32, int64 or float32. Floats are added one at a time, so all of it is one unit."""

    target: Target
    count: Count
    itemsize: int
    real: bool
    start: Offset = 0
    delta: Offset = 0
    real_start: float = 0.0
    real_delta: float = 0.0


MOST_LISTED = 16


class Listing(Kernel, module="generators", vector=False):
    """Stores its parameters, as integers of `itemsize` bytes."""

    target: Target
    count: Count
    itemsize: int
    numbers: Annotated[Sequence[Offset], MOST_LISTED]
