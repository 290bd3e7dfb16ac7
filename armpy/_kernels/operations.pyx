"""The host layers that a native call runs itself: reading hash tables, and making n-grams."""

cimport cython
from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.exc cimport PyErr_CheckSignals
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from cpython.object cimport PyObject
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy

from armpy._kernels.hashing cimport Entry, HashTable, entry_of, find_keys, hash_of
from armpy._kernels.records cimport copy_form
from armpy._kernels.slots cimport DONE, FAILED, NOT_NATIVE, own_memory
from armpy._kernels.strings cimport is_string, items_of, length_of, text_of

import numpy as np

from armpy._kernels.copies import address
from armpy.errors import InvalidArgumentException
from armpy.limits import MAX_STRINGS

include "skip_grams.pxi"

cdef int64_t SEED = hash("armpy")  # it differs between processes, so that no model can plan collisions


@cython.final
cdef class HashIndex:
    """A dict as a HashTable. The dict owns the strings, and must never change."""

    cdef HashTable table
    cdef dict source
    cdef readonly object entries
    cdef readonly bint is_complete  # false if a key that should be a string is another object

    def __cinit__(self, dict source not None, bint has_string_keys, bint has_string_values):
        cdef uint64_t word, hashed
        cdef Entry* entry
        cdef int bits = (2 * max(len(source), 1) - 1).bit_length()
        self.source, self.entries = source, np.zeros((<size_t>1 << bits, 3), np.uint64)
        self.table = HashTable(<Entry*><size_t>address(self.entries), bits, SEED, has_string_keys)
        for key, value in source.items():
            word = <size_t><PyObject*>key if has_string_keys else <uint64_t><int64_t>key
            if not (hashed := hash_of(&self.table, word)):
                return
            entry = entry_of(&self.table, word, hashed)
            entry[0] = Entry(hashed, word, <size_t><PyObject*>value if has_string_values else <uint64_t><int64_t>value)
        self.is_complete = True

    @property
    def layout(self):
        """The table's `bits` and `seed`."""
        return self.table.bits, SEED


cdef class Operation:
    """It has up to two inputs and one output, and changes no state. With NOT_NATIVE, Python finds what is wrong."""

    cdef bint bind(self, dict state, dict shared) except -1:
        """Called whenever the state has changed. Returns whether it can run. A call's operations have one `shared`."""
        return True

    cdef void fit(self, const Slot* source, Slot* target) noexcept nogil:
        """Give the output its form, if that follows from the first input's."""
        target.form.rank = -1

    cdef Outcome run(self, const Slot* source, const Slot* other, Slot* target) noexcept nogil:
        """After `fit`, into the target's own memory."""
        return NOT_NATIVE


cdef inline void set_vector(Slot* slot, Py_ssize_t count) noexcept nogil:
    slot.form.rank, slot.form.shape[0], slot.form.nbytes = 1, count, 8 * count


@cython.final
cdef class TableSize(Operation):
    """`look_up(state)` gives the number of entries, or None."""

    cdef object look_up
    cdef int64_t size

    def __cinit__(self, look_up):
        self.look_up = look_up

    cdef bint bind(self, dict state, dict shared) except -1:
        size = self.look_up(state)
        self.size = size or 0
        return size is not None

    cdef void fit(self, const Slot* source, Slot* target) noexcept nogil:
        set_vector(target, 1)

    cdef Outcome run(self, const Slot* source, const Slot* other, Slot* target) noexcept nogil:
        if not own_memory(target):
            return NOT_NATIVE
        (<int64_t*>target.data)[0] = self.size
        return DONE


@cython.final
cdef class TableFind(Operation):
    """From keys and a default. Both are strings or int64, and `look_up(state)` gives a dict of such, or None."""

    cdef object look_up
    cdef bint has_string_keys, has_string_values
    cdef HashIndex index

    def __cinit__(self, look_up, bint has_string_keys, bint has_string_values):
        self.look_up, self.has_string_keys, self.has_string_values = look_up, has_string_keys, has_string_values

    cdef bint bind(self, dict state, dict shared) except -1:
        entries = self.look_up(state)
        if entries is None:
            return False
        if self.index is None or self.index.source is not entries:
            self.index = shared.get(id(entries)) or HashIndex(entries, self.has_string_keys, self.has_string_values)
        shared[id(entries)] = self.index
        return self.index.is_complete

    cdef void fit(self, const Slot* source, Slot* target) noexcept nogil:
        copy_form(&target.form, &source.form)

    cdef Outcome run(self, const Slot* source, const Slot* other, Slot* target) noexcept nogil:
        if not other.form.nbytes or not own_memory(target):
            return NOT_NATIVE
        find_keys(self.index.table, source.data, source.form.nbytes // 8, other.data, <uint64_t*>target.data)
        return DONE


@cython.final
cdef class SkipGrams(Operation):
    """It takes the GIL to make them, and owns them until its next run."""

    cdef Py_ssize_t size, skip
    cdef bint includes_shorter
    cdef list grams

    def __cinit__(self, Py_ssize_t size, Py_ssize_t skip, bint includes_shorter):
        self.size, self.skip, self.includes_shorter = size, skip, includes_shorter

    cdef Outcome run(self, const Slot* source, const Slot* other, Slot* target) noexcept nogil:
        cdef PyObject* sentence = (<PyObject**>source.data)[0] if source.form.nbytes else NULL
        if not sentence:
            return NOT_NATIVE
        with gil:
            self.grams = None
            try:
                self.grams = skip_grams(<object>sentence, self.size, self.skip, self.includes_shorter)
            except InvalidArgumentException:
                return NOT_NATIVE
            except BaseException as error:
                self.error = error
                return FAILED
            set_vector(target, len(self.grams))
            if not own_memory(target):
                return NOT_NATIVE
            if self.grams:
                memcpy(target.data, items_of(self.grams), target.form.nbytes)
            return DONE
