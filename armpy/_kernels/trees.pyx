"""Decision trees. The lowering has checked that every feature is in range, and that every path ends."""

from libc.stdint cimport int32_t

include "kernel.pxi"
include "trees.signatures.pxi"

cdef struct Branch:
    int32_t feature
    int32_t children[3]

cdef enum:
    WALKS = 8  # at a time, since each step waits for the loads of the one before


cdef int run(const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* _) noexcept nogil:
    """All rows go through one tree before the next, so that its nodes stay in the cache."""
    cdef const Forest* job = <const Forest*>parameters
    cdef const Branch* branches = <const Branch*>operands[BRANCHES]
    cdef const float* thresholds = <const float*>operands[THRESHOLDS]
    cdef const float* features[WALKS]
    cdef int32_t* targets[WALKS]
    cdef int32_t nodes[WALKS]
    cdef int32_t node, ended
    cdef Py_ssize_t unit, walk, count, tree = begin * WALKS // job.rows, row = begin * WALKS % job.rows
    cdef float x
    for unit in range(begin, end):
        count = min(<Py_ssize_t>WALKS, job.rows * job.trees - unit * WALKS)
        for walk in range(count):
            features[walk] = <const float*>operands[SOURCE] + row * job.features
            targets[walk] = <int32_t*>operands[TARGET] + row * job.trees + tree
            nodes[walk] = (<const int32_t*>operands[ROOTS])[tree]
            tree, row = tree + (row + 1 == job.rows), 0 if row + 1 == job.rows else row + 1
        ended = 0
        while ended >= 0:
            ended = -1
            for walk in range(count):
                node = max(nodes[walk], 0)  # a walk that has ended takes a step in vain, which saves a branch
                x = features[walk][branches[node].feature]
                node = branches[node].children[(x > thresholds[node]) + 2 * (x != x)]
                nodes[walk] ^= (nodes[walk] ^ node) & ~(nodes[walk] >> 31)
                ended &= nodes[walk]
        for walk in range(count):
            targets[walk][0] = ~nodes[walk]
    return 0


cdef int reshape(void* parameters, char** _, Blocking* blocking) noexcept nogil:
    cdef Forest* job = <Forest*>parameters
    return cut(blocking, divide_up(job.rows * job.trees, WALKS), 100.0 * job.rows * job.trees, 0)


KERNELS = {"Forest": kernel(reshape, run, sizeof(Forest))}
