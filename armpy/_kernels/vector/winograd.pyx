"""Winograd's F(2, 3) and F(4, 3), in floats or in exact integers, and F(3, 4) in floats.

A *patch* is the square of outputs that are computed together; the layout counts patches as its pixels. For a block of
them: transform each input window, do one GEMM for each of the 16 or 36 positions, and transform back.
The filter transform has whole coefficients, and the fractions are left to the output transform. In integers that is
scaled to whole numbers too, wraps at 32 bits, and is divided exactly at the end.

Each group has its own GEMMs, and a *slice* of the groups goes through all three stages before the next.

The transforms mix all of a window into each output, so a float patch whose window holds an outlier is summed again.
"""

include "simd.pxi"
include "winograd.signatures.pxi"
include "gemm.pxi"
include "finish.pxi"
include "blocks.pxi"
include "folds.pxi"
include "outliers.pxi"
include "dynamic_range.pxi"
include "multipliers.pxi"
include "paired_integers.pxi"

cdef enum:
    FEWEST_PATCHES = 16  # in a block
    MOST_PATCHES = 64
    PATCHES_FOR_LARGE_WEIGHTS = 49
    INVERSE_OF_NINE = 954437177  # modulo 2**32

ctypedef fused input_vector:
    vf32
    vi16

ctypedef fused sum_vector:
    vf32
    vi32


cdef inline int span_of(int size) noexcept nogil:
    return 4 if size == 2 else 6


cdef inline bint is_integer(const Winograd* winograd) noexcept nogil:
    return winograd.arithmetic != FMA_F32


cdef inline (Py_ssize_t, Py_ssize_t) channels_of(const Winograd* winograd, Py_ssize_t slice) noexcept nogil:
    """The first, and how many."""
    cdef Py_ssize_t first = slice * winograd.slice_channels
    return first, min(winograd.slice_channels, winograd.channels - first)


cdef inline void transform_line(int size, input_vector* d, int stride) noexcept nogil:
    cdef input_vector a, b, c, e
    if size == 2:
        d[0], d[stride], d[2 * stride], d[3 * stride] = (
            d[0] - d[2 * stride], d[stride] + d[2 * stride], d[2 * stride] - d[stride], d[stride] - d[3 * stride]
        )
        return
    a, b = d[4 * stride] - 4 * d[2 * stride], d[3 * stride] - 4 * d[stride]
    c, e = d[4 * stride] - d[2 * stride], d[3 * stride] - d[stride]
    d[0], d[5 * stride] = c + 4 * (d[0] - d[2 * stride]), d[5 * stride] - d[3 * stride] - 4 * e
    d[stride], d[2 * stride], d[3 * stride], d[4 * stride] = a + b, a - b, c + 2 * e, c - 2 * e


cdef inline vf32 transform_window(
    int size, input_vector* window, const char* source, Py_ssize_t pixel_bytes, Py_ssize_t row_bytes, char* target,
    Py_ssize_t position_bytes
) noexcept nogil:
    """Returns each lane's sum of squares, for floats."""
    cdef int span = span_of(size), y, x
    cdef input_vector line[6]
    cdef vf32 row_squares, squares = splat(0)
    for y in range(span):
        for x in range(span):
            line[x] = <input_vector>load(source + x * pixel_bytes)
        if input_vector is vf32:
            row_squares = line[0] * line[0]
            for x in range(1, span):
                row_squares = multiply_add(line[x], line[x], row_squares)
            squares = squares + row_squares
        transform_line(size, line, 1)
        for x in range(span):
            window[x * span + y] = line[x]
        source += row_bytes
    for x in range(span):
        for y in range(span):
            line[y] = window[x * span + y]
        transform_line(size, line, 1)
        for y in range(span):
            store(target, <vi32>line[y])
            target += position_bytes
    return squares


