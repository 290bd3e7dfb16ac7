"""Kernels that find the largest or the distinct elements and say where they were, and one that puts them back."""

from libc.stdint cimport INT32_MAX, INT32_MIN, INT64_MAX, int64_t, uint8_t, uint16_t
from libc.string cimport memset

include "kernel.pxi"
include "ranking.signatures.pxi"
include "heap.pxi"

ctypedef fused word:
    uint8_t
    uint16_t
    uint32_t
    uint64_t

cdef enum:
    SCREENED = 16  # elements that are passed over together
    LONGEST_PART = 512  # in longer rows, the heap's own floor soon rises as high
    SEARCHES = 4


cdef inline bint may_pass(const int32_t* source, Py_ssize_t count, bint real, uint64_t rank) noexcept nogil:
    """False only if no element is above that of the rank. The C compiler vectorizes it."""
    cdef int32_t floor = <int32_t>(rank >> 32 ^ 0x80000000U), sign, passes = 0
    cdef Py_ssize_t index
    if real and floor < 0:
        for index in range(count):
            sign = source[index] >> 31
            passes |= -(<int32_t>(((source[index] & 0x7fffffff) ^ sign) - sign) > floor)
    else:
        for index in range(count):
            passes |= -(source[index] > floor)
    return passes


cdef inline uint64_t rank_below_top(const int32_t* row, Py_ssize_t count, Py_ssize_t kept, bint real) noexcept nogil:
    """Cut into `kept` parts, the row has that many elements as high as the lowest of their maxima."""
    cdef Py_ssize_t part, index, length = count // max(kept, 1)
    cdef int32_t key, highest, lowest = INT32_MAX
    if not (kept and SCREENED <= length <= LONGEST_PART):
        return 0
    for part in range(kept):
        highest = INT32_MIN + 1
        for index in range(part * length, (part + 1) * length):
            key = row[index]
            if real:
                key = key_of_float(key)
            highest = max(highest, key)
        lowest = min(lowest, highest)
    return rank_of(lowest - 1, False, 0) if lowest > INT32_MIN + 1 else 0


cdef inline int64_t key_of_double(int64_t bits) noexcept nogil:
    cdef int64_t size = bits & INT64_MAX
    return -INT64_MAX if size > <int64_t>0x7ff << 52 else -size if bits < 0 else size


cdef inline uint128_t wide_rank_of(int64_t bits, bint real, Py_ssize_t index) noexcept nogil:
    """As `rank_of`, for 64 bits."""
    return <uint128_t>(<uint64_t>(key_of_double(bits) if real else bits) ^ <uint64_t>1 << 63) << 64 | <uint32_t>~index


cdef inline Py_ssize_t next_above(
    const int64_t* row, Py_ssize_t index, Py_ssize_t count, bint real, uint128_t rank
) noexcept nogil:
    """The first element from `index` on that is above that of the rank, or `count`."""
    cdef int64_t floor = <int64_t>(<uint64_t>(rank >> 64) ^ <uint64_t>1 << 63)
    while not real and index + 4 <= count:
        if max(max(row[index], row[index + 1]), max(row[index + 2], row[index + 3])) > floor:
            break
        index += 4
    while index < count and (key_of_double(row[index]) if real else row[index]) <= floor:
        index += 1
    return index


cdef inline void keep_top(TopIndices job, const int32_t* row, bint real, uint64_t* heap) noexcept nogil:
    cdef uint64_t rank = rank_below_top(row, job.count, job.kept, real)
    cdef Py_ssize_t index, block, first, stop
    for index in range(job.kept):
        heap[index] = rank
    for block in range(divide_up(job.count, SCREENED)):
        first, stop = block * SCREENED, min((block + 1) * SCREENED, job.count)
        if first < job.kept or may_pass(row + first, stop - first, real, heap[0]):
            for index in range(first, stop):
                if (rank := rank_of(row[index], real, index)) > heap[0]:
                    sink(heap, job.kept, 0, rank)


cdef inline void keep_wide_top(TopIndices job, const int64_t* row, bint real, uint128_t* heap) noexcept nogil:
    cdef Py_ssize_t index
    for index in range(job.kept - 1, -1, -1):
        sink(heap, job.kept, index, wide_rank_of(row[index], real, index))
    index = job.kept
    while job.kept and (index := next_above(row, index, job.count, real, heap[0])) < job.count:
        sink(heap, job.kept, 0, wide_rank_of(row[index], real, index))
        index += 1


