# What the rows and the weights of a paired GEMM share. Their scales are powers of two, which round nothing.


cdef inline (Py_ssize_t, Py_ssize_t) members_of(Py_ssize_t depth, int member, Py_ssize_t first) noexcept nogil:
    """Where one member of the triples from `first` on starts, and how many a vector takes. Up to two are missing."""
    cdef Py_ssize_t triples = divide_up(depth, 3), start = member * triples + first
    return start, max(min(triples - first, depth - start, <Py_ssize_t>LANES), 0)


cdef inline vf32 root_as_power_of_two(vf32 square) noexcept nogil:
    """The nearest, of a positive number."""
    return as_f32(((as_i32(square) >> 1) + splat_i32(0x20000000)) & splat_i32(0x7f800000))


cdef inline vf32 inverse_of_power(vf32 power) noexcept nogil:
    return as_f32(splat_i32(0x7f000000) - as_i32(power))
