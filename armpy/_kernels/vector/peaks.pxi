# Finding outliers. Magnitudes are compared by their bits, which puts a NaN above infinity.

cdef enum:
    INFINITY_BITS = 0x7f800000
    # An outlier is above HUGE, or above LARGE and 2**CONTRAST_BITS times the peak of the weakest pixel beside it.
    LARGE = 4096
    LARGE_BITS = 0x45800000
    HUGE_BITS = 0x4e800000  # 2**30
    CONTRAST_BITS = 8


cdef inline bint is_outlier(int32_t peak, int32_t weakest) noexcept nogil:
    return peak > HUGE_BITS or (peak > LARGE_BITS and peak - weakest > CONTRAST_BITS << 23)


cdef inline int32_t peak_bits(const char* source, Py_ssize_t count) noexcept nogil:
    """The largest magnitude among some floats."""
    cdef int32_t peak = 0
    cdef Py_ssize_t index
    for index in range(count):
        peak = max(peak, (<const int32_t*>source)[index] & <int32_t>0x7fffffff)
    return peak
