# The instructions of a formula, on dense runs that do not overlap their target.
#
# Most are plain loops with no branch, which the compiler vectorises for each type.

from libc.stdint cimport int8_t, uint16_t, uint32_t, uint64_t

ctypedef fused word:  # for work in which the sign makes no difference
    int8_t
    int16_t
    int32_t
    int64_t

ctypedef fused integer:
    int8_t
    uint8_t
    int16_t
    uint16_t
    int32_t
    uint32_t
    int64_t
    uint64_t

ctypedef fused real:
    float
    double

include "casts.pxi"
include "integer_instructions.pxi"
include "float_instructions.pxi"
include "float_order.pxi"
include "half_instructions.pxi"
include "double_instructions.pxi"


cdef inline int execute_as(
    const Instruction* instruction, integer* target, char* a, char* b, Py_ssize_t count
) noexcept nogil:
    if instruction.operation == CONVERT:
        return cast_integers(instruction.result_type, <char*>target, <integer*>a, count)
    return on_integers(instruction.operation, target, <integer*>a, <integer*>b, count)


cdef inline int execute_on_floats(
    const Instruction* instruction, char* target, char* a, char* b, Py_ssize_t count
) noexcept nogil:
    cdef Operation operation = instruction.operation
    cdef Number number = instruction.operand_type
    if number == AS_COMPLEX64 or number == AS_COMPLEX128:
        if operation in (ADD, SUBTRACT, CONVERT):
            number, count = AS_FLOAT32 if number == AS_COMPLEX64 else AS_FLOAT64, 2 * count
        elif number == AS_COMPLEX64:
            return on_complex(operation, <float*>target, <float*>a, <float*>b, count)
        else:
            return on_complex(operation, <double*>target, <double*>a, <double*>b, count)
    if number == AS_FLOAT32:
        if operation == ACTIVATE:
            activate(&instruction.activation, <float*>target, <float*>a, count)
            return 0
        if operation == CONVERT:
            return cast_floats(instruction.result_type, target, <float*>a, count)
        if operation in (EQUAL, NOT_EQUAL, LESS, LESS_OR_EQUAL):
            return order_reals(operation, target, <float*>a, <float*>b, count)
        return on_floats(operation, <float*>target, <float*>a, <float*>b, count)
    if orders(operation):
        if number == AS_FLOAT64:
            return order_reals(operation, target, <double*>a, <double*>b, count)
        return order(operation, target, <int16_t*>a, <int16_t*>b, 0x7c00 if number == AS_FLOAT16 else 0x7f80, count)
    if number == AS_FLOAT64:
        if operation == CONVERT:
            return cast_floats(instruction.result_type, target, <double*>a, count)
        return on_doubles(instruction, <double*>target, <double*>a, <double*>b, count)
    if operation == CONVERT:
        return widen(number, <float*>target, <uint16_t*>a, count)
    return on_halves(instruction, target, a, b, count)


cdef inline int execute(const Instruction* instruction, char** registers, Py_ssize_t count) noexcept nogil:
    """Returns nonzero if the data is at fault."""
    cdef Operation operation = instruction.operation
    cdef Number number = instruction.operand_type
    cdef char* target = registers[instruction.result]
    cdef char* a = registers[instruction.arguments[0]]
    cdef char* b = registers[instruction.arguments[1]]
    cdef const uint8_t* condition
    cdef const Affine* affine = &instruction.affine
    if operation == DECODE:
        read_run(affine.element, <float*>target, a, count, affine.offset, affine.scale)
    elif operation == ENCODE:
        write_run(affine, target, <float*>a, count)
    elif operation == MULTIPLY_ADD:
        multiply_add_loop(
            <float*>target, <float*>a, <float*>b, <float*>registers[instruction.arguments[2]], count,
            instruction.activation.b, instruction.activation.a
        )
    elif number >= AS_FLOAT16:
        return execute_on_floats(instruction, target, a, b, count)
    elif operation in (
        ADD, SUBTRACT, MULTIPLY, SQUARED_DIFFERENCE, NEGATIVE, AND, OR, XOR, FLIP_TOP_BIT, CLEAR_TOP_BIT, SHIFT_LEFT,
        EQUAL, NOT_EQUAL, SELECT
    ):
        condition = <uint8_t*>registers[instruction.arguments[2]]
        if number == AS_INT32 or number == AS_UINT32:
            return on_words(operation, <int32_t*>target, <int32_t*>a, <int32_t*>b, condition, count)
        if number == AS_INT8 or number == AS_UINT8:
            return on_words(operation, <int8_t*>target, <int8_t*>a, <int8_t*>b, condition, count)
        if number == AS_INT16 or number == AS_UINT16:
            return on_words(operation, <int16_t*>target, <int16_t*>a, <int16_t*>b, condition, count)
        return on_words(operation, <int64_t*>target, <int64_t*>a, <int64_t*>b, condition, count)
    elif number == AS_INT8:
        return execute_as(instruction, <int8_t*>target, a, b, count)
    elif number == AS_UINT8:
        return execute_as(instruction, <uint8_t*>target, a, b, count)
    elif number == AS_INT16:
        return execute_as(instruction, <int16_t*>target, a, b, count)
    elif number == AS_UINT16:
        return execute_as(instruction, <uint16_t*>target, a, b, count)
    elif number == AS_INT32:
        return execute_as(instruction, <int32_t*>target, a, b, count)
    elif number == AS_UINT32:
        return execute_as(instruction, <uint32_t*>target, a, b, count)
    elif number == AS_INT64:
        return execute_as(instruction, <int64_t*>target, a, b, count)
    else:
        return execute_as(instruction, <uint64_t*>target, a, b, count)
    return 0
