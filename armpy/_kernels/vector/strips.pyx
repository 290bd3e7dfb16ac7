"""8-bit 3x3 and 5x5 depthwise convolution, for CPUs with exact int8 dot products.

A *strip* is one vector of an output row's bytes, and goes down a band of rows. The taps of each input row are zipped
into lanes once, for all the outputs that meet the row. Narrowing the sums undoes the zip's order.

A *bundle* is a run of pixels that strips cover with little overlap, and a *phase* is a strip's place in it.
Each phase has its `Terms`, then its weights as [round][row][group][part]. The first group is a row's first four
taps. The second is the fifth taps of rows 3 to 0 in row 3, and that of row 4 in row 4.
"""

include "simd.pxi"
include "strips.signatures.pxi"
include "gemm.pxi"
include "finish.pxi"

cdef enum:
    WIDEST = 5
    BAND_ROWS = 32
    STREAMED_ROWS = 12  # of an input that misses L2: each is a stream, and the hardware prefetches few

cdef struct Terms:
    vi32 bias[4]
    vf32 scales[4]

cdef struct Band:
    const char** lines  # the input rows
    Py_ssize_t outputs, target_pitch
    char* target
    Encoder encoder
    vi32 ramp[2]  # zeros, then ones
    bint alternates  # the strips take every other pixel of two vectors: these lanes
    vi32 picks

cdef struct Taps:
    Py_ssize_t offsets[WIDEST]
    bint masked
    vi32 kept[WIDEST]
    vi32 added[WIDEST]
    # With a stride, each further pixel in the strip lies `gap` further on. The first of them starts at `boundary`.
    Py_ssize_t boundary, channels, gap

cdef struct Sweep:
    const char** lines
    char* target
    Py_ssize_t offsets[WIDEST]
    bint mends
    const vi32* second_round
    vi32 fifths[4]  # the fifth taps of the latest rows, newest first

ctypedef void (*sweep_function)(const Band*, const Taps*, const Terms*, bint again, char* target) noexcept nogil


cdef inline vi32 bytes_from(const Band* band, Py_ssize_t first) noexcept nogil:
    return load(<const char*>band.ramp + VECTOR_BYTES - first)


cdef inline void find_taps(
    int size, const DepthwiseStrips* s, const Band* band, Py_ssize_t column, Py_ssize_t start, Taps* taps
) noexcept nogil:
    cdef Py_ssize_t first, end, place = column * s.channels + start
    cdef Py_ssize_t pixel = <int>start // <int>s.channels if s.bundle > 1 and s.stride_x > 1 else 0
    cdef Py_ssize_t offset
    cdef int tap
    taps.channels, taps.gap = s.channels, (s.stride_x - 1) * s.channels
    taps.boundary = (pixel + 1) * s.channels - start if taps.gap else VECTOR_BYTES
    taps.masked = s.flip or place < s.inside[0][0] or place + VECTOR_BYTES > s.inside[size - 1][1]
    offset = place + (column + pixel) * taps.gap - s.left * s.channels
    for tap in range(size):
        taps.offsets[tap] = offset + tap * s.dilation_x * s.channels
    if not taps.masked:
        return
    for tap in range(size):
        first = min(max(s.inside[tap][0] - place, 0), <Py_ssize_t>VECTOR_BYTES)
        end = min(max(s.inside[tap][1] - place, 0), <Py_ssize_t>VECTOR_BYTES)
        taps.kept[tap] = bytes_from(band, first) & ~bytes_from(band, end)
        taps.added[tap] = taps.kept[tap] & splat_byte(s.flip) | ~taps.kept[tap] & splat_byte(s.padding)
        if first >= end:
            taps.offsets[tap] = 0


cdef inline void mend_taps(int size, const Band* band, const Taps* taps, const char* line, vi32* row) noexcept nogil:
    cdef Py_ssize_t boundary = taps.boundary
    cdef vi32 later
    cdef int tap
    if band.alternates:
        for tap in range(size):
            row[tap] = as_i32(pick_lanes(
                as_f32(row[tap]), load_f32(line + taps.offsets[tap] + VECTOR_BYTES, LANES), band.picks
            ))
    while boundary < VECTOR_BYTES and not band.alternates:
        later, line, boundary = bytes_from(band, boundary), line + taps.gap, boundary + taps.channels
        for tap in range(size):
            row[tap] = load(line + taps.offsets[tap]) & later | row[tap] & ~later
    if taps.masked:
        for tap in range(size):
            row[tap] = row[tap] & taps.kept[tap] ^ taps.added[tap]


cdef inline void zip_taps(const vi32* row, int count, vi32* words) noexcept nogil:
    """Each lane gets one byte of up to four taps."""
    cdef vi32 first, second
    cdef int half
    for half in range(2):
        first = zip_elements(row[0], row[min(1, count - 1)], 1, half)
        second = zip_elements(row[2], row[min(3, count - 1)], 1, half) if count > 2 else first
        words[2 * half], words[2 * half + 1] = zip_elements(first, second, 2, 0), zip_elements(first, second, 2, 1)


