# What the instructions of a call work on, and how they end.

from cpython.mem cimport PyMem_RawFree, PyMem_RawMalloc

from armpy._kernels.table cimport TensorRecord

cdef enum Outcome:
    DONE
    RESHAPED  # an output did not fit its memory, and `result` has it
    NOT_NATIVE  # nothing has changed but outputs that share no memory
    FAILED  # `error` has the exception

cdef struct Slot:
    char* data
    TensorRecord form  # a rank of -1 is not known
    char* memory  # the call's own, for a tensor that has no other
    Py_ssize_t capacity


cdef inline bint own_memory(Slot* slot) noexcept nogil:
    cdef Py_ssize_t size = max(slot.form.nbytes, slot.capacity + slot.capacity // 2)
    if slot.form.nbytes > slot.capacity or not slot.memory:
        PyMem_RawFree(slot.memory)
        slot.memory = <char*>PyMem_RawMalloc(size + 64)
        slot.capacity = size if slot.memory else 0
    slot.data = slot.memory + (-<size_t>slot.memory & 63)
    return slot.memory != NULL
