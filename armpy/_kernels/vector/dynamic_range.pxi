# A window sums over several pixels, so a dynamic-range convolution's input has one scale and zero point for each image.


cdef inline const Layout* padded_with(const Layout* layout, int32_t zero_point, Layout* copy) noexcept nogil:
    copy[0] = layout[0]
    if layout.staging >= WIDENED:
        copy.padding += zero_point * 0x10001
    else:
        copy.padding = <int32_t>(<unsigned int>(zero_point & 255) * 0x01010101u)
    return copy


cdef inline float real_sum(
    const Gemm* gemm, const float* image, const char* filter, Py_ssize_t row, Py_ssize_t column
) noexcept nogil:
    """One output pixel's window, by one int8 filter."""
    cdef vf32 total = splat(0)
    cdef Py_ssize_t y, x, source_y, source_x, done, channels = gemm.channels
    cdef const float* pixel
    for y in range(gemm.size_y):
        source_y = row * gemm.stride_y + y * gemm.dilation_y - gemm.top
        for x in range(gemm.size_x):
            source_x = column * gemm.stride_x + x * gemm.dilation_x - gemm.left
            if 0 <= source_y < gemm.height and 0 <= source_x < gemm.width:
                pixel, done = image + (source_y * gemm.width + source_x) * channels, 0
                while done < channels:
                    total = multiply_add(
                        load_f32(pixel + done, channels - done), to_f32(load_i8(filter + done, channels - done)), total
                    )
                    done += LANES
            filter += channels
    return first_lane(fold_lanes(FLOAT_SUM, total))


cdef void convolve_in_floats(
    const Gemm* gemm, char** operands, const Block* block, Py_ssize_t first, Py_ssize_t end, float* sums
) noexcept nogil:
    """For an image with an outlier, beside which all else would be quantized to zero."""
    cdef Py_ssize_t image_size = gemm.height * gemm.width * gemm.channels
    cdef const float* image = <const float*>operands[REAL_SOURCE] + block.image * image_size
    cdef const float* bias = <const float*>operands[COLUMN_TERMS] + gemm.outputs
    cdef Py_ssize_t row, column, output, place, depth = gemm.size_y * gemm.size_x * gemm.channels
    for row in range(block.row, block.row + block.rows):
        for column in range(block.column, block.column + block.columns):
            for output in range(first, end):
                sums[output - first] = bias[output] + (<const float*>operands[SCALES])[output] * real_sum(
                    gemm, image, operands[PLAIN_FILTERS] + output * depth, row, column
                )
            place = ((block.image * gemm.rows + row) * gemm.columns + column) * gemm.target_pitch + 4 * first
            finish_floats(&gemm.finish, operands, place, gemm.target_pitch, sums, end - first, 1, end - first)
