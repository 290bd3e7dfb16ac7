/* bfloat16 dot products with float32 sums. Some CPUs of an instruction set lack them: ask `cpu_has_bfloat16` first.
 * On x86 they are assembly, since the compiler's flag would let them into other code. */
#pragma once

#include "dot.h"

#if SIMD_AVX512 && EXACT_DOT_I8 && !defined(SIMD_INSTRUCTIONS_IN_C)
#define X86_BFLOAT16 1
#elif SIMD_NEON && defined(__ARM_FEATURE_BF16_VECTOR_ARITHMETIC)
#define ARM_BFLOAT16 1
#endif

#if X86_BFLOAT16 || ARM_BFLOAT16 || defined(SIMD_EMULATE_512)
#define HAS_DOT_BF16 1
#else
#define HAS_DOT_BF16 0
#endif

/* The bits of float sums + the products of two pairs, in each lane. */
SIMD_INLINE vi32 dot_bf16(vi32 sums, vi32 inputs, vi32 weights) {
#if X86_BFLOAT16
    __asm__ volatile("vdpbf16ps %2, %1, %0" : "+v"(sums) : "v"(inputs), "v"(weights));
    return sums;
#elif ARM_BFLOAT16
    vf32 added = vbfdotq_f32((vf32)sums, (bfloat16x8_t)inputs, (bfloat16x8_t)weights);
    return (vi32)added;
#else
    vf32 low = (vf32)(inputs << 16) * (vf32)(weights << 16);
    return (vi32)((vf32)sums + (vf32)(inputs & -0x10000) * (vf32)(weights & -0x10000) + low);
#endif
}

/* The lanes of a, and then those of b, to nearest even. */
SIMD_INLINE vi32 round_to_bf16(vf32 a, vf32 b) {
    vu16 halves;
#if X86_BFLOAT16
    __asm__ volatile("vcvtne2ps2bf16 %1, %2, %0" : "=v"(halves) : "v"(a), "v"(b));
#elif ARM_BFLOAT16
    halves = (vu16)vcvtq_high_bf16_f32(vcvtq_low_bf16_f32(a), b);
#else
    EACH(half, 2) {
        vf32 x = half ? b : a;
        vu32 rounded = ((vu32)x + 0x7fff + ((vu32)x >> 16 & 1)) >> 16 | ((vu32)(x != x) & 0x7fc0);
        EACH(i, LANES) halves[half * LANES + i] = rounded[i];
    }
#endif
    return (vi32)halves;
}

/* Lane i holds a[i] and b[i]. */
SIMD_INLINE vi32 round_to_bf16_pairs(vf32 a, vf32 b) {
#if defined(__clang__)
    vu16 halves = (vu16)round_to_bf16(a, b), pairs;
    EACH(i, 2 * LANES) pairs[i] = halves[i / 2 + i % 2 * LANES];
#else
    vu16 pairs = __builtin_shuffle((vu16)round_to_bf16(a, b), (vu16)(lane_numbers() * 0x10001 + (LANES << 16)));
#endif
    return (vi32)pairs;
}
