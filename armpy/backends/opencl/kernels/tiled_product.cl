// A product whose operands pass through local memory, so that a work-group reads and widens each only once.
//
// A group is WIDTH by HEIGHT by LANES work-items, and each holds ROWS pixels by QUADS quads of channels in registers.
// These are interleaved with its neighbours', which keeps local reads free of bank conflicts and stores coalesced. The
// depth goes by in stages of DEPTH quads, and the next stage's loads are under way while this one is multiplied. Lanes
// share out each stage, and add up their sums at the end.

#include "gemm.cl"

#define ITEMS (WIDTH * HEIGHT * LANES)
#define TILE_PIXELS (HEIGHT * ROWS)
#define TILE_QUADS (WIDTH * QUADS)
#define SOURCE_LOADS (TILE_PIXELS * DEPTH / ITEMS)
#define WEIGHT_LOADS (4 * DEPTH * TILE_QUADS / ITEMS)
#define PITCH (DEPTH + 1)
#define STAGE (TILE_PIXELS * PITCH + 4 * DEPTH * TILE_QUADS)
#define ROUND (LANES < ROWS * QUADS ? LANES : ROWS * QUADS)  // how many of an item's sums the lanes add up at once

kernel __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void tiled_product(PRODUCT) {
    OPEN(target); OPEN(residual); OPEN(source); OPEN(weights);
    local Sums memory[STAGE > ROUND * ITEMS ? STAGE : ROUND * ITEMS];
    local Sums *const pixels = memory, *const filters = memory + TILE_PIXELS * PITCH;
    const int4 slice = slices[get_group_id(2)];
    const uint item = get_local_id(0), x = item % WIDTH, y = item / WIDTH % HEIGHT, lane = item / (WIDTH * HEIGHT);
    const int quads = (w.channels + 7) / 8 * 2, across = (quads + TILE_QUADS - 1) / TILE_QUADS;
    const int first_pixel = (uint)get_group_id(0) / across * TILE_PIXELS;
    const int first_quad = (uint)get_group_id(0) % across * TILE_QUADS;
    const int depth = w.size_y * w.size_x * p.depth_quads;

    // What this item loads in each stage: one quad of the depth for some pixels, and one of channels for some rows.
    const int own_depth = item % DEPTH, own_pixel = item / DEPTH, own_row = item / TILE_QUADS;
    const int own_weight = slice.y + min(first_quad + (int)(item % TILE_QUADS), quads - 1);
    Corner corners[SOURCE_LOADS];
    UNROLLED(i, SOURCE_LOADS) corners[i] = corner_of(first_pixel + own_pixel + i * (ITEMS / DEPTH), slice.x, w, p);
    Tap tap = {0, 0, 0};

    Sums sums[ROWS * QUADS];
    UNROLLED(i, ROWS * QUADS) sums[i] = 0;
    for (int next = 0;; next += DEPTH) {
        tap = advanced(tap, next ? DEPTH : own_depth, w, p);
        bool inside[SOURCE_LOADS];
        SourceQuad next_pixels[SOURCE_LOADS];
        WeightQuad next_filters[WEIGHT_LOADS];
        UNROLLED(i, SOURCE_LOADS) {
            inside[i] = next + own_depth < depth && is_inside(corners[i], tap, w);
            next_pixels[i] = load_source(source, corners[i].at + offset_of(tap, w, p), inside[i]);
        }
        UNROLLED(i, WEIGHT_LOADS) {
            const int row = 4 * next + own_row + i * (ITEMS / TILE_QUADS);
            next_filters[i] = load_weights(weights, own_weight + row * quads, row < 4 * depth);
        }

        if (next) UNROLLED(step, DEPTH / LANES) {
            const int quad = step * LANES + lane;
            Sums values[ROWS];
            UNROLLED(r, ROWS) values[r] = pixels[(r * HEIGHT + y) * PITCH + quad];
            UNROLLED(k, 4) {
                UNROLLED(q, QUADS) {
                    const Sums filter = filters[(4 * quad + k) * TILE_QUADS + q * WIDTH + x];
                    UNROLLED(r, ROWS) sums[r * QUADS + q] = MULTIPLY_ADD(values[r].xxxx, filter, sums[r * QUADS + q]);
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

    ROLLED(round, ROWS * QUADS / ROUND) {
        Sums total = sums[0];
#if LANES > 1
        UNROLLED(i, ROUND) memory[i * ITEMS + item] = sums[i];
        barrier(CLK_LOCAL_MEM_FENCE);
        total = 0;
        if (lane < ROUND) UNROLLED(other, LANES) total += memory[lane * ITEMS + (other * HEIGHT + y) * WIDTH + x];
        barrier(CLK_LOCAL_MEM_FENCE);
#endif
        const uint i = round * ROUND + lane;
        const int pixel = first_pixel + i / QUADS * HEIGHT + y, quad = first_quad + i % QUADS * WIDTH + x;
        if (lane < ROUND) FINISH_QUAD(total, pixel, quad);
        SHIFT(sums, ROWS * QUADS, ROUND);
    }
}
