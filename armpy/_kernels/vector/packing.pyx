"""Laying out weights for the register tiles, once, when a network is loaded.

Arrays are C-contiguous. `words` is [column][k], where a word is the weights that a lane multiplies at once. Words of
type float16 are packed as float32. `panels` is a table of int64, and `live` has a byte for each panel and word.
"""

from libc.stdint cimport int8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memchr

include "simd.pxi"
include "arrays.pxi"
include "squares.pxi"

ctypedef fused unsigned_word:
    uint16_t
    uint32_t
    uint64_t

ctypedef fused weight:
    int8_t
    uint8_t
    int16_t

cdef enum:
    MOST_TAPS = 16  # of a filter for Winograd
    MOST_POSITIONS = 36

cdef struct PanelRow:
    int64_t column, columns, weights, offsets, depth, depth_i8


cdef void add_up_rows(const weight* row, Array2d weights, int32_t* sums) noexcept nogil:
    cdef Py_ssize_t number, index
    cdef int32_t total
    for number in range(weights.rows):
        total = 0
        for index in range(weights.columns):
            total += row[index]
        sums[number] = total
        row += weights.columns


def sum_rows(weights, sums):
    """From int8, uint8 or int16 to int32."""
    cdef Array2d matrix = as_2d(weights)
    cdef int32_t* target = <int32_t*>as_2d(sums).data
    cdef bint is_signed = weights.dtype.kind == "i"
    with nogil:
        if matrix.itemsize == 2:
            add_up_rows(<int16_t*>matrix.data, matrix, target)
        elif is_signed:
            add_up_rows(<int8_t*>matrix.data, matrix, target)
        else:
            add_up_rows(<uint8_t*>matrix.data, matrix, target)


cdef void pair_rows(const weight* row, Array2d weights, int lowest, uint8_t* paired, int32_t* terms) noexcept nogil:
    cdef uint32_t* words = <uint32_t*>paired
    cdef Py_ssize_t number, index, count = weights.columns // 4
    cdef uint32_t word, total
    for number in range(weights.rows):
        for index in range(weights.columns):
            paired[index] = <uint8_t>(row[index] - lowest)
        total = 0
        for index in range(count):
            word = words[index]
            words[index] = word & 0xff0000ffu | word << 8 & 0xff0000u | word >> 8 & 0xff00u
            total += <uint16_t>((word & 255) * (word >> 16 & 255)) + <uint16_t>((word >> 8 & 255) * (word >> 24))
        terms[number] = <int32_t>(2 * count * lowest * lowest - total)
        row, paired, words = row + weights.columns, paired + weights.columns, words + count


def pair_weights(weights, int lowest, words, terms):
    """For DOT_PAIRED_I16, from int8 or int16: words with each pair side by side, and each column's term."""
    cdef Array2d matrix = as_2d(weights)
    cdef uint8_t* paired = <uint8_t*>as_2d(words).data
    cdef int32_t* target = <int32_t*>as_2d(terms).data
    with nogil:
        if matrix.itemsize == 2:
            pair_rows(<int16_t*>matrix.data, matrix, lowest, paired, target)
        else:
            pair_rows(<int8_t*>matrix.data, matrix, lowest, paired, target)


cdef unsigned_word largest_magnitude(const unsigned_word* numbers, Py_ssize_t count) noexcept nogil:
    cdef unsigned_word peak = 0, magnitude = (<unsigned_word>-1) >> 1
    cdef Py_ssize_t index
    for index in range(count):
        peak = max(peak, <unsigned_word>(numbers[index] & magnitude))
    return peak


def peak_bits(floats):
    """The bits of the largest magnitude in a float16 or float32 array. Those of a NaN are the highest."""
    cdef Array2d matrix = as_2d(floats)
    cdef uint32_t peak
    with nogil:
        if matrix.itemsize == 2:
            peak = largest_magnitude(<uint16_t*>matrix.data, matrix.rows * matrix.columns)
        else:
            peak = largest_magnitude(<uint32_t*>matrix.data, matrix.rows * matrix.columns)
    return peak


def round_to_bfloat16(floats, rounded):
    """From float32 or float16."""
    cdef Array2d source = as_2d(floats)
    cdef char* target = as_2d(rounded).data
    cdef Py_ssize_t left = source.rows * source.columns
    cdef vf32 low, high
    cdef vi32 halves
    with nogil:
        while left > 0:
            if source.itemsize == 2:
                halves = load_bytes(source.data, 2 * left)
                low, high = load_f16(&halves), load_f16(<char*>&halves + 2 * LANES)
            else:
                low, high = load_f32(source.data, left), load_f32(source.data + VECTOR_BYTES, max(left - LANES, 0))
            store_bytes(target, round_to_bf16(low, high), 2 * left)
            source.data += 2 * LANES * source.itemsize
            target, left = target + VECTOR_BYTES, left - 2 * LANES


