# NumPy arrays, for packing. Cython's memoryviews would add seconds to each compile of a module.

from cpython.buffer cimport PyBUF_C_CONTIGUOUS, PyBuffer_Release, PyObject_GetBuffer

cdef struct Array2d:
    # An array's first axis, and the rest as one.
    char* data
    Py_ssize_t rows, columns, itemsize


cdef Array2d as_2d(array) except *:
    cdef Py_buffer view
    cdef Array2d matrix
    PyObject_GetBuffer(array, &view, PyBUF_C_CONTIGUOUS)
    matrix = Array2d(<char*>view.buf, view.shape[0], view.len // view.itemsize // max(view.shape[0], 1), view.itemsize)
    PyBuffer_Release(&view)
    return matrix
