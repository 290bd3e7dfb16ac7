# A panel is two vectors of columns. For each block of inputs it holds a pair of vectors for each *run*, then the
# scales, and then any zero points as 16 bits. A lane holds a run: four unsigned 8-bit weights, or eight 4-bit ones with
# the first four in the low halves of its bytes. Without zero points of their own, the weights' is half of their range.

from libc.stdint cimport uint16_t, uint32_t

cdef enum:
    VECTORS = 2
    PANEL_COLUMNS = VECTORS * LANES


cdef inline Py_ssize_t block_runs(const NarrowPanels* shape) noexcept nogil:
    return shape.block_size * shape.bits // 32


cdef inline Py_ssize_t scale_bytes(const NarrowPanels* shape) noexcept nogil:
    return 0 if shape.bits == 16 else PANEL_COLUMNS * (2 if shape.half_scales else 4)


cdef inline Py_ssize_t block_bytes(const NarrowPanels* shape) noexcept nogil:
    return (block_runs(shape) * VECTORS + shape.has_zero_points) * VECTOR_BYTES + scale_bytes(shape)


cdef inline vf32 load_scales(const NarrowPanels* shape, const char* scales, int vector) noexcept nogil:
    if shape.half_scales:
        return load_f16(scales + vector * VECTOR_BYTES // 2)
    return load_f32(scales + vector * VECTOR_BYTES, LANES)


cdef inline vi32 load_zero_points(const NarrowPanels* shape, const char* scales, int vector) noexcept nogil:
    if shape.has_zero_points:
        return load_i16(scales + scale_bytes(shape) + vector * VECTOR_BYTES // 2, LANES)
    return splat_i32(1 << (shape.bits - 1))


cdef inline vi32 swap_fields(vi32 words, int mask, int distance) noexcept nogil:
    cdef vi32 changes = (words ^ (words >> distance)) & mask
    return words ^ changes ^ (changes << distance)


cdef void pack_runs(
    const NarrowPanels* shape, const char* rows, Py_ssize_t columns, int flip, char* target
) noexcept nogil:
    """For one vector of columns, whose rows have the weights in order."""
    cdef vi32 square[LANES]
    cdef Py_ssize_t runs = block_runs(shape), words = shape.blocks * runs, done = 0, run = 0
    cdef Py_ssize_t between_blocks = block_bytes(shape) - runs * VECTORS * VECTOR_BYTES
    cdef int lane
    while done < words:
        for lane in range(LANES):
            square[lane] = load_bytes(rows + 4 * (min(lane, columns - 1) * words + done), 4 * (words - done)) ^ flip
            if shape.bits == 4:
                square[lane] = swap_fields(swap_fields(square[lane], 0xff00, 8), 0xf000f0, 4)
        transpose_square(square)
        for lane in range(LANES):
            if done + lane < words:
                store(target, square[lane])
                target, run = target + VECTORS * VECTOR_BYTES, run + 1
                if run == runs:
                    target, run = target + between_blocks, 0
        done += LANES


cdef void spread_over_blocks(
    const NarrowPanels* shape, const char* rows, Py_ssize_t columns, int size, char* target
) noexcept nogil:
    """From [column][block], of elements that have 2 or 4 bytes."""
    cdef Py_ssize_t block, column
    for block in range(shape.blocks):
        for column in range(columns):
            if size == 2:
                (<uint16_t*>target)[column] = (<const uint16_t*>rows)[column * shape.blocks + block]
            else:
                (<uint32_t*>target)[column] = (<const uint32_t*>rows)[column * shape.blocks + block]
        target += block_bytes(shape)


cdef vf32 real_sums(const NarrowPanels* shape, const char* panel, int vector) noexcept nogil:
    """Of each column's 4-bit weights."""
    cdef vf32 total = splat(0)
    cdef vi32 sums, packed, mask = splat_byte(15)
    for _block in range(shape.blocks):
        sums = splat_i32(0)
        for _run in range(block_runs(shape)):
            packed, panel = load(panel + vector * VECTOR_BYTES), panel + VECTORS * VECTOR_BYTES
            sums = dot_i8(sums, (packed & mask) + ((packed >> 4) & mask), splat_byte(1))
        sums -= load_zero_points(shape, panel, vector) * <int>shape.block_size
        total = multiply_add(to_f32(sums), load_scales(shape, panel, vector), total)
        panel += scale_bytes(shape) + shape.has_zero_points * VECTOR_BYTES
    return total


def panel_bytes(NarrowPanels shape):
    return shape.blocks * block_bytes(&shape)


def pack_panels(NarrowPanels shape, weight_rows, bint signed, scale_rows, zero_point_rows, room, column_sums):
    """The rows are the bytes of each column. `column_sums` gets the real sums of 4-bit weights, for whole panels."""
    cdef Array2d weights = as_2d(weight_rows), scales = as_2d(scale_rows), zero_points = as_2d(zero_point_rows)
    cdef Array2d packed = as_2d(room), sums = as_2d(column_sums)
    cdef Py_ssize_t panel, first, columns, size = shape.blocks * block_bytes(&shape)
    cdef Py_ssize_t panels = divide_up(weights.rows, PANEL_COLUMNS), runs_bytes = 4 * block_runs(&shape) * PANEL_COLUMNS
    cdef int vector, flip = <int>(0 if not signed else 0x88888888u if shape.bits == 4 else 0x80808080u)
    cdef char* target
    if packed.rows < panels * size or sums.rows < panels * PANEL_COLUMNS:
        raise ValueError("there is no room for the panels")
    with nogil:
        for panel in range(panels):
            first, target = panel * PANEL_COLUMNS, packed.data + panel * size
            columns = min(weights.rows - first, <Py_ssize_t>PANEL_COLUMNS)
            for vector in range(divide_up(columns, LANES)):
                pack_runs(
                    &shape, weights.data + (first + vector * LANES) * weights.columns, columns - vector * LANES, flip,
                    target + vector * VECTOR_BYTES
                )
            spread_over_blocks(
                &shape, scales.data + first * scales.columns, columns, 2 if shape.half_scales else 4,
                target + runs_bytes
            )
            if shape.has_zero_points:
                spread_over_blocks(
                    &shape, zero_points.data + first * zero_points.columns, columns, 2,
                    target + runs_bytes + scale_bytes(&shape)
                )
            for vector in range(VECTORS if shape.bits == 4 else 0):
                store_f32(sums.data + 4 * (first + vector * LANES), real_sums(&shape, target, vector), LANES)


def to_halves(floats, room):
    """Returns whether float16 holds them all exactly. It takes a twentieth of NumPy's time."""
    cdef Array2d source = as_2d(floats), target = as_2d(room)
    cdef const float* numbers = <const float*>source.data
    cdef uint16_t* halves = <uint16_t*>target.data
    cdef Py_ssize_t index
    cdef uint32_t bits = 0, lost = 0
    cdef float shrunk
    if source.itemsize != 4 or target.itemsize != 2 or source.rows != target.rows:
        raise ValueError("it takes float32, and as many 16-bit elements")
    for index in range(source.rows):
        shrunk = numbers[index] * <float>1.925929944387236e-34  # 2**-112, which gives float16's exponents
        memcpy(&bits, &shrunk, 4)
        lost |= bits & 0x70001fff | (shrunk * <float>5.192296858534828e+33 != numbers[index])
        lost |= bits & 0xf800000 == 0xf800000
        halves[index] = bits >> 13 & 0x7fff | bits >> 16 & 0x8000
    return not lost
