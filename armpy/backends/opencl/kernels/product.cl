// Convolutions and matrix products, as one implicit matrix product: pixels by (taps x depth) by channels.
//
// A work-item holds ROWS pixels by eight channels in registers: 128 multiply-adds for twelve vector loads. Neighbours
// along axis 0 read neighbouring weights, write neighbouring results and share their source. Nothing goes through
// local memory, which on Mali is only the cache again.
//
// The weights are [tap][depth][channels], with the depth padded to four and the channels to eight. Axis 2 counts
// slices, which are groups or matrices: each has an offset in the source, the weights, the target and the terms.
//
// A single pixel (ROWS is 1) would leave too few work-items, so those along axis 1 then share out its depth.

#include "sums.cl"

kernel void product(EPILOGUE, TENSOR(source), TENSOR(weights), global const int4 *slices, Window w, Pitches p) {
    OPEN(target); OPEN(residual); OPEN(source); OPEN(weights);
    const int4 slice = slices[get_global_id(2)];
    const int blocks = (w.channels + 7) / 8, block = get_global_id(0);
#if ROWS == 1
    const int first = 0, lane = get_local_id(1), lanes = get_local_size(1);
    const int taps = block < blocks ? w.size_y * w.size_x : 0;
#else
    const int first = get_global_id(1) * ROWS, lane = 0, lanes = 1, taps = w.size_y * w.size_x;
    if (block >= blocks || first >= w.pixels) return;
#endif

    int image[ROWS], top[ROWS], left[ROWS];
    Sums sums[2 * ROWS];
    UNROLLED(r, ROWS) {
        const int pixel = min(first + r, w.pixels - 1), row = pixel / w.columns;
        image[r] = row / w.rows;
        top[r] = (row - image[r] * w.rows) * w.stride_y - w.top;
        left[r] = (pixel - row * w.columns) * w.stride_x - w.left;
        sums[2 * r] = sums[2 * r + 1] = 0;
    }

    for (int tap = 0, tap_y = 0, tap_x = 0; tap < taps; tap++) {
        int at[ROWS];
        UNROLLED(r, ROWS) {
            const uint y = top[r] + tap_y * w.dilation_y, x = left[r] + tap_x * w.dilation_x;
            const bool inside = y < (uint)w.height && x < (uint)w.width;
            at[r] = inside ? slice.x + ((image[r] * w.height + y) * w.width + x) * p.source_quads : -1;
        }
        for (int quad = lane; quad < p.depth_quads; quad += lanes) {
            const int weight = slice.y + 8 * (tap * p.depth_quads + quad) * blocks + 2 * block;
            Sums x[ROWS];
            UNROLLED(r, ROWS) x[r] = at[r] < 0 ? (Sums)0 : source_quad(source, at[r] + quad);
            UNROLLED(k, 4) {
                const Sums low = weight_quad(weights, weight + 2 * k * blocks);
                const Sums high = weight_quad(weights, weight + 2 * k * blocks + 1);
                UNROLLED(r, ROWS) {
                    sums[2 * r] = MULTIPLY_ADD(x[r].xxxx, low, sums[2 * r]);
                    sums[2 * r + 1] = MULTIPLY_ADD(x[r].xxxx, high, sums[2 * r + 1]);
                    x[r] = x[r].yzwx;
                }
            }
        }
        if (++tap_x == w.size_x) tap_x = 0, tap_y++;
    }

#if ROWS == 1
    local Sums shares[2][LARGEST_GROUP];
    const int own = lane * get_local_size(0) + get_local_id(0);
    UNROLLED(k, 2) shares[k][own] = sums[k];
    barrier(CLK_LOCAL_MEM_FENCE);
    if (lane) return;
    for (int other = 1; other < lanes; other++) UNROLLED(k, 2) sums[k] += shares[k][own + other * get_local_size(0)];
#endif

    DRAIN(sums, 2 * ROWS, i, {
        const int pixel = first + i / 2;
        const int quad = 2 * block + i % 2;
        if (pixel < w.pixels && 4 * quad < w.channels) {
            const int row = pixel / w.columns;
            const int start = row / w.rows * p.image + row % w.rows * p.row + (pixel - row * w.columns) * p.pixel;
            FINISH(sums[0], slice.w + quad, slice.z + start + 4 * quad, min(w.channels - 4 * quad, 4));
        }
    })
}
