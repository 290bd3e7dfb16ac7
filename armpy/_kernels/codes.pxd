# The choices that Python passes to the kernels.

cpdef enum Arithmetic:
    FLOATS
    PAIRS
    QUADS
    HALF_WEIGHTS  # FLOATS with float16 weights: for few rows, where memory is the limit
    BYTE_WEIGHTS  # PAIRS with 8-bit weights, likewise
    MIXED  # QUADS for the steps that cannot saturate, then PAIRS on a widened copy for the rest

cpdef enum Staging:
    IN_PLACE
    AS_IT_IS
    FLIPPED  # bytes, XOR 128
    WIDENED  # unsigned bytes, to int16
    FLIPPED_AND_WIDENED

cpdef enum Result:
    REAL
    REQUANTIZED
    DEQUANTIZED  # dynamic range: integer sums, float output

cpdef enum Element:
    FLOAT32
    UINT8
    INT8
    INT16
    INT32

cpdef enum Function:
    IDENTITY
    CLAMP  # to b..a
    LINEAR  # a * x + b
    LEAKY  # slope a
    ELU  # a * (exp(x) - 1) below zero
    SIGMOID
    TANH  # a * tanh(b * x)
    SWISH
    HARD_SWISH
    GELU
    GELU_TANH
    ABS
    NEGATE
    SQUARE
    SQRT
    RSQRT
    EXP
    LOG
    FLOOR
    CEIL
    SIN
    COS

cpdef enum Operation:
    ADD
    SUBTRACT
    MULTIPLY
    MINIMUM
    MAXIMUM
    DIVIDE
    FLOOR_DIVIDE
    FLOOR_MODULO
    AND
    OR
    XOR
    FIRST  # a cast
    EQUAL
    NOT_EQUAL
    LESS
    LESS_OR_EQUAL
    SELECT
    SQUARED_DIFFERENCE
    PRELU

cpdef enum Fold:
    SUM
    MAX
    MIN
    PRODUCT

cpdef enum Pooling:
    HIGHEST
    AVERAGE
    L2
