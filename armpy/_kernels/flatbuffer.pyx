"""Decoding the fields of FlatBuffer tables. Every read is checked against the buffer's end."""

cimport cython
from cpython.buffer cimport PyBUF_C_CONTIGUOUS, PyBuffer_Release, PyObject_GetBuffer
from cpython.unicode cimport PyUnicode_DecodeUTF8
from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy

import numpy as np

cdef object ndarray = np.ndarray

cdef enum:
    DECODED_BYTES = 64

OBJECT_BYTES = DECODED_BYTES
"""About what Python spends on one decoded element."""

cdef union Number:
    int8_t as_int8
    uint8_t as_uint8
    uint16_t as_uint16
    int32_t as_int32
    uint32_t as_uint32
    int64_t as_int64
    uint64_t as_uint64
    float as_float


cdef Py_ssize_t size_of(Py_UCS4 code) except -1:
    if code in "bB?":
        return 1
    if code == "H":
        return 2
    if code in "iIft":
        return 4
    if code in "qQ":
        return 8
    raise ValueError(f"there is no type {code}")


@cython.no_gc  # the collector would clear a memoryview that is still exported, and crash
cdef class Decoder:
    """A position that lies outside the data is an IndexError."""

    cdef object data
    cdef Py_buffer view

    def __cinit__(self, data):
        self.data = data
        PyObject_GetBuffer(data, &self.view, PyBUF_C_CONTIGUOUS)

    def __dealloc__(self):
        PyBuffer_Release(&self.view)

    cpdef int check_span(self, start, size) except -1:
        if start + size > self.view.len:
            self.refuse(start + size)
        return 0

    cdef int refuse(self, place) except -1:
        raise IndexError(f"it has {self.view.len} bytes, and refers to byte {place}")

    cdef inline const char* at(self, int64_t start, int64_t size) except NULL:
        if start < 0 or start + size > self.view.len:
            self.refuse(start if start < 0 else start + size)
        return <const char*>self.view.buf + start

    cdef inline Number read(self, int64_t place, Py_ssize_t size) except *:
        cdef Number number
        memcpy(&number, self.at(place, size), size)
        return number

    cdef int64_t field_of(self, int64_t table, Py_ssize_t slot) except -1:
        """Its position, or 0 if it is left out."""
        if not table:
            return 0
        cdef int64_t vtable = table - self.read(table, 4).as_int32
        cdef int64_t offset = self.read(vtable + slot, 2).as_uint16 if slot < self.read(vtable, 2).as_uint16 else 0
        return table + offset if offset else 0

    cdef object scalar(self, int64_t place, Py_UCS4 code, Py_ssize_t size):
        cdef Number number = self.read(place, size)
        if code == "i":
            return number.as_int32
        if code == "t":
            return place + number.as_uint32
        if code == "I":
            return number.as_uint32
        if code == "b":
            return number.as_int8
        if code == "B":
            return number.as_uint8
        if code == "?":
            return number.as_uint8 != 0
        if code == "H":
            return number.as_uint16
        if code == "q":
            return number.as_int64
        if code == "Q":
            return number.as_uint64
        return number.as_float

    def root(self):
        return self.scalar(0, "t", 4)

    def column(self, positions, str kind, default, Py_ssize_t slot, spend):
        """One field of each table. `spend(bytes)` is called before vectors are decoded, and may raise."""
        cdef Py_UCS4 form = kind[0], code = kind[1] if len(kind) > 1 else "B" if form in "sy" else form
        cdef Py_ssize_t size = size_of(code)
        cdef int64_t place, start, count, index, total = 0
        cdef list values = []
        if form not in "[<sy":
            for table in positions:
                place = self.field_of(table, slot)
                values.append(self.scalar(place, code, size) if place else default)
            return values
        if form != "<":  # an array is only a view
            for table in positions:
                if place := self.field_of(table, slot):
                    count = self.read(place + self.read(place, 4).as_uint32, 4).as_uint32
                    self.at(place + self.read(place, 4).as_uint32 + 4, count * size)
                    total += count
            spend(total * (DECODED_BYTES if form == "[" else 1))
        for table in positions:
            count = 0
            if place := self.field_of(table, slot):
                start = place + self.read(place, 4).as_uint32 + 4
                count = self.read(start - 4, 4).as_uint32
            if not count:
                values.append(default)
            elif form == "[":
                values.append(tuple([self.scalar(start + index * size, code, size) for index in range(count)]))
            elif form == "s":
                values.append(PyUnicode_DecodeUTF8(self.at(start, count), count, "replace"))
            elif form == "y":
                values.append(self.at(start, count)[:count])
            else:
                self.at(start, count * size)
                values.append(ndarray((count,), default.dtype, self.data, start))
        return values
