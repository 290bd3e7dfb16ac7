"""Kernels whose unit is an element. A target never overlaps a source."""

from collections.abc import Sequence
from typing import Annotated

from .codes import Element, Operation, ScalarFunction, ScalarOperation
from .common import Activation, Affine, Bilinear, Walk
from .fields import Count, Double, Kernel, Offset, Source, Struct, Target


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


class Lookup(Mapping, Kernel, module="elementwise"):
    table: Source  # of 256 bytes


class Int16Lookup(Mapping, Kernel, module="exact"):
    lookup_table: Source  # of 65,536 entries


class Conversion(Mapping, Kernel, module="elementwise"):
    element: Element
    zero: float
    affine: Affine


class ScalarUnary(Mapping, Kernel, module="scalars", vector=False):
    function: ScalarFunction
    # For TO_INTEGER:
    target_bytes: int = 0
    low: Double = 0.0
    limit: Double = 0.0  # one more than the highest result
    highest: Offset = 0


class Binary(Broadcasting, Kernel, module="elementwise"):
    operation: Operation
    low: float
    high: float


class ByteBinary(Broadcasting, Kernel, module="elementwise"):
    form: Bilinear


class ByteExtreme(Broadcasting, Kernel, module="elementwise"):
    flip: int  # what makes the wanted byte the higher signed one


class ScalarBinary(Broadcasting, Kernel, module="scalars", vector=False):
    """Of float32, through the C library."""

    function: ScalarOperation


class IntegerType(Struct):
    size: int
    is_signed: bool
    real: bool  # a float32, which is only compared


class IntegerBinary(Broadcasting, Kernel, module="integers", vector=False):
    """It objects to division by zero."""

    condition: Source = None  # for SELECT
    operation: Operation
    source_type: IntegerType
    target_size: int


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
