# Cutting a convolution's output into blocks, and staging the input that a block reads.
#
# A block is some whole rows of one image, or a part of one row. Staging copies its window to scratch with the
# padding filled in and the bytes in the form that the arithmetic wants. Where neither is needed, the tiles read the
# input itself.

include "blocking.pxi"
include "rounding.pxi"

cdef struct Block:
    Py_ssize_t image, row, column, rows, columns

cdef struct Cursor:
    # Goes through a range of units. Those run through the output pixels once for each share of the panels.
    Py_ssize_t unit, end_unit, panels, shares
    Py_ssize_t pixel, end_pixel
    Py_ssize_t first_panel, end_panel
    Block block


cdef inline Cursor start_at(Py_ssize_t begin, Py_ssize_t end, Py_ssize_t panels, Py_ssize_t shares) noexcept nogil:
    return Cursor(begin, end, panels, shares, 0, 0, 0, 0, Block(0, 0, 0, 0, 0))


cdef inline void next_stretch(const Layout* layout, Cursor* at) noexcept nogil:
    """Take some pixels of one share of the panels, or all pixels of several shares."""
    cdef Py_ssize_t share = at.unit // layout.units, first = at.unit - share * layout.units
    cdef Py_ssize_t count = min(at.end_unit - at.unit, layout.units - first)
    cdef Py_ssize_t shares = (at.end_unit - at.unit) // count if count == layout.units else 1
    at.unit += count * shares
    at.pixel, at.end_pixel = first * layout.grain, (first + count) * layout.grain
    at.first_panel, at.end_panel = at.panels * share // at.shares, at.panels * (share + shares) // at.shares


cdef inline Block block_at(const Layout* layout, Py_ssize_t pixel, Py_ssize_t end) noexcept nogil:
    cdef Block block
    cdef Py_ssize_t line = pixel // layout.columns, whole_rows = (end - pixel) // layout.columns
    block.image, block.row, block.column = line // layout.rows, line % layout.rows, pixel - line * layout.columns
    if block.column == 0 and whole_rows and layout.block_columns == layout.columns:
        block.rows = even_share(min(whole_rows, layout.rows - block.row), layout.block_rows)
        block.columns = layout.columns
    else:
        block.rows = 1
        block.columns = even_share(min(end - pixel, layout.columns - block.column), layout.block_columns)
    return block


cdef inline bint is_one_block(const Layout* layout) noexcept nogil:
    return layout.units * layout.grain == layout.rows * layout.columns <= block_pixels(layout)


cdef inline bint next_block(const Layout* layout, Cursor* at) noexcept nogil:
    if at.pixel == at.end_pixel:
        if at.unit == at.end_unit:
            return False
        if not at.unit and at.shares == 1 and at.end_unit == layout.units and is_one_block(layout):
            at.unit, at.end_panel, at.block.rows, at.block.columns = at.end_unit, at.panels, layout.rows, layout.columns
            return True  # the divisions below would be a fifth of a tiny layer's time
        next_stretch(layout, at)
    at.block = block_at(layout, at.pixel, at.end_pixel)
    at.pixel += at.block.rows * at.block.columns
    return True


cdef inline Py_ssize_t columns_of(const Panel* first, const Panel* end) noexcept nogil:
    return (end - 1).column + (end - 1).columns - first.column


cdef inline const Panel* end_of_chunk(const Panel* first, const Panel* last, Py_ssize_t most_columns) noexcept nogil:
    """A chunk is the panels, one at least, that are summed before any is finished."""
    cdef const Panel* end = first + 1
    while end < last and columns_of(first, end + 1) <= most_columns:
        end += 1
    return end


cdef inline void pad_run(char* target, Py_ssize_t size, vi32 padding) noexcept nogil:
    """This and `stage_run` may write a vector too far: the next run overwrites it."""
    cdef Py_ssize_t done = 0
    while done < size:
        store(target + done, padding)
        done += VECTOR_BYTES


cdef inline vi32 staged_vector(Staging staging, const char* source) noexcept nogil:
    if staging == WIDENED:
        return i16_as_i32(load_u8_as_i16(source))
    if staging == FLIPPED_AND_WIDENED:
        return i16_as_i32(load_i8_as_i16(source) + splat_i16(128))
    return load(source) ^ splat_byte(128) if staging == FLIPPED else load(source)


cdef inline void stage_run(Staging staging, char* target, const char* source, Py_ssize_t size) noexcept nogil:
    cdef int growth = 2 if staging >= WIDENED else 1
    cdef Py_ssize_t done = 0, taken = VECTOR_BYTES // growth
    cdef vi32 short_run
    if size < taken:
        short_run = load_bytes(source, size)
        store(target, staged_vector(staging, <const char*>&short_run))
        return
    while done < size - taken:
        store(target + growth * done, staged_vector(staging, source + done))
        done += taken
    store(target + growth * (size - taken), staged_vector(staging, source + size - taken))


cdef const char* stage(
    const Layout* layout, const Block* block, const char* image, char* scratch, Py_ssize_t dilation_y=1
) noexcept nogil:
    """Returns where the window of the block's first pixel starts. Rows that no window reads are left out."""
    cdef Py_ssize_t top = block.row * layout.stride_y - layout.top, left = block.column * layout.stride_x - layout.left
    if layout.staging == IN_PLACE:
        return image + top * layout.row_bytes + left * layout.pixel_bytes
    cdef Py_ssize_t width = (block.columns - 1) * layout.stride_x + layout.reach_x
    cdef Py_ssize_t before = min(max(-left, 0), width), inside = max(min(left + width, layout.width) - left - before, 0)
    cdef Py_ssize_t staged_pixel = layout.staged_pixel_bytes
    cdef Py_ssize_t row, size = inside * layout.pixel_bytes
    cdef vi32 padding = splat_i32(layout.padding)
    cdef char* target
    cdef const char* source
    for row in range((block.rows - 1) * layout.stride_y + layout.reach_y):
        target = scratch + row * layout.staged_row_bytes
        if layout.reach_y < layout.stride_y and row % layout.stride_y >= layout.reach_y:
            continue
        if dilation_y > 1 and row % dilation_y > (block.rows - 1) * layout.stride_y:
            continue
        if not (0 <= top + row < layout.height and inside):
            pad_run(target, width * staged_pixel, padding)
            continue
        pad_run(target, before * staged_pixel, padding)
        target += before * staged_pixel
        source = image + (top + row) * layout.row_bytes + (left + before) * layout.pixel_bytes
        if layout.staging == AS_IT_IS:
            stage_run(AS_IT_IS, target, source, size)
        elif layout.staging == FLIPPED:
            stage_run(FLIPPED, target, source, size)
        elif HAS_DOT_BF16 and layout.staging == ROUNDED:
            round_run(target, <const float*>source, size // 4)
        elif layout.staging == WIDENED:
            stage_run(WIDENED, target, source, size)
        else:
            stage_run(FLIPPED_AND_WIDENED, target, source, size)
        pad_run(target + inside * staged_pixel, (width - before - inside) * staged_pixel, padding)
    return scratch
