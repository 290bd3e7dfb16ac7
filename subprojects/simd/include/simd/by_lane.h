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

/* Loads from `p` to `pair`, through two adjacent registers. GCC copies each vector out of an intrinsic's pair, so
 * these are named: each `slot`, from 0 to 3, has its own. */
#define LOAD_REGISTERS(instruction, shape, bytes, a, b) do { \
    register vi32 first __asm__(a), second __asm__(b); \
    __asm__ volatile(instruction " {" a shape ", " b shape "}, %2" \
                     : "=w"(first), "=w"(second) : "Q"(*(const char (*)[bytes])p)); \
    pair[0] = first, pair[1] = second; \
} while (0)
#define LOAD_PAIR(...) \
    if (slot == 0) LOAD_REGISTERS(__VA_ARGS__, "v30", "v31"); \
    else if (slot == 1) LOAD_REGISTERS(__VA_ARGS__, "v28", "v29"); \
    else if (slot == 2) LOAD_REGISTERS(__VA_ARGS__, "v26", "v27"); \
    else LOAD_REGISTERS(__VA_ARGS__, "v24", "v25")

/* The other lanes are undefined. */
SIMD_INLINE vi32 load_first_lane(const void *p) {
    vi32 word = (vi32)neon_first_bytes(p, LANES);
#if defined(__clang__) /* which would spend two moves on making them zeros */
    word = __builtin_shufflevector(word, word, 0, -1, -1, -1);
#endif
    return word;
}

SIMD_INLINE vi32 load_two_lanes(const void *p) { return (vi32)vcombine_s8(vld1_s8(p), vdup_n_s8(0)); }
SIMD_INLINE vi32 halves_apart(vi32 words) { return (vi32)neon_halves_apart(words); }

/* The bits are floats. */
SIMD_INLINE vi32 multiply_add_by_lane(vi32 sums, vi32 inputs, int lane, vi32 weights) {
    BY_ANY_LANE("fmla %0.4s, %1.4s, %2.s");
    return sums;
}

/* `load_first_lane` for 16-bit multiplies, whose lanes must be in v0 to v15. Each of eight rows has a named register,
 * or GCC gives those to the sums, and copies the inputs before each use. */
SIMD_INLINE vi32 load_i16_word(const void *p, int row) {
#define LOAD_ROW(number) if (row == number) { \
    register vi32 word __asm__("v" #number); \
    __asm__ volatile("ldr %s0, %1" : "=w"(word) : "m"(*(const int32_t *)p)); \
    return word; \
}
    LOAD_ROW(0) LOAD_ROW(1) LOAD_ROW(2) LOAD_ROW(3) LOAD_ROW(4) LOAD_ROW(5) LOAD_ROW(6) LOAD_ROW(7)
    return no_such_instruction();
}

/* Two vectors of words, as their eight first halves and their eight second halves. */
SIMD_INLINE void load_halves_apart(const void *p, int slot, vi32 *pair) { LOAD_PAIR("ld2", ".8h", 32); }

/* One 16-bit half of the first lane, by the lower or the upper four 16-bit weights. */
SIMD_INLINE vi32 multiply_add_i16_by_half(vi32 sums, vi32 inputs, int half, vi32 weights, int upper) {
#define BY_HALF(instruction) \
    if (half) __asm__ volatile(instruction ", %2.h[1]" : "+w"(sums) : "w"(weights), "x"(inputs)); \
    else __asm__ volatile(instruction ", %2.h[0]" : "+w"(sums) : "w"(weights), "x"(inputs))
    if (upper) { BY_HALF("smlal2 %0.4s, %1.8h"); }
    else { BY_HALF("smlal %0.4s, %1.4h"); }
    return sums;
}
#else
#define HAS_BY_LANE 0
SIMD_INLINE vi32 load_first_lane(const void *p) { return no_such_instruction(); }
SIMD_INLINE vi32 load_two_lanes(const void *p) { return no_such_instruction(); }
SIMD_INLINE vi32 halves_apart(vi32 words) { return no_such_instruction(); }
SIMD_INLINE vi32 multiply_add_by_lane(vi32 sums, vi32 inputs, int lane, vi32 weights) { return no_such_instruction(); }
SIMD_INLINE vi32 load_i16_word(const void *p, int row) { return no_such_instruction(); }
SIMD_INLINE void load_halves_apart(const void *p, int slot, vi32 *pair) { no_such_instruction(); }
SIMD_INLINE vi32 multiply_add_i16_by_half(vi32 sums, vi32 inputs, int half, vi32 weights, int upper) {
    return no_such_instruction();
}
#endif

SIMD_INLINE vi32 dot_i8_by_lane(vi32 sums, vi32 inputs, int lane, vi32 weights) {
#if SIMD_NEON && EXACT_DOT_I8
    BY_ANY_LANE("sdot %0.4s, %1.16b, %2.4b");
    return sums;
#else
    return no_such_instruction();
#endif
}
