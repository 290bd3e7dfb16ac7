/* bfloat16 dot products with float32 sums. Some CPUs of an instruction set lack them: ask `cpu_has_bfloat16` first.
 * They are assembly, so that no compiler flag lets them into other code. */
#pragma once

#include "dot.h"
#include "transpose.h"

#if SIMD_AVX512 && EXACT_DOT_I8 && !defined(SIMD_INSTRUCTIONS_IN_C)
#define X86_BFLOAT16 1
#endif

#if X86_BFLOAT16 || HAS_MATRIX_DOT || defined(SIMD_EMULATE_512)
#define HAS_DOT_BF16 1
#else
#define HAS_DOT_BF16 0
#endif

#define ARM_BFLOAT16 ".arch_extension bf16\n\t"

/* The bits of float sums + the products of two pairs, in each lane. */
SIMD_INLINE vi32 dot_bf16(vi32 sums, vi32 inputs, vi32 weights) {
#if X86_BFLOAT16
    __asm__ volatile("vdpbf16ps %2, %1, %0" : "+v"(sums) : "v"(inputs), "v"(weights));
    return sums;
#elif HAS_MATRIX_DOT
    __asm__ volatile(ARM_BFLOAT16 "bfdot %0.4s, %1.8h, %2.8h" : "+w"(sums) : "w"(inputs), "w"(weights));
    return sums;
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
#elif HAS_MATRIX_DOT
    __asm__ volatile(ARM_BFLOAT16 "bfcvtn %0.4h, %1.4s\n\tbfcvtn2 %0.8h, %2.4s" : "=&w"(halves) : "w"(a), "w"(b));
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
    vu16 halves = (vu16)round_to_bf16(a, b), picks = (vu16)(lane_numbers() * 0x10001 + (LANES << 16)), pairs;
    SHUFFLE_TWO(pairs, halves, halves, picks, 2 * LANES);
    return (vi32)pairs;
}
