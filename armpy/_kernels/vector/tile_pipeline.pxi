# A software-pipelined loop over words at any offsets, on NEON.
#
# A *step* is one word, or two with narrow weights, so its weights fill one register for each vector of columns.
# A *slot* is one word's weights for one such vector.
# Each step multiplies by what the one before it loaded. Cores with a dot product can issue loads and conversions beside
# multiplies, so there they are interleaved. The Cortex-A53 cannot, and does best with each kind in one run.

cdef extern from "simd/pipeline.h" nogil:
    void load_vectors(const void*, int count, vi32* vectors)
    void load_bytes_apart(const void*, int half, vi32* pair)
    void keep_loaded(int count, vi32* vectors)
    vi32 reload_first_lane(vi32 old, const void*)
    vi32 widen_half(vi32, bint is_float, bint upper)

cdef enum:
    INTERLEAVES = EXACT_DOT_I8

cdef struct Pipeline:
    const char* places[2]  # of the next step's weights, and of their second half: these loads take no offset
    Py_ssize_t first, second  # the offsets of the next step's words
    vi32 weights[8]  # [slot], widened
    vi32 inputs[MOST_ROWS]  # [word][row]


cdef inline bint is_pipelined(Arithmetic arithmetic, int rows, int vectors) noexcept nogil:
    if has_narrow_weights(arithmetic):
        return vectors == 4 or vectors < 4 and is_float(arithmetic)
    return vectors > 1 and loads_matter(arithmetic, rows)


cdef inline const char* advanced(const char* place, int vectors) noexcept nogil:
    """Here, and not among the multiplies or just before the next load, where an in-order core would wait for it."""
    place += vectors * VECTOR_BYTES
    KEEP_POINTER(place)
    return place


cdef inline const char* input_place(int rows, const char** sources, const Pipeline* pipe, int index) noexcept nogil:
    return sources[index % rows] + (pipe.first if index < rows else pipe.second)


cdef inline void step_wide(
    Arithmetic arithmetic, int rows, int vectors, bint multiplies, bint loads, const char** sources, Pipeline* pipe,
    vi32* sums
) noexcept nogil:
    cdef int row, index
    for row in range(rows if multiplies else 0):
        for index in range(vectors):
            sums[row * vectors + index] = accumulate_by_lane(
                arithmetic, sums[row * vectors + index], pipe.inputs[row], 0, pipe.weights[index]
            )
        if INTERLEAVES and loads:
            pipe.inputs[row] = reload_first_lane(pipe.inputs[row], sources[row] + pipe.first)
    if not loads:
        return
    load_vectors(pipe.places[0], vectors, pipe.weights)
    pipe.places[0] = advanced(pipe.places[0], vectors)
    for row in range(0 if INTERLEAVES and multiplies else rows):
        pipe.inputs[row] = load_first_lane(sources[row] + pipe.first)
    keep_loaded(vectors, pipe.weights)


