# The build compiles value.py, with this class as an extension type: planning makes and reads thousands of values.

cdef class Value:
    cdef public object shape, dtype, quantization, name, stored, quantized

cdef class ValueAt:
    cdef str side
    cdef Py_ssize_t index
    cdef bint optional
