# GEMMs of computed bytes on the register tiles. Some rows of X are staged, and each panel of Y is packed, in scratch.
#
# With four-byte dot products the zero points become a term for each row and one for each column. Otherwise both
# operands are widened to their distances from them. X is zero past the depth, so Y may hold anything there.

include "multipliers.pxi"
include "squares.pxi"

cdef enum:
    IN_BYTES = EXACT_DOT_I8 * (1 - HAS_MATRIX_DOT)
    WORD = 2 + 2 * IN_BYTES
    SUMMED_ROWS = 48
    MOST_STAGED_ROWS = 8 * SUMMED_ROWS


cdef inline int flip_to(Element element, bint signed) noexcept nogil:
    return 128 if (element == INT8) != signed else 0


cdef inline int flipped_zero(Element element, int zero, bint signed) noexcept nogil:
    return zero + (-flip_to(element, signed) if signed else flip_to(element, signed))


cdef inline vi32 load_words(
    Element element, const char* place, Py_ssize_t count, int zero, bint signed
) noexcept nogil:
    cdef vi32 flips = splat_byte(flip_to(element, signed))
    if not IN_BYTES:
        return load_along(element, place, count, zero)
    return load_bytes(place, count) ^ (flips if count >= VECTOR_BYTES else load_bytes(&flips, count))


