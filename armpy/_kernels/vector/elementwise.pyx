"""Element by element: functions, arithmetic with broadcasting, tables and conversions."""

include "simd.pxi"
include "elementwise.signatures.pxi"
include "functions.pxi"
include "rows.pxi"
include "arithmetic.pxi"
include "../walk.pxi"

cdef enum:
    STRIP = 1024
    ROW_GROUP_BYTES = 8192
    REPEATED_BYTES = 2048
    MOST_STAGES = 4

cdef struct Line:
    # For each byte of a lane.
    vf32 slopes[4]
    vf32 starts[4]

cdef struct ChannelTerms:
    vi32 low, high
    Line lines[MOST_STAGES]  # only those that the step has

include "hadamard.pxi"


cdef int run_unary(const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* _) noexcept nogil:
    cdef const Unary* job = <const Unary*>parameters
    activate(&job.activation, <float*>operands[TARGET] + begin, <float*>operands[SOURCE] + begin, end - begin)
    return 0


cdef inline Py_ssize_t rows_with_room(const Patch* patch, Py_ssize_t size, bint a_runs, bint b_runs) noexcept nogil:
    """How many of a patch's short rows can take a whole vector, whose excess the next rows overwrite."""
    cdef Py_ssize_t run = patch.columns * size
    if run >= VECTOR_BYTES or (a_runs and patch.pitches[1] != run) or (b_runs and patch.pitches[2] != run):
        return 0
    return patch.rows - (VECTOR_BYTES - 1) // run


cdef inline Py_ssize_t repeat_row(Patch* patch, Py_ssize_t size, char* repeated) noexcept nogil:
    """Repeats a second operand that all rows share until it fills whole vectors. Returns how many rows are now one."""
    cdef Py_ssize_t row, run = patch.columns * size
    cdef Py_ssize_t together = VECTOR_BYTES // min(run & -run, <Py_ssize_t>VECTOR_BYTES)
    if together == 1 or patch.pitches[2] or not patch.pitches[0] == patch.pitches[1] == run:
        return 1
    if together * run > REPEATED_BYTES or patch.rows < 8 * together:
        return 1
    for row in range(together):
        memcpy(repeated + row * run, patch.places[2], run)
    patch.places[2], patch.rows, patch.columns = repeated, patch.rows // together, together * patch.columns
    patch.pitches[0] = patch.pitches[1] = together * run
    return together


cdef inline bint both_run(const Walk* walk) noexcept nogil:
    return walk.strides[1][walk.rank - 1] and walk.strides[2][walk.rank - 1]


cdef inline void operate_at(
    Operation operation, char* target, const char* a, const char* b, bint a_runs, bint b_runs, Py_ssize_t done,
    Py_ssize_t lanes, float low, float high, const vf32* firsts
) noexcept nogil:
    cdef vf32 x = load_f32(a + done, lanes) if a_runs else firsts[0]
    cdef vf32 y = load_f32(b + done, lanes) if b_runs else firsts[1]
    x = operate(operation, x, y)
    store_f32(target + done, x if operation in (MAXIMUM, MINIMUM) else clamp(x, low, high), lanes)


cdef inline void operate_on_rows(
    Operation operation, const Binary* binary, Patch patch, bint a_runs, bint b_runs
) noexcept nogil:
    cdef char* target = patch.places[0]
    cdef const char* a = patch.places[1]
    cdef const char* b = patch.places[2]
    cdef float low = binary.low, high = binary.high
    cdef Py_ssize_t row, done, last = 4 * (patch.columns - LANES), roomy = rows_with_room(&patch, 4, a_runs, b_runs)
    cdef vf32 firsts[2]
    cdef int _part
    for row in range(patch.rows):
        firsts[0], firsts[1] = as_f32(splat_word(a)), as_f32(splat_word(b))
        if row < roomy:
            operate_at(operation, target, a, b, a_runs, b_runs, 0, LANES, low, high, firsts)
        elif last < 0:
            operate_at(operation, target, a, b, a_runs, b_runs, 0, patch.columns, low, high, firsts)
        else:
            done = 0
            while done + 3 * VECTOR_BYTES < last:  # a loop of one vector is at the mercy of its code's alignment
                for _part in range(4):
                    operate_at(operation, target, a, b, a_runs, b_runs, done, LANES, low, high, firsts)
                    done += VECTOR_BYTES
            while done < last:
                operate_at(operation, target, a, b, a_runs, b_runs, done, LANES, low, high, firsts)
                done += VECTOR_BYTES
            operate_at(operation, target, a, b, a_runs, b_runs, last, LANES, low, high, firsts)
        target, a, b = target + patch.pitches[0], a + patch.pitches[1], b + patch.pitches[2]


