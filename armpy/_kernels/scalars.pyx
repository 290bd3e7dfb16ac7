"""Kernels that need no vectors of their own: they are cheap or rare."""

from cpython.object cimport PyObject
from libc.math cimport frexp, log, pow, round, sqrt
from libc.stdint cimport INT32_MAX, INT32_MIN, int16_t, int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from armpy._kernels.hashing cimport Entry, HashTable, find_keys
from armpy._kernels.strings cimport is_string, same_text

include "kernel.pxi"
include "scalars.signatures.pxi"
include "indices.pxi"
include "walk.pxi"
include "fingerprint.pxi"

cdef enum:
    SEARCHES = 8  # that go on side by side


cdef int run_update(const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* _) noexcept nogil:
    cdef const Update* job = <const Update*>parameters
    cdef char* places[2]
    cdef Py_ssize_t axis, row
    cdef int64_t start
    cdef Patch patch
    places[0], places[1] = operands[TARGET], operands[SOURCE]
    for axis in range(job.rank):
        start = index_at(operands[START], job.index_bytes, axis)
        places[0] += min(max(start, 0), job.latest[axis]) * job.strides[axis]
    while begin < end:
        patch = patch_at(&job.walk, places, 2, begin, end)
        for row in range(patch.rows):
            memcpy(patch.places[0] + row * patch.pitches[0], patch.places[1] + row * patch.pitches[1], patch.columns)
        begin += patch.rows * patch.columns
    return 0


cdef int reshape_update(void* parameters, char** _, Blocking* blocking) noexcept nogil:
    cdef Update* job = <Update*>parameters
    return cut(blocking, walk_length(&job.walk), walk_length(&job.walk) / 16.0, 0)


cdef int run_product(const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* _) noexcept nogil:
    cdef StepwiseProduct job = (<const StepwiseProduct*>parameters)[0]
    cdef const int16_t* factors
    cdef Py_ssize_t row, index
    cdef int64_t product, half = <int64_t>1 << (job.shift - 1)
    for row in range(begin, end):
        factors = <const int16_t*>operands[SOURCE] + row * job.count
        product = factors[0] - job.source_zero
        for index in range(1, job.count + 1):
            product *= factors[index] - job.source_zero if index < job.count else 1
            product = min(max((product * job.multiplier + half) >> job.shift, INT32_MIN), INT32_MAX)
        (<int16_t*>operands[TARGET])[row] = min(max(product + job.target_zero, job.low), job.high)
    return 0


cdef int reshape_product(void* parameters, char** _, Blocking* blocking) noexcept nogil:
    """Each factor brings an equal share of the change of scale, as a multiplier of 15 bits."""
    cdef StepwiseProduct* job = <StepwiseProduct*>parameters
    cdef int exponent = 0
    cdef double fraction = frexp(job.source_scale / pow(job.target_scale, 1.0 / max(job.count, 1)), &exponent)
    cdef int64_t wide = <int64_t>round(fraction * 2147483648.0)
    if wide > INT32_MAX:
        wide, exponent = wide >> 1, exponent + 1
    job.multiplier = min((wide + (1 << 15)) >> 16, 0x7fff) if exponent >= -31 else 0
    job.shift = min(max(15 - exponent, 1), 46)
    return cut(blocking, job.rows, 8 * job.rows * job.count, 0)


cdef struct Bag:
    float divisor
    bint is_used


cdef int run_embedding(
    const void* parameters, char** operands, Py_ssize_t _, Py_ssize_t __, char* scratch
) noexcept nogil:
    cdef SparseEmbedding job = (<const SparseEmbedding*>parameters)[0]
    cdef Bag* bags = <Bag*>scratch
    cdef float* target = <float*>operands[TARGET]
    cdef const float* table = <const float*>operands[SOURCE]
    cdef Py_ssize_t pick, axis, bag, row, index
    cdef float weight
    memset(target, 0, 4 * job.bags * job.width)
    memset(bags, 0, job.bags * sizeof(Bag))
    for pick in range(job.picks):
        row, bag, weight = index_at(operands[IDS], job.index_bytes, pick), 0, (<float*>operands[WEIGHTS])[pick]
        if not 0 <= row < job.table_rows:
            return 1
        for axis in range(job.rank - 1):
            bag += index_at(operands[COORDINATES], job.index_bytes, pick * job.rank + axis) * job.bag_strides[axis]
        if 0 <= bag < job.bags:
            bags[bag] = Bag(bags[bag].divisor + (weight * weight if job.norm == 2 else weight), True)
            for index in range(job.width):
                target[bag * job.width + index] += table[row * job.width + index] * weight
    for bag in range(job.bags if job.norm else 0):
        weight = sqrt(bags[bag].divisor) if job.norm == 2 else bags[bag].divisor
        for index in range(job.width if bags[bag].is_used else 0):
            target[bag * job.width + index] /= weight
    return 0


