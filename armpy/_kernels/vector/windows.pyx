"""Pooling and bilinear resizing."""

from libc.math cimport INFINITY

include "simd.pxi"
include "windows.signatures.pxi"
include "rows.pxi"

cdef enum:
    NARROW = 64  # channels. The kernels work along rows, so a narrow image of one column is turned into a row.

include "pooling.pxi"
include "resizing.pxi"

KERNELS = {
    "Pool": kernel(reshape_pool, run_pool, sizeof(Pool)),
    "Resize": kernel(reshape_resize, run_resize, sizeof(Resize)),
}