cdef inline void operate_on_patch(Operation operation, const Binary* binary, Patch patch) noexcept nogil:
    cdef bint a_runs = binary.walk.strides[1][binary.walk.rank - 1] != 0
    cdef bint b_runs = binary.walk.strides[2][binary.walk.rank - 1] != 0
    if a_runs and b_runs:
        operate_on_rows(operation, binary, patch, True, True)
    elif a_runs:
        operate_on_rows(operation, binary, patch, True, False)
    else:
        operate_on_rows(operation, binary, patch, False, b_runs)


cdef int run_binary(const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* _) noexcept nogil:
    cdef const Binary* binary = <const Binary*>parameters
    cdef char repeated[REPEATED_BYTES]
    cdef Patch patch
    while begin < end:
        patch = patch_at(&binary.walk, operands, 3, begin, end)
        if patch.columns < LANES and both_run(&binary.walk):
            repeat_row(&patch, 4, repeated)
        if binary.operation == ADD:
            operate_on_patch(ADD, binary, patch)
        elif binary.operation == SUBTRACT:
            operate_on_patch(SUBTRACT, binary, patch)
        elif binary.operation == MULTIPLY:
            operate_on_patch(MULTIPLY, binary, patch)
        elif binary.operation == PRELU:
            operate_on_patch(PRELU, binary, patch)
        elif binary.operation == SQUARED_DIFFERENCE:
            operate_on_patch(SQUARED_DIFFERENCE, binary, patch)
        elif binary.operation == MAXIMUM:
            operate_on_patch(MAXIMUM, binary, patch)
        elif binary.operation == MINIMUM:
            operate_on_patch(MINIMUM, binary, patch)
        else:
            operate_on_patch(DIVIDE, binary, patch)
        begin += patch.rows * patch.columns
    return 0


cdef inline vi32 combine_bytes(
    Operation operation, const Bilinear* form, const Encoder* encoder, vi32 x, vi32 y, vi32 flip
) noexcept nogil:
    if operation == MAXIMUM:
        return maximum_i8(x ^ flip, y ^ flip) ^ flip
    return combine(form, encoder, x, y, operation == MULTIPLY)


cdef inline void combine_rows(
    Operation operation, const Walk* walk, const Bilinear* shared, Patch patch, vi32 flip
) noexcept nogil:
    """MAXIMUM keeps the byte that is higher when flipped. ADD and MULTIPLY take a form."""
    cdef Bilinear form
    cdef Encoder encoder
    if operation != MAXIMUM:
        form, encoder = shared[0], make_encoder(&shared.encoding)
    cdef bint a_runs = walk.strides[1][walk.rank - 1] != 0, b_runs = walk.strides[2][walk.rank - 1] != 0
    cdef Py_ssize_t row, done, count, roomy = rows_with_room(&patch, 1, a_runs, b_runs)
    cdef const char* a
    cdef const char* b
    cdef char* target
    cdef vi32 x, y
    for row in range(patch.rows):
        a, b, done = patch.places[1] + row * patch.pitches[1], patch.places[2] + row * patch.pitches[2], 0
        target, count = patch.places[0] + row * patch.pitches[0], VECTOR_BYTES if row < roomy else patch.columns
        if a_runs and b_runs:
            while done + 2 * VECTOR_BYTES <= count:
                store(target + done, combine_bytes(operation, &form, &encoder, load(a + done), load(b + done), flip))
                done += VECTOR_BYTES
        while True:
            x = load_bytes(a + done, count) if a_runs else splat_byte(a[0])
            y = load_bytes(b + done, count) if b_runs else splat_byte(b[0])
            store_bytes(target + done, combine_bytes(operation, &form, &encoder, x, y, flip), count)
            if done + VECTOR_BYTES >= count:
                break
            done = min(done + VECTOR_BYTES, count - VECTOR_BYTES)


cdef inline vi32 apply_terms(
    const Encoder* encoder, vi32 x, const vf32* slopes, const vf32* starts, bint squares
) noexcept nogil:
    cdef vf32 scaled[4]
    cdef int part
    for part in range(4):
        scaled[part] = multiply_add(to_f32(byte_of_lanes(x, part)), slopes[part], starts[part])
        if squares:
            scaled[part] = scaled[part] * scaled[part]
    return interleaved(encode(encoder, scaled))


