# A stage's key: the shapes and values that its plan depends on.

from libc.stdint cimport int32_t
from libc.stdlib cimport realloc


cdef inline bint extend_key(Instruction* stage, Py_ssize_t* count, int64_t number) noexcept nogil:
    """False if there is no memory. A number that differs from the old key's makes the stage unfitted."""
    cdef void* grown
    if count[0] == stage.key_capacity:
        grown = realloc(stage.key, (2 * count[0] + 16) * sizeof(int64_t))
        if not grown:
            return False
        stage.key, stage.key_capacity = <int64_t*>grown, 2 * count[0] + 16
    if count[0] >= stage.key_count or stage.key[count[0]] != number:
        stage.key[count[0]], stage.is_fitted = number, False
    count[0] += 1
    return True


cdef inline int64_t number_at(const char* data, Py_ssize_t size, Py_ssize_t index) noexcept nogil:
    if size == 1:
        return (<const unsigned char*>data)[index]
    return (<const int64_t*>data)[index] if size == 8 else (<const int32_t*>data)[index]


cdef bint update_key(Instruction* stage, const Slot* slots) noexcept nogil:
    """The inputs of the stage's traces, as `optimizer.planner.key_of` lists them."""
    cdef Py_ssize_t position, index, size, count = 0
    cdef const Slot* slot
    cdef bint fits = True
    for position in range(stage.input_count):
        slot = &slots[stage.slots[position]]
        fits &= extend_key(stage, &count, slot.form.rank)
        for index in range(slot.form.rank):
            fits &= extend_key(stage, &count, slot.form.shape[index])
    for position in range(stage.input_count):
        slot, size = &slots[stage.slots[position]], stage.roles[position]
        for index in range(slot.form.nbytes // size if size else 0):
            fits &= extend_key(stage, &count, number_at(slot.data, size, index))
    stage.is_fitted &= fits and count == stage.key_count
    stage.key_count = count
    return fits
