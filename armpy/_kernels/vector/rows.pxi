# Runs of any stored type to and from floats, so that a kernel needs only a float form.

include "encoding.pxi"

cdef inline int element_bytes(Element element) noexcept nogil:
    return 1 if element == UINT8 or element == INT8 else 2 if element == INT16 else 4


cdef inline vf32 load_real(Element element, const char* place, Py_ssize_t count) noexcept nogil:
    if element == UINT8:
        return to_f32(load_u8(place, count))
    if element == INT8:
        return to_f32(load_i8(place, count))
    if element == INT16:
        return to_f32(load_i16(place, count))
    return to_f32(load_bytes(place, 4 * count)) if element == INT32 else load_f32(place, count)


cdef inline void read_elements(
    Element element, float* target, const char* source, Py_ssize_t count, float zero, float scale
) noexcept nogil:
    while count >= LANES:
        store_f32(target, (load_real(element, source, LANES) - splat(zero)) * splat(scale), LANES)
        target, source, count = target + LANES, source + LANES * element_bytes(element), count - LANES
    if count:
        store_f32(target, (load_real(element, source, count) - splat(zero)) * splat(scale), count)


cdef void read_run(
    Element element, float* target, const char* source, Py_ssize_t count, float zero, float scale
) noexcept nogil:
    if element == UINT8:
        read_elements(UINT8, target, source, count, zero, scale)
    elif element == INT8:
        read_elements(INT8, target, source, count, zero, scale)
    elif element == INT16:
        read_elements(INT16, target, source, count, zero, scale)
    else:
        read_elements(element, target, source, count, zero, scale)


cdef inline vf32 rescaled(const float* source, Py_ssize_t count, float scale, float offset) noexcept nogil:
    """NaN counts as zero, and nothing comes out higher than an int16."""
    cdef vf32 real = load_f32(source, count)
    return minimum(splat(32767), as_f32(as_i32(real) & equal(real, real)) * splat(scale) + splat(offset))


cdef inline Encoder byte_encoder(Element element) noexcept nogil:
    cdef Encoding encoding = Encoding(-128, -128, 127, 128) if element == UINT8 else Encoding(0, -128, 127, 0)
    return make_encoder(&encoding)


cdef inline bint write_if_usual(
    Element element, char* target, const float* source, Py_ssize_t vectors, float scale, float offset
) noexcept nogil:
    """Whole vectors of bytes. False if they are wrong for a NaN or a huge value, which a sum of squares shows."""
    cdef Encoder encoder = byte_encoder(element)
    cdef vf32 scaled[4]
    cdef vf32 squares[4]
    cdef Py_ssize_t vector
    cdef int part
    for part in range(4):
        squares[part] = splat(0)
    for vector in range(vectors):
        for part in range(4):
            scaled[part] = load_f32(source + (4 * vector + part) * LANES, LANES) * splat(scale) + splat(offset)
            squares[part] = multiply_add(scaled[part], scaled[part], squares[part])
        store(target + vector * VECTOR_BYTES, in_order(encode(&encoder, scaled)))
    return not nonzero_lanes(~less(squares[0] + squares[1] + squares[2] + squares[3], splat(1e18)))


cdef inline Py_ssize_t write_usual_start(
    const Affine* affine, char* target, const float* source, Py_ssize_t count
) noexcept nogil:
    """How many bytes it wrote."""
    cdef Py_ssize_t vectors, done = 0
    while (vectors := min((count - done) // VECTOR_BYTES, 256)) >= 4 and (
        write_if_usual(INT8, target + done, source + done, vectors, affine.scale, affine.offset)
        if affine.element == INT8
        else write_if_usual(UINT8, target + done, source + done, vectors, affine.scale, affine.offset)
    ):
        done += vectors * VECTOR_BYTES
    return done


cdef void write_run(const Affine* affine, char* target, const float* source, Py_ssize_t count) noexcept nogil:
    cdef Encoder encoder = byte_encoder(affine.element)
    cdef float scale = affine.scale, offset = affine.offset
    cdef vf32 scaled[4]
    cdef Py_ssize_t done
    cdef int part
    if affine.element == FLOAT32:
        read_elements(FLOAT32, <float*>target, <const char*>source, count, 0, scale)
    elif affine.element == INT16:
        while count > 0:
            scaled[0] = maximum(splat(-32768), rescaled(source, count, scale, offset))
            store_i16(target, round_to_i32(scaled[0]), count)
            target, source, count = target + 2 * LANES, source + LANES, count - LANES
    else:
        done = write_usual_start(affine, target, source, count)
        target, source, count = target + done, source + done, count - done
        while count >= VECTOR_BYTES:
            for part in range(4):
                scaled[part] = rescaled(source + part * LANES, LANES, scale, offset)
            store(target, in_order(encode(&encoder, scaled)))
            target, source, count = target + VECTOR_BYTES, source + VECTOR_BYTES, count - VECTOR_BYTES
        if count:
            for part in range(4):
                scaled[part] = rescaled(source + part * LANES, max(count - part * LANES, 0), scale, offset)
            store_bytes(target, in_order(encode(&encoder, scaled)), count)
