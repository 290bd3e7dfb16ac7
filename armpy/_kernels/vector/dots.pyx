"""GEMMs with a computed matrix. A few rows read it where it lies: packing it would cost more than they do."""

include "simd.pxi"
include "dots.signatures.pxi"
include "functions.pxi"
include "folds.pxi"
include "gemm.pxi"
include "../walk.pxi"

cdef enum:
    TOGETHER = 4


cdef inline vi32 first_halves(Py_ssize_t count) noexcept nogil:
    """A mask of so many 16-bit elements."""
    return first_lanes(count >> 1) | first_lanes((count + 1) >> 1) & 0xffff


cdef inline vi32 load_along(Element element, const char* place, Py_ssize_t count, int zero) noexcept nogil:
    """Floats, or twice as many bytes as 16-bit distances from their zero point. Those past `count` are zero."""
    cdef vi32 short_run, kept = splat_i32(-1)
    if element == FLOAT32:
        return as_i32(load_f32(place, count))
    if count < 2 * LANES:
        short_run, kept = load_bytes(place, count), first_halves(count)
        place = <const char*>&short_run
    return i16_as_i32((load_i8_as_i16(place) if element == INT8 else load_u8_as_i16(place)) - splat_i16(zero)) & kept


cdef inline void add_dots(
    Element element, const ThinGemm* job, int columns, vi32* totals, vi32 inputs, const char* y, Py_ssize_t count
) noexcept nogil:
    cdef vi32 weights
    cdef int column
    for column in range(columns):
        weights = load_along(element, y + column * job.y_pitch, count, job.y_zero)
        totals[column] = accumulate(FMA_F32 if element == FLOAT32 else DOT_I16, totals[column], inputs, weights)


cdef inline void dot_columns(
    Element element, const ThinGemm* job, int columns, vi32* results, const char* x, const char* y
) noexcept nogil:
    """Each column's sum, still spread over the lanes of a vector."""
    cdef vi32 totals[TOGETHER]
    cdef vi32 inputs
    cdef Py_ssize_t left = job.depth
    cdef int column, whole = LANES if element == FLOAT32 else 2 * LANES, size = 4 if element == FLOAT32 else 1
    for column in range(columns):
        totals[column] = splat_i32(0)
    while left >= whole:
        add_dots(element, job, columns, totals, load_along(element, x, whole, job.x_zero), y, whole)
        x, y, left = x + size * whole, y + size * whole, left - whole
    if left and element != FLOAT32 and job.depth > whole:  # a whole load that overlaps the last is the faster
        inputs = load_along(element, x + left - whole, whole, job.x_zero) & ~first_halves(whole - left)
        add_dots(element, job, columns, totals, inputs, y + left - whole, whole)
    elif left:
        add_dots(element, job, columns, totals, load_along(element, x, left, job.x_zero), y, left)
    for column in range(columns):
        results[column] = totals[column]


cdef inline void dot_strip(
    Element element, const ThinGemm* job, float* target, const char* x, const char* y, Py_ssize_t columns
) noexcept nogil:
    cdef Combining how = FLOAT_SUM if element == FLOAT32 else INTEGER_SUM
    cdef vi32 totals[LANES]
    cdef Py_ssize_t column, count
    while columns > 0:
        column, count = 0, min(columns, <Py_ssize_t>LANES)
        while column + TOGETHER <= count:
            dot_columns(element, job, TOGETHER, totals + column, x, y + column * job.y_pitch)
            column += TOGETHER
        for column in range(column, count):
            dot_columns(element, job, 1, totals + column, x, y + column * job.y_pitch)
        for column in range(count, LANES):
            totals[column] = splat_i32(0)
        store_bytes(target, fold_each(how, totals), 4 * count)
        target, y, columns = target + LANES, y + LANES * job.y_pitch, columns - LANES


