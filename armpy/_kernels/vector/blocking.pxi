# What the `reshape` functions of the kernels with panels share: the size of a block, and the tables of its offsets.

cdef enum:
    L1_SHARE = 24 << 10
    PIXELS_WORTH_A_THREAD = 20
    FARTHEST_OFFSET = 0x7fff0000  # the tables have 32 bits


cdef inline Py_ssize_t output_pixels(const Sliding* window) noexcept nogil:
    return window.images * window.rows * window.columns


cdef inline Py_ssize_t rows_read(const Sliding* window, Py_ssize_t rows) noexcept nogil:
    return (rows - 1) * window.stride_y + (window.size_y - 1) * window.dilation_y + 1


cdef inline Py_ssize_t columns_read(const Sliding* window, Py_ssize_t columns) noexcept nogil:
    return (columns - 1) * window.stride_x + (window.size_x - 1) * window.dilation_x + 1


cdef inline bint reads_padding(const Sliding* window) noexcept nogil:
    if window.top or window.left:
        return True
    return rows_read(window, window.rows) > window.height or columns_read(window, window.columns) > window.width


cdef inline Py_ssize_t block_pixels(const Layout* layout) noexcept nogil:
    return layout.block_rows * layout.block_columns


cdef Layout cut_blocks(
    const Sliding* window, const Form* form, Py_ssize_t most_pixels, bint in_place, Py_ssize_t pixel_bytes
) noexcept nogil:
    """Blocks of about `most_pixels` outputs at most. `pixel_bytes` is for an input whose pixels lie apart."""
    cdef Py_ssize_t rows = min(max(most_pixels // window.columns, 1), window.rows)
    cdef Py_ssize_t columns = window.columns if 2 * window.columns <= 3 * most_pixels else most_pixels
    cdef Py_ssize_t grain = window.columns if rows > 1 else 1
    cdef Py_ssize_t staged_pixel = pixel_bytes or window.channels * form.itemsize
    cdef Py_ssize_t staged_row = (window.width if in_place else columns_read(window, columns)) * staged_pixel
    cdef Py_ssize_t source_pixel = staged_pixel << (form.staging == ROUNDED) >> (form.staging >= WIDENED)
    cdef Py_ssize_t farthest = (rows - 1) * window.stride_y * staged_row
    farthest += (columns - 1) * window.stride_x * staged_pixel
    if in_place and farthest > FARTHEST_OFFSET and most_pixels > 1:
        return cut_blocks(window, form, most_pixels // 2, in_place, pixel_bytes)
    return Layout(
        window.height, window.width, source_pixel, window.width * source_pixel, window.rows, window.columns,
        window.stride_y, window.stride_x, rows_read(window, 1), columns_read(window, 1), window.top, window.left,
        rows, columns, grain, output_pixels(window) // grain, IN_PLACE if in_place else form.staging, form.padding,
        staged_pixel, staged_row, 0 if in_place else round_up(rows_read(window, rows) * staged_row + 128, 64)
    )


cdef void list_pixels(const Layout* layout, int32_t* offsets) noexcept nogil:
    cdef Py_ssize_t row, column
    for row in range(layout.block_rows):
        for column in range(layout.block_columns):
            offsets[row * layout.block_columns + column] = (
                row * layout.stride_y * layout.staged_row_bytes + column * layout.stride_x * layout.staged_pixel_bytes
            )


cdef inline Py_ssize_t run_bytes(const Blocked* job, Py_ssize_t groups) noexcept nogil:
    return job.size_y * job.size_x * (job.channels // groups) // job.runs * job.form.itemsize


cdef void list_words(
    const Blocked* job, Py_ssize_t groups, Py_ssize_t word_bytes, int32_t* offsets, Py_ssize_t pitch
) noexcept nogil:
    """Where each word of each run of each group's window lies, from the start of the window."""
    cdef Py_ssize_t group, run, word, start, size = run_bytes(job, groups), across = job.runs // job.size_y
    cdef Py_ssize_t words = divide_up(size, word_bytes)
    for group in range(groups):
        for run in range(job.runs):
            start = group * size + run // across * job.dilation_y * job.layout.staged_row_bytes
            start += run % across * job.dilation_x * job.layout.staged_pixel_bytes
            for word in range(words):
                offsets[word * pitch] = start + word * word_bytes
            offsets += words * pitch


cdef inline Py_ssize_t panel_shares(
    const Blocking* blocking, double work, Py_ssize_t pixels, Py_ssize_t panels, Py_ssize_t weight_bytes
) noexcept nogil:
    """Threads share out the pixels or, where those are too few to pay for fetching all the weights, the panels."""
    cdef Py_ssize_t threads = threads_for(blocking, work)
    cdef Py_ssize_t fewest = PIXELS_WORTH_A_THREAD * (2 if weight_bytes > blocking.l2_bytes // 2 else 1)
    return min(threads, panels) if pixels < fewest * threads else 1


cdef inline int cut_shares(Blocking* blocking, const Blocked* job, double work, Py_ssize_t scratch) noexcept nogil:
    cdef Py_ssize_t blocks = job.layout.units * job.layout.grain // block_pixels(&job.layout)
    blocking.most_tasks = max(blocks, 1) if job.shares == 1 else 1
    blocking.by_rows &= job.shares == 1
    return cut(blocking, job.shares * job.layout.units, work, scratch)
