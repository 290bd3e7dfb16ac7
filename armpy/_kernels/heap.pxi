# Binary heaps of elements with their indices.

from libc.stdint cimport int32_t, uint32_t, uint64_t

cdef extern from *:
    ctypedef long long uint128_t "__uint128_t"  # it poses as signed, so that Cython tells it from uint64_t

ctypedef fused ranking:
    uint64_t
    uint128_t


cdef inline int32_t key_of_float(int32_t bits) noexcept nogil:
    cdef int32_t size = bits & 0x7fffffff, sign = bits >> 31
    return -0x7fffffff if size > 0x7f800000 else (size ^ sign) - sign


cdef inline uint64_t rank_of(int32_t bits, bint real, Py_ssize_t index) noexcept nogil:
    """A number that is higher for a higher element and, among equals, for an earlier one. NaN is the lowest."""
    return <uint64_t>(<uint32_t>(key_of_float(bits) if real else bits) ^ 0x80000000U) << 32 | <uint32_t>~index


cdef inline void sink(ranking* heap, Py_ssize_t count, Py_ssize_t place, ranking rank) noexcept nogil:
    """Put a rank at a place, and let it sink past those that are lower."""
    cdef Py_ssize_t child = 2 * place + 1
    while child < count:
        child += child + 1 < count and heap[child + 1] < heap[child]
        if rank <= heap[child]:
            break
        heap[place], place, child = heap[child], child, 2 * child + 1
    heap[place] = rank


cdef inline void make_heap(uint64_t* heap, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t place
    for place in range(count // 2 - 1, -1, -1):
        sink(heap, count, place, heap[place])
