"""Convolutions whose groups have too few outputs for the GEMM tiles. The lanes hold inputs, and are added up last.

*Dot* panels have one to four outputs of a group. Their weights are [run][vector of the run][output][lane].

*Shuffle* panels have a vector of channels, for groups that take a few lanes each and have as many outputs as inputs.
Slot s of lane l multiplies that lane's input for the output of lane l ^ s. Bytes have four sets of slots, one for each
output of a lane. The weights are [tap][slot][lane].

No float meets a zero weight from outside its own window and group, so a NaN stays where it belongs.
"""

include "simd.pxi"
include "inner_products.signatures.pxi"
include "gemm.pxi"
include "finish.pxi"
include "blocks.pxi"
include "folds.pxi"

cdef enum:
    FEWEST_BLOCK_PIXELS = 24
    MOST_BLOCK_PIXELS = 240
    DOT_SUMS = VECTOR_REGISTERS // 2
    MOST_ROWS = 8
    MOST_SUMS = 24

cdef struct Tile:
    const char* source
    const int32_t* pixels
    const int32_t* run_starts
    Py_ssize_t rows, runs, run_bytes
    const char* weights
    const char* bias
    const int32_t* row_terms
    int32_t* sums
    Py_ssize_t pitch  # of the sums, in elements


cdef inline Combining adding(Arithmetic arithmetic) noexcept nogil:
    return FLOAT_SUM if arithmetic == FMA_F32 else INTEGER_SUM


cdef inline void add_vector(
    Arithmetic arithmetic, int rows, int width, const char** sources, Py_ssize_t offset, Py_ssize_t count,
    const char* place, vi32* sums, vf32* float_sums
) noexcept nogil:
    cdef vi32 inputs[MOST_ROWS]
    cdef vi32 weights
    cdef int row, slot, index
    for row in range(rows):
        inputs[row] = load_bytes(sources[row] + offset, count)
    for slot in range(width):
        weights = load(place + slot * VECTOR_BYTES)
        if arithmetic == DOT_I8 and rows > 1:
            KEEP_IN_REGISTER(weights)
        for row in range(rows):
            index = row * width + slot
            if arithmetic == FMA_F32:
                float_sums[index] = add_in_place(float_sums[index], as_f32(inputs[row]), as_f32(weights))
            else:
                sums[index] = accumulate(arithmetic, sums[index], inputs[row], weights)


