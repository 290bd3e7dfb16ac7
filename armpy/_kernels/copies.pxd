cpdef bint copy_if_alike(target, source) except -1
cpdef copy_into(target, source)
cpdef copy_of(source)