cdef inline void combine_with_column(const Bilinear* shared, Patch patch, bint squares) noexcept nogil:
    """Where the second operand is the same along each row, the row is linear in the first."""
    cdef Bilinear form = shared[0]
    cdef Encoder encoder = make_encoder(&form.encoding)
    cdef vf32 slopes[4]
    cdef vf32 starts[4]
    cdef vf32 b
    cdef vi32 x, flip = splat_byte(form.first_flip)
    cdef Py_ssize_t row, done, count, roomy = rows_with_room(&patch, 1, True, False)
    cdef int part
    for row in range(patch.rows):
        b = to_f32(splat_i32(<uint8_t>patch.places[2][row * patch.pitches[2]] ^ form.second_flip))
        for part in range(4):
            slopes[part], starts[part] = linear_terms(&form, b, True)
        done, count = 0, VECTOR_BYTES if row < roomy else patch.columns
        while True:
            x = load_bytes(patch.places[1] + row * patch.pitches[1] + done, count) ^ flip
            x = apply_terms(&encoder, x, slopes, starts, squares)
            store_bytes(patch.places[0] + row * patch.pitches[0] + done, x, count)
            if done + VECTOR_BYTES >= count:
                break
            done = min(done + VECTOR_BYTES, count - VECTOR_BYTES)


cdef inline void combine_with_row(const Bilinear* shared, Patch patch) noexcept nogil:
    """Where every row has the same second operand, each column is linear in the first."""
    cdef Bilinear form = shared[0]
    cdef Encoder encoder = make_encoder(&form.encoding)
    cdef vf32 slopes[4]
    cdef vf32 starts[4]
    cdef vi32 x, flip = splat_byte(form.first_flip)
    cdef Py_ssize_t row, lanes, done = 0, count = patch.columns, roomy = rows_with_room(&patch, 1, True, False)
    cdef int part
    while True:
        x = load_bytes(patch.places[2] + done, count) ^ splat_byte(form.second_flip)
        for part in range(4):
            slopes[part], starts[part] = linear_terms(&form, to_f32(byte_of_lanes(x, part)), True)
        for row in range(patch.rows):
            lanes = VECTOR_BYTES if row < roomy else count
            x = load_bytes(patch.places[1] + row * patch.pitches[1] + done, lanes) ^ flip
            x = apply_terms(&encoder, x, slopes, starts, False)
            store_bytes(patch.places[0] + row * patch.pitches[0] + done, x, lanes)
        if done + VECTOR_BYTES >= count:
            break
        done = min(done + VECTOR_BYTES, count - VECTOR_BYTES)


