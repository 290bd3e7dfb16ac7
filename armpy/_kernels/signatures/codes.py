"""The numbers that lowerings and kernels share. Choices count from zero, and all members' names are unique in C."""

from enum import IntEnum, auto
from typing import NamedTuple


class Code(IntEnum):
    @staticmethod
    def _generate_next_value_(name: str, start: int, count: int, last_values: list[int]) -> int:
        return count


class Arithmetic(Code):
    """What a GEMM multiplies."""

    FMA_F32 = auto()
    DOT_I16 = auto()
    DOT_I8 = auto()
    FMA_F16_WEIGHTS = auto()  # FMA_F32 with float16 weights: for few rows, where memory is the limit
    DOT_I16_I8_WEIGHTS = auto()  # DOT_I16 with 8-bit weights, likewise
    DOT_MIXED = auto()  # DOT_I8 where that cannot saturate, then DOT_I16 on a widened copy for the rest
    DOT_BF16 = auto()  # for fast math. The tiles carry its float sums as bits, as they do integers.
    DOT_PAIRED_I16 = auto()  # Winograd's inner product of four widened inputs and four weights: see paired_integers.pxi
    DOT_PAIRED_WORDS = auto()  # the same on DOT_I16's panels, each word with the next


class ByteTable(Code):
    """Offsets in a table of 256 results. `look_up_smooth` describes their smooth form."""

    SMOOTH_FORM = 256
    SMOOTH_STARTS = 320
    HAS_SMOOTH_FORM = 511
    BYTE_TABLE_SIZE = 512


class Traits(NamedTuple):
    """Kernels have each flag and number as a function of the Arithmetic."""

    label: str  # in a profile
    weight_type: str  # as packed, in NumPy's spelling
    inputs_per_lane: int  # of 32 bits
    is_float: bool = False
    has_narrow_weights: bool = False  # half as wide as the inputs


TRAITS = {
    Arithmetic.FMA_F32: Traits("float32", "float32", 1, is_float=True),
    Arithmetic.DOT_I16: Traits("int16", "int16", 2),
    Arithmetic.DOT_I8: Traits("int8", "int8", 4),
    Arithmetic.FMA_F16_WEIGHTS: Traits("float32 by float16", "float16", 1, is_float=True, has_narrow_weights=True),
    Arithmetic.DOT_I16_I8_WEIGHTS: Traits("int16 by int8", "int8", 2, has_narrow_weights=True),
    Arithmetic.DOT_MIXED: Traits("int8 and int16", "int8", 4),
    Arithmetic.DOT_BF16: Traits("bfloat16", "uint16", 2),
    Arithmetic.DOT_PAIRED_I16: Traits("paired int16", "uint8", 4),
    Arithmetic.DOT_PAIRED_WORDS: Traits("paired int16", "int16", 2),
}


class Staging(Code):
    """How a convolution's input is copied to scratch, where its padding is filled in."""

    IN_PLACE = auto()
    AS_IT_IS = auto()
    FLIPPED = auto()  # bytes, XOR 128
    ROUNDED = auto()  # floats, to bfloat16
    WIDENED = auto()  # unsigned bytes, to int16
    FLIPPED_AND_WIDENED = auto()


class Result(Code):
    REAL = auto()
    REQUANTIZED = auto()
    DEQUANTIZED = auto()  # dynamic range: integer sums, float output


class Element(Code):
    FLOAT32 = auto()
    UINT8 = auto()
    INT8 = auto()
    INT16 = auto()
    INT32 = auto()


class WeightType(Code):
    FLOAT32_WEIGHTS = auto()
    FLOAT16_WEIGHTS = auto()
    INT8_WEIGHTS = auto()


class Function(Code):
    IDENTITY = auto()
    CLAMP = auto()  # to b..a
    LINEAR = auto()  # a * x + b
    LEAKY = auto()  # slope a
    ELU = auto()  # a * (exp(x) - 1) below zero
    SIGMOID = auto()
    TANH = auto()  # a * tanh(b * x)
    SWISH = auto()
    HARD_SWISH = auto()
    GELU = auto()
    GELU_TANH = auto()
    ABS = auto()
    NEGATE = auto()
    SQUARE = auto()
    SQRT = auto()
    RSQRT = auto()
    EXP = auto()
    LOG = auto()
    FLOOR = auto()
    CEIL = auto()
    SOFTPLUS = auto()


class Operation(Code):
    ADD = auto()
    SUBTRACT = auto()
    MULTIPLY = auto()
    MINIMUM = auto()
    MAXIMUM = auto()
    DIVIDE = auto()
    FLOOR_DIVIDE = auto()
    FLOOR_MODULO = auto()
    AND = auto()
    OR = auto()
    XOR = auto()
    SHIFT_LEFT = auto()
    SHIFT_RIGHT = auto()
    POWER = auto()
    ATAN2 = auto()
    EQUAL = auto()
    NOT_EQUAL = auto()
    LESS = auto()
    LESS_OR_EQUAL = auto()
    SELECT = auto()
    SQUARED_DIFFERENCE = auto()
    PRELU = auto()
    ROUND = auto()
    SIGN = auto()
    NEGATIVE = auto()  # of an integer
    FLIP_TOP_BIT = auto()
    CLEAR_TOP_BIT = auto()
    SIN = auto()
    COS = auto()
    ERROR_FUNCTION = auto()
    REAL_PART = auto()
    IMAGINARY_PART = auto()
    COMPLEX_MAGNITUDE = auto()
    TO_COMPLEX = auto()
    CONVERT = auto()  # a cast
    ACTIVATE = auto()
    MULTIPLY_ADD = auto()  # of float32, rounded twice, and clamped as by the instruction's activation
    DECODE = auto()  # from a quantized type to float32
    ENCODE = auto()


class Number(Code):
    AS_INT8 = auto()
    AS_UINT8 = auto()
    AS_INT16 = auto()
    AS_UINT16 = auto()
    AS_INT32 = auto()
    AS_UINT32 = auto()
    AS_INT64 = auto()
    AS_UINT64 = auto()
    AS_FLOAT16 = auto()
    AS_BFLOAT16 = auto()
    AS_FLOAT32 = auto()
    AS_FLOAT64 = auto()
    AS_COMPLEX64 = auto()
    AS_COMPLEX128 = auto()


class OperandAccess(Code):
    """How a formula reads an operand."""

    ACCESS_DENSE = auto()
    ACCESS_SCALAR = auto()
    ACCESS_PERIODIC = auto()  # one short row, again and again
    ACCESS_LONG_RUNS = auto()  # where they lie
    ACCESS_SHORT_RUNS = auto()  # copied side by side


class Fold(Code):
    SUM = auto()
    MAX = auto()
    MIN = auto()
    PRODUCT = auto()


class Pooling(Code):
    HIGHEST = auto()
    AVERAGE = auto()
    L2 = auto()


class Distribution(Code):
    RAW_BITS = auto()
    UNIFORM_FLOATS = auto()
    NORMAL_FLOATS = auto()
