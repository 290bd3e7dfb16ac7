# Winograd along one row, for filters of any length and dilation.
#
# A filter is cut into groups of three or four taps. Each group has a window of its own, and the GEMM sums over them.
# With dilation d a patch's outputs lie d apart, and the layout's pixel is d patches: one for each *phase*.


cdef inline int group_taps(int size) noexcept nogil:
    return span_of(size) - size + 1


cdef inline bint transform_row(
    int size, const Winograd1d* job, const char* source, Py_ssize_t columns, char* target
) noexcept nogil:
    """Returns whether there may be an outlier."""
    cdef vf32 line[6]
    cdef vf32 squares
    cdef vi32 ordinary = splat_i32(-1)
    cdef Py_ssize_t pixel_bytes = job.layout.pixel_bytes, apart = job.dilation_x * pixel_bytes
    cdef Py_ssize_t column, phase, group, done, position_bytes = job.position_bytes
    cdef const char* window
    cdef char* place
    cdef int x
    for column in range(columns):
        for phase in range(job.dilation_x):
            place, target = target, target + job.patch_bytes
            for group in range(job.tap_groups):
                window, done = source + (column * size + group * group_taps(size)) * apart + phase * pixel_bytes, 0
                while done < pixel_bytes:
                    squares = splat(0)
                    for x in range(span_of(size)):
                        line[x] = load_f32(window + x * apart + done, LANES)
                        squares = multiply_add(line[x], line[x], squares)
                    ordinary &= less(squares, splat(LARGE * LARGE))
                    transform_line(size, line, 1)
                    for x in range(span_of(size)):
                        store_f32(place + x * position_bytes, line[x], LANES)
                    place, done = place + VECTOR_BYTES, done + VECTOR_BYTES
    return nonzero_lanes(~ordinary) != 0


cdef inline void restore_row_1d(
    int size, const Winograd1d* job, const char* products, Py_ssize_t columns, const float* bias, Py_ssize_t padded,
    float* sums
) noexcept nogil:
    """To sums laid out as [pixel][padded]."""
    cdef vf32 line[6]
    cdef Py_ssize_t column, phase, vector, phases = job.dilation_x
    cdef float* target
    cdef int x
    for column in range(columns):
        for phase in range(phases):
            for vector in range(padded // LANES):
                for x in range(span_of(size)):
                    line[x] = load_f32(products + 4 * (x * padded + vector * LANES), LANES)
                restore_line(size, line)
                target = sums + (column * size * phases + phase) * padded + vector * LANES
                for x in range(size):
                    store_f32(target + x * phases * padded, line[x] + load_f32(bias + vector * LANES, LANES), LANES)
            products += job.product_bytes


cdef void redo_outliers_1d(
    const Winograd1d* job, char** operands, const Block* block, const char* source, Py_ssize_t column,
    Py_ssize_t columns, float* sums
) noexcept nogil:
    """In one row. The choice depends on a patch's window alone, so that no split among threads changes a bit."""
    cdef const char* windows[PLAIN_PIXELS]
    cdef float* targets[PLAIN_PIXELS]
    cdef Py_ssize_t patch, first, x, size = job.size, phases = job.dilation_x, pixel_bytes = job.layout.pixel_bytes
    cdef Py_ssize_t start = block.column * size * phases - job.left
    cdef int32_t own, peak, weakest
    for patch in range(block.columns * phases):
        first, peak, weakest = patch // phases * size * phases + patch % phases, 0, 0x7fffffff
        for x in range(job.layout.reach_x // phases):
            if 0 <= start + first + x * phases < job.width:
                own = peak_bits(source + (first + x * phases) * pixel_bytes, job.channels)
                peak, weakest = max(peak, own), min(weakest, own)
        if not is_outlier(peak, weakest):
            continue
        for x in range(size):
            windows[x] = source + (first + x * phases) * pixel_bytes
            targets[x] = sums + (first + x * phases) * round_up(columns, LANES)
        sum_plainly(&job.plain, operands, column, columns, windows, phases * pixel_bytes, targets, size)


cdef inline void convolve_rows(
    int size, const Winograd1d* job, char** operands, const Block* block, Py_ssize_t first, Py_ssize_t last,
    char* scratch
) noexcept nogil:
    cdef const Panel* panels = <const Panel*>operands[PANELS]
    cdef const char* source = stage(&job.layout, block, operands[SOURCE] + block.image * job.image_bytes, scratch)
    cdef Py_ssize_t row, place, patches = block.columns * job.dilation_x, pitch = 4 * job.outputs
    cdef Py_ssize_t start = block.column * job.layout.stride_x, row_bytes = job.layout.staged_row_bytes
    cdef Py_ssize_t column = panels[first].column, columns = panels[last - 1].column + panels[last - 1].columns - column
    cdef Py_ssize_t padded = round_up(columns, LANES)
    cdef float* sums = <float*>(scratch + job.sums_offset)
    cdef bint suspect = False
    for row in range(block.rows):
        place = job.layout.staged_bytes + row * patches * job.patch_bytes
        suspect |= transform_row(size, job, source + row * row_bytes, block.columns, scratch + place)
    multiply_positions(<const Winograd*>job, operands, span_of(size), block.rows * patches, first, last, scratch)
    for row in range(block.rows):
        place = job.products_offset + row * patches * job.product_bytes
        restore_row_1d(size, job, scratch + place, block.columns, <const float*>operands[BIAS] + column, padded, sums)
        if suspect:
            redo_outliers_1d(job, operands, block, source + row * row_bytes, column, columns, sums)
        place = ((block.image * job.rows + block.row + row) * job.columns + start) * pitch + 4 * column
        finish_floats(
            &job.finish, operands, place, pitch, sums, padded, min(patches * size, job.columns - start), columns
        )


cdef int run_1d(
    const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* scratch
) noexcept nogil:
    cdef const Winograd1d* job = <const Winograd1d*>parameters
    cdef Cursor at = start_at(begin, end, job.panel_count, job.shares)
    while next_block(&job.layout, &at):
        if job.size == 2:
            convolve_rows(2, job, operands, &at.block, at.first_panel, at.end_panel, scratch)
        elif job.size == 3:
            convolve_rows(3, job, operands, &at.block, at.first_panel, at.end_panel, scratch)
        else:
            convolve_rows(4, job, operands, &at.block, at.first_panel, at.end_panel, scratch)
    return 0


cdef int reshape_1d(void* parameters, char** operands, Blocking* blocking) noexcept nogil:
    cdef Winograd1d* job = <Winograd1d*>parameters
    cdef Py_ssize_t size = job.size, phases = job.dilation_x
    cdef Sliding patches = Sliding(
        job.images, job.height, job.width, job.channels, job.rows, divide_up(job.columns, size * phases), 1,
        (job.tap_groups * group_taps(size) + size - 1) * phases, 1, size * phases, 1, 1, job.top, job.left
    )
    job.position_bytes = job.tap_groups * round_up(4 * job.channels, VECTOR_BYTES)
    return cut_patches(<Winograd*>job, operands, blocking, &patches, span_of(size), phases)
