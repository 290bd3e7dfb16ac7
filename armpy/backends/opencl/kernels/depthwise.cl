// Depthwise convolution. A work-item holds four channels of four neighbouring pixels of a row, which share each load
// of the weights. Neighbouring work-items take neighbouring channels, so every access is coalesced.
//
// The source has a channel for each output channel, padded to four. So have the weights, which are [tap][channels].

#include "sums.cl"

kernel void depthwise(EPILOGUE, TENSOR(source), TENSOR(weights), Window w) {
    OPEN(target); OPEN(residual); OPEN(source); OPEN(weights);
    const int quads = (w.channels + 3) / 4, tiles = (w.columns + 3) / 4;
    const int item = get_global_id(0), tile = item / quads, quad = item - tile * quads;
    const int row = tile / tiles, column = 4 * (tile - row * tiles), image = row / w.rows;
    if (row * w.columns >= w.pixels) return;
    const int top = (row - image * w.rows) * w.stride_y - w.top, left = column * w.stride_x - w.left;

    Sums sums[4];
    UNROLLED(r, 4) sums[r] = 0;
    for (int tap_y = 0; tap_y < w.size_y; tap_y++) {
        const uint y = top + tap_y * w.dilation_y;
        if (y >= (uint)w.height) continue;
        const int line = (image * w.height + y) * w.width;
        for (int tap_x = 0; tap_x < w.size_x; tap_x++) {
            const Sums weight = weight_quad(weights, (tap_y * w.size_x + tap_x) * quads + quad);
            UNROLLED(r, 4) {
                const uint x = left + r * w.stride_x + tap_x * w.dilation_x;
                if (x >= (uint)w.width) continue;
                sums[r] = MULTIPLY_ADD(source_quad(source, (line + x) * quads + quad), weight, sums[r]);
            }
        }
    }

    DRAIN(sums, 4, r, {
        const int at = (row * w.columns + column + r) * w.channels + 4 * quad;
        if (column + r < w.columns) FINISH(sums[0], quad, at, min(w.channels - 4 * quad, 4));
    })
}
