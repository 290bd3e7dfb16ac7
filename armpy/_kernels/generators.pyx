"""Kernels whose results are counts and places, each of which is a single unit, and random numbers."""

from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memset

include "kernel.pxi"
include "generators.signatures.pxi"
include "indices.pxi"
include "draws.pxi"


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


cdef int run_nonzero(const void* parameters, char** operands, Py_ssize_t _, Py_ssize_t __, char* ___) noexcept nogil:
    cdef const NonZero* job = <const NonZero*>parameters
    cdef const uint8_t* source = <const uint8_t*>operands[SOURCE]
    cdef int64_t* target = <int64_t*>operands[TARGET]
    cdef Py_ssize_t index, axis, rest, found = 0
    if not job.rank:
        for index in range(job.count):
            found += source[index] != 0
        target[0] = found
        return 0
    for index in range(job.count):
        if source[index] and found < job.found:
            rest = index
            for axis in range(job.rank - 1, 0, -1):
                target[axis], rest = rest % job.shape[axis], rest // job.shape[axis]
            target[0], found = rest, found + 1
            target += job.rank
    memset(target, 0, 8 * (job.found - found) * job.rank)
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
