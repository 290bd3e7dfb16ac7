"""Kernels that copy elements."""

include "simd.pxi"
include "movement.signatures.pxi"
include "samples.pxi"
include "../walk.pxi"
include "transposes.pxi"

cdef enum:
    LONG_RUN = 1 << 13  # from here the C library, which need not read the lines that it overwrites, is the better
    LONGEST_ELEMENT = 256
    SMALL_PATCH_BYTES = 4096  # which take about as long to find as to copy
    JOINED_BYTES = 4096
    SQUARE_BYTES = 16  # the side of what is transposed at once


cdef inline void copy_ends(char* target, const char* source, Py_ssize_t size, int piece) noexcept nogil:
    """`size` is one to two pieces, which may overlap."""
    memcpy(target, source, piece)
    memcpy(target + size - piece, source + size - piece, piece)


cdef inline void copy_run(char* target, const char* source, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t done = VECTOR_BYTES - (<size_t>target & (VECTOR_BYTES - 1))
    if size >= LONG_RUN:
        memcpy(target, source, size)
    elif size >= VECTOR_BYTES:
        if size > 2 * VECTOR_BYTES:
            while done < size - VECTOR_BYTES:
                store(target + done, load(source + done))
                done += VECTOR_BYTES
        copy_ends(target, source, size, VECTOR_BYTES)
    elif size >= 32:
        copy_ends(target, source, size, 32)
    elif size >= 16:
        copy_ends(target, source, size, 16)
    elif size >= 8:
        copy_ends(target, source, size, 8)
    elif size >= 4:
        copy_ends(target, source, size, 4)
    else:
        target[0], target[size // 2], target[size - 1] = source[0], source[size // 2], source[size - 1]


cdef inline void copy_element(char* target, const char* source, Py_ssize_t size, int piece) noexcept nogil:
    """It is one to two pieces long. Where `piece` is 0, it has any length."""
    if piece == size:
        memcpy(target, source, piece)
    elif piece:
        copy_ends(target, source, size, piece)
    else:
        copy_run(target, source, size)


cdef inline void copy_strided(
    Patch patch, Py_ssize_t target_stride, Py_ssize_t source_stride, Py_ssize_t size, int piece
) noexcept nogil:
    # In strips of columns, so that a transpose uses each cache line that it loads.
    cdef Py_ssize_t row, _column, first = 0, count
    cdef Py_ssize_t strip = 16 if source_stride >= 512 and patch.rows > 1 else patch.columns
    cdef char* target
    cdef const char* source
    while first < patch.columns:
        count = min(strip, patch.columns - first)
        for row in range(patch.rows):
            target = patch.places[0] + row * patch.pitches[0] + first * target_stride
            source = patch.places[1] + row * patch.pitches[1] + first * source_stride
            for _column in range(count):
                copy_element(target, source, size, piece)
                target += target_stride
                source += source_stride
        first += count


cdef inline void fill_rows(Patch patch, Py_ssize_t size) noexcept nogil:
    """Short rows that lie side by side take 16 bytes each, whose excess the next rows overwrite."""
    cdef char element[8]
    cdef char* target
    cdef Py_ssize_t row, column, run = patch.columns * size
    cdef Py_ssize_t roomy = patch.rows - 15 // run if run <= 16 and patch.pitches[0] == run else 0
    for row in range(patch.rows):
        memcpy(element, patch.places[1] + row * patch.pitches[1], size)
        target = patch.places[0] + row * patch.pitches[0]
        if row < roomy:
            for column in range(16 // size):
                memcpy(target + column * size, element, size)
        else:
            for column in range(patch.columns):
                memcpy(target + column * size, element, size)


cdef inline void copy_patch(const Copy* copy, Patch patch, Py_ssize_t size, int piece) noexcept nogil:
    cdef Py_ssize_t row, last = copy.walk.rank - 1
    cdef Py_ssize_t target_stride = copy.walk.strides[0][last], source_stride = copy.walk.strides[1][last]
    cdef bint transposes = piece == size <= 8 and target_stride == size == patch.pitches[1]
    cdef Py_ssize_t narrowest = min(patch.rows, patch.columns) * size
    cdef Py_ssize_t run = patch.columns * size
    cdef bint fills_vectors = narrowest >= VECTOR_BYTES or (
        HAS_MASKS and 2 * narrowest >= VECTOR_BYTES and max(patch.rows, patch.columns) * size >= VECTOR_BYTES
    )
    if transposes and piece in (1, 4) and copy_planes(&patch, source_stride, piece):
        return
    if target_stride == size == source_stride:
        for row in range(patch.rows):
            copy_run(patch.places[0] + row * patch.pitches[0], patch.places[1] + row * patch.pitches[1], run)
    elif target_stride == size and source_stride == 0 and piece == size <= 8:
        fill_rows(patch, size)
    elif transposes and size == 4 and suits_half_rows(&patch, source_stride):
        transpose(patch, source_stride, size, True, True)
    elif transposes and size == 4 and suits_half_columns(&patch):
        transpose_half_columns(patch, source_stride)
    elif transposes and size >= 4 and fills_vectors:
        transpose(patch, source_stride, size, True)
    elif transposes and size <= 4 and narrowest >= 16:
        transpose(patch, source_stride, size, False)
    else:
        if transposes and size <= 4:
            transpose_narrow(&patch, source_stride, size)
        copy_strided(patch, target_stride, source_stride, size, piece)


cdef int run_copy(const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* _) noexcept nogil:
    cdef const Copy* copy = <const Copy*>parameters
    cdef Py_ssize_t size = copy.element_bytes
    cdef Patch patch
    while begin < end:
        patch = patch_at(&copy.walk, operands, 2, begin, end)
        if size == 1:
            copy_patch(copy, patch, 1, 1)
        elif size == 2:
            copy_patch(copy, patch, 2, 2)
        elif size == 4:
            copy_patch(copy, patch, 4, 4)
        elif size == 8:
            copy_patch(copy, patch, 8, 8)
        elif size == 3:
            copy_patch(copy, patch, 3, 2)
        elif size < 8:
            copy_patch(copy, patch, size, 4)
        elif size <= 16:
            copy_patch(copy, patch, size, 8)
        elif size <= 32:
            copy_patch(copy, patch, size, 16)
        else:
            copy_patch(copy, patch, size, 0)
        begin += patch.rows * patch.columns
    return 0


cdef void move_axis(Walk* walk, Py_ssize_t axis, Py_ssize_t place) noexcept nogil:
    """To a later place."""
    cdef Py_ssize_t index
    cdef int array
    for index in range(axis, place):
        walk.extents[index], walk.extents[index + 1] = walk.extents[index + 1], walk.extents[index]
        for array in range(2):
            walk.strides[array][index], walk.strides[array][index + 1] = (
                walk.strides[array][index + 1], walk.strides[array][index]
            )


cdef int reshape_copy(void* parameters, char** _, Blocking* blocking) noexcept nogil:
    cdef Copy* copy = <Copy*>parameters
    cdef Walk* walk = &copy.walk
    cdef Py_ssize_t axis, last = walk.rank - 1, size = copy.element_bytes, count = walk_length(walk)
    cdef bint runs = walk.strides[0][last] == walk.strides[1][last] == size
    if not count:
        return cut(blocking, 0, 0, 0)
    cdef double work = count * (size / 16.0 + 6.0 / walk.extents[last] if runs else 2)
    cdef Py_ssize_t run = walk.extents[last] * size
    if runs and walk.rank > 2 and (run <= LONGEST_ELEMENT or run * walk.extents[last - 1] <= SMALL_PATCH_BYTES):
        size = copy.element_bytes = run  # it moves faster as one
        walk.rank, last = last, last - 1
    for axis in range(last - 1 if walk.strides[1][last] != size else 0):
        # A transposition goes square by square if the source's dense axis comes next to last.
        if walk.strides[1][axis] == size:
            if walk.extents[last] * size >= SQUARE_BYTES or walk.extents[axis] > walk.extents[last - 1]:
                move_axis(walk, axis, last - 1)
            break
    return cut(blocking, walk_length(walk), work, 0)


cdef inline void copy_runs(
    char* target, Py_ssize_t target_pitch, const char* source, Py_ssize_t pitch, Py_ssize_t size, Py_ssize_t count
) noexcept nogil:
    cdef Patch patch
    patch.places[0], patch.places[1], patch.rows, patch.columns = target, <char*>source, 1, count
    patch.pitches[0] = patch.pitches[1] = 0
    if size > 2 * VECTOR_BYTES:
        copy_strided(patch, target_pitch, pitch, size, 0)
    elif size > VECTOR_BYTES:
        copy_strided(patch, target_pitch, pitch, size, VECTOR_BYTES)
    elif size > 32:
        copy_strided(patch, target_pitch, pitch, size, 32)
    elif size > 16:
        copy_strided(patch, target_pitch, pitch, size, 16)
    elif size > 8:
        copy_strided(patch, target_pitch, pitch, size, 8)
    elif size >= 4:
        copy_strided(patch, target_pitch, pitch, size, 4)
    elif size >= 2:
        copy_strided(patch, target_pitch, pitch, size, 2)
    elif size:
        copy_strided(patch, target_pitch, pitch, 1, 1)


cdef int run_join(const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* _) noexcept nogil:
    cdef const Join* join = <const Join*>parameters
    cdef Py_ssize_t lines, stop, pitch = join.walk.strides[0][join.walk.rank - 1]
    cdef const JoinedRun* run
    cdef Patch patch
    cdef char* target
    cdef int index
    while begin < end:
        patch = patch_at(&join.walk, operands, 1, begin, end)
        target, stop = patch.places[0], begin + patch.columns
        while patch.rows:
            lines = min(stop - begin, join.block)
            for index in range(join.run_count):
                run = &join.runs[index]
                copy_runs(
                    target + run.place, pitch, operands[SOURCE_1 + index] + run.offset + begin * run.pitch, run.pitch,
                    run.size, lines
                )
            begin, target = begin + lines, target + lines * pitch
            if begin == stop:
                patch.places[0], patch.rows = patch.places[0] + patch.pitches[0], patch.rows - 1
                target, stop = patch.places[0], stop + patch.columns
    return 0


cdef int reshape_join(void* parameters, char** _, Blocking* blocking) noexcept nogil:
    cdef Join* join = <Join*>parameters
    cdef Py_ssize_t index, size = 0, lines = walk_length(&join.walk)
    for index in range(join.run_count):
        size += join.runs[index].size
    join.block = JOINED_BYTES // (size + 1) + 1
    return cut(blocking, lines, lines * (size / 16.0 + 2.0 * join.run_count), 0)


cdef inline Py_ssize_t locate(
    const Indexing* job, const char* indices, Py_ssize_t depth, Py_ssize_t pick, Py_ssize_t place
) noexcept nogil:
    """The slice that a row of indices names in plane `place` of the table, or -1."""
    cdef Py_ssize_t axis
    cdef int64_t index
    for axis in range(depth):
        if job.index_bytes == 4:
            index = (<int32_t*>indices)[pick * depth + axis]
        elif job.index_bytes == 8:
            index = (<int64_t*>indices)[pick * depth + axis]
        else:
            index = (<int16_t*>indices)[pick * depth + axis]
        if not 0 <= index < job.bounds[axis]:
            return -1
        place = place * job.bounds[axis] + index
    return place


cdef inline int gather(
    const Indexing* job, Py_ssize_t depth, char** operands, Py_ssize_t begin, Py_ssize_t end
) noexcept nogil:
    cdef Py_ssize_t unit, place, size = job.slice_bytes
    cdef Py_ssize_t plane = begin // job.picks, pick = begin % job.picks, batch = plane // job.outer
    cdef char* target = operands[TARGET]
    cdef const char* source = operands[SOURCE]
    cdef const char* indices = operands[INDICES]
    for unit in range(begin, end):
        place = locate(job, indices, depth, batch * job.picks + pick, plane)
        if place < 0:
            return 1
        if size:
            copy_run(target + unit * size, source + place * size, size)
        pick += 1
        if pick == job.picks:
            plane, pick, batch = plane + 1, 0, (plane + 1) // job.outer
    return 0


cdef int run_gather(const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* _) noexcept nogil:
    cdef Indexing job = (<const Indexing*>parameters)[0]
    return gather(&job, 1, operands, begin, end) if job.depth == 1 else gather(&job, job.depth, operands, begin, end)


cdef int reshape_gather(void* parameters, char** _, Blocking* blocking) noexcept nogil:
    cdef Indexing* job = <Indexing*>parameters
    cdef Py_ssize_t slices = job.batches * job.outer * job.picks
    return cut(blocking, slices, slices * (10 + job.slice_bytes / 16.0), 0)


cdef inline void pick_pixels(
    char* target, const char* line, const int32_t* picks, Py_ssize_t count, Py_ssize_t size, int piece
) noexcept nogil:
    cdef Py_ssize_t index
    for index in range(count):
        copy_element(target + index * size, line + picks[index] * size, size, piece)


cdef int run_nearest(const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* _) noexcept nogil:
    """A row that repeats the one before it is copied whole."""
    cdef const ResizeNearest* job = <const ResizeNearest*>parameters
    cdef Py_ssize_t count, size = job.pixel_bytes, columns = job.resampling.columns, rows = job.resampling.rows
    cdef Py_ssize_t column = begin % columns, row = begin // columns % rows, image = begin // columns // rows
    cdef const int32_t* picks = <const int32_t*>operands[PICKS]
    cdef const char* before = NULL
    cdef const char* line
    cdef char* target
    while begin < end:
        line = operands[SOURCE] + (image * job.resampling.height + picks[columns + row]) * job.resampling.width * size
        target, count = operands[TARGET] + begin * size, min(end - begin, columns - column)
        if line == before:
            copy_run(target, target - columns * size, count * size)
        elif size == 1:
            pick_pixels(target, line, picks + column, count, 1, 1)
        elif size == 4:
            pick_pixels(target, line, picks + column, count, 4, 4)
        elif VECTOR_BYTES <= size <= 2 * VECTOR_BYTES:
            pick_pixels(target, line, picks + column, count, size, VECTOR_BYTES)
        else:
            pick_pixels(target, line, picks + column, count, size, 0)
        if not column:
            before = line
        begin, column, row = begin + count, 0, row + 1
        if row == rows:
            image, row = image + 1, 0
    return 0


cdef int reshape_nearest(void* parameters, char** operands, Blocking* blocking) noexcept nogil:
    cdef ResizeNearest* job = <ResizeNearest*>parameters
    cdef Resampling* how = &job.resampling
    if how.width == how.columns == 1:
        how.height, how.width, how.rows, how.columns = 1, how.height, 1, how.rows
    cdef Py_ssize_t index, pixels = job.images * how.rows * how.columns if job.pixel_bytes else 0
    cdef int32_t* picks = <int32_t*>reserve_tables(blocking, 4 * (how.columns + how.rows))
    if not picks:
        return -1
    for index in range(how.columns):
        picks[index] = sample_at(how, how.width, how.columns, index).lower
    for index in range(how.rows):
        picks[how.columns + index] = sample_at(how, how.height, how.rows, index).lower
    operands[PICKS] = <char*>picks
    return cut(blocking, pixels, pixels * (2 + job.pixel_bytes / 16.0), 0)


KERNELS = {
    "Copy": kernel(reshape_copy, run_copy, sizeof(Copy)),
    "Join": kernel(reshape_join, run_join, sizeof(Join)),
    "Gather": kernel(reshape_gather, run_gather, sizeof(Gather)),
    "ResizeNearest": kernel(reshape_nearest, run_nearest, sizeof(ResizeNearest)),
}
