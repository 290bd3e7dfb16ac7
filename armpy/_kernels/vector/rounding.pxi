# Floats as bfloat16, for fast math.


cdef inline void round_run(char* target, const float* source, Py_ssize_t count) noexcept nogil:
    """It writes whole vectors, with zeros after the last element."""
    while count >= 2 * LANES:
        store(target, round_to_bf16(load_f32(source, LANES), load_f32(source + LANES, LANES)))
        target, source, count = target + VECTOR_BYTES, source + 2 * LANES, count - 2 * LANES
    if count:
        store(target, round_to_bf16(load_f32(source, count), load_f32(source + LANES, max(count - LANES, 0))))