cdef inline void add_row(
    int size, int stride, int phase, int first_row, const vi32* words, const vi32* weights, int youngest, int oldest,
    vi32* sums
) noexcept nogil:
    """To the outputs in flight. The one that started `age` turns ago has the sums from 4 * age on."""
    cdef int age, part
    for age in range(WIDEST - 1, -1, -1):
        if youngest <= age <= oldest and first_row <= age * stride + phase < size:
            for part in range(4):
                sums[4 * age + part] = accumulate(
                    DOT_I8, sums[4 * age + part], words[part],
                    weights[(age * stride + phase) * divide_up(size, 4) * 4 + part]
                )


cdef inline void take_turn(
    int size, int stride, int youngest, int oldest, const Band* band, const Taps* taps, const Terms* terms,
    const vi32* weights, Sweep* at, vi32* sums
) noexcept nogil:
    """Take in a stride of input rows, and finish the oldest output."""
    cdef vi32 row[WIDEST]
    cdef vi32 words[4]
    cdef vf32 scaled[4]
    cdef int index, phase, group, groups = divide_up(size, 4), last = (size - 1) // stride
    for index in range(4):
        sums[index] = terms.bias[index]
    for phase in range(stride):
        if youngest * stride + phase >= size:
            break
        for index in range(size):
            row[index] = load(at.lines[phase] + at.offsets[index])
        if unlikely(at.mends):
            mend_taps(size, band, taps, at.lines[phase], row)
        for group in range(groups):
            if group:
                for index in range(3, 0, -1):
                    at.fifths[index] = at.fifths[index - 1]
                at.fifths[0] = row[4]
                zip_taps(at.fifths, 4, words)
            else:
                zip_taps(row, size, words)
            add_row(size, stride, phase, 3 * group, words, weights + 4 * group, youngest, oldest, sums)
            if unlikely(at.second_round != NULL):
                add_row(size, stride, phase, 3 * group, words, at.second_round + 4 * group, youngest, oldest, sums)
    if oldest >= last:
        for index in range(4):
            scaled[index] = to_f32(sums[4 * last + index]) * terms.scales[index]
        store(at.target, encode(&band.encoder, scaled))
        at.target += band.target_pitch
    for index in range(4 * last + 3, 3, -1):
        sums[index] = sums[index - 4]
    at.lines += stride


cdef inline void sweep(
    int size, int stride, const Band* band, const Taps* taps, const Terms* terms, bint second_round, char* target
) noexcept nogil:
    """The first and last turns skip the outputs that do not exist."""
    cdef vi32 sums[4 * WIDEST]
    cdef vi32 held[12]
    cdef const vi32* weights = <const vi32*>(terms + 1)
    cdef Py_ssize_t _turn, outputs = band.outputs
    cdef int index, last = (size - 1) // stride
    cdef Sweep at
    if not EXACT_DOT_I8:
        return
    at.lines, at.target, at.mends = band.lines, target, taps.masked or taps.boundary < VECTOR_BYTES
    at.second_round = weights + 4 * size * divide_up(size, 4) if second_round else NULL
    for index in range(size):
        at.offsets[index] = taps.offsets[index]
    if size == 3 and VECTOR_REGISTERS > 16:
        for index in range(12):
            held[index] = weights[index]
        weights = held
    for index in range(4 * (last + 1)):
        sums[index] = at.fifths[index % 4] = splat_i32(0)
    for index in range(last):
        take_turn(size, stride, 0, index, band, taps, terms, weights, &at, sums)
    for _turn in range(last, outputs):
        take_turn(size, stride, 0, last, band, taps, terms, weights, &at, sums)
    for index in range(1, last + 1):
        if index > last - outputs:
            take_turn(size, stride, index, last, band, taps, terms, weights, &at, sums)


cdef void sweep_3(const Band* band, const Taps* taps, const Terms* terms, bint again, char* target) noexcept nogil:
    sweep(3, 1, band, taps, terms, again, target)


cdef void sweep_3_by_2(const Band* band, const Taps* taps, const Terms* terms, bint again, char* target) noexcept nogil:
    sweep(3, 2, band, taps, terms, again, target)


cdef void sweep_3_by_3(const Band* band, const Taps* taps, const Terms* terms, bint again, char* target) noexcept nogil:
    sweep(3, 3, band, taps, terms, again, target)


cdef void sweep_5(const Band* band, const Taps* taps, const Terms* terms, bint again, char* target) noexcept nogil:
    sweep(5, 1, band, taps, terms, again, target)


cdef void sweep_5_by_2(const Band* band, const Taps* taps, const Terms* terms, bint again, char* target) noexcept nogil:
    sweep(5, 2, band, taps, terms, again, target)


cdef void sweep_5_by_3(const Band* band, const Taps* taps, const Terms* terms, bint again, char* target) noexcept nogil:
    sweep(5, 3, band, taps, terms, again, target)


