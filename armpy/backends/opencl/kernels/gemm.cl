// What the two product kernels share. Both run a convolution or a matrix product as one implicit GEMM: pixels by
// (taps x depth) by channels.
//
// The weights are [tap][depth][channels], with the depth padded to four and the channels to eight. The work-groups
// along axis 2 are slices, which are groups or matrices: each has an offset in the source, the weights, the target and
// the terms.

#include "sums.cl"

#define PRODUCT EPILOGUE, TENSOR(source), TENSOR(weights), global const int4 *slices, Window w, Pitches p

// The corner of a pixel's window, and where that would be in the source. It may lie in the padding.
typedef struct {
    uint top, left, at;
} Corner;

Corner corner_of(int pixel, int start, Window w, Pitches p) {
    const uint own = min(pixel, w.pixels - 1), row = own / w.columns, image = row / w.rows;
    const uint top = (row - image * w.rows) * w.stride_y - w.top, left = (own - row * w.columns) * w.stride_x - w.left;
    const Corner corner = {top, left, start + ((image * w.height + top) * w.width + left) * p.source_quads};
    return corner;
}

// A place along the depth: a tap, and a quad of its channels.
typedef struct {
    int y, x, quad;
} Tap;

Tap advanced(Tap tap, int quads, Window w, Pitches p) {
    for (tap.quad += quads; tap.quad >= p.depth_quads; tap.quad -= p.depth_quads) {
        if (++tap.x == w.size_x) tap.x = 0, tap.y++;
    }
    return tap;
}

bool is_inside(Corner corner, Tap tap, Window w) {
    return corner.top + tap.y * w.dilation_y < (uint)w.height && corner.left + tap.x * w.dilation_x < (uint)w.width;
}

uint offset_of(Tap tap, Window w, Pitches p) {
    return ((uint)tap.y * w.dilation_y * w.width + tap.x * w.dilation_x) * p.source_quads + tap.quad;
}

// Only a transposed convolution's results have a pitch for rows.
int target_start(uint pixel, Window w, Pitches p) {
    if (!p.row) return pixel * p.pixel;
    const uint row = pixel / w.columns, image = row / w.rows;
    return image * p.image + (row - image * w.rows) * p.row + (pixel - row * w.columns) * p.pixel;
}

#define FINISH_QUAD(sums, pixel, quad)                                                                           \
    if (pixel < w.pixels && 4 * quad < w.channels)                                                               \
        FINISH(sums, slice.w + quad, slice.z + target_start(pixel, w, p) + 4 * quad, min(w.channels - 4 * quad, 4))
