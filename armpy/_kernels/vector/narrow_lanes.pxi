# A block's integer sums on NEON, where unpacking the weights takes the same pipes as multiplying by them.

cdef enum:
    RUNS_IN_16_BITS = 4  # which make sums of 16 products, each at most 15 * 128


cdef inline void unpack_run(const vi32* packed, vi32* halves) noexcept nogil:
    cdef int index
    for index in range(2 * VECTORS):
        halves[index] = unpack_nibbles(packed[index % VECTORS], index // VECTORS)


cdef inline void add_runs_by_lane(
    int rows, int runs, const char* weights, const char** sources, Py_ssize_t offset, vi32* sums
) noexcept nogil:
    """One load takes a row's inputs for one run or two."""
    cdef vi32 packed[VECTORS]
    cdef vi32 halves[2 * VECTORS]
    cdef vi32 inputs[BYTE_ROWS]
    cdef int run, index, row, place
    for run in range(runs):
        for index in range(VECTORS):
            packed[index] = load(weights + (run * VECTORS + index) * VECTOR_BYTES)
        unpack_run(packed, halves)
        for index in range(2 * VECTORS):
            for row in range(rows):
                if run == 0 and index == 0:
                    inputs[row] = load(sources[row] + offset) if runs == 2 else load_two_lanes(sources[row] + offset)
                place = row * VECTORS + index % VECTORS
                sums[place] = dot_i8_by_lane(sums[place], inputs[row], 2 * run + index // VECTORS, halves[index])


cdef inline void add_block_by_lane(
    int rows, Py_ssize_t runs, const char* weights, const char** sources, vi32* sums, const char* ahead,
    Py_ssize_t ahead_stride
) noexcept nogil:
    cdef Py_ssize_t offset = 0
    while offset != 8 * (runs & ~1):
        add_runs_by_lane(rows, 2, weights, sources, offset, sums)
        prefetch(ahead)
        prefetch(ahead + ahead_stride)
        weights, offset, ahead = weights + 2 * VECTORS * VECTOR_BYTES, offset + 16, ahead + 2 * ahead_stride
    if runs & 1:
        add_runs_by_lane(rows, 1, weights, sources, offset, sums)


cdef inline void add_run_in_16_bits(int rows, const char* weights, const char** sources, vi32* products) noexcept nogil:
    """Each vector of sums has two of products. The sources move on."""
    cdef vi32 packed[VECTORS]
    cdef vi32 halves[2 * VECTORS]
    cdef vi32 inputs[2 * BYTE_ROWS]
    cdef int half, index, row
    for index in range(VECTORS):
        packed[index] = load(weights + index * VECTOR_BYTES)
    for row in range(rows):
        splat_two_words(sources[row], row, inputs + 2 * row)
    unpack_run(packed, halves)
    for row in range(rows):
        sources[row] += 8
        KEEP_POINTER(sources[row])
    for half in range(2):
        for index in range(2 * rows * VECTORS):
            products[index] = multiply_add_bytes(
                products[index], inputs[index // (2 * VECTORS) * 2 + half],
                halves[half * VECTORS + index // 2 % VECTORS], index % 2
            )


cdef inline void add_block_in_16_bits(
    int rows, Py_ssize_t runs, const char* weights, const char** sources, vi32* sums, const char* ahead,
    Py_ssize_t ahead_stride
) noexcept nogil:
    cdef vi32 products[2 * BYTE_ROWS * VECTORS]
    cdef const char* end
    cdef int index
    while runs > 0:
        for index in range(2 * rows * VECTORS):
            products[index] = splat_i32(0)
        end, runs = sources[0] + 8 * min(runs, <Py_ssize_t>RUNS_IN_16_BITS), runs - RUNS_IN_16_BITS
        while sources[0] != end:
            prefetch(ahead)
            add_run_in_16_bits(rows, weights, sources, products)
            weights, ahead = weights + VECTORS * VECTOR_BYTES, ahead + ahead_stride
        for index in range(rows * VECTORS):
            sums[index] = add_byte_products(sums[index], products[2 * index], products[2 * index + 1])


cdef inline void add_block_on_neon(
    int rows, Py_ssize_t runs, const char* weights, const char* source, Py_ssize_t depth, vi32* sums,
    const char* ahead, Py_ssize_t ahead_stride
) noexcept nogil:
    cdef const char* sources[BYTE_ROWS]
    cdef int row
    for row in range(rows):
        sources[row] = source + row * depth
        KEEP_POINTER(sources[row])
    if EXACT_DOT_I8:
        add_block_by_lane(rows, runs, weights, sources, sums, ahead, ahead_stride)
    else:
        add_block_in_16_bits(rows, runs, weights, sources, sums, ahead, ahead_stride)
