# The thread's floating-point mode. Kernels run with FLUSH_DENORMALS set.

from libc.stdint cimport uint64_t

cdef extern from "simd/float_mode.h" nogil:
    uint64_t FLUSH_DENORMALS
    uint64_t float_mode()
    void set_float_mode(uint64_t)
