# Float sums done again, plainly, where a fast algorithm would spread a NaN, an infinity or a huge value to outputs
# that do not depend on it. Magnitudes are compared by their bits, which puts a NaN above infinity.

cdef enum:
    INFINITY_BITS = 0x7f800000
    PLAIN_PIXELS = 16  # the most for one call of `sum_plainly`

cdef inline int32_t peak_bits(const char* source, Py_ssize_t count) noexcept nogil:
    """The largest magnitude among some floats."""
    cdef int32_t peak = 0
    cdef Py_ssize_t index
    for index in range(count):
        peak = max(peak, (<const int32_t*>source)[index] & <int32_t>0x7fffffff)
    return peak


cdef void sum_plainly(
    const PlainFilters* shape, const float* filters, const float* bias, Py_ssize_t columns, const char** windows,
    Py_ssize_t row_bytes, float** sums, int pixels
) noexcept nogil:
    """Each pixel's sums, from its own window alone. Four pixels share each load of weights."""
    cdef vf32 totals[4]
    cdef vf32 weights
    cdef vi32 taps, every_tap = splat_i32(0 if shape.zero_filled else -1)
    cdef const char* inputs[4]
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
                    weights = load_f32(filters + (column * shape.runs + run) * shape.run + done, left)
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
