# What happens to a block of sums while it is still in the cache: rescaling, activation and the residual add.
# Every kernel that includes this is a `Weighted`.

include "functions.pxi"

cdef inline void add_residual(const Bilinear* shared, char* target, const char* other, Py_ssize_t count) noexcept nogil:
    cdef Bilinear form = shared[0]
    cdef Encoder encoder = make_encoder(&form.encoding)
    while count > 0:
        store_bytes(target, combine(&form, &encoder, load_bytes(target, count), load_bytes(other, count), False), count)
        target, other, count = target + VECTOR_BYTES, other + VECTOR_BYTES, count - VECTOR_BYTES


cdef void finish_bytes(
    const Finish* finish, char** operands, Py_ssize_t place, Py_ssize_t pitch, Py_ssize_t rows, Py_ssize_t columns
) noexcept nogil:
    """The table and the residual, on a block of bytes at offset `place` of the target."""
    cdef Py_ssize_t _row
    if not (operands[TABLE] or operands[RESIDUAL]):
        return
    if pitch == columns:
        rows, columns = 1, rows * columns
    for _row in range(rows):
        if operands[TABLE]:
            look_up_run(operands[TABLE], operands[TARGET] + place, operands[TARGET] + place, columns)
        if operands[RESIDUAL]:
            add_residual(&finish.addition, operands[TARGET] + place, operands[RESIDUAL] + place, columns)
        place += pitch


cdef void requantize(
    const Finish* finish, char** operands, Py_ssize_t place, Py_ssize_t pitch, const int32_t* sums,
    Py_ssize_t sums_pitch, Py_ssize_t rows, Py_ssize_t column, Py_ssize_t columns
) noexcept nogil:
    """Turn a block of sums into finished bytes. It reads up to VECTOR_BYTES sums past the end of a row."""
    cdef Encoder encoder = make_encoder(&finish.encoding)
    cdef const float* scales = <const float*>operands[SCALES] + column
    cdef const float* phase
    cdef const int32_t* source
    cdef char* target = operands[TARGET] + place
    cdef Py_ssize_t row, done, period = finish.period
    cdef vf32 scaled[4]
    cdef int part
    if pitch == columns and sums_pitch == columns:
        rows, columns = 1, rows * columns
    for row in range(rows):
        source, phase, done = sums + row * sums_pitch, scales, 0
        while done < columns:
            for part in range(4):
                scaled[part] = to_f32(load(source + part * LANES)) * load_f32(phase + part * LANES, LANES)
            store_bytes(target + row * pitch + done, in_order(encode(&encoder, scaled)), columns - done)
            done, source, phase = done + VECTOR_BYTES, source + VECTOR_BYTES, phase + VECTOR_BYTES
            if phase >= scales + period:
                phase -= period
    finish_bytes(finish, operands, place, pitch, rows, columns)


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


cdef void finish_floats(
    const Finish* finish, char** operands, Py_ssize_t place, Py_ssize_t pitch, const float* sums,
    Py_ssize_t sums_pitch, Py_ssize_t rows, Py_ssize_t columns
) noexcept nogil:
    cdef char* target = operands[TARGET] + place
    cdef const char* residual = operands[RESIDUAL] + place if operands[RESIDUAL] else NULL
    cdef float low = finish.low, high = finish.high
    cdef Py_ssize_t row, done
    cdef vf32 value
    if pitch == 4 * columns and sums_pitch == columns:
        rows, columns = 1, rows * columns
    for row in range(rows):
        done = 0
        while done < columns:
            value = load_f32(sums + row * sums_pitch + done, LANES) + splat(0)  # -0 would show which zeros were skipped
            if residual:
                value = value + load_f32(residual + row * pitch + 4 * done, columns - done)
            store_f32(target + row * pitch + 4 * done, clamp(value, low, high), columns - done)
            done += LANES
    activate_block(finish, target, pitch, rows, columns)
