# Heaps whose lowest key is on top. They move entries as C++'s do, so equal keys leave in the same order as in LiteRT.

cdef struct Entry:
    float key
    int32_t index


cdef inline void raise_entry(Entry* heap, Py_ssize_t top, Py_ssize_t place, Entry entry) noexcept nogil:
    """Put an entry at a place, and let it rise past higher ones, as far as `top`."""
    while place > top and entry.key < heap[(place - 1) >> 1].key:
        heap[place] = heap[(place - 1) >> 1]
        place = (place - 1) >> 1
    heap[place] = entry


cdef inline void replace_entry(Entry* heap, Py_ssize_t count, Py_ssize_t top, Entry entry) noexcept nogil:
    """The gap at `top` sinks to a leaf, from which the new entry rises."""
    cdef Py_ssize_t place = top, child = 2 * top + 2
    while child < count:
        child -= heap[child - 1].key < heap[child].key
        heap[place] = heap[child]
        place, child = child, 2 * child + 2
    if child == count:
        heap[place] = heap[child - 1]
        place = child - 1
    raise_entry(heap, top, place, entry)