cdef inline bint transform_inputs(
    int size, input_vector* window, const Winograd* winograd, const char* source, const int32_t* pixels,
    Py_ssize_t patches, Py_ssize_t run, char* target
) noexcept nogil:
    """Of `run` bytes of each pixel. Returns whether there may be an outlier."""
    cdef vf32 squares
    cdef vi32 ordinary = splat_i32(-1)
    cdef Py_ssize_t patch, done, row_bytes = winograd.layout.staged_row_bytes, position_bytes = winograd.position_bytes
    cdef Py_ssize_t pixel_bytes = winograd.layout.pixel_bytes * (2 if is_integer(winograd) else 1)
    for patch in range(patches):
        done = 0
        while done < run:
            squares = transform_window(
                size, window, source + pixels[patch] + done, pixel_bytes, row_bytes,
                target + patch * winograd.patch_bytes + done, position_bytes
            )
            ordinary &= less(squares, splat(LARGE * LARGE))
            done += VECTOR_BYTES
    return nonzero_lanes(~ordinary) != 0


cdef bint needs_plain_sums(
    const Winograd* winograd, const char* window, Py_ssize_t row, Py_ssize_t column, Py_ssize_t channels
) noexcept nogil:
    """It depends on this patch's window alone, so that no split among threads changes a bit."""
    cdef const Layout* layout = &winograd.layout
    cdef Py_ssize_t y, x, top = row * winograd.size - layout.top, left = column * winograd.size - layout.left
    cdef int32_t own, peak = 0, weakest = 0x7fffffff, span = span_of(winograd.size)
    cdef bint padded = min(top, left) < 0 or top + span > layout.height or left + span > layout.width
    for y in range(max(-top, 0), min(span, layout.height - top)):
        for x in range(max(-left, 0), min(span, layout.width - left)):
            own = peak_bits(window + y * layout.staged_row_bytes + x * layout.pixel_bytes, channels)
            peak, weakest = max(peak, own), min(weakest, own)
    if weakest > INFINITY_BITS and not (padded or winograd.plain.zero_filled or winograd.plain.groups > 1):
        return False  # every output is rightly NaN
    return is_outlier(peak, weakest)


