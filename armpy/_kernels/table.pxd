from armpy._kernels.sizes cimport Linear, Trace

cdef enum:
    MAX_RANK = 16

cdef enum Home:
    NOWHERE
    CONSTANT  # the index is of a section
    TENSOR  # one of the call's: the inputs, then the outputs
    BUFFER  # in the arena

cdef struct OperandRecord:
    Home home
    Py_ssize_t index, offset, size
    Py_ssize_t stride  # between the images of a loop

cdef struct RowsRecord:
    Py_ssize_t height, pixels, target_bytes, source_height, source_bytes, sources, stride, reach, top

cdef struct StepRecord:
    Py_ssize_t kernel, parameters, first_operand, operand_count
    Py_ssize_t when  # it is left out where this is 0
    Py_ssize_t loop  # the number of the loop over images that it is in, or -1
    Py_ssize_t constant_bytes
    bint may_object
    bint is_dense_copy  # of its second operand to its first, which may therefore be the same memory
    RowsRecord rows  # a height of 0 is none

cdef struct BufferRecord:
    Py_ssize_t size
    Py_ssize_t loop  # of which it holds one image's data, or -1

cdef struct TensorRecord:
    Py_ssize_t rank, nbytes
    Py_ssize_t shape[MAX_RANK]

cdef struct LoopRecord:
    Py_ssize_t images

cdef struct Patch:
    Py_ssize_t place
    Linear form

cdef struct Costs:
    # As `backends.cpu.table.COSTS` explains them.
    double work_per_thread, cache_gain, large_tensor, tile_memory, fewest_tile_pixels

cdef struct Section:
    Py_ssize_t start, count


cdef class Table:
    cdef readonly Trace trace
    cdef readonly list kernels, sections
    cdef readonly Py_ssize_t input_count, threads, l2_bytes
    cdef Costs costs
    cdef char* image
    cdef Py_ssize_t image_bytes
    cdef Section steps, operands, buffers, tensors, loops
    cdef Patch* patches
    cdef Py_ssize_t patch_count, patch_capacity

    cdef Section reserve(self, Py_ssize_t count, Py_ssize_t size) noexcept
    cdef int put_size(self, Py_ssize_t* place, size, bint signed) except -1
    cdef int put_struct(self, char* place, given, kind) except -1
    cdef int put_field(self, char* place, given, tuple field) except -1
    cdef int put_operand(self, OperandRecord* record, operand, dict buffers, loop, dict loops) except -1
