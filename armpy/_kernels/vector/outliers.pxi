# Float sums done again, plainly, where a fast algorithm would spread a NaN, an infinity or a huge value to outputs
# that do not depend on it.

include "peaks.pxi"

cdef enum:
    PLAIN_PIXELS = 16  # the most for one call of `sum_plainly`


cdef inline vf32 load_plain_weights(
    const PlainFilters* shape, char** operands, Py_ssize_t column, Py_ssize_t index, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t place = column * shape.runs * shape.run + index
    cdef vi32 halves
    if shape.type == FLOAT32_WEIGHTS:
        return load_f32(<const float*>operands[PLAIN_FILTERS] + place, count)
    if shape.type == INT8_WEIGHTS:
        return to_f32(load_i8(operands[PLAIN_FILTERS] + place, count)) * splat((<const float*>operands[SCALES])[column])
    halves = load_bytes(operands[PLAIN_FILTERS] + 2 * place, 2 * min(count, LANES))
    return load_f16(&halves)


cdef void sum_plainly(
    const PlainFilters* shape, char** operands, Py_ssize_t first, Py_ssize_t columns, const char** windows,
    Py_ssize_t row_bytes, float** sums, int pixels
) noexcept nogil:
    """Each pixel's sums, from its own window alone. Four pixels share each load of weights."""
    cdef vf32 totals[4]
    cdef vf32 weights
    cdef vi32 taps, every_tap = splat_i32(0 if shape.zero_filled else -1)
    cdef const char* inputs[4]
    cdef const float* bias = <const float*>operands[BIAS] + first
    cdef Py_ssize_t column, run, done, left
    cdef int group, part
    for column in range(columns):
        for group in range(divide_up(pixels, 4)):
            for part in range(4):
                totals[part], inputs[part] = splat(0), windows[min(4 * group + part, pixels - 1)]
            for run in range(shape.runs):
                done = 0
                while done < shape.run:
                    left = shape.run - done
                    weights = load_plain_weights(shape, operands, first + column, run * shape.run + done, left)
                    taps = every_tap | ~equal(weights, splat(0))
                    for part in range(4):
                        totals[part] = multiply_add(
                            as_f32(taps & load_bytes(inputs[part] + run * row_bytes + 4 * done, 4 * left)), weights,
                            totals[part]
                        )
                    done += LANES
            for part in range(4):
                if 4 * group + part < pixels:
                    sums[4 * group + part][column] = bias[column] + first_lane(fold_lanes(FLOAT_SUM, totals[part]))
