"""Kernels that find the largest elements and say where they were, and one that puts them back."""

include "kernel.pxi"
include "ranking.signatures.pxi"
include "heap.pxi"

cdef int run_top(
    const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* scratch
) noexcept nogil:
    cdef TopIndices job = (<const TopIndices*>parameters)[0]
    cdef uint64_t* heap = <uint64_t*>scratch
    cdef uint64_t rank
    cdef const int32_t* source
    cdef Py_ssize_t row, index
    for row in range(begin, end):
        source = <const int32_t*>operands[SOURCE] + row * job.count
        for index in range(job.kept):
            heap[index] = 0
        for index in range(job.count):
            rank = rank_of(source[index], job.real, index)
            if rank > heap[0]:
                sink(heap, job.kept, 0, rank)
        for index in range(job.kept - 1, -1, -1):
            (<int32_t*>operands[TARGET])[row * job.kept + index] = ~<uint32_t>heap[0]
            sink(heap, index, 0, heap[index])
    return 0


cdef int reshape_top(void* parameters, char** _, Blocking* blocking) noexcept nogil:
    """Scratch holds eight bytes for each index."""
    cdef TopIndices* job = <TopIndices*>parameters
    return cut(blocking, job.outer, 6 * job.outer * job.count, 8 * job.kept)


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
    "PoolWithTaps": kernel(reshape_tiling, run_pool, sizeof(PoolWithTaps)),
    "Unpool": kernel(reshape_tiling, run_unpool, sizeof(Unpool)),
}
