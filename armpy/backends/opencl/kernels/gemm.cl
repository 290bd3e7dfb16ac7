// A GEMM whose operands come straight from global memory, through the caches.
//
// A work-item holds ROWS pixels by eight channels in registers. Neighbours along axis 0 read neighbouring weights,
// write neighbouring results and share their source.
//
// A small output would leave too few work-items. With SPLIT, those along axis 2 of a group are lanes that share out the
// depth, and add up their sums at one barrier. SPLIT is the most work-items that a group may then have.

#include "gemm_common.cl"

kernel void gemm(GEMM_ARGUMENTS) {
    OPEN(target); OPEN(residual); OPEN(source); OPEN(weights);
    const int4 slice = slices[get_group_id(2)];
    const int blocks = (w.channels + 7) / 8, block = get_global_id(0), first = get_global_id(1) * ROWS;
    const int lane = SPLIT ? get_local_id(2) : 0, lanes = SPLIT ? get_local_size(2) : 1;
    const int taps = block < blocks && first < w.pixels ? w.size_y * w.size_x : 0;

    Corner corners[ROWS];
    Sums sums[2 * ROWS];
    UNROLLED(r, ROWS) {
        corners[r] = corner_of(first + r, slice.x, w, p);
        sums[2 * r] = sums[2 * r + 1] = 0;
    }

    Tap tap = {0, 0, lane};
    for (int number = 0; number < taps; number++) {
        bool inside[ROWS];
        UNROLLED(r, ROWS) inside[r] = is_inside(corners[r], tap, w);
        for (; tap.vec4 < p.depth_vec4s; tap.vec4 += lanes) {
            const int weight = slice.y + 8 * (number * p.depth_vec4s + tap.vec4) * blocks + 2 * block;
            Sums x[ROWS];
            UNROLLED(r, ROWS) x[r] = source_vec4(source, corners[r].at + offset_of(tap, w, p), inside[r]);
            UNROLLED(k, 4) {
                const Sums low = widen_weights(load_weights(weights, weight + 2 * k * blocks, true));
                const Sums high = widen_weights(load_weights(weights, weight + 2 * k * blocks + 1, true));
                UNROLLED(r, ROWS) {
                    sums[2 * r] = MULTIPLY_ADD(x[r].xxxx, low, sums[2 * r]);
                    sums[2 * r + 1] = MULTIPLY_ADD(x[r].xxxx, high, sums[2 * r + 1]);
                    x[r] = x[r].yzwx;
                }
            }
        }
        tap.vec4 -= p.depth_vec4s;
        if (++tap.x == w.size_x) tap.x = 0, tap.y++;
    }

#if SPLIT
    local Sums shares[2 * ROWS][SPLIT];
    const int own = get_local_id(1) * get_local_size(0) + get_local_id(0);
    const int items = get_local_size(1) * get_local_size(0);
    UNROLLED(i, 2 * ROWS) shares[i][lane * items + own] = sums[i];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int i = lane; i < 2 * ROWS; i += lanes) {
        const int pixel = first + i / 2, vec4 = 2 * block + i % 2;
        Sums total = 0;
        for (int other = 0; other < lanes; other++) total += shares[i][other * items + own];
        FINISH_VEC4(total, pixel, vec4);
    }
#else
    ROLLED(i, 2 * ROWS) {
        const int pixel = first + i / 2, vec4 = 2 * block + i % 2;
        FINISH_VEC4(sums[0], pixel, vec4);
        SHIFT(sums, 2 * ROWS, 1);
    }
#endif
}
