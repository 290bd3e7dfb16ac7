"""Kernels whose results are counts and places, each of which is a single unit, and random numbers."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcpy, memset

include "kernel.pxi"
include "generators.signatures.pxi"
include "indices.pxi"
include "draws.pxi"

cdef extern from * nogil:
    int trailing_zeros "__builtin_ctzll"(uint64_t)

cdef enum:
    BLOCK = 240


cdef inline void store_integer(char* target, int itemsize, Py_ssize_t index, int64_t number) noexcept nogil:
    if itemsize == 8:
        (<int64_t*>target)[index] = number
    elif itemsize == 4:
        (<int32_t*>target)[index] = <int32_t>number
    else:
        target[index] = <char>number


cdef int run_progression(
    const void* parameters, char** operands, Py_ssize_t _, Py_ssize_t __, char* ___
) noexcept nogil:
    cdef Progression job = (<const Progression*>parameters)[0]
    cdef Py_ssize_t index
    for index in range(job.count):
        if job.real:
            (<float*>operands[TARGET])[index] = job.real_start
            job.real_start += job.real_delta
        else:
            store_integer(operands[TARGET], job.itemsize, index, job.start + index * job.delta)
    return 0


cdef int run_listing(const void* parameters, char** operands, Py_ssize_t _, Py_ssize_t __, char* ___) noexcept nogil:
    cdef const Listing* job = <const Listing*>parameters
    cdef Py_ssize_t index
    for index in range(job.count):
        store_integer(operands[TARGET], job.itemsize, index, job.numbers[index])
    return 0


cdef inline Py_ssize_t count_nonzero(const uint8_t* source, Py_ssize_t count) noexcept nogil:
    """In blocks whose counts fit a byte, so that the compiler's vectors need no widening."""
    cdef Py_ssize_t block, index, found = 0
    cdef uint8_t in_block
    for block in range(divide_up(count, BLOCK)):
        in_block = 0
        for index in range(block * BLOCK, min((block + 1) * BLOCK, count)):
            in_block += source[index] != 0
        found += in_block
    return found


cdef inline uint64_t nonzero_bits(const uint8_t* source, Py_ssize_t count) noexcept nogil:
    """A bit for each of the first 64 bytes, or of all if they are fewer."""
    cdef uint64_t word = 0, bits = 0, low = 0x7f7f7f7f7f7f7f7fULL
    cdef int index
    if count < 64:
        for index in range(count):
            bits |= <uint64_t>(source[index] != 0) << index
        return bits
    for index in range(8):
        memcpy(&word, source + 8 * index, 8)
        word = ((word & low) + low | word) & ~low
        bits |= word * 0x0002040810204081ULL >> 56 << 8 * index  # the product gathers each byte's top bit
    return bits


cdef int run_nonzero(const void* parameters, char** operands, Py_ssize_t _, Py_ssize_t __, char* ___) noexcept nogil:
    cdef const NonZero* job = <const NonZero*>parameters
    cdef const uint8_t* source = <const uint8_t*>operands[SOURCE]
    cdef int64_t* target = <int64_t*>operands[TARGET]
    cdef Py_ssize_t block, place, axis, row = 0, rest, row_end = 0, rank = job.rank, wanted = job.found
    cdef uint64_t bits
    if not rank:
        target[0] = count_nonzero(source, job.count)
        return 0
    cdef Py_ssize_t columns = job.shape[rank - 1]
    for block in range(divide_up(job.count, 64)):
        bits = nonzero_bits(source + 64 * block, job.count - 64 * block)
        while bits and wanted:
            place, bits = 64 * block + trailing_zeros(bits), bits & (bits - 1)
            if place >= row_end:
                row = place // columns
                row_end = (row + 1) * columns
            rest = row
            for axis in range(rank - 2, 0, -1):
                target[axis], rest = rest % job.shape[axis], rest // job.shape[axis]
            target[0] = rest
            target[rank - 1] = place - row_end + columns
            target, wanted = target + rank, wanted - 1
    memset(target, 0, 8 * wanted * rank)
    return 0


cdef int run_segment_count(
    const void* parameters, char** operands, Py_ssize_t _, Py_ssize_t __, char* ___
) noexcept nogil:
    cdef SegmentCount job = (<const SegmentCount*>parameters)[0]
    cdef int64_t segment, latest = 0
    cdef Py_ssize_t index
    for index in range(job.count):
        segment = index_at(operands[SOURCE], job.itemsize, index)
        if not latest <= segment <= latest + (index > 0):
            return 1
        latest = segment
    (<int64_t*>operands[TARGET])[0] = latest + (job.count > 0)
    return 0


cdef int run_broadcast(const void* parameters, char** operands, Py_ssize_t _, Py_ssize_t __, char* ___) noexcept nogil:
    cdef const ShapeBroadcast* job = <const ShapeBroadcast*>parameters
    cdef Py_ssize_t axis, missing = job.rank - job.shorter_rank
    cdef int64_t a, b
    for axis in range(job.rank):
        a = index_at(operands[SOURCE], job.itemsize, axis)
        b = 1 if axis < missing else index_at(operands[SHORTER], job.itemsize, axis - missing)
        if a != b and a != 1 and b != 1:
            return 1
        store_integer(operands[TARGET], job.itemsize, axis, b if a == 1 else a)
    return 0


cdef int reshape_broadcast(void* parameters, char** _, Blocking* blocking) noexcept nogil:
    return cut(blocking, 1, 4 * (<ShapeBroadcast*>parameters).rank, 0)


cdef int reshape_segment_count(void* parameters, char** _, Blocking* blocking) noexcept nogil:
    return cut(blocking, 1, 4 * (<SegmentCount*>parameters).count, 0)


cdef int reshape_progression(void* parameters, char** _, Blocking* blocking) noexcept nogil:
    return cut(blocking, 1, (<Progression*>parameters).count, 0)


cdef int reshape_listing(void* parameters, char** _, Blocking* blocking) noexcept nogil:
    return cut(blocking, 1, (<Listing*>parameters).count, 0)


cdef int reshape_nonzero(void* parameters, char** _, Blocking* blocking) noexcept nogil:
    return cut(blocking, 1, 4 * (<NonZero*>parameters).count, 0)


KERNELS = {
    "Progression": kernel(reshape_progression, run_progression, sizeof(Progression)),
    "Listing": kernel(reshape_listing, run_listing, sizeof(Listing)),
    "NonZero": kernel(reshape_nonzero, run_nonzero, sizeof(NonZero)),
    "SegmentCount": kernel(reshape_segment_count, run_segment_count, sizeof(SegmentCount)),
    "ShapeBroadcast": kernel(reshape_broadcast, run_broadcast, sizeof(ShapeBroadcast)),
    "RandomWords": kernel(reshape_words, run_words, sizeof(RandomWords)),
    "RandomClasses": kernel(reshape_classes, run_classes, sizeof(RandomClasses)),
}
