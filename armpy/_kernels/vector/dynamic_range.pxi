# A window sums over several pixels, so a dynamic-range convolution's input has one scale and zero point for each image.

cdef inline const Layout* padded_with(const Layout* layout, int32_t zero_point, Layout* copy) noexcept nogil:
    copy[0] = layout[0]
    if layout.staging >= WIDENED:
        copy.padding += zero_point * 0x10001
    else:
        copy.padding = <int32_t>(<unsigned int>(zero_point & 255) * 0x01010101u)
    return copy


cdef void dequantize_sums(
    const Dequantizing* job, char** operands, Py_ssize_t image, int32_t* sums, Py_ssize_t pixels, Py_ssize_t column,
    Py_ssize_t columns
) noexcept nogil:
    """In place. Each pixel has whole vectors."""
    cdef const float* encoding = <const float*>operands[ROW_ENCODINGS] + 2 * image
    cdef const int32_t* terms = <const int32_t*>operands[COLUMN_TERMS] + column
    cdef Py_ssize_t vector, pixel, vectors = divide_up(columns, LANES)
    cdef vi32 offset
    cdef vf32 scale, bias
    cdef int32_t* place
    for vector in range(vectors):
        offset = splat_word(encoding + 1) * load(terms + vector * LANES)
        scale = load_f32(<const float*>operands[SCALES] + column + vector * LANES, LANES)
        bias = load_f32(terms + job.outputs + vector * LANES, LANES)
        for pixel in range(pixels):
            place = sums + (pixel * vectors + vector) * LANES
            store_f32(place, dequantized(load(place) - offset, scale, encoding[0], bias), LANES)


cdef void gather_window(
    const Dequantizing* job, const float* image, Py_ssize_t row, Py_ssize_t column, float* window
) noexcept nogil:
    cdef Py_ssize_t y, x, source_y, source_x, channels = job.channels
    for y in range(job.size_y):
        source_y = row * job.stride_y + y * job.dilation_y - job.top
        for x in range(job.size_x):
            source_x = column * job.stride_x + x * job.dilation_x - job.left
            if 0 <= source_y < job.height and 0 <= source_x < job.width:
                memcpy(window, image + (source_y * job.width + source_x) * channels, 4 * channels)
            else:
                memset(window, 0, 4 * channels)
            window += channels


cdef inline Py_ssize_t window_floats(const Dequantizing* job) noexcept nogil:
    return job.plain.run * job.plain.groups


cdef inline Py_ssize_t float_scratch(const Dequantizing* job) noexcept nogil:
    """For `convolve_in_floats`: a tile's windows and sums."""
    return 4 * PLAIN_ROWS * (window_floats(job) + job.outputs) + VECTOR_BYTES if job.plain.runs else 0


cdef void convolve_in_floats(
    const Dequantizing* job, char** operands, const Block* block, Py_ssize_t column, Py_ssize_t columns, char* scratch
) noexcept nogil:
    """For an image with an outlier, beside which all else would be quantized to zero. The plain filters are one run."""
    cdef const float* image = <const float*>operands[REAL_SOURCE] + block.image * job.height * job.width * job.channels
    cdef const char* windows[PLAIN_ROWS]
    cdef float* sums[PLAIN_ROWS]
    cdef Py_ssize_t places[PLAIN_ROWS]
    cdef Py_ssize_t y, x, done = 0, pixels = block.rows * block.columns, pitch = 4 * job.outputs
    cdef int pixel, count
    for pixel in range(PLAIN_ROWS):
        windows[pixel] = scratch + 4 * pixel * (window_floats(job) + job.outputs)
        sums[pixel] = <float*>windows[pixel] + window_floats(job)
    while done < pixels:
        count = min(pixels - done, <Py_ssize_t>PLAIN_ROWS)
        for pixel in range(count):
            y, x = block.row + (done + pixel) // block.columns, block.column + (done + pixel) % block.columns
            gather_window(job, image, y, x, <float*>windows[pixel])
            places[pixel] = ((block.image * job.rows + y) * job.columns + x) * pitch + 4 * column
        sum_plainly(job, operands, column, columns, windows, 0, sums, count)
        for pixel in range(count):
            finish_floats(&job.finish, operands, places[pixel], pitch, sums[pixel], columns, 1, columns)
        done += count