cdef void redo_outliers(
    const Winograd* winograd, char** operands, const Block* block, Py_ssize_t patch_row, const char* source,
    Py_ssize_t column, Py_ssize_t columns, float* sums
) noexcept nogil:
    """In a row of patches, whose sums lie as `restore_row` leaves them."""
    cdef const char* windows[PLAIN_PIXELS]
    cdef float* targets[PLAIN_PIXELS]
    cdef const char* window
    cdef Py_ssize_t patch, y, x, size = winograd.size, padded = divide_up(columns, LANES) * LANES
    cdef Py_ssize_t first, channels, row_bytes = winograd.layout.staged_row_bytes
    first, channels = channels_of(winograd, column // winograd.slice_outputs)
    for patch in range(block.columns):
        window = source + (<const int32_t*>operands[PIXELS])[patch_row * block.columns + patch]
        if not needs_plain_sums(winograd, window + 4 * first, block.row + patch_row, block.column + patch, channels):
            continue
        for y in range(size):
            for x in range(size):
                windows[y * size + x] = window + y * row_bytes + x * winograd.layout.pixel_bytes
                targets[y * size + x] = sums + ((y * block.columns + patch) * size + x) * padded
        sum_plainly(<const Dequantizing*>winograd, operands, column, columns, windows, row_bytes, targets, size * size)


cdef inline void restore_line(int size, sum_vector* m) noexcept nogil:
    """Floats have the fractions in their weights. Integers come out 2 or 24 times too large."""
    cdef sum_vector plus = m[1] + m[2], minus = m[1] - m[2], far_plus, far_minus
    if size == 2:
        m[0], m[1] = m[0] + plus, minus - m[3]
        return
    far_plus, far_minus = m[3] + m[4], m[3] - m[4]
    if sum_vector is vi32:
        plus, minus, m[0], m[5] = -(plus << 2), -(minus << 2), 6 * m[0], 24 * m[5]
    m[0], m[1] = m[0] + plus + far_plus, minus + 2 * far_minus
    if size == 3:
        m[2] = plus + 4 * far_plus + m[5]
    else:
        m[2], m[3] = plus + 4 * far_plus, minus + 8 * far_minus + m[5]


cdef inline void restore_patch(
    int size, sum_vector* window, const char* source, Py_ssize_t position_bytes, const char* bias, char* target,
    Py_ssize_t pixel_bytes, Py_ssize_t row_bytes
) noexcept nogil:
    cdef int span = span_of(size), y, x
    cdef sum_vector line[6]
    cdef vi32 result, start = load(bias)
    for x in range(span):
        for y in range(span):
            line[y] = <sum_vector>load(source)
            source += position_bytes
        restore_line(size, line)
        for y in range(size):
            window[y * span + x] = line[y]
    for y in range(size):
        for x in range(span):
            line[x] = window[y * span + x]
        restore_line(size, line)
        for x in range(size):
            if sum_vector is vi32:
                result = (line[x] >> 2 if size == 2 else line[x] * <int>INVERSE_OF_NINE >> 6) + start
            else:
                result = as_i32(line[x] + as_f32(start))
            store(target + x * pixel_bytes, result)
        target += row_bytes


cdef inline void restore_row(
    int size, sum_vector* window, const Winograd* winograd, const char* products, Py_ssize_t patches,
    const char* bias, Py_ssize_t columns, char* sums
) noexcept nogil:
    """One row of patches, to sums laid out as [size][patches * size][columns]."""
    cdef Py_ssize_t patch, done, padded = divide_up(columns, LANES) * LANES
    for patch in range(patches):
        done = 0
        while done < columns:
            restore_patch(
                size, window, products + patch * winograd.product_bytes + 4 * done, 4 * padded, bias + 4 * done,
                sums + 4 * (patch * size * padded + done), 4 * padded, 4 * patches * size * padded
            )
            done += LANES


cdef inline void finish_block(
    int size, const Winograd* winograd, char** operands, const Block* block, Py_ssize_t column, Py_ssize_t columns,
    const char* suspect, char* scratch
) noexcept nogil:
    """`suspect` is the staged input if that may hold an outlier, and otherwise NULL."""
    cdef vf32 floats[24]
    cdef vi32 integers[24]
    cdef bint gives_bytes = is_integer(winograd) and not operands[REAL_SOURCE]
    cdef Py_ssize_t padded = divide_up(columns, LANES) * LANES, element = 1 if gives_bytes else 4
    cdef Py_ssize_t patch_row, y, top, place, pitch = winograd.outputs * element
    cdef Py_ssize_t pixels = min(block.columns * size, winograd.columns - block.column * size)
    cdef const char* bias = operands[BIAS] + 4 * column
    cdef const char* products
    cdef char* sums = scratch + winograd.sums_offset
    cdef int32_t* line
    for patch_row in range(block.rows):
        products = scratch + winograd.products_offset + patch_row * block.columns * winograd.product_bytes
        if is_integer(winograd) and size != 3:
            restore_row(size, integers, winograd, products, block.columns, bias, columns, sums)
        else:
            restore_row(size, floats, winograd, products, block.columns, bias, columns, sums)
        if suspect:
            redo_outliers(winograd, operands, block, patch_row, suspect, column, columns, <float*>sums)
        top = (block.row + patch_row) * size
        for y in range(min(size, winograd.rows - top)):
            place = ((block.image * winograd.rows + top + y) * winograd.columns + block.column * size) * pitch
            place += column * element
            line = <int32_t*>sums + y * block.columns * size * padded
            if operands[REAL_SOURCE]:
                dequantize_sums(<const Dequantizing*>winograd, operands, block.image, line, pixels, column, columns)
            if gives_bytes:
                requantize(&winograd.finish, operands, place, pitch, line, padded, pixels, column, columns)
            else:
                finish_floats(&winograd.finish, operands, place, pitch, <const float*>line, padded, pixels, columns)


cdef void multiply_positions(
    const Winograd* winograd, char** operands, int positions, Py_ssize_t patches, Py_ssize_t first, Py_ssize_t last,
    char* scratch, Py_ssize_t skipped_bytes=0
) noexcept nogil:
    """The transformed patches, which lack the channels of earlier slices, by a range of each position's panels."""
    cdef vi32 zeros[4]
    cdef const Panel* panel
    cdef const Panel* panels = <const Panel*>operands[PANELS]
    cdef Py_ssize_t position, index, column, padded = round_up(columns_of(panels + first, panels + last), LANES)
    cdef GemmArgs args
    cdef bint pairs = HAS_PAIRED_WORDS and operands[PAIR_TERMS] != NULL
    cdef int32_t* row_terms = <int32_t*>(scratch + winograd.sums_offset)
    memset(zeros, 0, sizeof(zeros))
    args.result, args.pixels, args.rows = REAL, <const int32_t*>operands[PATCH_ROWS], patches
    args.bias, args.residual, args.clamps = <const char*>zeros, NULL, False
    args.pitch = winograd.product_bytes
    for position in range(positions):
        args.source = scratch + winograd.layout.staged_bytes + position * winograd.position_bytes - skipped_bytes
        if pairs:
            args.offsets, args.row_terms = <const int32_t*>operands[OFFSETS], row_terms
            find_row_terms(&args, 1, winograd.channels // 4, 0, row_terms)
        for index in range(first, last):
            panel = panels + position * winograd.panel_count + index
            args.offsets, args.depth = <const int32_t*>operands[OFFSETS] + panel.offsets, panel.depth
            args.weights = operands[WEIGHTS] + panel.weights
            args.fetches_next = may_fetch_past(panel, position == positions - 1 and index == winograd.panel_count - 1)
            column = panel.column - panels[first].column
            args.columns = min(round_up(panel.columns, LANES), padded - column)  # the next panel overwrites the excess
            args.target = scratch + winograd.products_offset + 4 * (position * padded + column)
            if pairs:
                args.bias = operands[PAIR_TERMS] + 4 * (position * round_up(winograd.outputs, LANES) + panel.column)
            (<multiply_function>winograd.multiply)(&args)


cdef void convolve_patches_in_floats(
    const Winograd* winograd, char** operands, Block block, Py_ssize_t column, Py_ssize_t columns, char* scratch
) noexcept nogil:
    block.row, block.column = block.row * winograd.size, block.column * winograd.size
    block.rows = min(block.rows * winograd.size, winograd.rows - block.row)
    block.columns = min(block.columns * winograd.size, winograd.columns - block.column)
    convolve_in_floats(<const Dequantizing*>winograd, operands, &block, column, columns, scratch)


cdef inline void convolve_slice(
    int size, const Winograd* winograd, char** operands, const Block* block, const char* source, Py_ssize_t first,
    Py_ssize_t last, char* scratch
) noexcept nogil:
    cdef vf32 floats[36]
    cdef vi16 integers[36]
    cdef const int32_t* pixels = <const int32_t*>operands[PIXELS]
    cdef const char* suspect = NULL
    cdef char* transformed = scratch + winograd.layout.staged_bytes
    cdef const Panel* panels = <const Panel*>operands[PANELS]
    cdef Py_ssize_t skipped, run, patches = block.rows * block.columns
    skipped, run = channels_of(winograd, first // winograd.slice_panels)
    skipped, run = skipped * winograd.form.itemsize, run * winograd.form.itemsize
    if is_integer(winograd) and size != 3:
        transform_inputs(size, integers, winograd, source + skipped, pixels, patches, run, transformed)
    elif transform_inputs(size, floats, winograd, source + skipped, pixels, patches, run, transformed):
        suspect = source
    multiply_positions(winograd, operands, span_of(size) * span_of(size), patches, first, last, scratch, skipped)
    finish_block(
        size, winograd, operands, block, panels[first].column, columns_of(panels + first, panels + last), suspect,
        scratch
    )


cdef inline void convolve_block(
    int size, const Winograd* winograd, char** operands, const Block* block, Py_ssize_t first, Py_ssize_t last,
    char* scratch
) noexcept nogil:
    cdef const Layout* layout = &winograd.layout
    cdef const float* encoding
    cdef const char* source
    cdef Layout own_layout
    cdef const Panel* panels = <const Panel*>operands[PANELS]
    cdef Py_ssize_t end
    if first == last:
        return
    if operands[REAL_SOURCE]:
        encoding = <const float*>operands[ROW_ENCODINGS] + 2 * block.image
        if not encoding[0] < INFINITY:
            convolve_patches_in_floats(
                winograd, operands, block[0], panels[first].column, columns_of(panels + first, panels + last), scratch
            )
            return
        layout = padded_with(layout, (<const int32_t*>encoding)[1], &own_layout)
    source = stage(layout, block, operands[SOURCE] + block.image * winograd.image_bytes, scratch)
    while first < last:
        end = min(round_up(first + 1, winograd.slice_panels), last)
        convolve_slice(size, winograd, operands, block, source, first, end, scratch)
        first = end


cdef int run(const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* scratch) noexcept nogil:
    cdef const Winograd* winograd = <const Winograd*>parameters
    cdef Cursor at = start_at(begin, end, winograd.panel_count, winograd.shares)
    while next_block(&winograd.layout, &at):
        if winograd.size == 2:
            convolve_block(2, winograd, operands, &at.block, at.first_panel, at.end_panel, scratch)
        elif winograd.size == 3:
            convolve_block(3, winograd, operands, &at.block, at.first_panel, at.end_panel, scratch)
        else:
            convolve_block(4, winograd, operands, &at.block, at.first_panel, at.end_panel, scratch)
    return 0


cdef int cut_patches(
    Winograd* winograd, char** operands, Blocking* blocking, const Sliding* patches, Py_ssize_t positions,
    Py_ssize_t phases
) noexcept nogil:
    """Each output pixel of `patches` stands for `phases` patches, which are interleaved."""
    cdef Py_ssize_t index, most = PATCHES_FOR_LARGE_WEIGHTS, padded = round_up(winograd.slice_outputs, LANES)
    cdef bint small_weights = winograd.weight_bytes < blocking.l2_bytes // 4
    if small_weights:
        most = blocking.l2_bytes // 2 // (positions * (winograd.position_bytes + 4 * padded))
        most = min(max(most, <Py_ssize_t>FEWEST_PATCHES), <Py_ssize_t>MOST_PATCHES)
    winograd.layout = cut_blocks(patches, &winograd.form, max(most // phases, 1), False, 0)
    cdef Py_ssize_t count = block_pixels(&winograd.layout) * phases, total = output_pixels(patches) * phases
    cdef double work = total * positions * ((<const Panel*>operands[PANELS]).depth + 12.0) * winograd.outputs / LANES
    cdef Py_ssize_t threads = threads_for(blocking, work)
    winograd.shares = min(threads, winograd.panel_count) if total < 32 * threads and not small_weights else 1
    winograd.multiply = multipliers[<int>winograd.arithmetic]
    winograd.image_bytes = winograd.height * winograd.layout.row_bytes
    # An odd number of cache lines between patches keeps a tile's rows in different sets.
    winograd.patch_bytes = round_up(positions * winograd.position_bytes, 64) | 64
    winograd.product_bytes = round_up(positions * 4 * padded, 64) | 64
    winograd.products_offset = winograd.layout.staged_bytes + count * winograd.patch_bytes
    winograd.sums_offset = winograd.products_offset + count * winograd.product_bytes
    cdef int32_t* tables = <int32_t*>reserve_tables(blocking, 8 * count)
    if not tables or winograd.products_offset > FARTHEST_OFFSET:
        return -1
    operands[PIXELS], operands[PATCH_ROWS] = <char*>tables, <char*>(tables + count)
    list_pixels(&winograd.layout, tables)
    for index in range(count):
        tables[count + index] = index * winograd.patch_bytes
    cdef Py_ssize_t sums = 4 * patches.stride_y * patches.stride_x * winograd.layout.block_columns * padded
    sums = max(sums, 4 * count + VECTOR_BYTES)  # the rows' terms are there before them
    return cut_shares(
        blocking, <Blocked*>winograd, work, max(winograd.sums_offset + sums, float_scratch(<Dequantizing*>winograd))
    )


cdef int reshape(void* parameters, char** operands, Blocking* blocking) noexcept nogil:
    cdef Winograd* winograd = <Winograd*>parameters
    cdef Py_ssize_t size = winograd.size, span = span_of(size)
    cdef Sliding patches = Sliding(
        winograd.images, winograd.height, winograd.width, winograd.channels, divide_up(winograd.rows, size),
        divide_up(winograd.columns, size), span, span, size, size, 1, 1, winograd.top, winograd.left
    )
    winograd.position_bytes = round_up(winograd.slice_channels * winograd.form.itemsize, VECTOR_BYTES)
    return cut_patches(winograd, operands, blocking, &patches, span * span, 1)


include "winograd_1d.pxi"

KERNELS = {
    "Winograd": kernel(reshape, run, sizeof(Winograd)),
    "Winograd1d": kernel(reshape_1d, run_1d, sizeof(Winograd1d)),
}
