"""Convolutions and GEMMs, directly on the register tiles."""

include "simd.pxi"
include "convolution.signatures.pxi"
include "gemm.pxi"
include "finish.pxi"
include "blocks.pxi"
include "folds.pxi"
include "outliers.pxi"
include "dynamic_range.pxi"
include "multipliers.pxi"
include "paired_rows.pxi"
include "paired_tiles.pxi"
include "paired_integers.pxi"
include "shallow_gemm.pxi"
include "padded_rows.pxi"
include "../walk.pxi"

cdef enum:
    WRITE_BOUND = 24  # output bytes for each input byte
    FEWEST_BLOCK_PIXELS = 36
    MOST_BLOCK_PIXELS = 396
    FEWEST_PAIRED_WORDS = 12  # with fewer, adding the lanes of a pair costs what its loads save

cdef struct Image:
    int64_t source, target, weights


cdef bint is_finite(const char* source, Py_ssize_t rows, Py_ssize_t row_bytes, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t row
    for row in range(rows):
        if peak_bits(source + row * row_bytes, count) >= INFINITY_BITS:
            return False
    return True


cdef void redo_non_finite(
    const Gemm* gemm, char** operands, const Block* block, const char* source, Py_ssize_t place,
    Py_ssize_t column, Py_ssize_t columns, float* sums
) noexcept nogil:
    """Zero-filled weights have turned a NaN or an infinity into NaN in all columns. The stride and dilation are 1."""
    cdef const Layout* layout = &gemm.layout
    cdef const PlainFilters* plain = &gemm.plain
    cdef const char* window
    cdef Py_ssize_t pixel, row_bytes = layout.staged_row_bytes, pitch = gemm.target_pitch
    cdef Py_ssize_t width = (block.columns - 1) * layout.pixel_bytes // 4 + plain.run
    if is_finite(source, block.rows - 1 + plain.runs, row_bytes, width):
        return
    for pixel in range(block.rows * block.columns):
        window = source + (<const int32_t*>operands[PIXELS])[pixel]
        if not is_finite(window, plain.runs, row_bytes, plain.run):
            sum_plainly(<const Dequantizing*>gemm, operands, column, columns, &window, row_bytes, &sums, 1)
            finish_floats(&gemm.finish, operands, place + pixel * pitch, pitch, sums, columns, 1, columns)


cdef inline bint has_twin(const Gemm* gemm, const Panel* panel) noexcept nogil:
    """Whether this panel and the next are two full vectors of floats each, for the same words."""
    cdef bint are_full = gemm.arithmetic == FMA_F32 and panel.columns == panel[1].columns == 2 * LANES
    return are_full and panel.offsets == panel[1].offsets and panel.depth == panel[1].depth


cdef inline void multiply_panels(
    const Gemm* gemm, char** operands, const Block* block, const Panel* panel, const Panel* last, GemmArgs* args,
    float* spare, Py_ssize_t section, bint finishes, bint skips_padding=False
) noexcept nogil:
    """`args` has the rows. Only a paired GEMM has several sections, of which the last finishes the sums."""
    cdef const Finish* finish = &gemm.finish
    cdef const Image* image = <const Image*>operands[IMAGE_STARTS] + block.image
    cdef Py_ssize_t pixel = block.row * gemm.layout.columns + block.column, pitch = gemm.target_pitch
    cdef Py_ssize_t place, terms, column, columns, element = 1 if gemm.result == REQUANTIZED else 4
    cdef Encoder encoder = make_encoder(&finish.encoding)
    cdef const Panel* chunk_end
    cdef bint is_twin
    args.low, args.high, args.residual, args.pitch = finish.low, finish.high, NULL, pitch
    args.clamps = finishes and (finish.low > -INFINITY or finish.high < INFINITY)
    args.result, args.encoder, args.rows = gemm.result, &encoder, block.rows * block.columns
    while panel < last:
        chunk_end = end_of_chunk(panel, last, gemm.chunk_columns)
        column, columns = panel.column, columns_of(panel, chunk_end)
        while panel < chunk_end:
            place = image.target + pixel * pitch + panel.column * element
            terms = section * gemm.outputs + panel.column
            args.offsets, args.depth = <const int32_t*>operands[OFFSETS] + panel.offsets, panel.depth
            args.weights, args.columns = operands[WEIGHTS] + image.weights + panel.weights, panel.columns
            args.bias, args.depth_i8 = operands[BIAS] + 4 * terms, panel.depth_i8
            args.fetches_next = may_fetch_past(panel, panel.column + panel.columns == gemm.outputs)
            args.target = operands[TARGET] + place
            if section:
                args.residual = args.target
            elif operands[RESIDUAL] and gemm.result != REQUANTIZED:
                args.residual = operands[RESIDUAL] + place
            if operands[SCALES]:
                args.scales = <const float*>operands[SCALES] + terms
            if operands[COLUMN_TERMS]:
                args.weight_sums = <const int32_t*>operands[COLUMN_TERMS] + terms
                args.real_bias = <const float*>args.weight_sums + gemm.outputs
            if gemm.is_shallow and 0 < panel.depth <= SHALLOW_WORDS and not args.residual:
                panel += multiply_shallow(args, panel, chunk_end)
                continue
            is_twin = VECTOR_REGISTERS == 16 and args.rows == 1 and panel + 1 < chunk_end and has_twin(gemm, panel)
            if skips_padding:
                multiply_inside(gemm, block, args)
            else:
                (<multiply_function>(twin_multiplier if is_twin else gemm.multiply))(args)
            panel += 1 + is_twin
        place = image.target + pixel * pitch + column * element
        if gemm.result == REQUANTIZED:
            finish_bytes(finish, operands, place, pitch, args.rows, columns)
        elif finishes:
            activate_block(finish, operands[TARGET] + place, pitch, args.rows, columns)
        if gemm.plain.zero_filled:
            redo_non_finite(gemm, operands, block, args.source, place, column, columns, spare)


cdef inline void convolve_block(
    const Gemm* gemm, char** operands, const Block* block, const Panel* panel, const Panel* last,
    char* scratch
) noexcept nogil:
    cdef const Layout* layout = &gemm.layout
    cdef const char* image = operands[SOURCE] + (<const Image*>operands[IMAGE_STARTS])[block.image].source
    cdef Py_ssize_t pixel
    cdef GemmArgs args
    cdef Layout own_layout, own_widened
    cdef const Layout* widened = &gemm.widened
    cdef float* encodings = <float*>operands[ROW_ENCODINGS]
    cdef float* spare = <float*>(scratch + layout.staged_bytes + widened.staged_bytes)
    if operands[REAL_SOURCE]:
        encodings += 2 * block.image
        if not encodings[0] < INFINITY:
            convolve_in_floats(<Dequantizing*>gemm, operands, block, panel.column, columns_of(panel, last), scratch)
            return
        layout = padded_with(layout, (<int32_t*>encodings)[1], &own_layout)
        widened = padded_with(widened, (<int32_t*>encodings)[1], &own_widened)
        for pixel in range(block.rows * block.columns):
            memcpy(spare + 2 * pixel, encodings, 8)
        encodings = spare
    elif encodings:
        encodings += 2 * (block.row * layout.columns + block.column)
    args.source = stage(layout, block, image, scratch, gemm.dilation_y)
    if widened.staged_bytes:
        stage(widened, block, image, scratch + layout.staged_bytes, gemm.dilation_y)
    args.pixels, args.row_encodings = <const int32_t*>operands[PIXELS], encodings
    if HAS_PAIRED_I16 and gemm.arithmetic == DOT_PAIRED_I16:
        args.rows, args.row_terms = block.rows * block.columns, <const int32_t*>spare
        args.offsets = <const int32_t*>operands[OFFSETS]
        find_row_terms(&args, gemm.runs, gemm.word_count // gemm.runs, gemm.lowest_weight, <int32_t*>spare)
    cdef bint skips_padding = gemm.may_skip_padding and not layout.padding
    multiply_panels(gemm, operands, block, panel, last, &args, spare, 0, True, skips_padding)


cdef int run(const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* scratch) noexcept nogil:
    cdef const Gemm* gemm = <const Gemm*>parameters
    cdef const Panel* panels = <const Panel*>operands[PANELS]
    cdef Cursor at = start_at(begin, end, gemm.panel_count, gemm.shares)
    while next_block(&gemm.layout, &at):
        convolve_block(gemm, operands, &at.block, panels + at.first_panel, panels + at.end_panel, scratch)
    return 0


cdef int run_paired(
    const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* scratch
) noexcept nogil:
    cdef const PairedGemm* gemm = <const PairedGemm*>parameters
    cdef const Panel* panels
    cdef Py_ssize_t section
    cdef float* encodings = <float*>(scratch + gemm.layout.staged_bytes)
    cdef char* rows = <char*>encodings + round_up(8 * block_pixels(&gemm.layout), 64)
    cdef const char* source
    cdef GemmArgs args
    cdef Cursor at = start_at(begin, end, gemm.panel_count, gemm.shares)
    args.source, args.pixels, args.row_encodings = rows, <const int32_t*>operands[ROW_STARTS], encodings
    while next_block(&gemm.layout, &at):
        source = operands[SOURCE] + (<const Image*>operands[IMAGE_STARTS])[at.block.image].source
        source = stage(&gemm.layout, &at.block, source, scratch)
        for section in range(gemm.sections):
            panels = <const Panel*>operands[PANELS] + section * gemm.panel_count
            scale_rows(
                gemm, operands, source, at.block.rows * at.block.columns, section * gemm.section_depth, rows, encodings
            )
            multiply_panels(
                <const Gemm*>gemm, operands, &at.block, panels + at.first_panel, panels + at.end_panel, &args, NULL,
                section, section == gemm.sections - 1
            )
    return 0


cdef Py_ssize_t pixels_that_fit(const Gemm* gemm, Py_ssize_t input_bytes, Py_ssize_t l2_bytes) noexcept nogil:
    """Where the weights fit L1 a block does too. Otherwise it is as large as L2 allows."""
    cdef Py_ssize_t output_bytes = gemm.outputs * (1 if gemm.result == REQUANTIZED else 4)
    cdef Py_ssize_t pixels = l2_bytes // 4 // input_bytes
    if gemm.weight_bytes <= L1_SHARE:
        pixels = L1_SHARE // (input_bytes + output_bytes)
    elif output_bytes > WRITE_BOUND * input_bytes and gemm.weight_bytes <= l2_bytes // 2:
        return 6  # each row is a stream of writes, and memory takes few at once
    return min(max(pixels, <Py_ssize_t>FEWEST_BLOCK_PIXELS), <Py_ssize_t>MOST_BLOCK_PIXELS) // 12 * 12


cdef char* make_tables(Gemm* gemm, char** operands, Blocking* blocking, Py_ssize_t spare) noexcept nogil:
    """Room for the images, the offsets and the pixels, of which it lists the last. Returns `spare` bytes more."""
    cdef Py_ssize_t offsets = gemm.images * sizeof(Image), pixels = offsets + 4 * gemm.word_count
    cdef Py_ssize_t end = round_up(pixels + 4 * block_pixels(&gemm.layout), 8)
    cdef char* tables = reserve_tables(blocking, end + spare)
    if not tables:
        return NULL
    operands[IMAGE_STARTS], operands[OFFSETS], operands[PIXELS] = tables, tables + offsets, tables + pixels
    list_pixels(&gemm.layout, <int32_t*>operands[PIXELS])
    return tables + end


cdef void list_images(const Gemm* gemm, char** operands) noexcept nogil:
    cdef Py_ssize_t index
    for index in range(gemm.images):
        (<Image*>operands[IMAGE_STARTS])[index] = Image(
            index * gemm.height * gemm.layout.row_bytes, index * gemm.rows * gemm.columns * gemm.target_pitch, 0
        )


cdef bint suits_word_pairs(const Gemm* gemm, const Panel* panels, const int32_t* offsets) noexcept nogil:
    cdef Py_ssize_t index
    if not (HAS_WORD_PAIR_TILES and (gemm.arithmetic == FMA_F32 or (gemm.arithmetic == DOT_I8 and EXACT_DOT_I8))):
        return False
    for index in range(gemm.panel_count):
        if panels[index].columns > LANES or panels[index].depth < FEWEST_PAIRED_WORDS:
            return False
        if (panels[index].offsets | panels[index].depth) % 2:
            return False
    for index in range(gemm.word_count // 2):
        if offsets[2 * index + 1] != offsets[2 * index] + 4:
            return False
    return True


cdef int share_out(Gemm* gemm, char** operands, Py_ssize_t depth, Blocking* blocking) noexcept nogil:
    cdef const Panel* panels = <const Panel*>operands[PANELS]
    cdef Py_ssize_t index, pixels = output_pixels(<Sliding*>gemm), vectors = divide_up(gemm.outputs, LANES)
    cdef Py_ssize_t element_bytes = 1 if gemm.result == REQUANTIZED else 4
    cdef double work = (pixels + 2) * vectors * (depth * (1 if is_float(gemm.arithmetic) or EXACT_DOT_I8 else 1.3) + 4)
    gemm.multiply = multipliers[<int>gemm.arithmetic]
    if suits_word_pairs(gemm, panels, <const int32_t*>operands[OFFSETS]):
        gemm.multiply = word_pair_multipliers[gemm.arithmetic == DOT_I8]
    gemm.is_shallow = gemm.arithmetic == FMA_F32 and depth <= SHALLOW_WORDS
    gemm.is_shallow &= gemm.outputs // gemm.groups > max(4, 2 * depth) * LANES
    gemm.shares = panel_shares(blocking, work, pixels, gemm.panel_count, depth * vectors * VECTOR_BYTES)
    gemm.chunk_columns = max(2 * L1_SHARE // (element_bytes * block_pixels(&gemm.layout)), 4 * VECTOR_BYTES)
    for index in range(gemm.panel_count):
        gemm.chunk_columns = max(gemm.chunk_columns, panels[index].columns)
    cdef Py_ssize_t spare = 0
    if gemm.plain.zero_filled or gemm.result == DEQUANTIZED:
        spare = max(4 * gemm.outputs, 8 * block_pixels(&gemm.layout))
    if gemm.arithmetic == DOT_PAIRED_I16:
        spare = max(spare, 4 * block_pixels(&gemm.layout) + VECTOR_BYTES)
    spare += gemm.layout.staged_bytes + gemm.widened.staged_bytes
    return cut_shares(blocking, <Blocked*>gemm, work, max(spare, float_scratch(<Dequantizing*>gemm)))


cdef int reshape_gemm(void* parameters, char** operands, Blocking* blocking) noexcept nogil:
    cdef Gemm* gemm = <Gemm*>parameters
    cdef const Sliding* window = <const Sliding*>gemm
    cdef bint mixed = gemm.arithmetic == DOT_MIXED
    cdef Py_ssize_t index, word_bytes = gemm.word_length * gemm.form.itemsize
    cdef Py_ssize_t run = run_bytes(<Blocked*>gemm, gemm.groups)
    cdef Py_ssize_t count = gemm.groups * gemm.runs * divide_up(run, word_bytes)
    cdef Py_ssize_t most = pixels_that_fit(
        gemm, gemm.channels * (3 if mixed else gemm.form.itemsize) * gemm.stride_y * gemm.stride_x, blocking.l2_bytes
    )
    cdef bint in_place = gemm.form.staging == AS_IT_IS and not (mixed or reads_padding(window) or run % word_bytes)
    if mixed:
        gemm.widened = cut_blocks(window, &gemm.widened_form, most, False, 0)
    gemm.layout = cut_blocks(window, &gemm.form, most, in_place, 0)
    cdef int32_t* words = <int32_t*>make_tables(gemm, operands, blocking, 4 * count * (3 if mixed else 1))
    if not words or gemm.layout.staged_bytes + gemm.widened.staged_bytes > FARTHEST_OFFSET:
        return -1
    list_words(<Blocked*>gemm, gemm.groups, word_bytes, words, 1)
    for index in range(2 * count * mixed):  # the indices number a filter's int8 words, and after them its int16 ones
        words[count + index] = gemm.layout.staged_bytes + 2 * words[index // 2] + index % 2 * 4
    for index in range(gemm.word_count):
        (<int32_t*>operands[OFFSETS])[index] = words[(<const int32_t*>operands[WORD_INDICES])[index]]
    list_images(gemm, operands)
    gemm.may_skip_padding = reads_padding(window) and may_skip_padding(gemm, <const Panel*>operands[PANELS], count)
    return share_out(gemm, operands, (<const Panel*>operands[PANELS]).depth, blocking)


cdef int reshape_paired(void* parameters, char** operands, Blocking* blocking) noexcept nogil:
    cdef Gemm* gemm = <Gemm*>parameters
    cdef const Sliding* window = <const Sliding*>gemm
    cdef Py_ssize_t index, run = run_bytes(<Blocked*>gemm, 1)
    cdef Py_ssize_t pitch = paired_row_bytes((<PairedGemm*>gemm).section_depth)
    cdef Py_ssize_t most = pixels_that_fit(gemm, pitch, 3 * blocking.l2_bytes // 2)  # its panels are smaller
    gemm.layout = cut_blocks(window, &gemm.form, most, not reads_padding(window), 0)
    cdef Py_ssize_t pixels = block_pixels(&gemm.layout)
    cdef int32_t* starts = <int32_t*>make_tables(gemm, operands, blocking, 4 * (pixels + gemm.runs))
    if not starts or gemm.layout.staged_bytes + pixels * pitch > FARTHEST_OFFSET:
        return -1
    operands[ROW_STARTS], operands[RUN_STARTS] = <char*>starts, <char*>(starts + pixels)
    for index in range(pixels):
        starts[index] = index * pitch
    list_words(<Blocked*>gemm, 1, run, starts + pixels, 1)
    for index in range(gemm.word_count):
        (<int32_t*>operands[OFFSETS])[index] = 4 * (index + index // LANES * 2 * LANES)
    list_images(gemm, operands)
    share_out(gemm, operands, gemm.runs * run // 4, blocking)
    gemm.multiply, gemm.is_shallow = <Py_ssize_t>multiply_paired, False
    pixels = min(output_pixels(window), 3 * most // 2)  # the largest block, so that a smaller shape needs no more
    blocking.scratch += round_up(8 * pixels, 64) + (pixels + 1) * pitch
    return 0


cdef int reshape_batch(void* parameters, char** operands, Blocking* blocking) noexcept nogil:
    cdef const BatchGemm* job = <const BatchGemm*>parameters
    cdef Gemm* gemm = <Gemm*>parameters
    cdef Py_ssize_t index, column, depth = gemm.channels, bias_bytes = 4 * gemm.outputs + VECTOR_BYTES
    cdef Py_ssize_t most = pixels_that_fit(gemm, 4 * depth, blocking.l2_bytes)
    gemm.layout = cut_blocks(<Sliding*>gemm, &gemm.form, most, True, job.row_pitch)
    cdef Panel* panels = <Panel*>make_tables(gemm, operands, blocking, gemm.panel_count * sizeof(Panel) + bias_bytes)
    if not panels:
        return -1
    operands[PANELS], operands[BIAS] = <char*>panels, <char*>memset(panels + gemm.panel_count, 0, bias_bytes)
    for index in range(gemm.panel_count):
        column = index * job.panel_width
        panels[index] = Panel(column, min(job.panel_width, gemm.outputs - column), 4 * depth * column, 0, depth, 0)
    for index in range(depth):
        (<int32_t*>operands[OFFSETS])[index] = index * job.word_pitch
    for index in range(gemm.images):
        (<Image*>operands[IMAGE_STARTS])[index] = Image(
            offset_at(&job.batch, 0, index), offset_at(&job.batch, 1, index), offset_at(&job.batch, 2, index)
        )
    return share_out(gemm, operands, depth, blocking)


KERNELS = {
    "Gemm": kernel(reshape_gemm, run, sizeof(Gemm)),
    "PairedGemm": kernel(reshape_paired, run_paired, sizeof(PairedGemm)),
    "BatchGemm": kernel(reshape_batch, run, sizeof(BatchGemm)),
}