cdef bint mark_words(const unsigned_word* row, Py_ssize_t columns, Py_ssize_t depth, uint8_t* marks) noexcept nogil:
    cdef Py_ssize_t k
    memset(marks, 0, depth)
    marks[0] = 1  # a tile takes at least one word
    for _ in range(columns):
        for k in range(depth):
            marks[k] |= row[k] != 0
        if not memchr(marks, 0, depth):
            return True
        row += depth
    return False


def find_live_words(words, panels, live):
    """Mark, for each panel, the words in which some column has a weight. Returns whether that is all of them."""
    cdef Array2d source = as_2d(words), table = as_2d(panels)
    cdef uint8_t* marks = <uint8_t*>as_2d(live).data
    cdef const PanelRow* panel = <PanelRow*>table.data
    cdef const char* first
    cdef bint is_dense = True
    with nogil:
        for _ in range(table.rows):
            first = source.data + panel.column * source.columns * source.itemsize
            if source.itemsize == 2:
                is_dense &= mark_words(<uint16_t*>first, panel.columns, source.columns, marks)
            elif source.itemsize == 4:
                is_dense &= mark_words(<uint32_t*>first, panel.columns, source.columns, marks)
            else:
                is_dense &= mark_words(<uint64_t*>first, panel.columns, source.columns, marks)
            panel += 1
            marks += source.columns
    return is_dense


def place_panels(panels, live, Py_ssize_t lanes, Py_ssize_t word_bytes):
    """Fill in each panel's depth, and where its weights start. Returns the bytes of all."""
    cdef Array2d marks = as_2d(live)
    cdef PanelRow* table = <PanelRow*>as_2d(panels).data
    cdef Py_ssize_t number, k, count, size = 0
    for number in range(marks.rows):
        count = 0
        for k in range(marks.columns):
            count += marks.data[number * marks.columns + k]
        table[number].depth, table[number].weights = count, size
        size += count * round_up(table[number].columns, lanes) * word_bytes
    return size


cdef inline vf32 load_floats(const Array2d* words, Py_ssize_t index, Py_ssize_t count) noexcept nogil:
    """From float32 or float16."""
    cdef vi32 halves
    if words.itemsize == 4:
        return load_f32(words.data + 4 * index, count)
    halves = load_bytes(words.data + 2 * index, 2 * min(count, LANES))
    return load_f16(&halves)


cdef void load_transposed(
    vi32* square, const Array2d* words, bint widens, Py_ssize_t column, Py_ssize_t columns, Py_ssize_t k,
    Py_ssize_t depth
) noexcept nogil:
    """A vector of columns for each of up to LANES words, with a word in each lane. Past `columns` they are zeros."""
    cdef vi32 rows[LANES]
    cdef Py_ssize_t first
    cdef int index
    for index in range(LANES):
        first = (column + index) * words.columns + k
        if index >= columns:
            rows[index] = splat_i32(0)
        elif words.itemsize == 4 or widens:
            rows[index] = as_i32(load_floats(words, first, depth))
        else:
            rows[index] = load_i16(words.data + 2 * first, depth)
        prefetch(words.data + (first + LANES * words.columns) * words.itemsize)  # the next vector of columns
    transpose_square(rows)
    for index in range(LANES):
        square[index] = rows[index]


cdef void pack_short_words(
    const Array2d* words, bint widens, const PanelRow* panel, const char* live, Py_ssize_t padded, char* packed
) noexcept nogil:
    cdef vi32 square[LANES]
    cdef Py_ssize_t group, done, index, depth, size = 4 if widens else words.itemsize
    cdef char* target
    for group in range(divide_up(padded, LANES)):
        target, done = packed + group * LANES * size, 0
        while done < words.columns:
            depth = min(words.columns - done, LANES)
            load_transposed(
                square, words, widens, panel.column + group * LANES, panel.columns - group * LANES, done, depth
            )
            for index in range(depth):
                if live[done + index]:
                    if size == 4:
                        store(target, square[index])
                    else:
                        store_i16(target, square[index], LANES)
                    target += padded * size
            done += LANES


cdef void pack_long_words(
    const Array2d* words, const PanelRow* panel, const char* live, Py_ssize_t padded, uint64_t* target
) noexcept nogil:
    cdef const uint64_t* source = <uint64_t*>words.data + panel.column * words.columns
    cdef Py_ssize_t k, column
    for k in range(words.columns):
        if live[k]:
            for column in range(padded):
                target[column] = source[column * words.columns + k] if column < panel.columns else 0
            target += padded


