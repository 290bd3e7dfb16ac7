# Combining a run of elements into another, for each type and fold. The C compiler vectorizes these loops.

ctypedef fused number:
    float
    double
    int8_t
    uint8_t
    int16_t
    int32_t
    int64_t

# The target is dense, and the source's elements lie `step` apart.
ctypedef void (*combine_function)(char* target, const char* source, Py_ssize_t count, Py_ssize_t step) noexcept nogil

cdef enum:
    REPLACEMENT = -1  # in place of a Fold

include "folded.pxi"


cdef inline void fold_run(
    int fold, number* target, const number* source, Py_ssize_t count, Py_ssize_t step
) noexcept nogil:
    cdef Py_ssize_t index
    cdef number single
    if step == 1:
        for index in range(count):
            target[index] = folded(fold, target[index], source[index])
    elif step == 0 and number is float:
        single = source[0]
        for index in range(count):
            target[index] = folded(fold, target[index], single)
    elif step == 2 and number is float:
        for index in range(count):
            target[index] = folded(fold, target[index], source[2 * index])
    else:
        for index in range(count):
            target[index] = folded(fold, target[index], source[step * index])


cdef void add_run(number* target, const number* source, Py_ssize_t count, Py_ssize_t step) noexcept nogil:
    fold_run(SUM, target, source, count, step)


cdef void multiply_run(number* target, const number* source, Py_ssize_t count, Py_ssize_t step) noexcept nogil:
    fold_run(PRODUCT, target, source, count, step)


cdef void maximum_run(number* target, const number* source, Py_ssize_t count, Py_ssize_t step) noexcept nogil:
    fold_run(MAX, target, source, count, step)


cdef void minimum_run(number* target, const number* source, Py_ssize_t count, Py_ssize_t step) noexcept nogil:
    fold_run(MIN, target, source, count, step)


cdef void replace_run(number* target, const number* source, Py_ssize_t count, Py_ssize_t step) noexcept nogil:
    if step == 1 and count * sizeof(number) > 64:
        memcpy(target, source, count * sizeof(number))
    else:
        fold_run(REPLACEMENT, target, source, count, step)


cdef combine_function run_for(int fold, number* _) noexcept nogil:
    cdef void (*chosen)(number*, const number*, Py_ssize_t, Py_ssize_t) noexcept nogil
    if fold == SUM:
        chosen = add_run[number]
    elif fold == PRODUCT:
        chosen = multiply_run[number]
    elif fold == MAX:
        chosen = maximum_run[number]
    elif fold == MIN:
        chosen = minimum_run[number]
    else:
        chosen = replace_run[number]
    return <combine_function>chosen


cdef combine_function signed_run_for(int fold, int itemsize) noexcept nogil:
    if itemsize == 1:
        return run_for(fold, <int8_t*>NULL)
    if itemsize == 2:
        return run_for(fold, <int16_t*>NULL)
    return run_for(fold, <int32_t*>NULL) if itemsize == 4 else run_for(fold, <int64_t*>NULL)


cdef combine_function copier_of(int itemsize) noexcept nogil:
    return run_for(REPLACEMENT, <float*>NULL) if itemsize == 4 else signed_run_for(REPLACEMENT, itemsize)


cdef combine_function combiner_of(const Combining* how) noexcept nogil:
    if how.replaces:
        return copier_of(how.itemsize)
    if how.real:
        return run_for(how.fold, <float*>NULL) if how.itemsize == 4 else run_for(how.fold, <double*>NULL)
    return run_for(how.fold, <uint8_t*>NULL) if how.unsigned_bytes else signed_run_for(how.fold, how.itemsize)
