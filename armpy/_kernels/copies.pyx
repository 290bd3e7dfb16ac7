"""Copies that keep the GIL. NumPy's give it up, and beside a busy thread it then takes 5 ms to get it back."""

from cpython.buffer cimport (
    PyBUF_C_CONTIGUOUS, PyBUF_STRIDES, PyBUF_WRITABLE, PyBuffer_IsContiguous, PyBuffer_Release, PyObject_GetBuffer
)
from libc.string cimport memcmp, memmove
from posix.mman cimport MAP_FAILED, MAP_FIXED, MAP_PRIVATE, PROT_READ, mmap

import numpy as np

cdef object ndarray = np.ndarray, empty = np.empty, zeros = np.zeros, byte = np.dtype(np.uint8)
cdef object MOST_ELEMENTS_WITH_GIL = 500  # NumPy keeps it for so few, and is then the quickest


def aligned_zeros(tuple shape, dtype):
    """They start on a cache line, so that no whole vector straddles two."""
    cdef Py_buffer view
    size = dtype.itemsize
    for extent in shape:
        size *= extent
    memory = zeros(size + 64, byte)
    PyObject_GetBuffer(memory, &view, PyBUF_STRIDES)
    cdef size_t skipped = -<size_t>view.buf & 63
    PyBuffer_Release(&view)
    return ndarray(shape, dtype, memory, skipped)


cpdef bint copy_if_alike(target, source) except -1:
    """Copy if both are C-contiguous arrays of numbers, of one shape and type. Returns whether they were."""
    if type(source) is not ndarray or type(target) is not ndarray:
        return False
    dtype = target.dtype
    if source.dtype is not dtype and source.dtype != dtype or dtype.hasobject:
        return False
    cdef Py_buffer to, of
    cdef bint alike = False
    PyObject_GetBuffer(target, &to, PyBUF_STRIDES | PyBUF_WRITABLE)
    try:
        PyObject_GetBuffer(source, &of, PyBUF_STRIDES)
        if to.ndim == of.ndim and PyBuffer_IsContiguous(&to, b"C") and PyBuffer_IsContiguous(&of, b"C"):
            alike = to.ndim == 0 or memcmp(to.shape, of.shape, to.ndim * sizeof(Py_ssize_t)) == 0
        if alike:
            memmove(to.buf, of.buf, to.len)
        PyBuffer_Release(&of)
    finally:
        PyBuffer_Release(&to)
    return alike


cpdef copy_into(target, source):
    """As `target[...] = source`."""
    if not copy_if_alike(target, source):
        target[...] = source


cpdef copy_of(source):
    """A new C-contiguous array."""
    if type(source) is ndarray and source.size <= MOST_ELEMENTS_WITH_GIL:
        return source.copy()
    target = empty(source.shape, source.dtype)
    copy_into(target, source)
    return target


def address(array):
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, PyBUF_STRIDES)
    cdef size_t start = <size_t>view.buf
    PyBuffer_Release(&view)
    return start


def same_bytes(first, second):
    """Of two C-contiguous buffers."""
    cdef Py_buffer a, b
    PyObject_GetBuffer(first, &a, PyBUF_C_CONTIGUOUS)
    try:
        PyObject_GetBuffer(second, &b, PyBUF_C_CONTIGUOUS)
        same = a.len == b.len and (a.buf == b.buf or memcmp(a.buf, b.buf, a.len) == 0)
        PyBuffer_Release(&b)
    finally:
        PyBuffer_Release(&a)
    return same


def map_over(memory, int descriptor, Py_ssize_t offset):
    """Put a file's pages in place of those of a mapping that has the same bytes, and that nothing writes to again."""
    cdef void* start = <void*><size_t>address(memory)
    if mmap(start, len(memory), PROT_READ, MAP_PRIVATE | MAP_FIXED, descriptor, offset) == MAP_FAILED:
        raise MemoryError("the process cannot map a saved plan")
