# Where the outputs of a resize lie in its input. The arithmetic is LiteRT's, since rounding decides a neighbour.

from libc.math cimport ceilf, floorf, roundf

cdef struct Sample:
    int32_t lower, upper
    float weight


cdef inline Sample sample_at(
    const Resampling* how, Py_ssize_t extent, Py_ssize_t count, Py_ssize_t index
) noexcept nogil:
    cdef bint aligns = how.aligns_corners and count > 1
    cdef Py_ssize_t pitch, place
    cdef float center = 0.5 if how.half_pixel_centers else 0
    cdef float position = (<float>index + center) * (<float>(extent - aligns) / <float>(count - aligns))
    if how.nearest:
        position = roundf(position) if how.aligns_corners else floorf(position)
    elif how.fixed_point_step:
        pitch = ((extent - aligns) * 1024 + (count - aligns) // 2) // (count - aligns)
        place = min(max(index * pitch + (pitch // 2 - 512 if how.half_pixel_centers else 0), 0), (extent - 1) * 1024)
        return Sample(place // 1024, divide_up(place, 1024), place % 1024 / <float>1024)
    else:
        position = max(position - center, <float>0)
    cdef Py_ssize_t lower = min(<Py_ssize_t>position, extent - 1), upper = min(<Py_ssize_t>ceilf(position), extent - 1)
    return Sample(lower, upper, position - lower if upper > lower else 0)
