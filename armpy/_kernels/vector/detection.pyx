"""Non-maximum suppression, alone and in detection post-processing. A box is (top, left, bottom, right)."""

from libc.math cimport INFINITY, NAN, exp, expf
from libc.stdint cimport int8_t

include "simd.pxi"
include "detection.signatures.pxi"
include "../heap.pxi"
include "litert_heap.pxi"
include "functions.pxi"
include "folds.pxi"

cdef extern from * nogil:
    int __builtin_clz(unsigned)

ctypedef fused score:
    float
    uint8_t
    int8_t
    int16_t

cdef struct Kept:
    # The boxes so far, as six rows: their four sides, the group in which they suppress others, and their area.
    float* rows
    Py_ssize_t pitch, count


cdef inline Py_ssize_t kept_bytes(Py_ssize_t most) noexcept nogil:
    return 24 * (most + LANES)


cdef inline float area_of(const float* box) noexcept nogil:
    return (box[2] - box[0]) * (box[3] - box[1])


cdef inline void keep(Kept* kept, const float* box, float group) noexcept nogil:
    cdef int side
    for side in range(4):
        kept.rows[side * kept.pitch + kept.count] = box[side]
    kept.rows[4 * kept.pitch + kept.count] = group
    kept.rows[5 * kept.pitch + kept.count] = area_of(box)
    kept.count += 1


cdef inline vf32 overlaps(const Kept* kept, Py_ssize_t first, const float* box, float group) noexcept nogil:
    """Intersection over union with a vector of kept boxes. It is zero for another group's, and past the last."""
    cdef const float* row = kept.rows + first
    cdef vf32 top = load_f32(row, LANES), left = load_f32(row + kept.pitch, LANES), zero = splat(0)
    cdef vf32 bottom = load_f32(row + 2 * kept.pitch, LANES), right = load_f32(row + 3 * kept.pitch, LANES)
    cdef vf32 height = minimum(bottom, splat(box[2])) - maximum(top, splat(box[0]))
    cdef vf32 width = minimum(right, splat(box[3])) - maximum(left, splat(box[1]))
    cdef vi32 meet = less(zero, height) & less(zero, width) & equal(load_f32(row + 4 * kept.pitch, LANES), splat(group))
    # Each product is rounded alone, as in LiteRT: a fused multiply-add would move ratios across the threshold.
    cdef vf32 shared = as_f32(as_i32(height * width) & meet)
    cdef vf32 ratio = shared / (load_f32(row + 5 * kept.pitch, LANES) + splat(area_of(box)) - shared)
    return as_f32(as_i32(ratio) & less(zero, ratio) & first_lanes(min(kept.count - first, <Py_ssize_t>LANES)))


cdef inline bint keep_unless_overlapped(Kept* kept, const float* box, float group, float most_overlap) noexcept nogil:
    cdef Py_ssize_t vector
    for vector in range(divide_up(kept.count, LANES)):
        if nonzero_lanes(less(splat(most_overlap), overlaps(kept, vector * LANES, box, group))):
            return False
    keep(kept, box, group)
    return True


cdef inline void order_corners(const float* corners, float* box) noexcept nogil:
    cdef int axis
    for axis in range(2):
        box[axis], box[axis + 2] = corners[axis], corners[axis + 2]
        if box[axis] > box[axis + 2]:
            box[axis], box[axis + 2] = box[axis + 2], box[axis]


cdef inline float highest(const score* row, Py_ssize_t count) noexcept nogil:
    """NaN, if there is one."""
    cdef score best = row[0]
    cdef Py_ssize_t index
    if score is float:
        return first_lane(fold_lanes(FLOAT_MAX, as_f32(fold_row(FLOAT_MAX, row, count, False, splat(0)))))
    else:
        for index in range(count):
            best = row[index] if row[index] > best else best
        return best


cdef inline void decode(const Detection* job, const float* encoding, const float* anchor, float* box) noexcept nogil:
    cdef float center, half
    cdef int axis
    for axis in range(2):
        center = <float>(<double>encoding[axis] / job.scales[axis] * anchor[axis + 2] + anchor[axis])
        half = <float>(0.5 * exp(<double>encoding[axis + 2] / job.scales[axis + 2]) * anchor[axis + 2])
        box[axis], box[axis + 2] = center - half, center + half


