# The weights of a paired GEMM, scaled so that each input's and each column's have a root mean square near one.
#
# Then its rounding errors are of the size of the direct form's, however unlike in size the inputs or the outputs are.

include "functions.pxi"
include "folds.pxi"
include "triples.pxi"

cdef extern from *:
    const float SMALLEST_SQUARE "0x1p-100f"  # added to a sum of squares, so that a scale has an inverse

cdef enum:
    SAMPLED_COLUMNS = 16


cdef inline vf32 load_weights(const Array2d* words, Py_ssize_t column, Py_ssize_t k) noexcept nogil:
    """Zeros past the column's end."""
    return load_floats(words, column * words.columns + k, max(words.columns - k, 0))


cdef float sum_of_products(const Array2d* words, Py_ssize_t column, int lag) noexcept nogil:
    cdef vf32 totals[4]
    cdef Py_ssize_t turn, k
    cdef int part
    for part in range(4):
        totals[part] = splat(0)
    for turn in range(divide_up(words.columns, 4 * LANES)):
        for part in range(4):
            k = (4 * turn + part) * LANES
            prefetch(words.data + (column * words.columns + k) * words.itemsize + 4096)
            totals[part] = multiply_add(
                load_weights(words, column, k), load_weights(words, column, k + lag), totals[part]
            )
    return first_lane(fold_lanes(FLOAT_SUM, totals[0] + totals[1] + totals[2] + totals[3]))


def describe_weights(words):
    """Of some columns: the share of weights under 1/256 of their root mean square, and neighbours' correlation."""
    cdef Array2d source = as_2d(words)
    cdef Py_ssize_t sample, column, k, samples = min(source.rows, <Py_ssize_t>SAMPLED_COLUMNS)
    cdef float squares, likeness = 0
    cdef vf32 least, weights, ordinary = splat(0)
    for sample in range(samples):
        column = sample * source.rows // samples
        squares = sum_of_products(&source, column, 0) + SMALLEST_SQUARE
        likeness += max(abs(sum_of_products(&source, column, 1)), abs(sum_of_products(&source, column, 2))) / squares
        least = splat(squares / source.columns / 65536)
        for k in range(divide_up(source.columns, LANES)):
            weights = load_weights(&source, column, k * LANES)
            ordinary = ordinary + choose(less(least, weights * weights), splat(1), splat(0))
    return 1 - first_lane(fold_lanes(FLOAT_SUM, ordinary)) / (samples * source.columns), likeness / samples


def find_input_scales(words, scales):
    """`scales` must be zeros, with a vector to spare. Their signs vary, so that sums of x y and of w v stay small."""
    cdef Array2d source = as_2d(words)
    cdef float* target = <float*>as_2d(scales).data
    cdef Py_ssize_t column, k, vectors = divide_up(source.columns, LANES)
    cdef uint32_t noise = 1
    cdef vf32 share, weights
    with nogil:
        for column in range(source.rows):
            share = splat(1 / (sum_of_products(&source, column, 0) + SMALLEST_SQUARE))
            for k in range(vectors):
                weights = load_weights(&source, column, k * LANES)
                weights = multiply_add(weights * share, weights, load_f32(target + k * LANES, LANES))
                store_f32(target + k * LANES, weights, LANES)
        share = splat(<float>source.columns / source.rows)
        for k in range(vectors):
            weights = root_as_power_of_two(load_f32(target + k * LANES, LANES) * share + splat(SMALLEST_SQUARE))
            store_f32(target + k * LANES, weights, LANES)
        for k in range(source.columns):
            noise = noise * 1664525u + 1013904223u
            target[k] *= -1 if noise >> 31 else 1


cdef void pack_paired_columns(
    const Array2d* words, Py_ssize_t column, Py_ssize_t first, Py_ssize_t depth, const float* input_scales,
    char* target, Py_ssize_t pitch, float* scales, float* products
) noexcept nogil:
    """One vector of them, for `depth` inputs from the `first`."""
    cdef vi32 square[LANES]
    cdef vf32 members[3]
    cdef vf32 weights, scale, inverse, total = splat(0)
    cdef Py_ssize_t group, start, count, index, triples = divide_up(depth, 3), columns = words.rows - column
    cdef vi32 bits = splat_i32(0)
    cdef int member
    for group in range(divide_up(triples, LANES)):
        for member in range(3):
            start, count = members_of(depth, member, group * LANES)
            load_transposed(square, words, True, column, columns, first + start, count)
            members[member] = splat(0)
            for index in range(members_of(depth, 0, group * LANES)[1]):  # missing members are zeros
                weights = as_f32(square[index]) * inverse_of_power(splat(input_scales[first + start + index]))
                store_f32(target + (3 * (group * LANES + index) + member) * pitch, weights, LANES)
                members[member] = multiply_add(weights, weights, members[member])
                bits |= as_i32(magnitude(weights))
        total = total + members[0] + members[1] + members[2]
    scale = root_as_power_of_two(total * splat(<float>1 / depth) + splat(SMALLEST_SQUARE))
    inverse, total = inverse_of_power(scale), splat(0)
    for index in range(triples):
        for member in range(3):
            members[member] = load_f32(target + (3 * index + member) * pitch, LANES) * inverse
            store_f32(target + (3 * index + member) * pitch, members[member], LANES)
        total = total - members[0] * members[1]
    store_f32(scales + column, choose(less(splat(0), to_f32(bits)), scale, splat(0)), columns)
    store_f32(products + column, total, columns)


def pack_paired_panels(words, Py_ssize_t first, Py_ssize_t depth, panels, input_scales, packed, scales, products):
    """For `depth` inputs from the `first`. Each column gets its scale, and minus its sum of w v."""
    cdef Array2d source = as_2d(words), table = as_2d(panels)
    cdef const PanelRow* panel = <PanelRow*>table.data
    cdef const float* by_input = <float*>as_2d(input_scales).data
    cdef float* by_column = <float*>as_2d(scales).data
    cdef float* sums = <float*>as_2d(products).data
    cdef char* target = as_2d(packed).data
    cdef Py_ssize_t vector, vectors
    with nogil:
        for _ in range(table.rows):
            vectors = divide_up(panel.columns, LANES)
            for vector in range(vectors):
                pack_paired_columns(
                    &source, panel.column + vector * LANES, first, depth, by_input,
                    target + panel.weights + vector * VECTOR_BYTES, vectors * VECTOR_BYTES, by_column, sums
                )
            panel += 1
