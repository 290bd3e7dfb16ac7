// A GEMM whose operands pass through local memory, so that a work-group reads and widens each only once.
//
// A group is WIDTH by HEIGHT by LANES work-items, and each holds ROWS pixels by VEC4S vec4s of channels in registers.
// These are interleaved with its neighbours', which keeps local reads free of bank conflicts and stores coalesced. The
// depth goes by in stages of DEPTH vec4s, and the next stage's loads are under way while this one is multiplied. Lanes
// share out each stage, and add up their sums at the end.

#include "gemm_common.cl"

#define ITEMS (WIDTH * HEIGHT * LANES)
#define TILE_PIXELS (HEIGHT * ROWS)
#define TILE_VEC4S (WIDTH * VEC4S)
#define SOURCE_LOADS (TILE_PIXELS * DEPTH / ITEMS)
#define WEIGHT_LOADS (4 * DEPTH * TILE_VEC4S / ITEMS)
#define PITCH (DEPTH + 1)
#define STAGE (TILE_PIXELS * PITCH + 4 * DEPTH * TILE_VEC4S)
#define ROUND (LANES < ROWS * VEC4S ? LANES : ROWS * VEC4S)  // how many of an item's sums the lanes add up at once

kernel __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void tiled_gemm(GEMM_ARGUMENTS) {
    OPEN(target); OPEN(residual); OPEN(source); OPEN(weights);
    local Sums memory[STAGE > ROUND * ITEMS ? STAGE : ROUND * ITEMS];
    local Sums *const pixels = memory, *const filters = memory + TILE_PIXELS * PITCH;
    const int4 slice = slices[get_group_id(2)];
    const uint item = get_local_id(0), x = item % WIDTH, y = item / WIDTH % HEIGHT, lane = item / (WIDTH * HEIGHT);
    const int vec4s = (w.channels + 7) / 8 * 2, across = (vec4s + TILE_VEC4S - 1) / TILE_VEC4S;
    const int first_pixel = (uint)get_group_id(0) / across * TILE_PIXELS;
    const int first_vec4 = (uint)get_group_id(0) % across * TILE_VEC4S;
    const int depth = w.size_y * w.size_x * p.depth_vec4s;

    // What this item loads in each stage: one vec4 of the depth for some pixels, and one of channels for some rows.
    const int own_depth = item % DEPTH, own_pixel = item / DEPTH, own_row = item / TILE_VEC4S;
    const int own_weight = slice.y + min(first_vec4 + (int)(item % TILE_VEC4S), vec4s - 1);
    Corner corners[SOURCE_LOADS];
    UNROLLED(i, SOURCE_LOADS) corners[i] = corner_of(first_pixel + own_pixel + i * (ITEMS / DEPTH), slice.x, w, p);
    Tap tap = {0, 0, 0};

    Sums sums[ROWS * VEC4S];
    UNROLLED(i, ROWS * VEC4S) sums[i] = 0;
    for (int next = 0;; next += DEPTH) {
        tap = advanced(tap, next ? DEPTH : own_depth, w, p);
        bool inside[SOURCE_LOADS];
        SourceVec4 next_pixels[SOURCE_LOADS];
        WeightVec4 next_filters[WEIGHT_LOADS];
        UNROLLED(i, SOURCE_LOADS) {
            inside[i] = next + own_depth < depth && is_inside(corners[i], tap, w);
            next_pixels[i] = load_source(source, corners[i].at + offset_of(tap, w, p), inside[i]);
        }
        UNROLLED(i, WEIGHT_LOADS) {
            const int row = 4 * next + own_row + i * (ITEMS / TILE_VEC4S);
            next_filters[i] = load_weights(weights, own_weight + row * vec4s, row < 4 * depth);
        }

        if (next) UNROLLED(step, DEPTH / LANES) {
            const int vec4 = step * LANES + lane;
            Sums values[ROWS];
            UNROLLED(r, ROWS) values[r] = pixels[(r * HEIGHT + y) * PITCH + vec4];
            UNROLLED(k, 4) {
                UNROLLED(q, VEC4S) {
                    const Sums filter = filters[(4 * vec4 + k) * TILE_VEC4S + q * WIDTH + x];
                    UNROLLED(r, ROWS) sums[r * VEC4S + q] = MULTIPLY_ADD(values[r].xxxx, filter, sums[r * VEC4S + q]);
                }
                UNROLLED(r, ROWS) values[r] = values[r].yzwx;
            }
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        if (next >= depth) break;
        UNROLLED(i, SOURCE_LOADS) {
            pixels[(own_pixel + i * (ITEMS / DEPTH)) * PITCH + own_depth] =
                widen_source(source, next_pixels[i], inside[i]);
        }
        UNROLLED(i, WEIGHT_LOADS) filters[item + i * ITEMS] = widen_weights(next_filters[i]);
        barrier(CLK_LOCAL_MEM_FENCE);
    }

    ROLLED(round, ROWS * VEC4S / ROUND) {
        Sums total = sums[0];
#if LANES > 1
        UNROLLED(i, ROUND) memory[i * ITEMS + item] = sums[i];
        barrier(CLK_LOCAL_MEM_FENCE);
        total = 0;
        if (lane < ROUND) UNROLLED(other, LANES) total += memory[lane * ITEMS + (other * HEIGHT + y) * WIDTH + x];
        barrier(CLK_LOCAL_MEM_FENCE);
#endif
        const uint i = round * ROUND + lane;
        const int pixel = first_pixel + i / VEC4S * HEIGHT + y, vec4 = first_vec4 + i % VEC4S * WIDTH + x;
        if (lane < ROUND) FINISH_VEC4(total, pixel, vec4);
        SHIFT(sums, ROWS * VEC4S, ROUND);
    }
}
