/* With HAS_BY_LANE: multiplies that take one lane of `inputs` for every lane of `weights`, and add to `sums`.
 *
 * They are assembly so that they stay in the order written, each in the register of its sums. */
#pragma once

#include "dot.h"

#if SIMD_NEON
#define HAS_BY_LANE 1
#define BY_LANE(instruction) __asm__ volatile(instruction : "+w"(sums) : "w"(weights), "w"(inputs))
#define BY_ANY_LANE(instruction) \
    if (lane == 0) BY_LANE(instruction "[0]"); \
    else if (lane == 1) BY_LANE(instruction "[1]"); \
    else if (lane == 2) BY_LANE(instruction "[2]"); \
    else BY_LANE(instruction "[3]")

SIMD_INLINE vi32 load_first_lane(const void *p) { return (vi32)neon_first_bytes(p, LANES); }
SIMD_INLINE vi32 load_two_lanes(const void *p) { return (vi32)vcombine_s8(vld1_s8(p), vdup_n_s8(0)); }
SIMD_INLINE vi32 halves_apart(vi32 words) { return (vi32)neon_halves_apart(words); }

/* The bits are floats. */
SIMD_INLINE vi32 multiply_add_by_lane(vi32 sums, vi32 inputs, int lane, vi32 weights) {
    BY_ANY_LANE("fmla %0.4s, %1.4s, %2.s");
    return sums;
}

/* One 16-bit half of the first lane, by the same halves of weights that have been through `halves_apart`. */
SIMD_INLINE vi32 multiply_add_i16_by_half(vi32 sums, vi32 inputs, int half, vi32 weights) {
    if (half) __asm__ volatile("smlal2 %0.4s, %1.8h, %2.h[1]" : "+w"(sums) : "w"(weights), "x"(inputs));
    else __asm__ volatile("smlal %0.4s, %1.4h, %2.h[0]" : "+w"(sums) : "w"(weights), "x"(inputs));
    return sums;
}
#else
#define HAS_BY_LANE 0
SIMD_INLINE vi32 load_first_lane(const void *p) { return no_such_instruction(); }
SIMD_INLINE vi32 load_two_lanes(const void *p) { return no_such_instruction(); }
SIMD_INLINE vi32 halves_apart(vi32 words) { return no_such_instruction(); }
SIMD_INLINE vi32 multiply_add_by_lane(vi32 sums, vi32 inputs, int lane, vi32 weights) { return no_such_instruction(); }
SIMD_INLINE vi32 multiply_add_i16_by_half(vi32 sums, vi32 inputs, int half, vi32 weights) { return no_such_instruction(); }
#endif

SIMD_INLINE vi32 dot_i8_by_lane(vi32 sums, vi32 inputs, int lane, vi32 weights) {
#if SIMD_NEON && EXACT_DOT_I8
    BY_ANY_LANE("sdot %0.4s, %1.16b, %2.4b");
    return sums;
#else
    return no_such_instruction();
#endif
}