cdef inline void step_f16_weights(
    int rows, int vectors, bint multiplies, bint loads, const char** sources, Pipeline* pipe, vi32* sums
) noexcept nogil:
    cdef vi32 narrow[4]
    cdef vi32 inputs[4]
    cdef bint interleaves = INTERLEAVES and multiplies and loads and rows == 2 and vectors > 2
    cdef int index, row, slot
    if loads:
        load_vectors(pipe.places[0], vectors, narrow)
    for index in range(2 * vectors * rows if multiplies else 0):
        slot, row = index // rows, index % rows
        sums[row * vectors + slot % vectors] = multiply_add_by_lane(
            sums[row * vectors + slot % vectors], pipe.inputs[slot // vectors * rows + row], 0, pipe.weights[slot]
        )
        if interleaves and row:
            pipe.weights[slot] = widen_half(narrow[slot // 2], True, slot % 2)
            if slot < 4:
                inputs[slot] = load_first_lane(input_place(rows, sources, pipe, slot))
    if interleaves:
        pipe.places[0] = advanced(pipe.places[0], vectors)
        for index in range(4):
            pipe.inputs[index] = inputs[index]
    elif loads:
        widen_and_load(True, rows, vectors, sources, narrow, pipe)


cdef inline void step_i8_weights(
    int rows, int vectors, bint multiplies, bint loads, const char** sources, Pipeline* pipe, vi32* sums
) noexcept nogil:
    """Four vectors, with a load for each word. Two registers hold the weights of a word's first input, and two its
    second's."""
    cdef vi32 narrow[4]
    cdef int word, index, row, vector, half
    for word in range(2):
        if loads:
            load_bytes_apart(pipe.places[word], word, narrow + 2 * word)
        for index in range(8 * rows if multiplies else 0):
            half, vector, row = index // rows // 4, index // rows % 4, index % rows
            sums[4 * row + vector] = multiply_add_i16_by_half(
                sums[4 * row + vector], pipe.inputs[word * rows + row], half,
                pipe.weights[4 * word + 2 * half + vector // 2], vector % 2
            )
    if loads:
        widen_and_load(False, rows, vectors, sources, narrow, pipe)


cdef inline void widen_and_load(
    bint floats, int rows, int vectors, const char** sources, vi32* narrow, Pipeline* pipe
) noexcept nogil:
    cdef const char* word
    cdef int index
    for index in range(2 * vectors):
        pipe.weights[index] = widen_half(narrow[index // 2], floats, index % 2)
    keep_loaded(vectors, narrow)
    for index in range(2 * rows):
        word = input_place(rows, sources, pipe, index)
        pipe.inputs[index] = load_first_lane(word) if floats else load_i16_word(word, index)
        if index < (1 if floats else 2):
            pipe.places[index] = advanced(pipe.places[index], vectors)


cdef inline void take_step(
    Arithmetic arithmetic, int rows, int vectors, bint multiplies, bint loads, const char** sources, Py_ssize_t first,
    Py_ssize_t second, Pipeline* pipe, vi32* sums
) noexcept nogil:
    """The first step of a loop only loads, and the last only multiplies."""
    pipe.first, pipe.second = first, second
    if arithmetic == FMA_F16_WEIGHTS:
        step_f16_weights(rows, vectors, multiplies, loads, sources, pipe, sums)
    elif arithmetic == DOT_I16_I8_WEIGHTS:
        step_i8_weights(rows, vectors, multiplies, loads, sources, pipe, sums)
    else:
        step_wide(arithmetic, rows, vectors, multiplies, loads, sources, pipe, sums)


cdef inline const char* add_words_pipelined(
    Arithmetic arithmetic, int rows, int vectors, const char** sources, const int32_t* offsets, Py_ssize_t depth,
    const char* place, vi32* sums, const char* ahead, Py_ssize_t ahead_stride
) noexcept nogil:
    """Four words a turn. Those that would not fill one come first, one at a time."""
    cdef int line, size = vectors * word_weight_bytes(arithmetic), step = 2 if has_narrow_weights(arithmetic) else 1
    cdef const int32_t* end = offsets + depth
    cdef const int32_t* start = end if depth < step else offsets + (depth - step) % 4
    cdef Py_ssize_t first, second, third, fourth  # Clang would keep an array in memory
    cdef Pipeline pipe
    while offsets != start:
        add_word(arithmetic, rows, vectors, False, sources, offsets[0], place, sums, NULL)
        place, offsets = place + size, offsets + 1
    if offsets == end:
        return ahead
    pipe.places[0], pipe.places[1] = place, place + 2 * VECTOR_BYTES
    take_step(arithmetic, rows, vectors, False, True, sources, offsets[0], offsets[step - 1], &pipe, sums)
    offsets += step
    while offsets != end:
        first, second, third, fourth = offsets[0], offsets[1], offsets[2], offsets[3]
        if rows > 2:
            prefetch(ahead)
            prefetch(ahead + ahead_stride)
            ahead += 2 * ahead_stride
        else:
            for line in range(divide_up(4 * size, 64)):
                prefetch_to_l1(pipe.places[0] + STREAM_DISTANCE + 64 * line)
        offsets += 4
        KEEP_POINTER(offsets)
        take_step(arithmetic, rows, vectors, True, True, sources, first, second, &pipe, sums)
        if step == 1:
            take_step(arithmetic, rows, vectors, True, True, sources, second, 0, &pipe, sums)
        take_step(arithmetic, rows, vectors, True, True, sources, third, fourth, &pipe, sums)
        if step == 1:
            take_step(arithmetic, rows, vectors, True, True, sources, fourth, 0, &pipe, sums)
    take_step(arithmetic, rows, vectors, True, False, sources, 0, 0, &pipe, sums)
    return ahead