cdef int reshape_embedding(void* parameters, char** _, Blocking* blocking) noexcept nogil:
    cdef SparseEmbedding* job = <SparseEmbedding*>parameters
    return cut(blocking, 1, (job.picks + job.bags) * (10.0 + job.width), job.bags * sizeof(Bag))


cdef int run_projection(
    const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* key
) noexcept nogil:
    cdef Projection job = (<const Projection*>parameters)[0]
    cdef const float* weights = <const float*>operands[ROW_WEIGHTS]
    cdef Py_ssize_t unit, bit, row
    cdef uint32_t signs
    cdef double total
    for unit in range(begin, end):
        signs = 0
        for bit in range(job.bits):
            memcpy(key, operands[SEEDS] + 4 * (unit * job.bits + bit), 4)
            total = 0
            for row in range(job.rows):
                memcpy(key + 4, operands[SOURCE] + row * job.row_bytes, job.row_bytes)
                total += <double><int64_t>fingerprint(key, 4 + job.row_bytes) * (weights[row] if weights else 1)
            signs = signs << 1 | (total > 0)
        (<uint32_t*>operands[TARGET])[unit] = signs + (unit << job.bits % 32 if job.is_numbered else 0)
    return 0


cdef int reshape_projection(void* parameters, char** _, Blocking* blocking) noexcept nogil:
    """Scratch holds a seed and a row."""
    cdef Projection* job = <Projection*>parameters
    return cut(blocking, job.count, job.count * job.bits * job.rows * (40.0 + job.row_bytes), 4 + job.row_bytes)


cdef int run_lookup(const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* _) noexcept nogil:
    """A search has no branch on its data, so several go on while each waits for its loads."""
    cdef KeyLookup job = (<const KeyLookup*>parameters)[0]
    cdef const int32_t* keys = <const int32_t*>operands[KEYS]
    cdef Py_ssize_t unit, lane, half, undecided
    cdef Py_ssize_t places[SEARCHES]
    cdef int32_t queries[SEARCHES]
    cdef const char* row
    while begin < end:
        for lane in range(SEARCHES):
            queries[lane], places[lane] = (<const int32_t*>operands[QUERIES])[min(begin + lane, end - 1)], 0
        undecided = job.key_count
        while undecided > 1:
            half = undecided >> 1
            for lane in range(SEARCHES):
                places[lane] += -<Py_ssize_t>(keys[places[lane] + half - 1] < queries[lane]) & half
            undecided -= half
        for lane in range(min(<Py_ssize_t>SEARCHES, end - begin)):
            unit = begin + lane
            operands[HITS][unit] = keys[places[lane]] == queries[lane]
            row = operands[SOURCE] + places[lane] * job.row_bytes if operands[HITS][unit] else operands[BLANK]
            if row:
                memcpy(operands[TARGET] + unit * job.row_bytes, row, job.row_bytes)
            else:
                memset(operands[TARGET] + unit * job.row_bytes, 0, job.row_bytes)
        begin += SEARCHES
    return 0


cdef int reshape_lookup(void* parameters, char** _, Blocking* blocking) noexcept nogil:
    cdef KeyLookup* job = <KeyLookup*>parameters
    return cut(blocking, job.count, job.count * (30 + job.row_bytes / 16.0), 0)


cdef int run_hashing(const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* _) noexcept nogil:
    cdef const HashLookup* job = <const HashLookup*>parameters
    cdef HashTable table = HashTable(<Entry*>operands[ENTRIES], job.bits, job.seed, operands[STRINGS] != NULL)
    cdef uint64_t* values = <uint64_t*>operands[TARGET] + begin
    find_keys(table, operands[SOURCE] + 8 * begin, end - begin, <const char*>&job.missing, values)
    return 0


