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


cdef inline void requantize_run(
    const Finish* finish, char* target, const int32_t* sums, Py_ssize_t count, const float* scales, const char* table,
    const char* residual
) noexcept nogil:
    """It reads up to VECTOR_BYTES sums past `count`."""
    cdef Encoder encoder = make_encoder(&finish.encoding), sum_encoder = make_encoder(&finish.addition.encoding)
    cdef Bilinear addition = finish.addition
    cdef Py_ssize_t done = 0, phase = 0, period = finish.period
    cdef vf32 steps[4]
    cdef vi32 result
    cdef int part
    while done < count:
        for part in range(4):
            steps[part] = to_f32(load(sums + done + part * LANES)) * load_f32(scales + phase + part * LANES, LANES)
        result = encode(&encoder, steps, False)
        if table:
            result = look_up(table, result)
        if residual:
            result = combine(&addition, &sum_encoder, result, load_bytes(residual + done, count - done), False)
        store_bytes(target + done, result, count - done)
        done += VECTOR_BYTES
        phase += VECTOR_BYTES
        if phase >= period:
            phase -= period


cdef void requantize(
    const Finish* finish, char** operands, Py_ssize_t place, Py_ssize_t pitch, const int32_t* sums,
    Py_ssize_t sums_pitch, Py_ssize_t rows, Py_ssize_t column, Py_ssize_t columns
) noexcept nogil:
    """Turn a block of sums into bytes at offset `place` of the target. Whole dense rows make one run."""
    cdef const float* scales = <const float*>operands[SCALES] + column
    cdef Py_ssize_t _row
    if pitch == columns and sums_pitch == columns:
        rows, columns = 1, rows * columns
    for _row in range(rows):
        if operands[RESIDUAL]:
            requantize_run(
                finish, operands[TARGET] + place, sums, columns, scales, operands[TABLE], operands[RESIDUAL] + place
            )
        elif operands[TABLE]:
            requantize_run(finish, operands[TARGET] + place, sums, columns, scales, operands[TABLE], NULL)
        else:
            requantize_run(finish, operands[TARGET] + place, sums, columns, scales, NULL, NULL)
        place += pitch
        sums += sums_pitch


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
