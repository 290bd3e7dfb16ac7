# Winograd along one row, for filters of any length and dilation.
#
# A filter is cut into groups of span - size + 1 taps. Each has a window of its own, and the GEMM sums over them.
# With dilation d a patch's outputs lie d apart, and the layout's pixel is d patches: one for each *phase*.


cdef inline void transform_eight(vf32* d) noexcept nogil:
    """At the points 0, 1, -1, 2, -2, 1/2, -1/2 and infinity."""
    cdef vf32 even[3]
    cdef vf32 odd[3]
    cdef int pair
    even[0], odd[0] = d[2] + d[6] - splat(4.25) * d[4], d[1] + d[5] - splat(4.25) * d[3]
    even[1], odd[1] = d[6] + splat(0.25) * d[2] - splat(1.25) * d[4], splat(0.5) * d[1] - splat(2.5) * d[3] + 2 * d[5]
    even[2], odd[2] = d[6] + 4 * d[2] - 5 * d[4], 2 * d[1] - splat(2.5) * d[3] + splat(0.5) * d[5]
    d[0], d[7] = d[0] - d[6] + splat(5.25) * (d[4] - d[2]), d[7] - d[1] + splat(5.25) * (d[3] - d[5])
    for pair in range(3):
        d[1 + 2 * pair], d[2 + 2 * pair] = even[pair] + odd[pair], even[pair] - odd[pair]


cdef inline void restore_eight(int size, vf32* m) noexcept nogil:
    cdef vf32 even[3]
    cdef vf32 odd[3]
    cdef vf32 last = m[7]
    cdef int pair, x
    for pair in range(3):
        even[pair], odd[pair] = m[1 + 2 * pair] + m[2 + 2 * pair], m[1 + 2 * pair] - m[2 + 2 * pair]
    m[0] += even[0] + even[1] + even[2]
    for x in range(1, size):
        if x & 1:
            m[x] = odd[0] + splat(1 << x) * odd[1] + splat(1.0 / (1 << x)) * odd[2]
        else:
            m[x] = even[0] + splat(1 << x) * even[1] + splat(1.0 / (1 << x)) * even[2]
    m[size - 1] += last


cdef inline bint transform_row(
    int size, int span, const Winograd1d* job, const char* source, Py_ssize_t columns, char* target
) noexcept nogil:
    """Returns whether there may be an outlier."""
    cdef vf32 line[8]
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
                window, done = source + (column * size + group * (span - size + 1)) * apart + phase * pixel_bytes, 0
                while done < pixel_bytes:
                    squares = splat(0)
                    for x in range(span):
                        line[x] = load_f32(window + x * apart + done, LANES)
                        squares = multiply_add(line[x], line[x], squares)
                    ordinary &= less(squares, splat(LARGE * LARGE))
                    if span == 8:
                        transform_eight(line)
                    else:
                        transform_line(size, line, 1)
                    for x in range(span):
                        store_f32(place + x * position_bytes, line[x], LANES)
                    place, done = place + VECTOR_BYTES, done + VECTOR_BYTES
    return nonzero_lanes(~ordinary) != 0


cdef inline void restore_row_1d(
    int size, int span, const Winograd1d* job, const char* products, Py_ssize_t columns, const float* bias,
    Py_ssize_t padded, float* sums
) noexcept nogil:
    """To sums laid out as [pixel][padded]."""
    cdef vf32 line[8]
    cdef Py_ssize_t column, phase, vector, phases = job.dilation_x
    cdef float* target
    cdef int x
    for column in range(columns):
        for phase in range(phases):
            for vector in range(padded // LANES):
                for x in range(span):
                    line[x] = load_f32(products + 4 * (x * padded + vector * LANES), LANES)
                if span == 8:
                    restore_eight(size, line)
                else:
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
        sum_plainly(<const Dequantizing*>job, operands, column, columns, windows, phases * pixel_bytes, targets, size)


cdef inline void convolve_rows(
    int size, int span, const Winograd1d* job, char** operands, const Block* block, Py_ssize_t first,
    Py_ssize_t last, char* scratch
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
        suspect |= transform_row(size, span, job, source + row * row_bytes, block.columns, scratch + place)
    multiply_positions(<const Winograd*>job, operands, span, block.rows * patches, first, last, scratch)
    for row in range(block.rows):
        place = job.products_offset + row * patches * job.product_bytes
        restore_row_1d(
            size, span, job, scratch + place, block.columns, <const float*>operands[BIAS] + column, padded, sums
        )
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
        if job.span == 4:
            convolve_rows(2, 4, job, operands, &at.block, at.first_panel, at.end_panel, scratch)
        elif job.span == 6:
            convolve_rows(4, 6, job, operands, &at.block, at.first_panel, at.end_panel, scratch)
        elif job.size == 4:
            convolve_rows(4, 8, job, operands, &at.block, at.first_panel, at.end_panel, scratch)
        elif job.size == 5:
            convolve_rows(5, 8, job, operands, &at.block, at.first_panel, at.end_panel, scratch)
        elif job.size == 6:
            convolve_rows(6, 8, job, operands, &at.block, at.first_panel, at.end_panel, scratch)
        else:
            convolve_rows(7, 8, job, operands, &at.block, at.first_panel, at.end_panel, scratch)
    return 0


cdef int reshape_1d(void* parameters, char** operands, Blocking* blocking) noexcept nogil:
    cdef Winograd1d* job = <Winograd1d*>parameters
    cdef Py_ssize_t size = job.size, span = job.span, phases = job.dilation_x
    cdef Sliding patches = Sliding(
        job.images, job.height, job.width, job.channels, job.rows, divide_up(job.columns, size * phases), 1,
        (job.tap_groups * (span - size + 1) + size - 1) * phases, 1, size * phases, 1, 1, job.top, job.left
    )
    job.position_bytes = job.tap_groups * round_up(4 * job.channels, VECTOR_BYTES)
    return cut_patches(<Winograd*>job, operands, blocking, &patches, span, phases)