cdef void stage_rows(
    const ByteGemm* job, const char* x, Py_ssize_t rows, char* staged, int32_t* terms
) noexcept nogil:
    """It writes whole vectors of terms."""
    cdef vi32 totals[LANES]
    cdef Py_ssize_t row, done, depth = job.depth, pitch = job.x_pitch, last = (depth - 1) & -(WORD * LANES)
    cdef Element element = job.x_element
    cdef int zero = job.x_zero, y_zero = flipped_zero(job.y_element, job.y_zero, True)
    cdef int32_t zeros_sum = depth * flipped_zero(element, zero, SIGNED_DOT_I8)
    cdef vi32 words, total, ones = splat_byte(-1), kept = load_bytes(&ones, (depth - last) * (4 // WORD))
    cdef const char* end = x + (rows - 1) * pitch + depth
    memset(totals, 0, sizeof(totals))
    while rows > 0:
        for row in range(min(rows, <Py_ssize_t>LANES)):
            total, done = splat_i32(0), 0
            while done <= last:
                words = load_words(element, x + done, end - x - done, zero, SIGNED_DOT_I8)
                words = words & kept if done == last else words
                store(staged, words)
                total = dot_i8(total, words, splat_byte(1)) if IN_BYTES else total
                staged, done = staged + VECTOR_BYTES, done + WORD * LANES
            totals[row], x = total, x + pitch
        store(terms, (splat_i32(zeros_sum) - fold_each(INTEGER_SUM, totals)) * y_zero if IN_BYTES else splat_i32(0))
        terms, rows = terms + LANES, rows - LANES


cdef void pack_along_depth(const ByteGemm* job, const char* y, Py_ssize_t columns, vi32* panel) noexcept nogil:
    """It writes whole squares."""
    cdef vi32 square[LANES]
    cdef Py_ssize_t vector, done, depth = job.depth, pitch = job.y_pitch, vectors = divide_up(columns, LANES)
    cdef Element element = job.y_element
    cdef int index, zero = job.y_zero
    for vector in range(vectors):
        done = 0
        while done < depth:
            for index in range(LANES):
                square[index] = load_words(
                    element, y + min(vector * LANES + index, columns - 1) * pitch + done, depth - done, zero, True
                )
            transpose_square(square)
            for index in range(LANES):
                panel[(done // WORD + index) * vectors + vector] = square[index]
            done += WORD * LANES


cdef void pack_along_columns(const ByteGemm* job, const char* y, Py_ssize_t columns, vi32* panel) noexcept nogil:
    cdef Py_ssize_t word, done, depth = job.depth, pitch = job.y_pitch
    cdef int index, flip = flip_to(job.y_element, IN_BYTES)
    cdef vi16 zero = splat_i16(flipped_zero(job.y_element, job.y_zero, False))
    cdef const char* rows[4]
    cdef vi32 pairs
    for word in range(divide_up(depth, WORD)):
        done = 0
        while done < columns:
            for index in range(WORD):
                rows[index] = y + min(word * WORD + index, depth - 1) * pitch + done
            if IN_BYTES:
                panel[0] = load_rows_i8(rows, 4, columns - done) ^ splat_byte(flip)
            else:
                pairs = load_rows_i16(rows[0], rows[1], 2, layout_i16(False), columns - done)
                panel[0] = i16_as_i32((<vi16>pairs ^ splat_i16(flip)) - zero)
            panel, done = panel + 1, done + LANES


cdef inline void store_narrow_sums(
    const ByteGemm* job, const Encoder* encoder, const vi32* sums, const int32_t* terms, Py_ssize_t rows,
    Py_ssize_t columns, char* target
) noexcept nogil:
    """Four rows make a vector of bytes. Where rows follow, those overwrite a row's excess."""
    cdef vf32 scaled[4]
    cdef vf32 multiplier = splat(job.multiplier)
    cdef vi32 encoded
    cdef Py_ssize_t pitch = job.target_pitch
    cdef int part
    while rows > 0:
        for part in range(4):
            scaled[part] = to_f32(sums[part] + splat_i32(terms[part])) * multiplier
        encoded = in_order(encode(encoder, scaled))
        for part in range(4):
            if pitch == columns and (rows - part) * columns >= LANES:
                store_piece(target + part * pitch, encoded, part * LANES, LANES)
            elif part < rows:
                store_piece(target + part * pitch, encoded, part * LANES, columns)
        sums, terms, target, rows = sums + 4, terms + 4, target + 4 * pitch, rows - 4


cdef inline void store_sums(
    const ByteGemm* job, const vi32* sums, const int32_t* terms, Py_ssize_t rows, Py_ssize_t columns, char* target
) noexcept nogil:
    """It reads up to three vectors too far."""
    cdef Encoder encoder = make_encoder(&job.encoding)
    cdef vf32 scaled[4]
    cdef vf32 multiplier = splat(job.multiplier)
    cdef Py_ssize_t row, vector, vectors = divide_up(columns, LANES), pitch = job.target_pitch
    cdef bint rescales = job.multiplier != 0
    if rescales and vectors == 1:
        store_narrow_sums(job, &encoder, sums, terms, rows, columns, target)
        return
    for row in range(rows):
        if rescales:
            for vector in range(4):
                scaled[vector] = to_f32(sums[vector] + splat_i32(terms[row])) * multiplier
            store_bytes(target, in_order(encode(&encoder, scaled)), columns)
        else:
            for vector in range(vectors):
                store_bytes(
                    target + vector * VECTOR_BYTES, sums[vector] + splat_i32(terms[row]), 4 * (columns - vector * LANES)
                )
        sums, target = sums + vectors, target + pitch


cdef inline void multiply_by_panel(
    const ByteGemm* job, char** operands, Py_ssize_t rows, Py_ssize_t columns, char* target, char* scratch
) noexcept nogil:
    cdef multiply_function multiply = <multiply_function>multipliers[<int>(DOT_I8 if IN_BYTES else DOT_I16)]
    cdef vi32 column_terms[4]
    cdef vi32 sums[4 * SUMMED_ROWS + 3]
    cdef Py_ssize_t done = 0, vector, vectors = divide_up(columns, LANES)
    cdef GemmArgs args
    memset(column_terms, 0, sizeof(column_terms))
    args.pixels, args.offsets = <const int32_t*>operands[PIXELS], <const int32_t*>operands[OFFSETS]
    args.depth, args.depth_i8, args.columns = divide_up(job.depth, WORD), 0, vectors * LANES
    args.weights, args.fetches_next, args.bias = scratch + job.panel_offset, False, <const char*>column_terms
    args.target, args.pitch = <char*>sums, vectors * VECTOR_BYTES
    args.residual, args.clamps, args.result = NULL, False, REAL
    if IN_BYTES:
        args.source, args.rows = operands[ZERO_ROW], 1
        multiply(&args)
        for vector in range(vectors):
            column_terms[vector] = -sums[vector]
    while done < rows:
        args.source, args.rows = scratch + done * job.staged_pitch, even_share(rows - done, SUMMED_ROWS)
        multiply(&args)
        store_sums(
            job, sums, <int32_t*>(scratch + job.terms_offset) + done, args.rows, columns,
            target + done * job.target_pitch
        )
        done += args.rows


cdef int run_bytes(
    const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* scratch
) noexcept nogil:
    cdef const ByteGemm* job = <const ByteGemm*>parameters
    cdef Py_ssize_t unit, matrix, row = 0, rows = 0, column, columns
    cdef Py_ssize_t panels = divide_up(job.columns, job.panel_width), blocks = divide_up(job.rows, job.block_rows)
    cdef char* target = NULL
    cdef const char* y = NULL
    for unit in range(begin, end):
        column = unit % panels * job.panel_width
        columns = min(job.panel_width, job.columns - column)
        if unit == begin or not column:
            matrix, row = unit // panels // blocks, unit // panels % blocks * job.block_rows
            rows, y = min(job.block_rows, job.rows - row), operands[Y] + offset_at(&job.batch, Y, matrix)
            target = operands[TARGET] + offset_at(&job.batch, TARGET, matrix) + row * job.target_pitch
            stage_rows(
                job, operands[X] + offset_at(&job.batch, X, matrix) + row * job.x_pitch, rows, scratch,
                <int32_t*>(scratch + job.terms_offset)
            )
        if job.along_depth:
            pack_along_depth(job, y + column * job.y_pitch, columns, <vi32*>(scratch + job.panel_offset))
        else:
            pack_along_columns(job, y + column, columns, <vi32*>(scratch + job.panel_offset))
        multiply_by_panel(job, operands, rows, columns, target + column * (1 if job.multiplier else 4), scratch)
    return 0


cdef int reshape_bytes(void* parameters, char** operands, Blocking* blocking) noexcept nogil:
    cdef ByteGemm* job = <ByteGemm*>parameters
    cdef Py_ssize_t index, words = divide_up(job.depth, WORD), vectors = divide_up(job.columns, LANES)
    cdef Py_ssize_t matrices = walk_length(&job.batch), panels = divide_up(vectors, VECTOR_REGISTERS // 8)
    job.panel_width, job.staged_pitch = divide_up(vectors, panels) * LANES, round_up(4 * words, VECTOR_BYTES)
    cdef Py_ssize_t most = max(blocking.l2_bytes // 4 // job.staged_pitch, <Py_ssize_t>SUMMED_ROWS)
    job.block_rows = even_share(job.rows, min(most, <Py_ssize_t>MOST_STAGED_ROWS))
    job.panel_offset = job.block_rows * job.staged_pitch
    job.terms_offset = job.panel_offset + job.panel_width * job.staged_pitch
    cdef int32_t* tables = <int32_t*>reserve_tables(blocking, 4 * (SUMMED_ROWS + words) + job.staged_pitch)
    if not tables:
        return -1
    operands[PIXELS], operands[OFFSETS] = <char*>tables, <char*>(tables + SUMMED_ROWS)
    operands[ZERO_ROW] = <char*>memset(tables + SUMMED_ROWS + words, 0, job.staged_pitch)
    memset(operands[ZERO_ROW], flipped_zero(job.x_element, job.x_zero, SIGNED_DOT_I8), job.depth)
    for index in range(SUMMED_ROWS):
        tables[index] = index * job.staged_pitch
    for index in range(words):
        tables[SUMMED_ROWS + index] = 4 * index
    return cut(
        blocking, matrices * divide_up(job.rows, job.block_rows) * divide_up(job.columns, job.panel_width),
        (job.rows + 8.0) * matrices * vectors * (words + 6), job.terms_offset + 4 * job.block_rows + VECTOR_BYTES
    )
