"""Laying out weights for the register tiles, once, when a network is loaded."""

from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memset

ctypedef fused word:
    uint16_t
    uint32_t
    uint64_t

ctypedef fused number:
    float
    int16_t

ctypedef fused weight:
    int8_t
    int16_t

cdef enum:  # the columns of a table of panels
    COLUMN
    COLUMNS
    WEIGHTS
    OFFSETS
    DEPTH
    DEPTH_I8


def sum_rows(const weight[:, ::1] weights, int32_t[::1] sums):
    cdef Py_ssize_t row, index
    cdef int32_t total
    with nogil:
        for row in range(weights.shape[0]):
            total = 0
            for index in range(weights.shape[1]):
                total += weights[row, index]
            sums[row] = total


def find_live_words(const word[:, ::1] words, const int64_t[:, ::1] panels, unsigned char[:, ::1] live):
    """Mark, for each panel, the words in which some column has a weight. `words` is [column][k]."""
    cdef Py_ssize_t panel, column, k, depth = words.shape[1]
    cdef const word* row
    cdef unsigned char* marks
    with nogil:
        for panel in range(panels.shape[0]):
            marks = &live[panel, 0]
            memset(marks, 0, depth)
            for column in range(panels[panel, COLUMN], panels[panel, COLUMN] + panels[panel, COLUMNS]):
                row = &words[column, 0]
                for k in range(depth):
                    marks[k] |= row[k] != 0


def pack_panels(
    const word[:, ::1] words, const int64_t[:, ::1] panels, const unsigned char[:, ::1] live, Py_ssize_t lanes,
    unsigned char[::1] packed
):
    """Write each panel's live words as [k][column], with zeros up to a whole vector of columns."""
    cdef Py_ssize_t panel, column, k, columns, padded, depth = words.shape[1]
    cdef const word* source
    cdef word* target
    with nogil:
        for panel in range(panels.shape[0]):
            source, columns = &words[panels[panel, COLUMN], 0], panels[panel, COLUMNS]
            target, padded = <word*>&packed[panels[panel, WEIGHTS]], (columns + lanes - 1) // lanes * lanes
            for k in range(depth):
                if live[panel, k]:
                    for column in range(columns):
                        target[column] = source[column * depth + k]
                    for column in range(columns, padded):
                        target[column] = 0
                    target += padded


def take_bytes(int16_t[::1] weights, int8_t[::1] taken, bint saturates):
    """Move as much of each weight as a byte dot product can take into `taken`. Returns whether any is left.

    Where products saturate in pairs at 16 bits, two weights of one sign may not add up to more than 128.
    """
    cdef Py_ssize_t pair
    cdef int16_t first, second, left = 0
    cdef int16_t* source = &weights[0]
    cdef int8_t* target = &taken[0]
    with nogil:
        for pair in range(weights.shape[0] // 2):
            first, second = min(max(source[2 * pair], -128), 127), min(max(source[2 * pair + 1], -128), 127)
            if saturates:
                second = min(max(second, -128 - first), 128 - first)
            target[2 * pair], target[2 * pair + 1] = first, second
            source[2 * pair] -= first
            source[2 * pair + 1] -= second
            left |= source[2 * pair] | source[2 * pair + 1]
    return left != 0


def find_excess(
    const weight[:, ::1] weights, const int64_t[:, ::1] panels, bint saturates, unsigned char[:, ::1] marks
):
    """Mark, for each panel, the pairs of inputs in which `take_bytes` would leave something of some column."""
    cdef Py_ssize_t panel, column, pair, pairs = weights.shape[1] // 2
    cdef int16_t first, second, most = 128 if saturates else 256
    cdef const weight* row
    cdef unsigned char* marked
    with nogil:
        for panel in range(panels.shape[0]):
            marked = &marks[panel, 0]
            memset(marked, 0, pairs)
            for column in range(panels[panel, COLUMN], panels[panel, COLUMN] + panels[panel, COLUMNS]):
                row = &weights[column, 0]
                for pair in range(pairs):
                    first, second = row[2 * pair], row[2 * pair + 1]
                    marked[pair] |= (
                        (<uint16_t>(first + second + most) > <uint16_t>(2 * most))
                        | (first != <int8_t>first) | (second != <int8_t>second)
                    )


def pack_mixed_panels(
    const weight[:, ::1] weights, int64_t[:, ::1] panels, const uint16_t[:, ::1] excess, Py_ssize_t lanes,
    unsigned char[::1] packed, int32_t[::1] indices
):
    """Write each panel's int8 words that have no excess, then the others as two int16 words each, and fill in its row.

    `indices` gets each one's number: a filter's int8 words count first, then its int16 ones. `packed` must be zeros.
    """
    cdef Py_ssize_t panel, k, half, column, columns, size, depth = weights.shape[1], count = depth // 4
    cdef Py_ssize_t used = 0, listed = 0
    cdef const weight* source
    cdef char* target
    cdef int index
    with nogil:
        for panel in range(panels.shape[0]):
            columns, panels[panel, WEIGHTS], panels[panel, OFFSETS] = panels[panel, COLUMNS], used, listed
            size = 4 * ((columns + lanes - 1) // lanes * lanes)
            for k in range(count):
                if not excess[panel, k]:
                    source, target = &weights[panels[panel, COLUMN], 4 * k], <char*>&packed[used]
                    for column in range(columns):
                        for index in range(4):
                            target[4 * column + index] = <int8_t>source[column * depth + index]
                    indices[listed], used, listed = k, used + size, listed + 1
            panels[panel, DEPTH_I8] = listed - panels[panel, OFFSETS]
            for half in range(2 * count):
                if excess[panel, half // 2]:
                    source, target = &weights[panels[panel, COLUMN], 2 * half], <char*>&packed[used]
                    for column in range(columns):
                        for index in range(2):
                            (<int16_t*>target)[2 * column + index] = source[column * depth + index]
                    indices[listed], used, listed = count + half, used + size, listed + 1
            panels[panel, DEPTH] = listed - panels[panel, OFFSETS]


cdef inline void combine_taps(
    int taps, const number* factors, const number* source, number* target, Py_ssize_t inputs
) noexcept nogil:
    cdef Py_ssize_t index, tap
    cdef number total
    for index in range(inputs):
        total = 0
        for tap in range(taps):
            total += factors[tap] * source[tap * inputs + index]
        target[index] = total


def transform_filters(const number[:, :, :, ::1] filters, const number[:, ::1] matrix, number[:, :, :, ::1] result):
    """Winograd's transform of 3x3 or 4x4 filters, from [output][y][x][input] to [x][y][output][input]."""
    cdef Py_ssize_t output, x, y, row, column, side = matrix.shape[1], inputs = filters.shape[3]
    cdef number[16] factors
    with nogil:
        for output in range(filters.shape[0]):
            for x in range(matrix.shape[0]):
                for y in range(matrix.shape[0]):
                    for row in range(side):
                        for column in range(side):
                            factors[row * side + column] = matrix[y, row] * matrix[x, column]
                    if side == 3:
                        combine_taps(9, &factors[0], &filters[output, 0, 0, 0], &result[x, y, output, 0], inputs)
                    else:
                        combine_taps(16, &factors[0], &filters[output, 0, 0, 0], &result[x, y, output, 0], inputs)
