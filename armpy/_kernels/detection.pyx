"""Detection post-processing with fast suppression, and one class for each box."""

from libc.math cimport exp
from libc.stdint cimport int8_t, int16_t, uint8_t
from libc.string cimport memcpy, memset

include "kernel.pxi"
include "detection.signatures.pxi"
include "heap.pxi"

ctypedef fused score:
    float
    uint8_t
    int8_t
    int16_t

cdef inline score highest(const score* row, Py_ssize_t count) noexcept nogil:
    cdef score best = row[0]
    cdef Py_ssize_t index
    for index in range(count):
        if score is float:
            if row[index] != row[index]:
                return row[index]
        best = row[index] if row[index] > best else best
    return best


cdef inline void decode(const Detection* job, const float* encoding, const float* anchor, float* box) noexcept nogil:
    cdef float center, half
    cdef int axis
    for axis in range(2):
        center = <float>(<double>encoding[axis] / job.scales[axis] * anchor[axis + 2] + anchor[axis])
        half = <float>(0.5 * exp(<double>encoding[axis + 2] / job.scales[axis + 2]) * anchor[axis + 2])
        box[axis], box[axis + 2] = center - half, center + half


cdef inline float overlap(const float* a, const float* b) noexcept nogil:
    cdef float height = min(a[2], b[2]) - max(a[0], b[0]), width = min(a[3], b[3]) - max(a[1], b[1])
    cdef float areas = (a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1])
    return height * width / (areas - height * width) if height > 0 and width > 0 else 0


cdef Py_ssize_t suppress(const Detection* job, char** operands, const score* scores, uint64_t* heap) noexcept nogil:
    """The heap holds complements of ranks, so that its lowest is the best."""
    cdef float* boxes = <float*>operands[BOXES]
    cdef float box[4]
    cdef float real
    cdef const score* row
    cdef score best
    cdef Py_ssize_t anchor, index, waiting = 0, kept = 0
    for anchor in range(job.anchor_count):
        real = (highest(scores + anchor * job.score_width, job.class_count) - job.zero) * job.scale
        if real >= job.least_score:
            heap[waiting], waiting = ~rank_of((<int32_t*>&real)[0], True, anchor), waiting + 1
    for index in range(waiting // 2 - 1, -1, -1):
        sink(heap, waiting, index, heap[index])
    while waiting and kept < job.most:
        anchor, waiting = <uint32_t>heap[0], waiting - 1
        sink(heap, waiting, 0, heap[waiting])
        decode(
            job, <const float*>operands[ENCODINGS] + anchor * job.encoding_width,
            <const float*>operands[ANCHORS] + 4 * anchor, box
        )
        for index in range(kept):
            if overlap(boxes + 4 * index, box) > job.most_overlap:
                break
        else:
            row = scores + anchor * job.score_width
            best, index = highest(row, job.class_count), 0
            while index + 1 < job.class_count and row[index] != best:
                index += 1
            memcpy(boxes + 4 * kept, box, sizeof(box))
            (<float*>operands[CLASSES])[kept] = index
            (<float*>operands[BEST_SCORES])[kept] = (best - job.zero) * job.scale
            kept += 1
    return kept


cdef int run(const void* parameters, char** operands, Py_ssize_t _, Py_ssize_t __, char* scratch) noexcept nogil:
    cdef const Detection* job = <const Detection*>parameters
    cdef Py_ssize_t kept, first = job.score_width - job.class_count
    cdef uint64_t* heap = <uint64_t*>scratch
    memset(operands[BOXES], 0, 16 * job.most)
    memset(operands[CLASSES], 0, 4 * job.most)
    memset(operands[BEST_SCORES], 0, 4 * job.most)
    if job.element == FLOAT32:
        kept = suppress(job, operands, <float*>operands[SCORES] + first, heap)
    elif job.element == UINT8:
        kept = suppress(job, operands, <uint8_t*>operands[SCORES] + first, heap)
    elif job.element == INT8:
        kept = suppress(job, operands, <int8_t*>operands[SCORES] + first, heap)
    else:
        kept = suppress(job, operands, <int16_t*>operands[SCORES] + first, heap)
    (<float*>operands[DETECTED])[0] = kept
    return 0


cdef int reshape(void* parameters, char** _, Blocking* blocking) noexcept nogil:
    """Scratch holds eight bytes for each anchor."""
    cdef Detection* job = <Detection*>parameters
    return cut(blocking, 1, job.anchor_count * job.score_width, 8 * job.anchor_count)


KERNELS = {"Detection": kernel(reshape, run, sizeof(Detection))}