cdef inline void find_top(TopIndices job, int32_t* target, const char* row, ranking* heap) noexcept nogil:
    cdef bint real = job.element_type >= AS_FLOAT32
    cdef Py_ssize_t index
    if ranking is uint64_t:
        keep_top(job, <const int32_t*>row, real, heap)
    else:
        keep_wide_top(job, <const int64_t*>row, real, heap)
    for index in range(job.kept - 1, -1, -1):
        target[index] = ~<uint32_t>heap[0]
        sink(heap, index, 0, heap[index])


cdef int run_top(
    const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* scratch
) noexcept nogil:
    cdef TopIndices job = (<const TopIndices*>parameters)[0]
    cdef int32_t* target = <int32_t*>operands[TARGET]
    cdef Py_ssize_t row
    for row in range(begin, end):
        if job.element_type == AS_INT64 or job.element_type == AS_FLOAT64:
            find_top(job, target + row * job.kept, operands[SOURCE] + 8 * row * job.count, <uint128_t*>scratch)
        else:
            find_top(job, target + row * job.kept, operands[SOURCE] + 4 * row * job.count, <uint64_t*>scratch)
    return 0


cdef int reshape_top(void* parameters, char** _, Blocking* blocking) noexcept nogil:
    """Scratch holds a rank for each index."""
    cdef TopIndices* job = <TopIndices*>parameters
    return cut(blocking, job.outer, 6 * job.outer * job.count, 16 * job.kept)


cdef inline word key_of(word bits, uint64_t infinity) noexcept nogil:
    """The two zeros of a float are one, and so are all NaNs."""
    cdef word size = <word>(bits << 1) >> 1
    return bits if not infinity else <word>(infinity + 1) if size > infinity else bits if size else 0


cdef void find_distinct(const Distinct* job, char** operands, word* values, int32_t* slots) noexcept nogil:
    """The slots are a hash table of places among the values, with linear probing."""
    cdef const word* source = <const word*>operands[SOURCE]
    cdef Py_ssize_t index, slot, found = 0, slot_count = <Py_ssize_t>1 << job.hash_bits
    cdef word key
    memset(slots, -1, 4 * slot_count)
    for index in range(job.count):
        key = key_of(source[index], job.infinity)
        slot = (<uint64_t>key * 0x9e3779b97f4a7c15ULL) >> (64 - job.hash_bits)
        while slots[slot] >= 0 and key_of(values[slots[slot]], job.infinity) != key:
            slot = (slot + 1) & (slot_count - 1)
        if slots[slot] < 0:
            slots[slot], values[found], found = found, source[index], found + 1
        (<int32_t*>operands[PLACES])[index] = slots[slot]
    memset(values + found, 0, (job.count - found) * sizeof(word))
    (<int64_t*>operands[FOUND])[0] = found


cdef int run_distinct(
    const void* parameters, char** operands, Py_ssize_t _, Py_ssize_t __, char* scratch
) noexcept nogil:
    cdef Distinct job = (<const Distinct*>parameters)[0]
    if job.itemsize == 1:
        find_distinct(&job, operands, <uint8_t*>operands[TARGET], <int32_t*>scratch)
    elif job.itemsize == 2:
        find_distinct(&job, operands, <uint16_t*>operands[TARGET], <int32_t*>scratch)
    elif job.itemsize == 4:
        find_distinct(&job, operands, <uint32_t*>operands[TARGET], <int32_t*>scratch)
    else:
        find_distinct(&job, operands, <uint64_t*>operands[TARGET], <int32_t*>scratch)
    return 0


cdef int reshape_distinct(void* parameters, char** _, Blocking* blocking) noexcept nogil:
    """Scratch holds the hash table, which is at most half full."""
    cdef Distinct* job = <Distinct*>parameters
    job.hash_bits = 1
    while <Py_ssize_t>1 << job.hash_bits < 2 * job.count and job.hash_bits <= 8 * job.itemsize:
        job.hash_bits += 1
    return cut(blocking, 1, 20 * job.count, <Py_ssize_t>4 << job.hash_bits)


cdef inline double bucketed(Number number, const char* source, Py_ssize_t index) noexcept nogil:
    if number == AS_FLOAT32:
        return (<const float*>source)[index]
    if number == AS_FLOAT64:
        return (<const double*>source)[index]
    return <float>(<const int32_t*>source)[index] if number == AS_INT32 else <float>(<const int64_t*>source)[index]


