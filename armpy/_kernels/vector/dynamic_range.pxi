# A window sums over several pixels, so a dynamic-range convolution's input has one scale and zero point for each image.

cdef enum:
    FILTERS_TOGETHER = 8


cdef inline const Layout* padded_with(const Layout* layout, int32_t zero_point, Layout* copy) noexcept nogil:
    copy[0] = layout[0]
    if layout.staging >= WIDENED:
        copy.padding += zero_point * 0x10001
    else:
        copy.padding = <int32_t>(<unsigned int>(zero_point & 255) * 0x01010101u)
    return copy


cdef inline void sum_window(
    const Gemm* gemm, char** operands, const float* image, Py_ssize_t row, Py_ssize_t column, Py_ssize_t first,
    Py_ssize_t count, float* sums
) noexcept nogil:
    """One output pixel's window, by a few int8 filters from the `first`. They share each load of inputs."""
    cdef vf32 totals[FILTERS_TOGETHER]
    cdef vf32 inputs
    cdef const char* filters[FILTERS_TOGETHER]
    cdef Py_ssize_t y, x, source_y, source_x, done, tap, channels = gemm.channels
    cdef const float* pixel
    cdef int part
    for part in range(FILTERS_TOGETHER):
        totals[part] = splat(0)
        filters[part] = operands[PLAIN_FILTERS] + (first + min(part, count - 1)) * gemm.size_y * gemm.size_x * channels
    for y in range(gemm.size_y):
        source_y = row * gemm.stride_y + y * gemm.dilation_y - gemm.top
        for x in range(gemm.size_x):
            source_x, tap = column * gemm.stride_x + x * gemm.dilation_x - gemm.left, (y * gemm.size_x + x) * channels
            if 0 <= source_y < gemm.height and 0 <= source_x < gemm.width:
                pixel, done = image + (source_y * gemm.width + source_x) * channels, 0
                while done < channels:
                    inputs = load_f32(pixel + done, channels - done)
                    for part in range(FILTERS_TOGETHER):
                        totals[part] = multiply_add(
                            inputs, to_f32(load_i8(filters[part] + tap + done, channels - done)), totals[part]
                        )
                    done += LANES
    for part in range(FILTERS_TOGETHER):
        if part < count:
            sums[part] = first_lane(fold_lanes(FLOAT_SUM, totals[part]))


cdef void convolve_in_floats(
    const Gemm* gemm, char** operands, const Block* block, Py_ssize_t first, Py_ssize_t end, float* sums
) noexcept nogil:
    """For an image with an outlier, beside which all else would be quantized to zero."""
    cdef Py_ssize_t image_size = gemm.height * gemm.width * gemm.channels
    cdef const float* image = <const float*>operands[REAL_SOURCE] + block.image * image_size
    cdef const float* bias = <const float*>operands[COLUMN_TERMS] + gemm.outputs
    cdef Py_ssize_t row, column, output, place
    for row in range(block.row, block.row + block.rows):
        for column in range(block.column, block.column + block.columns):
            for output in range(divide_up(end - first, FILTERS_TOGETHER)):
                place = output * FILTERS_TOGETHER
                sum_window(gemm, operands, image, row, column, first + place, end - first - place, sums + place)
            for output in range(first, end):
                sums[output - first] = bias[output] + (<const float*>operands[SCALES])[output] * sums[output - first]
            place = ((block.image * gemm.rows + row) * gemm.columns + column) * gemm.target_pitch + 4 * first
            finish_floats(&gemm.finish, operands, place, gemm.target_pitch, sums, end - first, 1, end - first)
