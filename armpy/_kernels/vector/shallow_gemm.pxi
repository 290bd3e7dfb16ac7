# Float GEMMs of a few words, for which starting a register tile takes longer than its sums.
#
# A few rows keep their inputs in registers, and go along several panels. The sums have the tiles' order and bits.

cdef enum:
    SHALLOW_WORDS = 128 // VECTOR_REGISTERS  # wider tiles are the better sooner
    SHALLOW_ROWS = VECTOR_REGISTERS // 8


cdef inline void multiply_shallow_vector(
    int depth, bint clamps, const vf32* inputs, const char* weights, Py_ssize_t stride, const char* bias,
    char** targets, Py_ssize_t place, Py_ssize_t lanes, vf32 low, vf32 high
) noexcept nogil:
    cdef vf32 sums[SHALLOW_ROWS]
    cdef vi32 weight
    cdef int row, word
    for row in range(SHALLOW_ROWS):
        sums[row] = load_f32(bias + place, LANES)
    for word in range(depth):
        weight = load(weights + word * stride)
        KEEP_IN_REGISTER(weight)
        for row in range(SHALLOW_ROWS):
            sums[row] = multiply_add(inputs[row * depth + word], as_f32(weight), sums[row])
    for row in range(SHALLOW_ROWS):
        store_f32(targets[row] + place, minimum(high, maximum(low, sums[row])) if clamps else sums[row], lanes)


cdef inline void multiply_shallow_rows(
    int depth, bint clamps, const GemmArgs* args, const Panel* panel, const Panel* end, Py_ssize_t first_row
) noexcept nogil:
    """Rows past the last repeat it. Only the last panel may end in part of a vector."""
    cdef vf32 inputs[SHALLOW_ROWS * 8]
    cdef char* targets[SHALLOW_ROWS]
    cdef vf32 low = splat(args.low), high = splat(args.high)
    cdef const char* bias = args.bias
    cdef const char* start = args.weights - panel.weights
    cdef const char* weights
    cdef Py_ssize_t stride, stop, taken, place = 0
    cdef int row, word
    for row in range(SHALLOW_ROWS):
        taken = min(first_row + row, args.rows - 1)
        targets[row] = args.target + taken * args.pitch
        for word in range(depth):
            inputs[row * depth + word] = as_f32(splat_word(args.source + args.pixels[taken] + args.offsets[word]))
    while panel < end:
        weights, stop = start + panel.weights, place + 4 * panel.columns
        stride = (4 * panel.columns + VECTOR_BYTES - 1) & -VECTOR_BYTES
        while place + VECTOR_BYTES <= stop:
            multiply_shallow_vector(depth, clamps, inputs, weights, stride, bias, targets, place, LANES, low, high)
            weights, place = weights + VECTOR_BYTES, place + VECTOR_BYTES
        panel += 1
    if place < stop:
        stop = (stop - place) >> 2
        multiply_shallow_vector(depth, clamps, inputs, weights, stride, bias, targets, place, stop, low, high)


cdef void multiply_at_depth(Height* depth, const GemmArgs* args, const Panel* panel, const Panel* end) noexcept nogil:
    cdef Py_ssize_t row = 0
    while row < args.rows:
        if args.clamps:
            multiply_shallow_rows(sizeof(Height), True, args, panel, end, row)
        else:
            multiply_shallow_rows(sizeof(Height), False, args, panel, end, row)
        row += SHALLOW_ROWS


cdef inline Py_ssize_t multiply_shallow(const GemmArgs* args, const Panel* panel, const Panel* last) noexcept nogil:
    """By this panel and those after it that have the same words. Returns how many that is."""
    cdef const Panel* end = panel + 1
    while end < last and end.offsets == panel.offsets and end.depth == panel.depth and not end[-1].columns % LANES:
        end += 1
    if panel.depth == 1:
        multiply_at_depth(<One*>NULL, args, panel, end)
    elif panel.depth == 2:
        multiply_at_depth(<Two*>NULL, args, panel, end)
    elif panel.depth == 3:
        multiply_at_depth(<Three*>NULL, args, panel, end)
    elif panel.depth == 4 or SHALLOW_WORDS == 4:
        multiply_at_depth(<Four*>NULL, args, panel, end)
    elif panel.depth == 5:
        multiply_at_depth(<Five*>NULL, args, panel, end)
    elif panel.depth == 6:
        multiply_at_depth(<Six*>NULL, args, panel, end)
    elif panel.depth == 7:
        multiply_at_depth(<Seven*>NULL, args, panel, end)
    else:
        multiply_at_depth(<Eight*>NULL, args, panel, end)
    return end - panel
