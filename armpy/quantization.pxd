# The build compiles quantization.py, with this class as an extension type.

cdef class Quantization:
    cdef public object scales, zero_points, axis, block_size, per_tensor, scale, zero_point
    cdef object _largest
