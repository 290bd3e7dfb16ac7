// What the two GEMM kernels share. Both run a convolution or a matrix multiplication as one implicit GEMM: pixels by
// (taps x depth) by channels.
//
// The weights are [tap][depth][channels], with the depth padded to four and the channels to eight. The work-groups
// along axis 2 are slices, which are groups or matrices: each has an offset in the source, the weights, the target and
// the terms.

#include "sums.cl"

#define GEMM_ARGUMENTS EPILOGUE, TENSOR(source), TENSOR(weights), global const int4 *slices, Window w, Pitches p

// The corner of a pixel's window, and where that would be in the source. It may lie in the padding.
typedef struct {
    uint top, left, at;
} Corner;

Corner corner_of(int pixel, int start, Window w, Pitches p) {
    const uint own = min(pixel, w.pixels - 1), row = own / w.columns, image = row / w.rows;
    const uint top = (row - image * w.rows) * w.stride_y - w.top, left = (own - row * w.columns) * w.stride_x - w.left;
    const Corner corner = {top, left, start + ((image * w.height + top) * w.width + left) * p.source_vec4s};
    return corner;
}

// A place along the depth: a tap, and a vec4 of its channels.
typedef struct {
    int y, x, vec4;
} Tap;

Tap advanced(Tap tap, int vec4s, Window w, Pitches p) {
    for (tap.vec4 += vec4s; tap.vec4 >= p.depth_vec4s; tap.vec4 -= p.depth_vec4s) {
        if (++tap.x == w.size_x) tap.x = 0, tap.y++;
    }
    return tap;
}

bool is_inside(Corner corner, Tap tap, Window w) {
    return corner.top + tap.y * w.dilation_y < (uint)w.height && corner.left + tap.x * w.dilation_x < (uint)w.width;
}

uint offset_of(Tap tap, Window w, Pitches p) {
    return ((uint)tap.y * w.dilation_y * w.width + tap.x * w.dilation_x) * p.source_vec4s + tap.vec4;
}

// Only a transposed convolution's results have a pitch for rows.
int target_start(uint pixel, Window w, Pitches p) {
    if (!p.row) return pixel * p.pixel;
    const uint row = pixel / w.columns, image = row / w.rows;
    return image * p.image + (row - image * w.rows) * p.row + (pixel - row * w.columns) * p.pixel;
}

#define FINISH_VEC4(sums, pixel, vec4)                                                                           \
    if (pixel < w.pixels && 4 * vec4 < w.channels)                                                               \
        FINISH(sums, slice.w + vec4, slice.z + target_start(pixel, w, p) + 4 * vec4, min(w.channels - 4 * vec4, 4))