cdef inline Py_ssize_t rows_in_group(Py_ssize_t row_bytes) noexcept nogil:
    """Those that go column by column, while they stay in L1."""
    return max(ROW_GROUP_BYTES // row_bytes, 16)


cdef inline Py_ssize_t combine_with_long_row(const Bilinear* form, Patch patch) noexcept nogil:
    """Returns how many rows it took care of."""
    cdef char repeated[REPEATED_BYTES]
    cdef Py_ssize_t together = repeat_row(&patch, 1, repeated)
    cdef Py_ssize_t rows = patch.rows, remaining = rows
    while remaining:
        patch.rows = min(remaining, rows_in_group(patch.columns))
        combine_with_row(form, patch)
        patch.places[0] += patch.rows * patch.pitches[0]
        patch.places[1] += patch.rows * patch.pitches[1]
        remaining -= patch.rows
    return rows * together


cdef inline vi32 through_stages(
    int stages, bint rectifies, const ChannelTerms* terms, vi32 x, vf32 zero
) noexcept nogil:
    """From unsigned bytes to signed ones."""
    cdef vi32 whole[4]
    cdef vf32 real, result
    cdef int part, stage
    for part in range(4):
        real = to_f32(byte_of_lanes(x, part))
        result = multiply_add(real, terms.lines[0].slopes[part], terms.lines[0].starts[part])
        if rectifies:
            result = choose(
                less(real, zero), result, multiply_add(real, terms.lines[1].slopes[part], terms.lines[1].starts[part])
            )
        for stage in range(1, 1 if rectifies else stages):
            result = multiply_add(
                round_to_even(result), terms.lines[stage].slopes[part], terms.lines[stage].starts[part]
            )
        whole[part] = round_to_i32(result)
    x = interleaved(narrow_signed(whole[0], whole[1], whole[2], whole[3], splat_i16(-128)))
    return minimum_i8(maximum_i8(x, terms.low), terms.high)


cdef inline void map_channels(
    int stages, bint rectifies, const ByteChannels* job, char** operands, Py_ssize_t begin, Py_ssize_t end
) noexcept nogil:
    """Of these bytes. Each vector of a period keeps its terms for a group of periods."""
    cdef ChannelTerms terms
    cdef const vi32* packed
    cdef const char* source = operands[SOURCE]
    cdef char* target = operands[TARGET]
    cdef vi32 x, source_flip = splat_byte(job.source_flip), target_flip = splat_byte(job.target_flip)
    cdef vf32 zero = splat(job.zero)
    cdef Py_ssize_t vector, place, stop, period = job.period
    cdef int index, count = 2 + 8 * stages
    while begin < end:
        stop, packed = min(begin + rows_in_group(period) * period, end), <const vi32*>operands[TERMS]
        for vector in range(divide_up(period, VECTOR_BYTES)):
            terms.low, terms.high = packed[0], packed[1]
            for index in range(4 * stages):
                terms.lines[index // 4].slopes[index % 4] = as_f32(packed[2 + index // 4 * 8 + index % 4])
                terms.lines[index // 4].starts[index % 4] = as_f32(packed[6 + index // 4 * 8 + index % 4])
            place, packed = begin + min(vector * VECTOR_BYTES, period - VECTOR_BYTES), packed + count
            while place < stop:
                x = load_bytes(source + place, end - place) ^ source_flip
                x = through_stages(stages, rectifies, &terms, x, zero) ^ target_flip
                store_bytes(target + place, x, end - place)
                place += period
        begin = stop


cdef int run_byte_channels(
    const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* _
) noexcept nogil:
    cdef const ByteChannels* job = <const ByteChannels*>parameters
    begin, end = begin * job.columns, end * job.columns
    if job.rectifies:
        map_channels(2, True, job, operands, begin, end)
    elif job.stages == 2:
        map_channels(2, False, job, operands, begin, end)
    elif job.stages == 3:
        map_channels(3, False, job, operands, begin, end)
    else:
        map_channels(4, False, job, operands, begin, end)
    return 0


cdef int run_byte_binary(
    const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* _
) noexcept nogil:
    cdef const ByteBinary* binary = <const ByteBinary*>parameters
    cdef Patch patch
    cdef int last = binary.walk.rank - 1
    while begin < end:
        patch = patch_at(&binary.walk, operands, 3, begin, end)
        if binary.squares:
            combine_with_column(&binary.form, patch, True)
        elif both_run(&binary.walk) and patch.pitches[2] == 0 and patch.rows > 2:
            patch.rows = combine_with_long_row(&binary.form, patch)
        elif binary.walk.strides[1][last] and not both_run(&binary.walk):
            combine_with_column(&binary.form, patch, False)
        elif binary.form.product:
            combine_rows(MULTIPLY, &binary.walk, &binary.form, patch, splat_i32(0))
        else:
            combine_rows(ADD, &binary.walk, &binary.form, patch, splat_i32(0))
        begin += patch.rows * patch.columns
    return 0


cdef inline void extremes_with_column(Patch patch, vi32 flip) noexcept nogil:
    cdef Py_ssize_t row, done, last = patch.columns - VECTOR_BYTES, roomy = rows_with_room(&patch, 1, True, False)
    cdef const char* a = patch.places[1]
    cdef char* target = patch.places[0]
    cdef vi32 y
    for row in range(patch.rows):
        y, done = splat_byte(patch.places[2][row * patch.pitches[2]]), 0
        while done < last:
            store(target + done, combine_bytes(MAXIMUM, NULL, NULL, load(a + done), y, flip))
            done += VECTOR_BYTES
        if row < roomy or last >= 0:
            done = max(last, 0)
            store(target + done, combine_bytes(MAXIMUM, NULL, NULL, load(a + done), y, flip))
        else:
            y = combine_bytes(MAXIMUM, NULL, NULL, load_bytes(a, patch.columns), y, flip)
            store_bytes(target, y, patch.columns)
        target, a = target + patch.pitches[0], a + patch.pitches[1]


cdef int run_byte_extreme(
    const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* _
) noexcept nogil:
    cdef const ByteExtreme* job = <const ByteExtreme*>parameters
    cdef char repeated[REPEATED_BYTES]
    cdef Patch patch
    while begin < end:
        patch = patch_at(&job.walk, operands, 3, begin, end)
        if both_run(&job.walk):
            repeat_row(&patch, 1, repeated)
        if job.walk.strides[1][job.walk.rank - 1] and not both_run(&job.walk):
            extremes_with_column(patch, splat_byte(job.flip))
        else:
            combine_rows(MAXIMUM, &job.walk, NULL, patch, splat_byte(job.flip))
        begin += patch.rows * patch.columns
    return 0


cdef int run_lookup(const void* _, char** operands, Py_ssize_t begin, Py_ssize_t end, char* __) noexcept nogil:
    look_up_run(operands[TABLE], operands[TARGET] + begin, operands[SOURCE] + begin, end - begin)
    return 0


cdef int run_conversion(
    const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* _
) noexcept nogil:
    cdef const Conversion* conversion = <const Conversion*>parameters
    cdef const Affine* affine = &conversion.affine
    cdef const char* source
    cdef char* target
    cdef float strip[STRIP]
    cdef Py_ssize_t count, most = end if FLOAT32 in (conversion.element, affine.element) else <Py_ssize_t>STRIP
    while begin < end:
        source = operands[SOURCE] + begin * element_bytes(conversion.element)
        target, count = operands[TARGET] + begin * element_bytes(affine.element), min(end - begin, most)
        if affine.element == FLOAT32:
            read_run(conversion.element, <float*>target, source, count, conversion.zero, affine.scale)
        elif conversion.element == FLOAT32:
            write_run(affine, target, <const float*>source, count)
        else:
            read_run(conversion.element, strip, source, count, conversion.zero, 1)
            write_run(affine, target, strip, count)
        begin += count
    return 0


cdef inline int cut_elements(Blocking* blocking, Py_ssize_t count, double cost) noexcept nogil:
    """`cost` is in operations for each vector of elements."""
    return cut(blocking, count, cost * count / LANES, 0)


cdef int reshape_unary(void* parameters, char** _, Blocking* blocking) noexcept nogil:
    return cut_elements(blocking, (<Unary*>parameters).count, 8)


cdef int reshape_lookup(void* parameters, char** _, Blocking* blocking) noexcept nogil:
    return cut_elements(blocking, (<Lookup*>parameters).count, 5)


cdef int reshape_conversion(void* parameters, char** _, Blocking* blocking) noexcept nogil:
    return cut_elements(blocking, (<Conversion*>parameters).count, 4)


cdef int reshape_binary(void* parameters, char** _, Blocking* blocking) noexcept nogil:
    return cut_elements(blocking, walk_length(&(<Binary*>parameters).walk), 3)


cdef int reshape_byte_binary(void* parameters, char** _, Blocking* blocking) noexcept nogil:
    return cut_elements(blocking, walk_length(&(<ByteBinary*>parameters).walk), 6)


cdef int reshape_byte_channels(void* parameters, char** _, Blocking* blocking) noexcept nogil:
    cdef const ByteChannels* job = <const ByteChannels*>parameters
    return cut(blocking, job.rows, (4.0 + 2 * job.stages) * job.rows * job.columns / LANES, 0)


cdef int reshape_byte_extreme(void* parameters, char** _, Blocking* blocking) noexcept nogil:
    return cut_elements(blocking, walk_length(&(<ByteExtreme*>parameters).walk), 1)


KERNELS = {
    "Unary": kernel(reshape_unary, run_unary, sizeof(Unary)),
    "Hadamard": kernel(reshape_hadamard, run_hadamard, sizeof(Hadamard)),
    "Lookup": kernel(reshape_lookup, run_lookup, sizeof(Lookup)),
    "Conversion": kernel(reshape_conversion, run_conversion, sizeof(Conversion)),
    "Binary": kernel(reshape_binary, run_binary, sizeof(Binary)),
    "ByteBinary": kernel(reshape_byte_binary, run_byte_binary, sizeof(ByteBinary)),
    "ByteChannels": kernel(reshape_byte_channels, run_byte_channels, sizeof(ByteChannels)),
    "ByteExtreme": kernel(reshape_byte_extreme, run_byte_extreme, sizeof(ByteExtreme)),
}
