# A string is a pointer to a `bytes` object, as in NumPy's object arrays. Kernels borrow such pointers: they copy them
# as numbers, and read the text, which never changes, without the GIL. Their caller keeps the objects alive.

from cpython.object cimport PyObject
from libc.string cimport memcmp

cdef extern from "Python.h" nogil:
    bint is_exact_bytes "PyBytes_CheckExact"(PyObject*)
    bint is_bytes "PyBytes_Check"(PyObject*)
    char* text_of "PyBytes_AS_STRING"(PyObject*)
    Py_ssize_t length_of "Py_SIZE"(PyObject*)

cdef extern from "Python.h":
    PyObject** items_of "PySequence_Fast_ITEMS"(list)


cdef inline bint is_string(PyObject* item) noexcept nogil:
    """An object array may hold anything."""
    return item != NULL and (is_exact_bytes(item) or is_bytes(item))


cdef inline bint same_text(PyObject* a, PyObject* b) noexcept nogil:
    """Even an empty string has a first byte, its terminator."""
    if (length_of(a) ^ length_of(b)) | (text_of(a)[0] ^ text_of(b)[0]):
        return False
    return a == b or length_of(a) < 2 or memcmp(text_of(a), text_of(b), length_of(a)) == 0


cdef class Snapshot:
    cdef PyObject** source
    cdef PyObject** items
    cdef Py_ssize_t count

    cdef int follow(self, char* source, Py_ssize_t nbytes) except -1
    cdef void refresh(self) noexcept
    cdef void clear(self) noexcept


cdef void assign_references(char* target, const char* source, Py_ssize_t nbytes) noexcept
cpdef bint copy_if_strings(target, source) except -1
