# Copies of a patch whose source is dense along its rows, and whose target is dense along its columns.

cdef extern from "simd/transpose.h" nogil:
    void transpose_bytes(char* target, Py_ssize_t pitch, int rows, const char* source, Py_ssize_t stride, int columns)
    void transpose_halves(char* target, Py_ssize_t pitch, int rows, const char* source, Py_ssize_t stride, int columns)
    void transpose_words(char* target, Py_ssize_t pitch, int rows, const char* source, Py_ssize_t stride, int columns)

cdef enum:
    STAGED_BYTES = 512  # of each row that a transposition gathers before it stores
    STAGED_VECTORS = STAGED_BYTES // VECTOR_BYTES


cdef inline void transpose_square(
    Py_ssize_t size, char* target, Py_ssize_t pitch, Py_ssize_t rows, const char* source, Py_ssize_t stride,
    Py_ssize_t columns
) noexcept nogil:
    if size == 1:
        transpose_bytes(target, pitch, rows, source, stride, columns)
    elif size == 2:
        transpose_halves(target, pitch, rows, source, stride, columns)
    else:
        transpose_words(target, pitch, rows, source, stride, columns)


cdef inline void transpose_vectors(
    int size, char* target, Py_ssize_t pitch, Py_ssize_t rows, const char* source, Py_ssize_t stride, Py_ssize_t columns
) noexcept nogil:
    """A square of whole vectors, or with masks a part of one. An element is one or two lanes."""
    cdef vi32 square[LANES]
    cdef int index, level, apart, side = VECTOR_BYTES // size
    for index in range(side):
        square[index] = load_bytes(source + min(index, columns - 1) * stride, rows * size)
    for level in range(4):
        apart = 1 << level
        for index in range(side):
            if apart < side and not index & apart:
                trade_lanes(&square[index], &square[index + apart], apart * size // 4)
    for index in range(side):
        if index < rows:
            store_bytes(target + index * pitch, square[index], columns * size)


cdef inline void transpose_halves_apart(vi32* pair) noexcept nogil:
    """Two squares of words that lie side by side in LANES / 2 vectors."""
    cdef int index, level, half = LANES // 2
    for level in range(3):
        for index in range(half):
            if index | 1 << level < half and not index & 1 << level:
                trade_lanes(&pair[index], &pair[index | 1 << level], 1 << level)


cdef inline void transpose_half_rows(
    char* target, Py_ssize_t pitch, const char* source, Py_ssize_t stride
) noexcept nogil:
    """Of words, into LANES / 2 rows of a whole vector. The loads do one stage of the shuffles."""
    cdef vi32 pair[LANES]
    cdef int index, half = LANES // 2
    for index in range(half):
        pair[index] = load_two_halves(source + index * stride, source + (half + index) * stride)
    transpose_halves_apart(pair)
    for index in range(half):
        store(target + index * pitch, pair[index])


cdef inline void transpose(
    Patch patch, Py_ssize_t stride, Py_ssize_t size, bint in_vectors, bint halved=False
) noexcept nogil:
    """In squares, of which the last ones overlap their neighbours, and in strips that use whole cache lines.

    Rows that lie a power of two apart compete for a few cache sets. Such a source is read in narrow strips, and such a
    target is written in wide ones. If all its rows are in one set, they go through a buffer, and are stored one by one.
    """
    cdef vi32 staged[16 * STAGED_VECTORS]
    cdef Py_ssize_t side = (VECTOR_BYTES if in_vectors else 16) // size, first = 0, row, column, y, x
    cdef Py_ssize_t rows = patch.rows, columns = patch.columns, pitch = patch.pitches[0]
    cdef Py_ssize_t height = side // 2 if halved else side
    cdef Py_ssize_t strip = 64 // size if stride % 256 == 0 and pitch % 1024 else 256 if in_vectors else 128
    cdef bint stages = pitch % 4096 == 0 and rows >= height >= 8 and columns * size >= 2 * VECTOR_BYTES and not halved
    cdef char* target
    cdef const char* source
    if stages:
        strip, pitch = min(columns * size & -VECTOR_BYTES, <Py_ssize_t>STAGED_BYTES) // size, STAGED_BYTES
    while first < columns:
        row, first = 0, min(first, columns - strip) if stages else first
        while row < rows:
            y, column = max(min(row, rows - height), 0), first
            while column < min(first + strip, columns):
                x = max(min(column, columns - side), 0)
                target = <char*>staged + (x - first) * size if stages else patch.places[0] + y * pitch + x * size
                source = patch.places[1] + x * stride + y * size
                if halved:
                    transpose_half_rows(target, pitch, source, stride)
                elif not in_vectors:
                    transpose_square(size, target, pitch, side, source, stride, side)
                elif HAS_MASKS and min(rows, columns) < side:
                    transpose_vectors(size, target, pitch, min(rows, side), source, stride, min(columns, side))
                else:
                    transpose_vectors(size, target, pitch, side, source, stride, side)
                column += side
            if stages:
                target = patch.places[0] + y * patch.pitches[0] + first * size
                store_staged(target, patch.pitches[0], staged, side, strip * size // VECTOR_BYTES)
            row += height
        first += strip


cdef inline bint suits_half_rows(const Patch* patch, Py_ssize_t stride) noexcept nogil:
    """Of words. Where a whole square fits, narrow vectors and sources that compete for cache sets gain nothing."""
    if patch.columns < LANES or 2 * patch.rows < LANES or LANES == 4:
        return False
    return patch.rows < LANES or (LANES == 16 and stride % 256 != 0 and patch.pitches[0] % 4096 != 0)


cdef inline bint suits_half_columns(const Patch* patch) noexcept nogil:
    """Of words. A masked store does better than two halves."""
    return patch.rows >= LANES > 4 and LANES // 2 <= patch.columns <= (LANES // 2 if HAS_MASKS else LANES - 1)


cdef void transpose_half_columns(Patch patch, Py_ssize_t stride) noexcept nogil:
    """A row is half a vector or, in two overlapping passes, less than a whole one."""
    cdef vi32 pair[LANES]
    cdef Py_ssize_t first, column, done = 0, pitch = patch.pitches[0]
    cdef int index, half = LANES // 2
    cdef char* target
    while done < patch.rows:
        first, done, column = min(done, patch.rows - LANES), done + LANES, 0
        while True:
            for index in range(half):
                pair[index] = load(patch.places[1] + (column + index) * stride + 4 * first)
            transpose_halves_apart(pair)
            for index in range(half):
                target = patch.places[0] + (first + index) * pitch + 4 * column
                memcpy(target, &pair[index], 4 * half)
                memcpy(target + half * pitch, <char*>&pair[index] + 4 * half, 4 * half)
            if column + half == patch.columns:
                break
            column = patch.columns - half


cdef void store_staged(
    char* target, Py_ssize_t pitch, const vi32* staged, Py_ssize_t rows, Py_ssize_t vectors
) noexcept nogil:
    cdef Py_ssize_t row, part
    for row in range(rows):
        for part in range(vectors):
            store(target + row * pitch + part * VECTOR_BYTES, staged[row * STAGED_VECTORS + part])


cdef inline void transpose_narrow(Patch* patch, Py_ssize_t stride, Py_ssize_t size) noexcept nogil:
    """One side is shorter than a square's, so a square runs on into the elements that follow.

    It leaves in the patch the end of the long side, where nothing follows.
    """
    cdef Py_ssize_t side = 16 // size, pitch = patch.pitches[0], rows = patch.rows, columns = patch.columns
    cdef char* target = patch.places[0]
    cdef char* source = patch.places[1]
    if columns < side and pitch == columns * size:
        while (rows - side) * columns >= side:
            transpose_square(size, target, pitch, side, source, stride, columns)
            target, source, rows = target + side * pitch, source + 16, rows - side
    elif rows < side:
        while (columns - side) * stride >= 16 and stride > 0:
            transpose_square(size, target, pitch, rows, source, stride, side)
            target, source, columns = target + 16, source + side * stride, columns - side
    patch.places[0], patch.places[1], patch.rows, patch.columns = target, source, rows, columns


cdef inline void interleave(
    bint joins, int count, int size, char* target, const char* source, Py_ssize_t pitch, Py_ssize_t length
) noexcept nogil:
    """From `count` planes that lie `pitch` apart to their elements by turns, or back. The compiler vectorises it."""
    cdef Py_ssize_t index
    cdef int plane
    for index in range(length):
        for plane in range(count):
            if joins:
                memcpy(target + (index * count + plane) * size, source + plane * pitch + index * size, size)
            else:
                memcpy(target + plane * pitch + index * size, source + (index * count + plane) * size, size)


cdef inline bint interleave_few(
    bint joins, Py_ssize_t count, int size, const Patch* patch, Py_ssize_t pitch, Py_ssize_t length
) noexcept nogil:
    """False if the planes are not few, or are short."""
    if length * size < 2 * VECTOR_BYTES:
        return False
    if count == 2:
        interleave(joins, 2, size, patch.places[0], patch.places[1], pitch, length)
    elif count == 3:
        interleave(joins, 3, size, patch.places[0], patch.places[1], pitch, length)
    elif count == 4:
        interleave(joins, 4, size, patch.places[0], patch.places[1], pitch, length)
    return 2 <= count <= 4


cdef inline bint copy_planes(const Patch* patch, Py_ssize_t source_stride, int size) noexcept nogil:
    """Of a transposition with a very short side, as between the colours of pixels and planes. False for any other."""
    if patch.pitches[0] == patch.columns * size and patch.columns < patch.rows:
        return interleave_few(True, patch.columns, size, patch, source_stride, patch.rows)
    return source_stride == patch.rows * size and interleave_few(
        False, patch.rows, size, patch, patch.pitches[0], patch.columns
    )
