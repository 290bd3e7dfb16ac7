# What happens to a block of sums while it is still in the cache: rescaling, activation and the residual add.
# Every kernel that includes this has the same first operands.

include "functions.pxi"
include "encoding.pxi"

cdef enum:
    TARGET = 0
    SOURCE = 1
    RESIDUAL = 2  # laid out as the target, or NULL
    WEIGHTS = 3
    BIAS = 4  # a 32-bit start for each column's sum, readable for a vector past the last
    SCALES = 5  # a float for each column, repeating for `period` + VECTOR_BYTES entries
    TABLE = 6  # 256 bytes to pass the result through, or NULL
    OWN_OPERANDS = 7

cdef struct Finish:
    float low, high  # floats: the clamp, after the residual add
    Activation activation  # floats: after the clamp
    Py_ssize_t period  # a multiple of the column count, and at least VECTOR_BYTES
    Encoding encoding
    Bilinear addition  # of the result, after the table, and the residual


cdef inline void requantize_rows(
    const Finish* finish, char* target, Py_ssize_t pitch, const int32_t* sums, Py_ssize_t sums_pitch, Py_ssize_t rows,
    Py_ssize_t columns, const float* scales, const char* table, const char* residual
) noexcept nogil:
    """It reads up to VECTOR_BYTES sums past the end of a row."""
    cdef Encoder encoder = make_encoder(&finish.encoding), sum_encoder = make_encoder(&finish.addition.encoding)
    cdef Bilinear addition = finish.addition
    cdef Py_ssize_t row, done, place, period = finish.period
    cdef const float* phase
    cdef const int32_t* source
    cdef vf32 steps[4]
    cdef vi32 result
    cdef int part
    for row in range(rows):
        place, source, phase, done = row * pitch, sums + row * sums_pitch, scales, 0
        while done < columns:
            for part in range(4):
                steps[part] = to_f32(load(source + part * LANES)) * load_f32(phase + part * LANES, LANES)
            result = encode(&encoder, steps, False)
            if table:
                result = look_up(table, result)
            if residual:
                result = combine(&addition, &sum_encoder, result, load_bytes(residual + place, columns - done), False)
            store_bytes(target + place, result, columns - done)
            done, place, source = done + VECTOR_BYTES, place + VECTOR_BYTES, source + VECTOR_BYTES
            phase += VECTOR_BYTES
            if phase >= scales + period:
                phase -= period


cdef void requantize(
    const Finish* finish, char** operands, Py_ssize_t place, Py_ssize_t pitch, const int32_t* sums,
    Py_ssize_t sums_pitch, Py_ssize_t rows, Py_ssize_t column, Py_ssize_t columns
) noexcept nogil:
    """Turn a block of sums into bytes at offset `place` of the target. Whole dense rows make one run."""
    cdef const float* scales = <const float*>operands[SCALES] + column
    cdef const char* table = operands[TABLE]
    cdef char* target = operands[TARGET] + place
    if pitch == columns and sums_pitch == columns:
        rows, columns = 1, rows * columns
    if operands[RESIDUAL]:
        requantize_rows(
            finish, target, pitch, sums, sums_pitch, rows, columns, scales, table, operands[RESIDUAL] + place
        )
    elif table:
        requantize_rows(finish, target, pitch, sums, sums_pitch, rows, columns, scales, table, NULL)
    else:
        requantize_rows(finish, target, pitch, sums, sums_pitch, rows, columns, scales, NULL, NULL)


cdef inline void activate_block(
    const Finish* finish, char* target, Py_ssize_t pitch, Py_ssize_t rows, Py_ssize_t columns
) noexcept nogil:
    cdef Py_ssize_t row
    if finish.activation.function == IDENTITY:
        return
    if pitch == 4 * columns:
        rows, columns = 1, rows * columns
    for row in range(rows):
        activate(&finish.activation, <float*>(target + row * pitch), <float*>(target + row * pitch), columns)