cdef inline void sweep_band(int size, const DepthwiseStrips* s, char** operands, const Band* band) noexcept nogil:
    cdef Taps taps
    cdef Py_ssize_t phase, start, column, covered = 0
    while covered < s.columns:
        column = min(covered, s.columns - s.bundle)
        covered += s.bundle
        for phase in range(s.phases):
            start = min(phase * VECTOR_BYTES, s.bundle * s.channels - VECTOR_BYTES)
            find_taps(size, s, band, column, start, &taps)
            (<sweep_function>s.sweep)(
                band, &taps, <const Terms*>(operands[WEIGHTS] + phase * s.phase_bytes), operands[SECOND_ROUNDS][phase],
                band.target + column * s.channels + start
            )


cdef inline void find_lines(
    const DepthwiseStrips* s, const char* image, const char* padding, Py_ssize_t row, Band* band, char* copies
) noexcept nogil:
    """The first and last rows may have no neighbour in memory, so strips that overreach get copies of them."""
    cdef Py_ssize_t index, y = row * s.stride_y - s.top, size = s.width * s.channels
    cdef Py_ssize_t count = (band.outputs - 1) * s.stride_y + s.size_y
    for index in range(count):
        band.lines[index] = image + y * size if 0 <= y < s.height else padding
        if s.overreach and 0 <= y < s.height:
            if index == 0 or index == count - 1 or y < s.dilation_y or y + s.dilation_y >= s.height:
                band.lines[index] = <const char*>memcpy(copies + s.overreach, image + y * size, size)
                copies += size
        y += s.dilation_y


cdef int run(const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* scratch) noexcept nogil:
    cdef const DepthwiseStrips* s = <const DepthwiseStrips*>parameters
    cdef Py_ssize_t image, row, rows, skipped, row_bytes = s.columns * s.channels
    cdef Band band
    band.lines, band.target_pitch = <const char**>scratch, s.dilation_y * row_bytes
    band.encoder, band.ramp[0], band.ramp[1] = make_encoder(&s.finish.encoding), splat_i32(0), splat_i32(-1)
    band.alternates = s.stride_x == 2 and s.channels % 4 == 0 and VECTOR_BYTES % (2 * s.channels) == 0
    band.picks = lane_numbers() + (lane_numbers() & -<int>(s.channels // 4))
    while begin < end:
        image, row = begin // s.rows, begin % s.rows
        rows = even_share(min(end - begin, s.rows - row), s.band_rows)
        for skipped in range(min(s.dilation_y, rows)):  # rows a dilation apart read only rows a dilation apart
            band.outputs = divide_up(rows - skipped, s.dilation_y)
            band.target = operands[TARGET] + (begin + skipped) * row_bytes
            find_lines(
                s, operands[SOURCE] + image * s.height * s.width * s.channels, operands[PADDING_ROW] + s.overreach,
                row + skipped, &band, scratch + s.copies_offset
            )
            if s.size_y == 3:
                sweep_band(3, s, operands, &band)
            else:
                sweep_band(5, s, operands, &band)
        finish_bytes(&s.finish, operands, begin * row_bytes, row_bytes, rows, row_bytes)
        begin += rows
    return 0


cdef inline Py_ssize_t first_column(const DepthwiseStrips* s, Py_ssize_t x) noexcept nogil:
    """The first output column whose window starts at or after `x`, which may be negative."""
    return divide_up(x, s.stride_x) if x >= 0 else -(-x // s.stride_x)


cdef int reshape(void* parameters, char** operands, Blocking* blocking) noexcept nogil:
    cdef DepthwiseStrips* s = <DepthwiseStrips*>parameters
    cdef Py_ssize_t tap, start, row_bytes = s.width * s.channels, lines = s.images * s.rows
    for tap in range(WIDEST):
        start = s.left - tap * s.dilation_x
        s.inside[tap][0] = first_column(s, start) * s.channels
        s.inside[tap][1] = first_column(s, start + s.width) * s.channels
    if s.size_y == 3:
        s.sweep = <Py_ssize_t>(sweep_3 if s.stride_y == 1 else sweep_3_by_2 if s.stride_y == 2 else sweep_3_by_3)
    else:
        s.sweep = <Py_ssize_t>(sweep_5 if s.stride_y == 1 else sweep_5_by_2 if s.stride_y == 2 else sweep_5_by_3)
    s.band_rows, s.copies_offset = BAND_ROWS * s.dilation_y, round_up(8 * (BAND_ROWS * s.stride_y + s.size_y), 64)
    if s.images * s.height * row_bytes > 2 * blocking.l2_bytes:
        s.band_rows = STREAMED_ROWS // s.stride_y * s.dilation_y
    operands[PADDING_ROW] = reserve_tables(blocking, row_bytes + 2 * s.overreach)
    if not operands[PADDING_ROW]:
        return -1
    memset(operands[PADDING_ROW], s.zero_point, row_bytes + 2 * s.overreach)
    return cut(
        blocking, lines, <double>lines * s.columns * s.channels / LANES * (s.size_y * s.size_x / 2.0 + 3),
        s.copies_offset + (2 * (row_bytes + s.overreach) if s.overreach else 0)
    )


KERNELS = {"DepthwiseStrips": kernel(reshape, run, sizeof(DepthwiseStrips))}
