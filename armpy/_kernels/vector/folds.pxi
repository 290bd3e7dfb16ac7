# Combining the elements of vectors and of rows.

cdef enum Combining:
    FLOAT_SUM
    FLOAT_MAX
    FLOAT_MIN
    FLOAT_PRODUCT
    NUMBER_MAX  # which passes over NaN, if the first operand is a number
    BYTE_MAX
    MAGNITUDE_MAX  # of floats with no sign, by their bits, which put a NaN above infinity
    INTEGER_SUM


cdef inline vi32 fold_with(Combining how, vi32 a, vi32 b) noexcept nogil:
    if how == BYTE_MAX:
        return maximum_i8(a, b)
    if how == MAGNITUDE_MAX:
        return maximum_i32(a, b)
    if how == INTEGER_SUM:
        return a + b
    if how == NUMBER_MAX:
        return as_i32(keep_highest(as_f32(b), as_f32(a)))
    if how == FLOAT_MAX or how == FLOAT_MIN:
        return as_i32(extreme(how == FLOAT_MAX, as_f32(a), as_f32(b)))
    return as_i32(as_f32(a) + as_f32(b) if how == FLOAT_SUM else as_f32(a) * as_f32(b))


cdef inline vi32 fold_two(Combining how, vi32 total, vi32 a, vi32 b) noexcept nogil:
    """For FLOAT_MAX and FLOAT_MIN, with one test for NaN. The total's own comes through as the second operand."""
    cdef vf32 x = as_f32(a), y = as_f32(b), best = as_f32(total)
    best = maximum(maximum(x, y), best) if how == FLOAT_MAX else minimum(minimum(x, y), best)
    return as_i32(best) | either_unordered(x, y)


cdef inline vi32 neutral(Combining how) noexcept nogil:
    if how == BYTE_MAX:
        return splat_byte(-128)
    if how in (FLOAT_MAX, FLOAT_MIN, NUMBER_MAX):
        return as_i32(splat(INFINITY if how == FLOAT_MIN else -INFINITY))
    return as_i32(splat(1 if how == FLOAT_PRODUCT else 0))


cdef inline vf32 fold_lanes(Combining how, vf32 x) noexcept nogil:
    """Every lane gets the result."""
    cdef int level
    for level in range(4):
        if 1 << level < LANES:
            x = as_f32(fold_with(how, as_i32(x), as_i32(swap_lanes(x, 1 << level))))
    return x


cdef inline vi32 fold_each(Combining how, const vi32* vectors) noexcept nogil:
    """Lane i gets the fold of vector i's lanes. Doing all of them together shares the shuffles."""
    cdef vi32 merged[LANES]
    cdef vi32 first, second
    cdef int level, index
    for index in range(LANES):
        merged[index] = vectors[index]
    for level in range(4):
        for index in range(LANES >> (level + 1)):
            first, second = merged[2 * index], merged[2 * index + 1]
            trade_lanes(&first, &second, 1 << level)
            merged[index] = fold_with(how, first, second)
    return merged[0]


cdef inline vi32 fold_row(Combining how, const float* row, Py_ssize_t count, bint squares, vf32 center) noexcept nogil:
    """Fold a row, or the squares of its distances from `center`, down to one vector."""
    cdef vi32 totals[4]
    cdef vf32 x, padding = center if squares else as_f32(neutral(how))
    cdef int part
    for part in range(4):
        totals[part] = neutral(how)
    if count >= 4 * LANES:
        while how in (FLOAT_MAX, FLOAT_MIN) and count >= 8 * LANES:
            for part in range(4):
                totals[part] = fold_two(how, totals[part], load(row + part * LANES), load(row + (part + 4) * LANES))
            row, count = row + 8 * LANES, count - 8 * LANES
        while count >= 4 * LANES:
            for part in range(4):
                x = load_f32(row + part * LANES, LANES)
                totals[part] = fold_with(how, totals[part], as_i32((x - center) * (x - center) if squares else x))
            row, count = row + 4 * LANES, count - 4 * LANES
        totals[0] = fold_with(how, fold_with(how, totals[0], totals[1]), fold_with(how, totals[2], totals[3]))
    while count > 0:
        x = load_f32(row, LANES) if count >= LANES else choose(first_lanes(count), load_f32(row, count), padding)
        totals[0] = fold_with(how, totals[0], as_i32((x - center) * (x - center) if squares else x))
        row, count = row + LANES, count - LANES
    return totals[0]
