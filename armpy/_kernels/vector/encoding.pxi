# From real numbers to 8-bit ones. All of it works on signed bytes; `flip` is 128 for an unsigned tensor, else 0.

cdef struct Encoder:
    vi16 zero_point
    vi32 low, high, flip
    bint clamps
    bint only_saturates  # to an unsigned byte, as after a ReLU

cdef inline Encoder make_encoder(const Encoding* encoding) noexcept nogil:
    cdef Encoder encoder
    encoder.zero_point, encoder.flip = splat_i16(encoding.zero_point), splat_byte(encoding.flip)
    encoder.low, encoder.high = splat_byte(encoding.low), splat_byte(encoding.high)
    encoder.clamps = encoding.low > -128 or encoding.high < 127
    encoder.only_saturates = encoding.zero_point == -128 and encoding.flip and not encoder.clamps
    return encoder


cdef inline vi32 encode(const Encoder* encoder, const vf32* scaled) noexcept nogil:
    """Round four vectors of multiples of the scale, which are less than 2**31, to one of grouped bytes."""
    cdef vi32 whole[4]
    cdef vi32 narrow
    cdef int part
    for part in range(4):
        whole[part] = round_to_i32(scaled[part])
    if encoder.only_saturates:
        return narrow_unsigned(whole[0], whole[1], whole[2], whole[3])
    narrow = narrow_signed(whole[0], whole[1], whole[2], whole[3], encoder.zero_point)
    if unlikely(encoder.clamps):
        narrow = minimum_i8(maximum_i8(narrow, encoder.low), encoder.high)
    return narrow ^ encoder.flip


cdef inline (vf32, vf32) linear_terms(const Bilinear* form, vf32 b, bint multiplies) noexcept nogil:
    """The form's slope and start as a function of its first operand."""
    cdef vf32 slope = multiply_add(b, splat(form.product), splat(form.first)) if multiplies else splat(form.first)
    return slope, multiply_add(b, splat(form.second), splat(form.constant))


cdef inline vi32 combine(const Bilinear* form, const Encoder* encoder, vi32 a, vi32 b, bint multiplies) noexcept nogil:
    cdef vf32 scaled[4]
    cdef vf32 slope, start
    cdef int part
    a, b = a ^ splat_byte(form.first_flip), b ^ splat_byte(form.second_flip)
    for part in range(4):
        slope, start = linear_terms(form, to_f32(byte_of_lanes(b, part)), multiplies)
        scaled[part] = multiply_add(to_f32(byte_of_lanes(a, part)), slope, start)
    return interleaved(encode(encoder, scaled))


cdef inline vi32 looked_up(bint is_smooth, const vi32* table, vi32 x) noexcept nogil:
    return look_up_smooth(<const char*>table, x) if is_smooth else look_up(<const char*>table, x)


cdef inline void look_up_each(
    bint is_smooth, const char* shared, char* target, const char* source, Py_ssize_t count
) noexcept nogil:
    cdef vi32 table[TABLE_VECTORS]  # a copy, which no store can change, stays in registers
    cdef int part
    for part in range(TABLE_VECTORS):
        table[part] = load(shared + part * VECTOR_BYTES)
    while count >= VECTOR_BYTES:
        store(target, looked_up(is_smooth, table, load(source)))
        target, source, count = target + VECTOR_BYTES, source + VECTOR_BYTES, count - VECTOR_BYTES
    if count:
        store_bytes(target, looked_up(is_smooth, table, load_bytes(source, count)), count)


cdef inline void look_up_run(const char* table, char* target, const char* source, Py_ssize_t count) noexcept nogil:
    if HAS_SMOOTH_LOOK_UP and table[<int>HAS_SMOOTH_FORM]:
        look_up_each(True, table + <int>SMOOTH_FORM, target, source, count)
    else:
        look_up_each(False, table, target, source, count)
