# Random numbers, in the streams that `layers/random.py` defines.

from libc.float cimport FLT_MAX
from libc.math cimport M_PI, cosf, exp, isfinite, logf, sinf, sqrtf
from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memcpy

cdef union Block:
    uint32_t words[4]
    float floats[4]


cdef inline Block philox(uint64_t key, uint64_t stream, uint64_t counter) noexcept nogil:
    cdef uint32_t a = counter, b = counter >> 32, c = stream, d = stream >> 32, low = key, high = key >> 32
    cdef uint64_t left, right
    cdef Block block
    cdef int _round
    for _round in range(10):
        left, right = <uint64_t>a * 0xD2511F53u, <uint64_t>c * 0xCD9E8D57u
        a, b, c, d = (right >> 32) ^ b ^ low, right, (left >> 32) ^ d ^ high, left
        low, high = low + 0x9E3779B9u, high + 0xBB67AE85u
    block.words[0], block.words[1], block.words[2], block.words[3] = a, b, c, d
    return block


cdef inline Block threefry(uint64_t key, uint64_t counter) noexcept nogil:
    """Two words."""
    cdef uint32_t[3] keys = [key, key >> 32, key ^ (key >> 32) ^ 0x1BD11BDA]
    cdef int[8] rotations = [17, 29, 16, 24, 13, 15, 26, 6]
    cdef uint32_t a = counter + keys[0], b = (counter >> 32) + keys[1]
    cdef int group, step, bits
    cdef Block block
    for group in range(1, 6):
        for step in range(4):
            a, bits = a + b, rotations[group % 2 * 4 + step]
            b = (b << bits | b >> (32 - bits)) ^ a
        a, b = a + keys[group % 3], b + keys[(group + 1) % 3] + group
    block.words[0], block.words[1], block.words[2], block.words[3] = a, b, 0, 0
    return block


cdef inline void box_muller(float* pair) noexcept nogil:
    cdef float radius = sqrtf(<float>-2 * logf(max(pair[0], <float>1e-7))), angle = <float>(2 * M_PI) * pair[1]
    pair[0], pair[1] = radius * sinf(angle), radius * cosf(angle)


cdef int run_words(const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* _) noexcept nogil:
    cdef RandomWords job = (<const RandomWords*>parameters)[0]
    cdef uint64_t* state = <uint64_t*>operands[SOURCE]
    cdef uint64_t key = state[0], stream = state[job.stream_at], counter = state[job.counter_at]
    cdef uint32_t* target = <uint32_t*>operands[TARGET]
    cdef Py_ssize_t unit, index, size = 2 if job.is_threefry else 4
    cdef Block block
    for unit in range(begin, end):
        block = threefry(key, counter + unit) if job.is_threefry else philox(key, stream, counter + unit)
        if job.distribution != RAW_BITS:
            for index in range(4):
                block.floats[index] = <int32_t>(block.words[index] & 0x7fffff) / <float>(1 << 23)
        if job.distribution == NORMAL_FLOATS:
            box_muller(block.floats)
            box_muller(block.floats + 2)
        for index in range(4):
            if index < min(size, job.count - unit * size):
                target[unit * size + index] = block.words[index]
    if not begin:
        memcpy(operands[NEXT_STATE], state, 8 * job.state_size)
        (<uint64_t*>operands[NEXT_STATE])[job.counter_at] += divide_up(job.count, size)
    return 0


cdef int reshape_words(void* parameters, char** _, Blocking* blocking) noexcept nogil:
    cdef RandomWords* job = <RandomWords*>parameters
    return cut(blocking, max(divide_up(job.count, 2 if job.is_threefry else 4), 1), 15 * job.count, 0)


cdef inline void accumulate_weights(double* totals, const float* logits, Py_ssize_t count) noexcept nogil:
    cdef float highest = -FLT_MAX
    cdef double total = 0
    cdef Py_ssize_t index
    for index in range(count):
        if logits[index] > highest and isfinite(logits[index]):
            highest = logits[index]
    for index in range(count):
        if isfinite(logits[index]):
            total += exp(<double>logits[index] - highest)
        totals[index] = total


cdef int run_classes(
    const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* scratch
) noexcept nogil:
    cdef RandomClasses job = (<const RandomClasses*>parameters)[0]
    cdef const uint64_t* state = <const uint64_t*>operands[SOURCE]
    cdef double* totals = <double*>scratch
    cdef Py_ssize_t row, sample, passed, undecided
    cdef int64_t fraction
    cdef double wanted
    cdef Block block
    for row in range(begin, end):
        accumulate_weights(totals, <const float*>operands[LOGITS] + row * job.classes, job.classes)
        for sample in range(row * job.samples, (row + 1) * job.samples):
            block = philox(state[0], state[1], state[2] + sample // 2)
            fraction = <int64_t>(block.words[sample % 2 * 2] & 0xfffff) << 32 | block.words[sample % 2 * 2 + 1]
            wanted, passed, undecided = fraction / <double>(1LL << 52) * totals[job.classes - 1], 0, job.classes
            while undecided:
                passed += (totals[passed + undecided // 2] <= wanted) * (undecided - undecided // 2)
                undecided //= 2
            store_integer(operands[TARGET], job.itemsize, sample, passed)
    if not begin:
        memcpy(operands[NEXT_STATE], state, 24)
        (<uint64_t*>operands[NEXT_STATE])[2] += job.advance
    return 0


cdef int reshape_classes(void* parameters, char** _, Blocking* blocking) noexcept nogil:
    """Scratch holds a row's running totals."""
    cdef RandomClasses* job = <RandomClasses*>parameters
    return cut(blocking, job.rows, job.rows * (15.0 * job.classes + 100.0 * job.samples), 8 * job.classes)
