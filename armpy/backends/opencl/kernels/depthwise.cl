// Depthwise convolution. A work-item holds four channels of COLUMNS neighbouring pixels of a row, which share each
// load of the weights. Neighbouring work-items take neighbouring channels, so every access is coalesced.
//
// The source has a channel for each output channel, padded to four. So have the weights, which are [tap][channels].

#include "sums.cl"

#define TAPS (COLUMNS < 4 ? 3 : 1)  // taken together, so that a few loads are always under way

kernel void depthwise(EPILOGUE, TENSOR(source), TENSOR(weights), Window w) {
    OPEN(target); OPEN(residual); OPEN(source); OPEN(weights);
    const int vec4s = (w.channels + 3) / 4, tiles = (w.columns + COLUMNS - 1) / COLUMNS;
    const int item = get_global_id(0), tile = item / vec4s, vec4 = item - tile * vec4s;
    const int row = tile / tiles, column = COLUMNS * (tile - row * tiles), image = row / w.rows;
    if (row * w.columns >= w.pixels) return;
    const int top = (row - image * w.rows) * w.stride_y - w.top, left = column * w.stride_x - w.left;

    Sums sums[COLUMNS];
    UNROLLED(r, COLUMNS) sums[r] = 0;
    for (int tap_y = 0; tap_y < w.size_y; tap_y++) {
        const uint y = top + tap_y * w.dilation_y;
        if (y >= (uint)w.height) continue;
        const int line = (image * w.height + y) * w.width;
        for (int first = 0; first < w.size_x; first += TAPS) UNROLLED(k, TAPS) {
            const int tap_x = first + k;
            const bool used = tap_x < w.size_x;
            const Sums weight = widen_weights(load_weights(weights, (tap_y * w.size_x + tap_x) * vec4s + vec4, used));
            UNROLLED(r, COLUMNS) {
                const uint x = left + r * w.stride_x + tap_x * w.dilation_x;
                const Sums value = source_vec4(source, (line + x) * vec4s + vec4, used && x < (uint)w.width);
                sums[r] = MULTIPLY_ADD(value, weight, sums[r]);
            }
        }
    }

    ROLLED(r, COLUMNS) {
        const int at = (row * w.columns + column + r) * w.channels + 4 * vec4;
        if (column + r < w.columns) FINISH(sums[0], vec4, at, min(w.channels - 4 * vec4, 4));
        SHIFT(sums, COLUMNS, 1);
    }
}
