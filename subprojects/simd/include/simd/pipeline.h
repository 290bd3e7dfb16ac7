/* With HAS_BY_LANE: the loads and conversions of a pipelined GEMM loop, in assembly that stays in the order written. */
#pragma once

#include "by_lane.h"

#if SIMD_NEON
/* Up to four vectors from v28 on, with one instruction. As in LOAD_REGISTERS, they must be adjacent. */
#define LOAD_VECTORS(count, last, ...) \
    __asm__ volatile("ld1 {v28.4s-" last ".4s}, %[from]" : __VA_ARGS__ : [from] "Q"(*(const char (*)[16 * count])p))
SIMD_INLINE void load_vectors(const void *p, int count, vi32 *vectors) {
    register vi32 a __asm__("v28"), b __asm__("v29"), c __asm__("v30"), d __asm__("v31");
    if (count == 1) {
        vectors[0] = load(p);
    } else if (count == 2) {
        LOAD_VECTORS(2, "v29", "=w"(a), "=w"(b));
        vectors[0] = a, vectors[1] = b;
    } else if (count == 3) {
        LOAD_VECTORS(3, "v30", "=w"(a), "=w"(b), "=w"(c));
        vectors[0] = a, vectors[1] = b, vectors[2] = c;
    } else {
        LOAD_VECTORS(4, "v31", "=w"(a), "=w"(b), "=w"(c), "=w"(d));
        vectors[0] = a, vectors[1] = b, vectors[2] = c, vectors[3] = d;
    }
}

/* Sixteen pairs of bytes, as their first bytes and their second bytes: in v28 and v29 for `half` 0, or the next two. */
SIMD_INLINE void load_bytes_apart(const void *p, int half, vi32 *pair) {
    if (half == 0) LOAD_REGISTERS("ld2", ".16b", 32, "v28", "v29");
    else LOAD_REGISTERS("ld2", ".16b", 32, "v30", "v31");
}

/* Keeps what those two loaded in place until here. GCC would copy it out, to give its registers to later values. */
SIMD_INLINE void keep_loaded(int count, vi32 *vectors) {
#define KEEP_LOADED(index, name) if (count > 1 && count > index) { \
    register vi32 kept __asm__(name) = vectors[index]; \
    __asm__ volatile("" : "+w"(kept)); \
    vectors[index] = kept; \
}
    KEEP_LOADED(0, "v28") KEEP_LOADED(1, "v29") KEEP_LOADED(2, "v30") KEEP_LOADED(3, "v31")
}

/* `load_first_lane` into the register of `old`. GCC would take another, and copy it back at the end of a loop. */
SIMD_INLINE vi32 reload_first_lane(vi32 old, const void *p) {
#if defined(__clang__) /* whose "m" takes no offset */
    return load_first_lane(p);
#else
    __asm__ volatile("ldr %s0, %1" : "+w"(old) : "m"(*(const int32_t *)p));
    return old;
#endif
}

/* The lower or the upper half of a vector: float16 to float32, or int8 to int16. */
SIMD_INLINE vi32 widen_half(vi32 narrow, int is_float, int upper) {
    vi32 wide;
#define WIDEN(instruction) __asm__ volatile(instruction : "=w"(wide) : "w"(narrow))
    if (is_float && upper) WIDEN("fcvtl2 %0.4s, %1.8h");
    else if (is_float) WIDEN("fcvtl %0.4s, %1.4h");
    else if (upper) WIDEN("sxtl2 %0.8h, %1.16b");
    else WIDEN("sxtl %0.8h, %1.8b");
    return wide;
}
#else
SIMD_INLINE void load_vectors(const void *p, int count, vi32 *vectors) { no_such_instruction(); }
SIMD_INLINE void load_bytes_apart(const void *p, int half, vi32 *pair) { no_such_instruction(); }
SIMD_INLINE void keep_loaded(int count, vi32 *vectors) { no_such_instruction(); }
SIMD_INLINE vi32 reload_first_lane(vi32 old, const void *p) { return no_such_instruction(); }
SIMD_INLINE vi32 widen_half(vi32 narrow, int is_float, int upper) { return no_such_instruction(); }
#endif
