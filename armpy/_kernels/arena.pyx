"""One block of memory, in which buffers whose lifetimes do not overlap share places."""

from cpython.buffer cimport PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer
from libc.stdlib cimport free, malloc
from libc.string cimport memmove

cdef enum:
    MOST_GAPS = 1024  # past this the smallest is given up, which keeps the time linear
    LARGE = 1 << 20  # from here on, memory that is never touched costs only addresses
    MOST_SPARE = 1 << 28

cdef struct Gap:
    Py_ssize_t start, end

cdef struct Gaps:
    Gap* at  # in address order. The last has no end.
    Py_ssize_t count


cdef class Arena:
    """One caller's working memory, for all of its tables and shapes. `allocate` gives aligned bytes."""

    def __cinit__(self, allocate):
        self.allocate = allocate

    cdef int reserve(self, Py_ssize_t size) except -1:
        """The contents may be lost if it grows. It has room to grow in place, since fresh pages are slow to touch."""
        cdef Py_buffer view
        if size <= self.size:
            return 0
        size = (size + 63) // 64 * 64
        if size > self.capacity:
            capacity = max(size + min(3 * size, MOST_SPARE) * (size >= LARGE), self.capacity + self.capacity // 2)
            self.memory, self.size, self.capacity = None, 0, 0
            try:
                self.memory = self.allocate(capacity)
            except (MemoryError, OSError):  # a limit on addresses counts the spare ones too
                self.memory, capacity = self.allocate(size), size
            PyObject_GetBuffer(self.memory, &view, PyBUF_WRITABLE)
            self.start, self.capacity = <char*>view.buf, capacity
            PyBuffer_Release(&view)
        self.size = size
        return 0


cdef inline void remove(Gaps* gaps, Py_ssize_t index) noexcept nogil:
    gaps.count -= 1
    memmove(gaps.at + index, gaps.at + index + 1, (gaps.count - index) * sizeof(Gap))


cdef inline Py_ssize_t take(Gaps* gaps, Py_ssize_t size) noexcept nogil:
    """The lowest gap that fits, which is likely to be in cache."""
    cdef Py_ssize_t index = 0, start
    while gaps.at[index].end - gaps.at[index].start < size:
        index += 1
    start = gaps.at[index].start
    gaps.at[index].start += size
    if gaps.at[index].start == gaps.at[index].end:
        remove(gaps, index)
    return start


cdef inline void give_back(Gaps* gaps, Py_ssize_t start, Py_ssize_t end) noexcept nogil:
    cdef Py_ssize_t index = gaps.count - 1, smallest = 0
    while index and gaps.at[index - 1].start > start:
        index -= 1
    if gaps.at[index].start == end:
        end = gaps.at[index].end
        remove(gaps, index)
    if index and gaps.at[index - 1].end == start:
        gaps.at[index - 1].end = end
    else:
        memmove(gaps.at + index + 1, gaps.at + index, (gaps.count - index) * sizeof(Gap))
        gaps.at[index], gaps.count = Gap(start, end), gaps.count + 1
    if gaps.count > MOST_GAPS:
        for index in range(gaps.count):
            if gaps.at[index].end - gaps.at[index].start < gaps.at[smallest].end - gaps.at[smallest].start:
                smallest = index
        remove(gaps, smallest)


cdef Py_ssize_t place_buffers(
    Lifetime* buffers, Py_ssize_t count, Py_ssize_t steps, Py_ssize_t alignment
) noexcept nogil:
    """Set each buffer's offset. Returns the arena's size, or -1 if there is no memory to work that out."""
    cdef Py_ssize_t index, event, size, top = 0
    # Event 2 * s is the start of step s and the next its end. Each has a linked list of buffers.
    cdef Py_ssize_t* heads = <Py_ssize_t*>malloc(2 * (steps + count) * sizeof(Py_ssize_t) + (count + 2) * sizeof(Gap))
    if not heads:
        return -1
    cdef Py_ssize_t* following = heads + 2 * steps
    cdef Gaps gaps = Gaps(<Gap*>(following + 2 * count), 1)
    gaps.at[0] = Gap(0, <Py_ssize_t>1 << 62)
    for event in range(2 * steps):
        heads[event] = -1
    for index in range(2 * count - 1, -1, -1):
        if buffers[index // 2].first >= 0:
            event = 2 * buffers[index // 2].last + 1 if index % 2 else 2 * buffers[index // 2].first
            following[index], heads[event] = heads[event], index
    for event in range(2 * steps):
        index = heads[event]
        while index >= 0:
            size = (max(buffers[index // 2].size, 1) + alignment - 1) // alignment * alignment
            if index % 2:
                give_back(&gaps, buffers[index // 2].offset, buffers[index // 2].offset + size)
            else:
                buffers[index // 2].offset = take(&gaps, size)
                top = max(top, buffers[index // 2].offset + size)
            index = following[index]
    free(heads)
    return top


def plan_arena(lifetimes, Py_ssize_t alignment):
    """For each (size, first step, last step): its offset. Also the arena's size."""
    cdef Py_ssize_t index, size = -1, steps = 0, count = len(lifetimes)
    cdef Lifetime* buffers = <Lifetime*>malloc((count + 1) * sizeof(Lifetime))
    try:
        if buffers:
            for index in range(count):
                buffers[index].size, buffers[index].first, buffers[index].last = lifetimes[index]
                if not 0 <= buffers[index].first <= buffers[index].last:
                    raise ValueError(f"a buffer cannot live for the steps {lifetimes[index][1:]}")
                steps = max(steps, buffers[index].last + 1)
            size = place_buffers(buffers, count, steps, alignment)
        if size < 0:
            raise MemoryError
        return [buffers[index].offset for index in range(count)], size
    finally:
        free(buffers)