cdef inline void sum_rows(
    const ThinGemm* job, int rows, int vectors, char* target, const char* x, const char* y, Py_ssize_t lanes
) noexcept nogil:
    cdef vf32 totals[2 * TOGETHER]
    cdef Py_ssize_t k
    cdef int index
    for index in range(rows * vectors):
        totals[index] = splat(0)
    for k in range(job.depth):
        for index in range(rows * vectors):
            totals[index] = multiply_add(
                as_f32(splat_word(x + index // vectors * job.x_pitch + 4 * k)),
                load_f32(y + k * job.y_pitch + index % vectors * VECTOR_BYTES, lanes), totals[index]
            )
    for index in range(rows * vectors):
        store_f32(target + index // vectors * job.target_pitch + index % vectors * VECTOR_BYTES, totals[index], lanes)


cdef inline void sum_strip(
    const ThinGemm* job, int rows, char* target, const char* x, const char* y, Py_ssize_t columns
) noexcept nogil:
    """Several rows and vectors go together, since one sum alone would wait on the FMA's latency."""
    if rows <= 2 and columns == TOGETHER * LANES:
        sum_rows(job, rows, TOGETHER, target, x, y, LANES)
        return
    while columns >= 2 * LANES:
        sum_rows(job, rows, 2, target, x, y, LANES)
        target, y, columns = target + 2 * VECTOR_BYTES, y + 2 * VECTOR_BYTES, columns - 2 * LANES
    while columns > 0:
        sum_rows(job, rows, 1, target, x, y, columns)
        target, y, columns = target + VECTOR_BYTES, y + VECTOR_BYTES, columns - LANES


cdef inline int multiply_strip(
    const ThinGemm* job, Py_ssize_t rows, char* target, const char* x, const char* y, Py_ssize_t columns
) noexcept nogil:
    """Returns how many of the rows it took."""
    if job.x_element == INT8:
        dot_strip(INT8, job, <float*>target, x, y, columns)
    elif job.x_element == UINT8:
        dot_strip(UINT8, job, <float*>target, x, y, columns)
    elif job.along_depth:
        dot_strip(FLOAT32, job, <float*>target, x, y, columns)
    elif rows >= 4:
        sum_strip(job, 4, target, x, y, columns)
        return 4
    elif rows >= 2:
        sum_strip(job, 2, target, x, y, columns)
        return 2
    else:
        sum_strip(job, 1, target, x, y, columns)
    return 1


cdef int run(const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* _) noexcept nogil:
    cdef const ThinGemm* job = <const ThinGemm*>parameters
    cdef Py_ssize_t unit, row, column, strips = divide_up(job.columns, TOGETHER * LANES)
    cdef char* places[3]
    cdef int array
    for unit in range(begin, end):
        column = unit % strips * TOGETHER * LANES
        if unit == begin or not column:
            for array in range(3):
                places[array] = operands[array] + offset_at(&job.batch, array, unit // strips)
        row = 0
        while row < job.rows:
            row += multiply_strip(
                job, job.rows - row, places[TARGET] + row * job.target_pitch + 4 * column,
                places[X] + row * job.x_pitch, places[Y] + column * (job.y_pitch if job.along_depth else 4),
                min(job.columns - column, TOGETHER * LANES)
            )
    return 0


cdef int reshape(void* parameters, char** _, Blocking* blocking) noexcept nogil:
    cdef ThinGemm* job = <ThinGemm*>parameters
    cdef Py_ssize_t matrices = walk_length(&job.batch)
    cdef double work = 2.0 * matrices * job.rows * job.columns * job.depth / LANES
    return cut(blocking, matrices * divide_up(job.columns, TOGETHER * LANES), work, 0)


include "byte_gemm.pxi"

KERNELS = {
    "ThinGemm": kernel(reshape, run, sizeof(ThinGemm)),
    "ByteGemm": kernel(reshape_bytes, run_bytes, sizeof(ByteGemm)),
}
