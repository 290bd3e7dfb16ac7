# Reading int32 or int64.

cdef inline int64_t index_at(const char* indices, int index_bytes, Py_ssize_t place) noexcept nogil:
    return (<const int32_t*>indices)[place] if index_bytes == 4 else (<const int64_t*>indices)[place]
