# Consecutive steps run depth first, where their tensors would leave the cache or pass between cores.
#
# A *tile* of rows goes through all the steps of a chain. Each but the last writes to a buffer in scratch that holds a
# sliding range of its rows. A step is handed the address at which its whole tensor would start, so it needs to know
# nothing of this.

from libc.string cimport memcpy, memmove

cdef enum:
    MOST_LINKS = 16
    MOST_OPERANDS = 16
    TALLEST_TILE = 64
    BARRIER_WORK = 2500  # what each thread loses between two steps, in vector operations
    STAGGER = 19 * 64

cdef struct Link:
    kernel_function function
    const char* parameters
    Py_ssize_t step, first_operand, operand_count
    Py_ssize_t fed  # a bit for each operand that is the previous link's result
    RowsRecord rows
    Py_ssize_t units_per_row, row_bytes, weight_bytes, scratch
    double work
    Py_ssize_t buffer, buffer_rows

cdef struct Chain:
    Link* links
    Py_ssize_t count, tile_rows

cdef struct Held:
    Py_ssize_t first, end, wanted


cdef Py_ssize_t hold_rows(Link* links, Py_ssize_t count, Py_ssize_t tile_rows) noexcept nogil:
    """Set the most rows that one tile needs of each link. Returns the bytes of all but the last."""
    cdef Py_ssize_t index, size = 0
    cdef const RowsRecord* reader
    links[count - 1].buffer_rows = tile_rows
    for index in range(count - 2, -1, -1):
        reader = &links[index + 1].rows
        links[index].buffer_rows = min(
            (links[index + 1].buffer_rows - 1) * reader.stride + reader.reach, reader.source_height
        )
        size += links[index].buffer_rows * links[index].row_bytes
    return size


cdef double wasted_work(Link* links, Py_ssize_t count, Py_ssize_t threads) noexcept nogil:
    """What is lost to rows that two threads both make, and to whole rows that do not share out evenly."""
    cdef Py_ssize_t index, height = links[count - 1].rows.height
    cdef double repeated = 0, total = 0
    if threads == 1 or count == 1:
        return 0
    hold_rows(links, count, 1)
    for index in range(count):
        repeated += (links[index].buffer_rows - 1) * links[index].work / links[index].rows.height
        total += links[index].work
    return (threads - 1) * repeated + (round_up(height, threads) - height) * total / height


cdef Py_ssize_t tallest_tile(Link* links, Py_ssize_t count, Py_ssize_t l2_bytes, const Costs* costs) noexcept nogil:
    """That fits the cache, or 0 if the chain would not pay."""
    cdef Py_ssize_t index, weights = 0, rows = min(links[count - 1].rows.height, <Py_ssize_t>TALLEST_TILE)
    for index in range(count):
        weights += links[index].weight_bytes
    while rows and hold_rows(links, count, rows) + min(weights, l2_bytes // 4) > costs.tile_memory * l2_bytes:
        rows = rows * 3 // 4
    return rows if rows * links[count - 1].rows.pixels >= costs.fewest_tile_pixels or weights < l2_bytes // 16 else 0


cdef bint is_worth_extending(
    const Chain* chain, Py_ssize_t threads, Py_ssize_t l2_bytes, const Costs* costs
) noexcept nogil:
    """By the link that follows it in memory, which reads its result row by row."""
    cdef Link* last = &chain.links[chain.count - 1]
    cdef double gain = BARRIER_WORK * threads if threads > 1 else 0
    if last.rows.target_bytes > costs.large_tensor * l2_bytes * threads:
        gain += costs.cache_gain * (last.work + last[1].work)
    if chain.count == MOST_LINKS or max(last.operand_count, last[1].operand_count) > MOST_OPERANDS:
        return False
    gain += wasted_work(chain.links, chain.count, threads) - wasted_work(chain.links, chain.count + 1, threads)
    return gain > 0 and tallest_tile(chain.links, chain.count + 1, l2_bytes, costs) > 0


cdef inline Py_ssize_t staggered(Py_ssize_t size) noexcept nogil:
    """The room for a buffer. A source and a target that lie a multiple of a power of two apart share cache sets."""
    return size + STAGGER if size >= 16 * STAGGER and size % 512 == 0 else size


cdef Py_ssize_t close_chain(Chain* chain, Py_ssize_t l2_bytes, const Costs* costs) noexcept nogil:
    """Give each link its buffer. Returns the chain's scratch."""
    cdef Py_ssize_t index, scratch = 0
    chain.tile_rows = tallest_tile(chain.links, chain.count, l2_bytes, costs)
    hold_rows(chain.links, chain.count, chain.tile_rows)
    for index in range(chain.count):
        scratch = max(scratch, round_up(chain.links[index].scratch + 256, 64))
    for index in range(chain.count - 1):
        chain.links[index].buffer = scratch
        scratch += staggered(round_up(chain.links[index].buffer_rows * chain.links[index].row_bytes, 64))
    return scratch


cdef inline void plan_tile(const Chain* chain, Held* held, char* scratch) noexcept nogil:
    """From the last link backwards: which new rows each must make, and room for them."""
    cdef Py_ssize_t index, first
    cdef const RowsRecord* reader
    cdef const Link* maker
    cdef Held* rows
    for index in range(chain.count - 1, 0, -1):
        reader, maker, rows = &chain.links[index].rows, &chain.links[index - 1], &held[index - 1]
        if held[index].wanted <= held[index].end:
            continue
        first = min(max(held[index].end * reader.stride - reader.top, 0), maker.rows.height)
        rows.wanted = min((held[index].wanted - 1) * reader.stride - reader.top + reader.reach, maker.rows.height)
        if first >= rows.end:
            rows.first = rows.end = first
        elif rows.wanted - rows.first > maker.buffer_rows:
            memmove(
                scratch + maker.buffer, scratch + maker.buffer + (first - rows.first) * maker.row_bytes,
                (rows.end - first) * maker.row_bytes
            )
            rows.first = first


cdef int run_chain(
    const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* scratch
) noexcept nogil:
    """A unit is a row of the last link. No link objects to its data."""
    cdef const Chain* chain = <const Chain*>parameters
    cdef Held held[MOST_LINKS]
    cdef char* own[MOST_OPERANDS]
    cdef char* previous = NULL
    cdef const Link* link
    cdef Py_ssize_t index, operand, last = chain.count - 1
    for index in range(last):
        held[index] = Held(0, 0, 0)
    held[last] = Held(begin, begin, begin)
    while held[last].end < end:
        held[last].wanted += even_share(end - held[last].end, chain.tile_rows)
        plan_tile(chain, held, scratch)
        for index in range(chain.count):
            link = &chain.links[index]
            memcpy(own, operands + link.first_operand - chain.links.first_operand, link.operand_count * sizeof(char*))
            for operand in range(link.operand_count):
                if link.fed >> operand & 1:
                    own[operand] = previous
            if index < last:
                own[0] = previous = scratch + link.buffer - held[index].first * link.row_bytes
            if held[index].wanted > held[index].end:
                link.function(
                    link.parameters, own, held[index].end * link.units_per_row, held[index].wanted * link.units_per_row,
                    scratch
                )
                held[index].end = held[index].wanted
    return 0