cdef bint survives(
    const Detection* job, char** operands, Kept* kept, Py_ssize_t anchor, float group, float* box
) noexcept nogil:
    """Decode an anchor's box, and keep it unless one of its group overlaps it."""
    decode(
        job, <const float*>operands[ENCODINGS] + anchor * job.encoding_width,
        <const float*>operands[ANCHORS] + 4 * anchor, box
    )
    return keep_unless_overlapped(kept, box, group, job.most_overlap)


cdef inline void report(
    const Detection* job, char** operands, Py_ssize_t place, const float* box, Py_ssize_t column, float stored
) noexcept nogil:
    memcpy(operands[BOXES] + 16 * place, box, 16)
    (<float*>operands[CLASSES])[place] = column
    (<float*>operands[BEST_SCORES])[place] = (stored - job.zero) * job.scale


cdef inline uint64_t candidate(const Detection* job, float stored, Py_ssize_t number) noexcept nogil:
    """Its rank, or 0 if its score is too low."""
    cdef float real = (stored - job.zero) * job.scale
    return rank_of((<int32_t*>&real)[0], True, number) if real >= job.least_score else 0


cdef void suppress_fast(
    const Detection* job, char** operands, const score* scores, Kept* kept, uint64_t* heap, Entry* best
) noexcept nogil:
    """The heap holds complements of ranks, so that its lowest is the best."""
    cdef float box[4]
    cdef const score* row
    cdef uint64_t rank
    cdef Py_ssize_t anchor, index, waiting = 0, count = min(job.classes_per_box, job.class_count)
    for anchor in range(job.anchor_count):
        rank = candidate(job, highest(scores + anchor * job.score_width, job.class_count), anchor)
        heap[waiting], waiting = ~rank, waiting + (rank != 0)
    make_heap(heap, waiting)
    while waiting and kept.count < job.most:
        anchor, waiting = <uint32_t>heap[0], waiting - 1
        sink(heap, waiting, 0, heap[waiting])
        if not survives(job, operands, kept, anchor, 0, box):
            continue
        row = scores + anchor * job.score_width
        for index in range(count):
            best[index] = Entry(row[index], index)
        for index in range(count // 2 - 1, -1, -1):
            replace_entry(best, count, index, best[index])
        for index in range(count, job.class_count):
            if row[index] > best[0].key:
                replace_entry(best, count, 0, Entry(row[index], index))
        for index in range(count - 1, -1, -1):
            report(job, operands, (kept.count - 1) * job.classes_per_box + index, box, best[0].index, best[0].key)
            replace_entry(best, index, 0, best[index])


cdef inline uint64_t next_class(
    const Detection* job, const score* scores, Py_ssize_t anchor, uint64_t ceiling, const Py_ssize_t* room
) noexcept nogil:
    """The anchor's highest rank below the ceiling, among the classes that have room, or 0."""
    cdef uint64_t rank, best = 0
    cdef Py_ssize_t column
    for column in range(job.class_count):
        rank = candidate(job, scores[anchor * job.score_width + column], column * job.anchor_count + anchor)
        best = rank if (rank > best) & (rank < ceiling) & (room[column] > 0) else best
    return best


cdef void suppress_regular(
    const Detection* job, char** operands, const score* scores, Kept* kept, uint64_t* heap, Py_ssize_t* room
) noexcept nogil:
    """All classes go together, by falling score, until the output is full. An anchor waits with its next class."""
    cdef float box[4]
    cdef float stored
    cdef uint64_t rank
    cdef Py_ssize_t anchor, column, waiting = 0
    for column in range(job.class_count):
        room[column] = job.boxes_per_class
    for anchor in range(job.anchor_count):
        stored = highest(scores + anchor * job.score_width, job.class_count)
        if stored != stored or candidate(job, stored, 0):
            rank = next_class(job, scores, anchor, ~<uint64_t>0, room)
            heap[waiting], waiting = ~rank, waiting + (rank != 0)
    make_heap(heap, waiting)
    while waiting and kept.count < job.most:
        column, anchor = <uint32_t>heap[0] // job.anchor_count, <uint32_t>heap[0] % job.anchor_count
        if room[column] and survives(job, operands, kept, anchor, column, box):
            report(job, operands, kept.count - 1, box, column, scores[anchor * job.score_width + column])
            room[column] -= 1
        rank = next_class(job, scores, anchor, ~heap[0], room)
        waiting -= rank == 0
        sink(heap, waiting, 0, ~rank if rank else heap[waiting])


cdef void detect(const Detection* job, char** operands, const score* scores, char* scratch) noexcept nogil:
    cdef char* for_classes = scratch + 8 * job.anchor_count
    cdef Kept kept = Kept(<float*>(for_classes + 8 * job.class_count), job.most + LANES, 0)
    scores += job.score_width - job.class_count
    if job.boxes_per_class:
        suppress_regular(job, operands, scores, &kept, <uint64_t*>scratch, <Py_ssize_t*>for_classes)
    else:
        suppress_fast(job, operands, scores, &kept, <uint64_t*>scratch, <Entry*>for_classes)
    (<float*>operands[DETECTED])[0] = kept.count


cdef int run_detection(
    const void* parameters, char** operands, Py_ssize_t _, Py_ssize_t __, char* scratch
) noexcept nogil:
    cdef Detection job = (<const Detection*>parameters)[0]
    memset(operands[BOXES], 0, 16 * job.most * job.classes_per_box)
    memset(operands[CLASSES], 0, 4 * job.most * job.classes_per_box)
    memset(operands[BEST_SCORES], 0, 4 * job.most * job.classes_per_box)
    if job.element == FLOAT32:
        detect(&job, operands, <float*>operands[SCORES], scratch)
    elif job.element == UINT8:
        detect(&job, operands, <uint8_t*>operands[SCORES], scratch)
    elif job.element == INT8:
        detect(&job, operands, <int8_t*>operands[SCORES], scratch)
    else:
        detect(&job, operands, <int16_t*>operands[SCORES], scratch)
    return 0


cdef int reshape_detection(void* parameters, char** _, Blocking* blocking) noexcept nogil:
    """Scratch holds eight bytes for each anchor and for each class, and the kept boxes."""
    cdef Detection* job = <Detection*>parameters
    cdef Py_ssize_t scratch = 8 * (job.anchor_count + job.class_count) + kept_bytes(job.most)
    return cut(blocking, 1, job.anchor_count * job.score_width, scratch)


cdef inline float score_after(
    const Kept* kept, Py_ssize_t first, const float* box, float current, float most_overlap, float sigma
) noexcept nogil:
    """What the kept boxes from `first` on leave of a score, or NaN if one removes the box. The latest comes first."""
    cdef float lanes[LANES]
    cdef vf32 found
    cdef Py_ssize_t vector, lane
    cdef unsigned touching
    for vector in range(divide_up(kept.count - first, LANES) - 1, -1, -1):
        found = overlaps(kept, first + vector * LANES, box, 0)
        if nonzero_lanes(less(splat(most_overlap), found) | equal(splat(most_overlap), found)):
            return NAN
        touching = nonzero_lanes(as_i32(found)) if sigma > 0 else 0
        store_f32(lanes, found, LANES)
        while touching:
            lane = 31 - __builtin_clz(touching)
            touching ^= 1U << lane
            current *= expf(<float>-0.5 / sigma * lanes[lane] * lanes[lane])
    return current


cdef int run_suppression(
    const void* parameters, char** operands, Py_ssize_t _, Py_ssize_t __, char* scratch
) noexcept nogil:
    """A box meets those kept since it was last looked at only when it is the best, as most never are."""
    cdef Suppression job = (<const Suppression*>parameters)[0]
    cdef const float* scores = <const float*>operands[SCORES]
    cdef float most_overlap = (<float*>operands[MOST_OVERLAP])[0], least_score = (<float*>operands[LEAST_SCORE])[0]
    cdef float current, sigma = (<float*>operands[SIGMA])[0] if operands[SIGMA] else 0
    cdef float box[4]
    cdef Entry* heap = <Entry*>scratch
    cdef Entry best
    cdef int32_t* compared = <int32_t*>(heap + job.count)
    cdef Kept kept = Kept(<float*>(compared + job.count), min(job.most, job.count) + LANES, 0)
    cdef Py_ssize_t index, most, waiting = 0
    if sigma < 0:
        return 1
    memset(operands[CHOSEN], 0, 4 * job.most)
    if operands[BEST_SCORES]:
        memset(operands[BEST_SCORES], 0, 4 * job.most)
    memset(compared, 0, 4 * job.count)
    for index in range(job.count):  # first without a branch, which would be a coin toss
        heap[waiting], waiting = Entry(-scores[index], index), waiting + (scores[index] > least_score)
    for index in range(waiting):
        raise_entry(heap, 0, index, heap[index])
    most = min(job.most, waiting)
    while waiting and kept.count < most:
        best, waiting = heap[0], waiting - 1
        replace_entry(heap, waiting, 0, heap[waiting])
        order_corners(<const float*>operands[CORNERS] + 4 * <Py_ssize_t>best.index, box)
        current = score_after(&kept, compared[best.index], box, -best.key, most_overlap, sigma)
        compared[best.index] = kept.count
        if current == -best.key:
            (<int32_t*>operands[CHOSEN])[kept.count] = best.index
            if operands[BEST_SCORES]:
                (<float*>operands[BEST_SCORES])[kept.count] = current
            keep(&kept, box, 0)
        if current > least_score:  # even a box that is kept goes back in, as in LiteRT
            raise_entry(heap, 0, waiting, Entry(-current, best.index))
            waiting += 1
    (<int32_t*>operands[DETECTED])[0] = kept.count
    return 0


cdef int reshape_suppression(void* parameters, char** _, Blocking* blocking) noexcept nogil:
    """Scratch holds twelve bytes for each box, and the kept ones."""
    cdef Suppression* job = <Suppression*>parameters
    return cut(blocking, 1, 20 * job.count, 12 * job.count + kept_bytes(min(job.most, job.count)))


cdef int run_classes(
    const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* scratch
) noexcept nogil:
    """The heap holds complements of ranks, so that its lowest is the best."""
    cdef ClassSuppression job = (<const ClassSuppression*>parameters)[0]
    cdef float most_overlap = (<float*>operands[THRESHOLDS])[0], least_score = (<float*>operands[THRESHOLDS])[1]
    cdef float box[4]
    cdef uint64_t* heap = <uint64_t*>scratch
    cdef Kept kept = Kept(<float*>(heap + job.count), job.most + LANES, 0)
    cdef Py_ssize_t unit, vector, index, waiting
    cdef unsigned passing
    cdef const float* scores
    cdef int32_t* chosen
    for unit in range(begin, end):
        scores = <const float*>operands[CLASS_SCORES] + unit * job.count
        chosen, waiting, kept.count = <int32_t*>operands[CHOSEN] + unit * job.most, 0, 0
        memset(chosen, 255, 4 * job.most)
        for vector in range(divide_up(job.count, LANES)):
            index = min(job.count - vector * LANES, <Py_ssize_t>LANES)
            passing = nonzero_lanes(
                less(splat(least_score), load_f32(scores + vector * LANES, index)) & first_lanes(index)
            )
            while passing:
                index = 31 - __builtin_clz(passing)
                passing, index = passing ^ 1U << index, index + vector * LANES
                heap[waiting], waiting = ~rank_of((<const int32_t*>scores)[index], True, index), waiting + 1
        make_heap(heap, waiting)
        while waiting and kept.count < job.most:
            index, waiting = <uint32_t>heap[0], waiting - 1
            sink(heap, waiting, 0, heap[waiting])
            order_corners(<const float*>operands[IMAGE_BOXES] + 4 * (unit // job.class_count * job.count + index), box)
            if keep_unless_overlapped(&kept, box, 0, most_overlap):
                chosen[kept.count - 1] = index
    return 0


cdef int reshape_classes(void* parameters, char** _, Blocking* blocking) noexcept nogil:
    """Scratch holds eight bytes for each box, and the kept ones."""
    cdef ClassSuppression* job = <ClassSuppression*>parameters
    cdef Py_ssize_t units = job.images * job.class_count
    return cut(blocking, units, 2.0 * units * job.count, 8 * job.count + kept_bytes(job.most))


KERNELS = {
    "ClassSuppression": kernel(reshape_classes, run_classes, sizeof(ClassSuppression)),
    "Detection": kernel(reshape_detection, run_detection, sizeof(Detection)),
    "Suppression": kernel(reshape_suppression, run_suppression, sizeof(Suppression)),
}