def pack_panels(words, panels, live, Py_ssize_t lanes, packed):
    """Write each panel's live words as [k][column], with zeros up to a multiple of `lanes`, itself whole vectors."""
    cdef Array2d source = as_2d(words), marks = as_2d(live)
    cdef const PanelRow* panel = <PanelRow*>as_2d(panels).data
    cdef char* target = as_2d(packed).data
    cdef bint widens = words.dtype.char == "e"
    cdef Py_ssize_t padded
    if lanes % LANES:
        raise ValueError(f"{lanes} columns are not whole vectors")
    with nogil:
        for _ in range(marks.rows):
            padded = round_up(panel.columns, lanes)
            if source.itemsize == 8:
                pack_long_words(&source, panel, marks.data, padded, <uint64_t*>(target + panel.weights))
            else:
                pack_short_words(&source, widens, panel, marks.data, padded, target + panel.weights)
            panel += 1
            marks.data += marks.columns


include "paired_panels.pxi"


cdef inline void combine_taps(
    vi32* sums, const vi32* squares, const float* factors, Py_ssize_t taps, bint integer
) noexcept nogil:
    cdef Py_ssize_t tap
    cdef int index
    for index in range(LANES):
        sums[index] = splat_i32(0)
    for tap in range(taps):
        if factors[tap]:
            for index in range(LANES):
                if integer:
                    sums[index] = i16_as_i32(
                        <vi16>sums[index] + <vi16>squares[tap * LANES + index] * splat_i16(<int>factors[tap])
                    )
                else:
                    sums[index] = as_i32(
                        multiply_add(as_f32(squares[tap * LANES + index]), splat(factors[tap]), as_f32(sums[index]))
                    )


def pack_winograd_panels(words, factors, bint integer, panels, live, packed):
    """Transform filters as they are packed. Their words are floats or int16 pairs, as [column][tap][k].

    `factors` is float32, as [position][tap]. The panels lie position by position, and have the same columns in each.
    """
    cdef Array2d source = as_2d(words), transform = as_2d(factors), marks = as_2d(live)
    cdef const PanelRow* table = <PanelRow*>as_2d(panels).data
    cdef char* start = as_2d(packed).data
    cdef bint widens = words.dtype.char == "e"
    cdef vi32 squares[MOST_TAPS * LANES]
    cdef vi32 sums[LANES]
    cdef char* targets[MOST_POSITIONS]
    cdef const float* row
    cdef const char* is_live
    cdef Py_ssize_t number, group, groups, position, tap, done, depth, index, count = marks.rows // transform.rows
    if transform.rows > MOST_POSITIONS or transform.columns > MOST_TAPS:
        raise ValueError("the transform is too large")
    with nogil:
        for number in range(count):
            groups = divide_up(table[number].columns, LANES)
            for group in range(groups):
                for position in range(transform.rows):
                    targets[position] = start + table[position * count + number].weights + group * VECTOR_BYTES
                done = 0
                while done < marks.columns:
                    depth = min(marks.columns - done, LANES)
                    for tap in range(transform.columns):
                        load_transposed(
                            &squares[tap * LANES], &source, widens, table[number].column + group * LANES,
                            table[number].columns - group * LANES, tap * marks.columns + done, depth
                        )
                    for position in range(transform.rows):
                        row = <float*>transform.data + position * transform.columns
                        if integer:
                            combine_taps(sums, squares, row, transform.columns, True)
                        else:
                            combine_taps(sums, squares, row, transform.columns, False)
                        is_live = marks.data + (position * count + number) * marks.columns + done
                        for index in range(LANES):
                            if index < depth and is_live[index]:
                                store(targets[position], sums[index])
                                targets[position] += groups * VECTOR_BYTES
                    done += LANES