cdef inline void sum_runs(
    Arithmetic arithmetic, int rows, int width, int slots, const Tile* tile, const char** sources, Py_ssize_t vectors,
    Py_ssize_t rest, vi32* totals
) noexcept nogil:
    """A run is some vectors and `rest` bytes. Each row has `slots` totals, of which it sets `width`."""
    cdef vi32 sums[MOST_SUMS]  # of each type apart, or the compiler would keep both in registers
    cdef vf32 float_sums[MOST_SUMS]
    cdef const char* place = tile.weights
    cdef Py_ssize_t run, offset, _vector
    cdef int index
    for index in range(rows * width):
        sums[index], float_sums[index] = splat_i32(0), splat(0)
    for run in range(tile.runs):
        offset = tile.run_starts[run]
        for _vector in range(vectors):
            add_vector(arithmetic, rows, width, sources, offset, VECTOR_BYTES, place, sums, float_sums)
            offset, place = offset + VECTOR_BYTES, place + width * VECTOR_BYTES
        if rest:
            add_vector(arithmetic, rows, width, sources, offset, rest, place, sums, float_sums)
            place += width * VECTOR_BYTES
    for index in range(rows * width):
        if arithmetic == FMA_F32:
            sums[index] = as_i32(float_sums[index])
        KEEP_IN_REGISTER(sums[index])
        totals[index // width * slots + index % width] = sums[index]


cdef inline void dot_rows(
    Arithmetic arithmetic, int rows, int width, int slots, const Tile* tile, Py_ssize_t first
) noexcept nogil:
    cdef vi32 sums[DOT_SUMS]
    cdef vi32 totals[4]
    cdef const char* sources[MOST_ROWS]
    cdef size_t size = tile.run_bytes
    cdef vi32 start, terms
    cdef int index
    for index in range(rows):
        sources[index] = tile.source + tile.pixels[first + index]
    for index in range(DOT_SUMS):
        sums[index] = splat_i32(0)
    sum_runs(arithmetic, rows, width, slots, tile, sources, size // VECTOR_BYTES, size % VECTOR_BYTES, sums)
    start = as_i32(pick_lanes(load_f32(tile.bias, LANES), splat(0), lane_numbers() & slots - 1))
    for index in range(divide_up(rows * slots, LANES)):
        totals[index] = fold_with(adding(arithmetic), fold_each(adding(arithmetic), sums + index * LANES), start)
        if arithmetic == DOT_I8 and tile.row_terms:
            terms = load(tile.row_terms + first + index * LANES // slots)
            totals[index] += as_i32(pick_lanes(as_f32(terms), splat(0), lane_numbers() >> slots // 2))
    if width == slots == tile.pitch:
        memcpy(tile.sums + first * width, totals, 4 * rows * width)
        return
    for index in range(rows):
        memcpy(tile.sums + (first + index) * tile.pitch, <int32_t*>totals + index * slots, 4 * width)


cdef inline void dot_panel(Arithmetic arithmetic, int width, Tile tile) noexcept nogil:
    """The last tile overlaps the one before it."""
    cdef int slots = 4 if width == 3 else width, rows = min(DOT_SUMS // slots, VECTOR_REGISTERS // 4)
    cdef Py_ssize_t first = 0
    if tile.rows < rows:
        for first in range(tile.rows):
            dot_rows(arithmetic, 1, width, slots, &tile, first)
        return
    while first < tile.rows:
        dot_rows(arithmetic, rows, width, slots, &tile, min(first, tile.rows - rows))
        first += rows


cdef inline void dot_any(Arithmetic arithmetic, Py_ssize_t width, const Tile* tile) noexcept nogil:
    if width == 1:
        dot_panel(arithmetic, 1, tile[0])
    elif width == 2:
        dot_panel(arithmetic, 2, tile[0])
    elif width == 3:
        dot_panel(arithmetic, 3, tile[0])
    else:
        dot_panel(arithmetic, 4, tile[0])


cdef void dot_floats(Py_ssize_t width, const Tile* tile) noexcept nogil:
    dot_any(FMA_F32, width, tile)


cdef void dot_bytes(Py_ssize_t width, const Tile* tile) noexcept nogil:
    if EXACT_DOT_I8:
        dot_any(DOT_I8, width, tile)


cdef inline void zip_halves(vi32* vectors) noexcept nogil:
    """Of four vectors, the first two with the last two, lane by lane."""
    cdef vi32 picks = (lane_numbers() >> 1) + (lane_numbers() & 1) * <int>LANES
    cdef vi32 zipped[4]
    cdef int index
    for index in range(4):
        zipped[index] = as_i32(pick_lanes(
            as_f32(vectors[index // 2]), as_f32(vectors[index // 2 + 2]), picks + splat_i32(index % 2 * LANES // 2)
        ))
    for index in range(4):
        vectors[index] = zipped[index]


cdef inline void shuffle_rows(
    Arithmetic arithmetic, int rows, int lanes, const Tile* tile, Py_ssize_t first
) noexcept nogil:
    """Rows past the last repeat it, into spare sums."""
    cdef vi32 sums[MOST_SUMS]
    cdef vi32 results[4]
    cdef const char* sources[MOST_ROWS]
    cdef int index, level, part, apart, sets = inputs_per_lane(arithmetic), slots = sets * lanes
    for index in range(rows):
        sources[index] = tile.source + tile.pixels[min(first + index, tile.rows - 1)]
    sum_runs(arithmetic, rows, slots, slots, tile, sources, 1, 0, sums)
    for level in range(3):
        apart = 1 << level
        for index in range(rows * slots):
            if apart < lanes and index % (2 * apart) == 0:
                sums[index] = fold_with(
                    adding(arithmetic), sums[index], as_i32(swap_lanes(as_f32(sums[index + apart]), apart))
                )
    for index in range(rows):
        for part in range(sets):
            results[part] = sums[index * slots + part * lanes]
        if sets > 1:
            zip_halves(results)
            zip_halves(results)
        for part in range(sets):
            store(
                tile.sums + (first + index) * tile.pitch + part * LANES,
                fold_with(adding(arithmetic), results[part], load(tile.bias + part * VECTOR_BYTES))
            )


cdef inline void shuffle_panel(Arithmetic arithmetic, int lanes, Tile tile) noexcept nogil:
    """A group takes `lanes` lanes."""
    cdef int slots = inputs_per_lane(arithmetic) * lanes, rows = min((VECTOR_REGISTERS - 1) // (slots + 1), 6)
    cdef Py_ssize_t first = 0
    while first < tile.rows and slots < LANES:
        shuffle_rows(arithmetic, rows, lanes, &tile, first)
        first += rows


cdef void shuffle_floats(Py_ssize_t lanes, const Tile* tile) noexcept nogil:
    if lanes == 2:
        shuffle_panel(FMA_F32, 2, tile[0])
    elif lanes == 4:
        shuffle_panel(FMA_F32, 4, tile[0])
    else:
        shuffle_panel(FMA_F32, 8, tile[0])


cdef void shuffle_bytes(Py_ssize_t lanes, const Tile* tile) noexcept nogil:
    if not EXACT_DOT_I8:
        return
    if lanes == 1:
        shuffle_panel(DOT_I8, 1, tile[0])
    else:
        shuffle_panel(DOT_I8, 2, tile[0])


cdef void find_row_terms(const InnerProducts* job, const char* ones, Tile tile, int32_t* terms) noexcept nogil:
    """What the weights' offset adds to each of a pixel's sums."""
    cdef vi32 zeros = splat_i32(0)
    cdef Py_ssize_t row
    tile.weights, tile.bias, tile.row_terms, tile.sums, tile.pitch = ones, <const char*>&zeros, NULL, terms, 1
    dot_bytes(1, &tile)
    for row in range(tile.rows):
        terms[row] *= job.weight_offset


cdef inline void convolve_block(
    const InnerProducts* job, char** operands, const Block* block, const Panel* panel, const Panel* last, char* scratch
) noexcept nogil:
    cdef const Layout* layout = &job.layout
    cdef bint floats = job.arithmetic == FMA_F32
    cdef const char* image = operands[SOURCE] + block.image * job.height * layout.row_bytes
    cdef const char* source = stage(layout, block, image, scratch, job.dilation_y)
    cdef int32_t* row_terms = <int32_t*>(scratch + layout.staged_bytes)
    cdef int32_t* sums = <int32_t*>(scratch + job.sums_offset)
    cdef Py_ssize_t pixel = (block.image * job.rows + block.row) * job.columns + block.column, column, columns, place
    cdef const Panel* end
    cdef Tile tile
    tile.pixels, tile.run_starts = <const int32_t*>operands[PIXELS], <const int32_t*>operands[RUN_STARTS]
    tile.rows, tile.runs, tile.run_bytes = block.rows * block.columns, job.runs, job.run * job.form.itemsize
    tile.source, tile.row_terms = NULL, row_terms if job.weight_offset else NULL
    while panel < last:
        end = end_of_chunk(panel, last, job.chunk_columns)
        column, columns = panel.column, columns_of(panel, end)
        tile.pitch = round_up(columns, VECTOR_BYTES // job.form.itemsize) if job.group_lanes else columns
        while panel < end:
            if tile.source != source + panel.offsets:
                tile.source = source + panel.offsets
                if job.weight_offset:
                    find_row_terms(job, operands[ONES], tile, row_terms)
            tile.weights, tile.bias = operands[WEIGHTS] + panel.weights, operands[BIAS] + 4 * panel.column
            tile.sums = sums + panel.column - column
            if job.group_lanes:
                (shuffle_floats if floats else shuffle_bytes)(job.group_lanes, &tile)
            else:
                (dot_floats if floats else dot_bytes)(panel.columns, &tile)
            panel += 1
        place = pixel * job.outputs + column
        if floats:
            finish_floats(
                &job.finish, operands, 4 * place, 4 * job.outputs, <float*>sums, tile.pitch, tile.rows, columns
            )
        else:
            requantize(&job.finish, operands, place, job.outputs, sums, tile.pitch, tile.rows, column, columns)


cdef int run(const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* scratch) noexcept nogil:
    cdef const InnerProducts* job = <const InnerProducts*>parameters
    cdef const Panel* panels = <const Panel*>operands[PANELS]
    cdef Cursor at = start_at(begin, end, job.panel_count, job.shares)
    while next_block(&job.layout, &at):
        convolve_block(job, operands, &at.block, panels + at.first_panel, panels + at.end_panel, scratch)
    return 0


cdef int reshape(void* parameters, char** operands, Blocking* blocking) noexcept nogil:
    """Scratch holds the staged block, a term for each pixel, and the sums. Shuffle panels load whole vectors."""
    cdef InnerProducts* job = <InnerProducts*>parameters
    cdef const Sliding* window = <const Sliding*>job
    cdef Py_ssize_t pixel_bytes = job.channels * job.form.itemsize, pixels = output_pixels(window)
    cdef Py_ssize_t room = L1_SHARE if job.size_y == 1 and not job.group_lanes else blocking.l2_bytes // 4
    cdef Py_ssize_t most = room // (pixel_bytes * job.stride_y * job.stride_x)
    cdef bint stages = reads_padding(window) or (job.group_lanes and pixel_bytes % VECTOR_BYTES)
    most = min(max(most, <Py_ssize_t>FEWEST_BLOCK_PIXELS), <Py_ssize_t>MOST_BLOCK_PIXELS) // 24 * 24
    job.layout = cut_blocks(window, &job.form, most, job.form.staging == AS_IT_IS and not stages, 0)
    most = block_pixels(&job.layout)
    operands[PIXELS] = reserve_tables(blocking, 4 * (most + job.runs))
    if not operands[PIXELS] or job.layout.staged_bytes > FARTHEST_OFFSET:
        return -1
    operands[RUN_STARTS] = operands[PIXELS] + 4 * most
    list_pixels(&job.layout, <int32_t*>operands[PIXELS])
    list_words(<Blocked*>job, 1, run_bytes(<Blocked*>job, 1), <int32_t*>operands[RUN_STARTS], 1)
    cdef double work = (pixels + 2.0) * (job.weight_bytes // VECTOR_BYTES + 2 * job.outputs // (1 + job.group_lanes))
    job.shares = panel_shares(blocking, work, pixels, job.panel_count, job.weight_bytes)
    job.chunk_columns = min(
        round_up(L1_SHARE // 8 // most + 1, VECTOR_BYTES), round_up(job.outputs, VECTOR_BYTES if job.group_lanes else 1)
    )
    job.sums_offset = job.layout.staged_bytes + round_up(4 * most + VECTOR_BYTES, 64)
    cdef Py_ssize_t sums = (most + MOST_ROWS) * job.chunk_columns + VECTOR_BYTES
    return cut_shares(blocking, <Blocked*>job, work, job.sums_offset + 4 * sums)


KERNELS = {"InnerProducts": kernel(reshape, run, sizeof(InnerProducts))}
