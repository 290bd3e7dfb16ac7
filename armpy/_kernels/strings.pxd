# A string is a pointer to a `bytes` object, as in NumPy's object arrays. Kernels borrow such pointers: they copy them
# as numbers, and read the text, which never changes, without the GIL. Their caller keeps the objects alive.

from cpython.object cimport PyObject
from libc.stdint cimport uint64_t
from libc.string cimport memcmp, memcpy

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


cdef inline uint64_t last_word(PyObject* item) noexcept nogil:
    """The eight bytes that end with the terminator. Below a short text's are some of the object's header."""
    cdef uint64_t word
    memcpy(&word, text_of(item) + length_of(item) - 7, 8)
    return word


cdef inline bint same_text(PyObject* a, PyObject* b) noexcept nogil:
    """One word decides most pairs, with no branch to mispredict."""
    cdef Py_ssize_t length = length_of(a)
    cdef uint64_t differences = (last_word(a) ^ last_word(b)) >> 8 * max(7 - length, 0) | (length ^ length_of(b))
    if length > 7 and not differences:
        return a == b or memcmp(text_of(a), text_of(b), length - 7) == 0
    return not differences


cdef class Snapshot:
    cdef PyObject** source
    cdef PyObject** items
    cdef Py_ssize_t count

    cdef int follow(self, char* source, Py_ssize_t nbytes) except -1
    cdef void refresh(self) noexcept
    cdef void clear(self) noexcept


cdef void assign_references(char* target, const char* source, Py_ssize_t nbytes) noexcept
cpdef bint copy_if_strings(target, source) except -1