cdef int reshape_hashing(void* parameters, char** _, Blocking* blocking) noexcept nogil:
    cdef HashLookup* job = <HashLookup*>parameters
    return cut(blocking, job.count, 25.0 * job.count, 0)


cdef int run_equality(
    const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* _
) noexcept nogil:
    cdef const StringEquality* job = <const StringEquality*>parameters
    cdef Py_ssize_t row, column, last = job.walk.rank - 1
    cdef Py_ssize_t stride = job.walk.strides[SOURCE][last], other_stride = job.walk.strides[OTHER][last]
    cdef bint is_negated = job.is_negated
    cdef Patch patch
    cdef PyObject* a
    cdef PyObject* b
    while begin < end:
        patch = patch_at(&job.walk, operands, 3, begin, end)
        for row in range(patch.rows):
            for column in range(patch.columns):
                a = (<PyObject**>(patch.places[SOURCE] + row * patch.pitches[SOURCE] + column * stride))[0]
                b = (<PyObject**>(patch.places[OTHER] + row * patch.pitches[OTHER] + column * other_stride))[0]
                if not (is_string(a) and is_string(b)):
                    return 1
                patch.places[TARGET][row * patch.pitches[TARGET] + column] = same_text(a, b) != is_negated
        begin += patch.rows * patch.columns
    return 0


cdef int reshape_equality(void* parameters, char** _, Blocking* blocking) noexcept nogil:
    cdef StringEquality* job = <StringEquality*>parameters
    return cut(blocking, walk_length(&job.walk), 6.0 * walk_length(&job.walk), 0)


cdef int run_cepstrum(
    const void* parameters, char** operands, Py_ssize_t begin, Py_ssize_t end, char* scratch
) noexcept nogil:
    cdef Cepstrum job = (<const Cepstrum*>parameters)[0]
    cdef const double* positions = <const double*>operands[POSITIONS]
    cdef const double* cosines = <const double*>operands[COSINES]
    cdef double* sums = <double*>scratch
    cdef double* energies = sums + job.coefficients + 1
    cdef const float* spectrum
    cdef Py_ssize_t frame, index, peak
    cdef double x
    for frame in range(begin, end):
        spectrum = <const float*>operands[SOURCE] + frame * job.bins + job.first_bin
        memset(scratch, 0, 8 * (job.coefficients + job.filters + 3))
        for index in range(job.used_bins):
            x, peak = sqrt(spectrum[index]), <Py_ssize_t>(positions[index] + 1) - 1
            energies[peak] += x * (peak + 1 - positions[index])
            energies[peak + 1] += x * (positions[index] - peak)
        for peak in range(job.filters):
            x = log(1e-12 if energies[peak] < 1e-12 else energies[peak])
            for index in range(job.coefficients):
                sums[index] += x * cosines[peak * job.coefficients + index]
        for index in range(job.coefficients):
            (<float*>operands[TARGET])[frame * job.coefficients + index] = sums[index]
    return 0


cdef int reshape_cepstrum(void* parameters, char** _, Blocking* blocking) noexcept nogil:
    """Scratch holds a frame's sums, and its energies with one more before them and two after."""
    cdef Cepstrum* job = <Cepstrum*>parameters
    cdef double work = 15.0 * job.used_bins + job.filters * (20.0 + job.coefficients)
    return cut(blocking, job.frames, job.frames * work, 8 * (job.coefficients + job.filters + 3))


KERNELS = {
    "Update": kernel(reshape_update, run_update, sizeof(Update)),
    "StepwiseProduct": kernel(reshape_product, run_product, sizeof(StepwiseProduct)),
    "SparseEmbedding": kernel(reshape_embedding, run_embedding, sizeof(SparseEmbedding)),
    "Projection": kernel(reshape_projection, run_projection, sizeof(Projection)),
    "KeyLookup": kernel(reshape_lookup, run_lookup, sizeof(KeyLookup)),
    "HashLookup": kernel(reshape_hashing, run_hashing, sizeof(HashLookup)),
    "StringEquality": kernel(reshape_equality, run_equality, sizeof(StringEquality)),
    "Cepstrum": kernel(reshape_cepstrum, run_cepstrum, sizeof(Cepstrum)),
}
