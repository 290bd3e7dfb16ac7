"""Where borrowed pointers to strings meet the arrays that own them."""

cimport cython
from cpython.buffer cimport PyBUF_WRITABLE
from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from cpython.ref cimport Py_XDECREF, Py_XINCREF
from cpython.unicode cimport PyUnicode_AsUTF8String

from armpy._kernels.records cimport view_of
from armpy._kernels.table cimport TensorRecord

import numpy as np

cdef object ndarray = np.ndarray, OBJECT = np.dtype(object)


cdef void assign_references(char* target, const char* source, Py_ssize_t nbytes) noexcept:
    """The target owns its objects, and the source need not. Those that stay are not touched."""
    cdef PyObject** owned = <PyObject**>target
    cdef PyObject* old
    cdef PyObject* new
    cdef Py_ssize_t index
    if nbytes == 0 or memcmp(target, source, nbytes) == 0:
        return
    for index in range(nbytes // sizeof(PyObject*)):
        old, new = owned[index], (<PyObject**>source)[index]
        if old != new:
            Py_XINCREF(new)
            owned[index] = new
            Py_XDECREF(old)


@cython.final
cdef class Snapshot:
    """Its own references to an array's objects, since another thread may replace those while kernels read them."""

    def __dealloc__(self):
        self.clear()

    cdef int follow(self, char* source, Py_ssize_t nbytes) except -1:
        """The array must outlive each `refresh`."""
        cdef Py_ssize_t count = nbytes // sizeof(PyObject*)
        if count != self.count or not self.items:
            self.clear()
            self.items = <PyObject**>PyMem_Calloc(count + 1, sizeof(PyObject*))
            if not self.items:
                raise MemoryError
        self.source, self.count = <PyObject**>source, count
        return 0

    cdef void refresh(self) noexcept:
        assign_references(<char*>self.items, <char*>self.source, self.count * sizeof(PyObject*))

    cdef void clear(self) noexcept:
        while self.count:
            self.count -= 1
            Py_XDECREF(self.items[self.count])
        PyMem_Free(self.items)
        self.items = NULL


def own_pointers(target, pointers):
    """Fill an object array from the borrowed pointers that a kernel wrote to an array of integers."""
    cdef TensorRecord form, given
    cdef char* data
    cdef char* source
    if not (view_of(target, &data, &form, PyBUF_WRITABLE) and view_of(pointers, &source, &given, 0)):
        raise ValueError("the arrays must be C-contiguous")
    if target.dtype != OBJECT or form.nbytes != given.nbytes:
        raise ValueError("the target must have an object for each pointer")
    assign_references(data, source, form.nbytes)


cpdef bint copy_if_strings(target, source) except -1:
    """Copy an array of `str` or `bytes` to an object array of its shape, as `bytes`. Returns whether they were such."""
    if type(source) is not ndarray or type(target) is not ndarray or target.dtype != OBJECT:
        return False
    cdef TensorRecord form
    cdef char* data
    cdef Py_ssize_t index
    if source.dtype.kind not in "OSU" or source.shape != target.shape:
        return False
    cdef list items = source.ravel().tolist()
    for index, item in enumerate(items):
        if type(item) is bytes:
            continue
        if isinstance(item, str):
            items[index] = PyUnicode_AsUTF8String(item)
        elif isinstance(item, bytes):
            items[index] = PyBytes_FromStringAndSize(text_of(<PyObject*>item), length_of(<PyObject*>item))
        else:
            return False
    if not view_of(target, &data, &form, PyBUF_WRITABLE):
        return False
    assign_references(data, <char*>items_of(items), form.nbytes)
    return True
