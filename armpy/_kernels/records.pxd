# A tensor's shape and size, as a call holds them.

from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_IsContiguous, PyBuffer_Release, PyObject_GetBuffer

from armpy._kernels.table cimport MAX_RANK, TensorRecord


cdef inline bint same_form(const TensorRecord* a, const TensorRecord* b) noexcept nogil:
    cdef Py_ssize_t axis
    if a.rank != b.rank or a.nbytes != b.nbytes:
        return False
    for axis in range(a.rank):
        if a.shape[axis] != b.shape[axis]:
            return False
    return True


cdef inline void copy_form(TensorRecord* target, const TensorRecord* source) noexcept nogil:
    cdef Py_ssize_t axis
    target.rank, target.nbytes = source.rank, source.nbytes
    for axis in range(source.rank):
        target.shape[axis] = source.shape[axis]


cdef inline tuple shape_of(const TensorRecord* form):
    return tuple([form.shape[axis] for axis in range(form.rank)])


cdef inline bint view_of(array, char** data, TensorRecord* form, int flags) except -1:
    """Returns whether kernels can use the array as it is."""
    cdef Py_buffer view
    cdef int axis
    PyObject_GetBuffer(array, &view, PyBUF_STRIDES | flags)
    cdef bint usable = PyBuffer_IsContiguous(&view, b"C") and <size_t>view.buf % min(view.itemsize, 4) == 0
    data[0], form.rank, form.nbytes = <char*>view.buf, view.ndim, view.len
    for axis in range(min(view.ndim, <int>MAX_RANK)):
        form.shape[axis] = view.shape[axis]
    PyBuffer_Release(&view)
    if form.rank > MAX_RANK:
        raise ValueError(f"a tensor has at most {<int>MAX_RANK} axes")
    return usable