def find_pair_terms(panels, packed, terms):
    """For DOT_PAIRED_WORDS: minus each column's sum of pairs, in whole vectors, panel after panel."""
    cdef Array2d rows = as_2d(panels)
    cdef const PanelRow* table = <PanelRow*>rows.data
    cdef const char* start = as_2d(packed).data
    cdef char* target = as_2d(terms).data
    cdef const char* place
    cdef Py_ssize_t number, vector, vectors, pair
    cdef vi32 total
    for number in range(rows.rows):
        vectors = divide_up(table[number].columns, LANES)
        for vector in range(vectors):
            total = splat_i32(0)
            for pair in range(table[number].depth // 2):
                place = start + table[number].weights + (2 * pair * vectors + vector) * VECTOR_BYTES
                total = dot_i16(total, load(place), load(place + vectors * VECTOR_BYTES))
            store(target, -total)
            target += VECTOR_BYTES


def take_bytes(weights, taken, bint saturates):
    """Move as much of each int16 weight as a byte dot product can take into `taken`. Returns whether any is left.

    Where products saturate in pairs at 16 bits, two weights of one sign may not add up to more than 128.
    """
    cdef Array2d matrix = as_2d(weights)
    cdef Py_ssize_t pair
    cdef int16_t first, second, left = 0, most = 128 if saturates else 256
    cdef int16_t* source = <int16_t*>matrix.data
    cdef int8_t* target = <int8_t*>as_2d(taken).data
    with nogil:
        for pair in range(matrix.rows * matrix.columns // 2):
            first, second = min(max(source[2 * pair], -128), 127), min(max(source[2 * pair + 1], -128), 127)
            second = min(max(second, <int16_t>(-most - first)), <int16_t>(most - first))
            source[2 * pair] -= first
            source[2 * pair + 1] -= second
            left |= source[2 * pair] | source[2 * pair + 1]
            target[2 * pair], target[2 * pair + 1] = first, second
    return left != 0


cdef void mark_excess(
    const weight* row, Py_ssize_t columns, Py_ssize_t pairs, int16_t most, char* marks
) noexcept nogil:
    cdef Py_ssize_t pair
    cdef int16_t first, second
    memset(marks, 0, pairs)
    for _ in range(columns):
        for pair in range(pairs):
            first, second = row[2 * pair], row[2 * pair + 1]
            marks[pair] |= (
                (<uint16_t>(first + second + most) > <uint16_t>(2 * most))
                | (first != <int8_t>first) | (second != <int8_t>second)
            )
        row += 2 * pairs


def find_excess(weights, panels, bint saturates, marks):
    """Mark, for each panel, the pairs of int8 or int16 inputs in which `take_bytes` would leave something."""
    cdef Array2d source = as_2d(weights), target = as_2d(marks)
    cdef const PanelRow* panel = <PanelRow*>as_2d(panels).data
    cdef int16_t most = 128 if saturates else 256
    cdef const char* first
    with nogil:
        for _ in range(target.rows):
            first = source.data + panel.column * source.columns * source.itemsize
            if source.itemsize == 2:
                mark_excess(<int16_t*>first, panel.columns, target.columns, most, target.data)
            else:
                mark_excess(<int8_t*>first, panel.columns, target.columns, most, target.data)
            panel += 1
            target.data += target.columns


cdef void pack_mixed_panel(
    const weight* filters, Py_ssize_t depth, PanelRow* panel, const uint16_t* excess, char* target, int32_t* indices
) noexcept nogil:
    cdef Py_ssize_t k, half, column, columns = panel.columns, count = depth // 4, listed = 0
    cdef Py_ssize_t size = 4 * round_up(columns, LANES)
    cdef int index
    filters += panel.column * depth
    for k in range(count):
        if not excess[k]:
            for column in range(columns):
                for index in range(4):
                    target[4 * column + index] = <int8_t>filters[column * depth + 4 * k + index]
            indices[listed], target, listed = k, target + size, listed + 1
    panel.depth_i8 = listed
    for half in range(2 * count):
        if excess[half // 2]:
            for column in range(columns):
                for index in range(2):
                    (<int16_t*>target)[2 * column + index] = filters[column * depth + 2 * half + index]
            indices[listed], target, listed = count + half, target + size, listed + 1
    panel.depth = listed


def pack_mixed_panels(weights, panels, excess, packed, indices):
    """Write each panel's int8 words that have no excess, then the others as two int16 words each, and fill in its row.

    `indices` gets each one's number: a filter's int8 words count first, then its int16 ones. `packed` must be zeros.
    """
    cdef Array2d source = as_2d(weights), marks = as_2d(excess)
    cdef PanelRow* panel = <PanelRow*>as_2d(panels).data
    cdef const uint16_t* marked = <uint16_t*>marks.data
    cdef char* target = as_2d(packed).data
    cdef int32_t* numbers = <int32_t*>as_2d(indices).data
    cdef Py_ssize_t used = 0, listed = 0
    with nogil:
        for _ in range(marks.rows):
            panel.weights, panel.offsets = used, listed
            if source.itemsize == 2:
                pack_mixed_panel(<int16_t*>source.data, source.columns, panel, marked, target + used, numbers + listed)
            else:
                pack_mixed_panel(<int8_t*>source.data, source.columns, panel, marked, target + used, numbers + listed)
            used += 4 * round_up(panel.columns, LANES) * panel.depth
            listed += panel.depth
            panel += 1
            marked += marks.columns