cdef int run_buckets(const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* _) noexcept nogil:
    """Several searches at once, so that none waits for its own loads."""
    cdef Buckets job = (<const Buckets*>parameters)[0]
    cdef const double* boundaries = <const double*>operands[BOUNDARIES]
    cdef Py_ssize_t reached[SEARCHES]
    cdef double x[SEARCHES]
    cdef Py_ssize_t each, undecided
    while begin < end:
        for each in range(SEARCHES):
            x[each], reached[each] = bucketed(job.element_type, operands[SOURCE], min(begin + each, end - 1)), 0
        undecided = job.boundary_count
        while undecided:
            for each in range(SEARCHES):
                reached[each] += (not x[each] < boundaries[reached[each] + (undecided >> 1)]) * ((undecided + 1) >> 1)
            undecided >>= 1
        for each in range(SEARCHES):
            (<int32_t*>operands[TARGET])[min(begin + each, end - 1)] = reached[each]
        begin += SEARCHES
    return 0


cdef int reshape_buckets(void* parameters, char** _, Blocking* blocking) noexcept nogil:
    cdef Buckets* job = <Buckets*>parameters
    return cut(blocking, job.count, 20 * job.count, 0)


cdef inline Py_ssize_t tile_place(const Tiling* job, Py_ssize_t row, Py_ssize_t column, int tap) noexcept nogil:
    """Taps count down a tile's columns in turn."""
    cdef Py_ssize_t y = row * job.size_y + tap % job.size_y, x = column * job.size_x + tap // job.size_y
    return (y * job.columns * job.size_x + x) * job.channels


cdef int run_pool(const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* _) noexcept nogil:
    cdef Tiling job = (<const Tiling*>parameters)[0]
    cdef Py_ssize_t row, column, channel
    cdef const float* source
    cdef float* best
    cdef int32_t* taps
    cdef int32_t tap, wins
    cdef float x, held
    for row in range(begin, end):
        for column in range(job.columns):
            best = <float*>operands[TARGET] + (row * job.columns + column) * job.channels
            taps = <int32_t*>operands[TAPS] + (row * job.columns + column) * job.channels
            source = <const float*>operands[SOURCE] + tile_place(&job, row, column, 0)
            for channel in range(job.channels):
                best[channel], taps[channel] = source[channel], 0
            for tap in range(1, job.size_y * job.size_x):
                source = <const float*>operands[SOURCE] + tile_place(&job, row, column, tap)
                for channel in range(job.channels):
                    x, held = source[channel], best[channel]
                    wins = -((held == held) & ((x > held) | (x != x)))  # the first NaN wins
                    taps[channel] ^= (taps[channel] ^ tap) & wins
                    (<int32_t*>best)[channel] ^= ((<int32_t*>best)[channel] ^ (<int32_t*>source)[channel]) & wins
    return 0


cdef int run_unpool(const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* _) noexcept nogil:
    cdef Tiling job = (<const Tiling*>parameters)[0]
    cdef Py_ssize_t row, column, channel
    cdef const uint32_t* source
    cdef const uint32_t* taps
    cdef uint32_t* target
    cdef uint32_t tap, count = job.size_y * job.size_x, strays = 0
    for row in range(begin, end):
        for column in range(job.columns):
            source = <const uint32_t*>operands[SOURCE] + (row * job.columns + column) * job.channels
            taps = <const uint32_t*>operands[TAPS] + (row * job.columns + column) * job.channels
            for channel in range(job.channels):
                strays |= taps[channel] >= count
            for tap in range(count):
                target = <uint32_t*>operands[TARGET] + tile_place(&job, row, column, tap)
                for channel in range(job.channels):
                    target[channel] = source[channel] & -<uint32_t>(taps[channel] == tap)
    return strays


cdef int reshape_tiling(void* parameters, char** _, Blocking* blocking) noexcept nogil:
    cdef Tiling* job = <Tiling*>parameters
    return cut(blocking, job.rows, 2 * job.rows * job.columns * job.channels * job.size_y * job.size_x, 0)


KERNELS = {
    "TopIndices": kernel(reshape_top, run_top, sizeof(TopIndices)),
    "Distinct": kernel(reshape_distinct, run_distinct, sizeof(Distinct)),
    "Buckets": kernel(reshape_buckets, run_buckets, sizeof(Buckets)),
    "PoolWithTaps": kernel(reshape_tiling, run_pool, sizeof(PoolWithTaps)),
    "Unpool": kernel(reshape_tiling, run_unpool, sizeof(Unpool)),
}
