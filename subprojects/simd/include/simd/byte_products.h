/* For NEON with no dot product: products of bytes that are summed in 16 bits, and widened only now and then. */
#pragma once

#include "by_lane.h"

#if SIMD_NEON
/* Two adjacent words, each in every lane. */
SIMD_INLINE void splat_two_words(const void *p, int slot, vi32 *pair) { LOAD_PAIR("ld2r", ".4s", 8); }

/* Adds to eight 16-bit sums the products of signed bytes from the lower or the upper half of two vectors. */
SIMD_INLINE vi32 multiply_add_bytes(vi32 products, vi32 inputs, vi32 weights, int upper) {
    if (upper) __asm__ volatile("smlal2 %0.8h, %1.16b, %2.16b" : "+w"(products) : "w"(weights), "w"(inputs));
    else __asm__ volatile("smlal %0.8h, %1.8b, %2.8b" : "+w"(products) : "w"(weights), "w"(inputs));
    return products;
}

/* Adds to each lane the four 16-bit sums of its bytes. Two of them together must still fit in 16 bits. */
SIMD_INLINE vi32 add_byte_products(vi32 sums, vi32 lower, vi32 upper) {
    return vpadalq_s16(sums, vpaddq_s16((vi16)lower, (vi16)upper));
}
#else
SIMD_INLINE void splat_two_words(const void *p, int slot, vi32 *pair) { no_such_instruction(); }
SIMD_INLINE vi32 multiply_add_bytes(vi32 products, vi32 inputs, vi32 weights, int upper) { return no_such_instruction(); }
SIMD_INLINE vi32 add_byte_products(vi32 sums, vi32 lower, vi32 upper) { return no_such_instruction(); }
#endif
