"""Several steps run depth first: a band of rows goes through all of them while it is in the cache.

Each step but the last writes to a buffer in scratch that holds a sliding range of its rows. A step is handed the
address at which its whole tensor would start, so it needs to know nothing of this.
"""

from libc.string cimport memcpy, memmove

include "kernel.pxi"

cdef enum:
    MOST_LINKS = 16
    MOST_OPERANDS = 16

LONGEST_CHAIN = MOST_LINKS

cdef struct Link:
    size_t function
    const char* parameters
    Py_ssize_t operand_count
    Py_ssize_t fed  # a bit for each operand that is the previous link's result
    Py_ssize_t stride, reach, top  # output row r reads `reach` rows from r * stride - top
    Py_ssize_t rows, units_per_row, row_bytes
    Py_ssize_t buffer, buffer_rows

cdef struct Chain:
    Link links[MOST_LINKS]
    Py_ssize_t count, band_rows

cdef struct Held:
    Py_ssize_t first, end, wanted


cdef inline void plan_band(const Chain* chain, Held* held, char* scratch) noexcept nogil:
    """From the last link backwards: which new rows each must make, and room for them."""
    cdef Py_ssize_t index, first
    cdef const Link* reader
    cdef const Link* maker
    cdef Held* rows
    for index in range(chain.count - 1, 0, -1):
        reader = &chain.links[index]
        maker = reader - 1
        rows = &held[index - 1]
        if held[index].wanted <= held[index].end:
            continue
        first = min(max(held[index].end * reader.stride - reader.top, 0), maker.rows)
        rows.wanted = min((held[index].wanted - 1) * reader.stride - reader.top + reader.reach, maker.rows)
        if first >= rows.end:
            rows.first = rows.end = first
        elif rows.wanted - rows.first > maker.buffer_rows:
            memmove(
                scratch + maker.buffer, scratch + maker.buffer + (first - rows.first) * maker.row_bytes,
                (rows.end - first) * maker.row_bytes
            )
            rows.first = first


cdef int run(const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* scratch) noexcept nogil:
    cdef const Chain* chain = <const Chain*>parameters
    cdef Held held[MOST_LINKS]
    cdef char* own[MOST_OPERANDS]
    cdef char** given
    cdef char* previous = NULL
    cdef const Link* link
    cdef Py_ssize_t index, operand, last = chain.count - 1
    for index in range(last):
        held[index] = Held(0, 0, 0)
    held[last] = Held(begin, begin, begin)
    while held[last].end < end:
        held[last].wanted += even_share(end - held[last].end, chain.band_rows)
        plan_band(chain, held, scratch)
        given = operands
        for index in range(chain.count):
            link = &chain.links[index]
            memcpy(own, given, link.operand_count * sizeof(char*))
            given += link.operand_count
            for operand in range(link.operand_count):
                if link.fed >> operand & 1:
                    own[operand] = previous
            if index < last:
                own[0] = previous = scratch + link.buffer - held[index].first * link.row_bytes
            if held[index].wanted > held[index].end:
                (<kernel_function>link.function)(
                    link.parameters, own, held[index].end * link.units_per_row, held[index].wanted * link.units_per_row,
                    scratch
                )
                held[index].end = held[index].wanted
    return 0


def chain(list links, Py_ssize_t band_rows):
    """A unit is a row of the last link. The caller keeps each link's parameters alive. No link may object."""
    cdef Chain parameters
    if len(links) > MOST_LINKS or any([link["operand_count"] > MOST_OPERANDS for link in links]):
        raise ValueError("the chain has too many links or operands")
    parameters.count, parameters.band_rows = len(links), band_rows
    for index, link in enumerate(links):
        parameters.links[index] = link
    return kernel(run, &parameters, sizeof(parameters))
