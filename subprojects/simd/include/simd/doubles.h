/* Vectors of float64, with half as many lanes, to and from the pairs of float32 that complex64 stores. */
#pragma once

#include "simd.h"

typedef double vf64 __attribute__((vector_size(VECTOR_BYTES)));
typedef uint64_t vu64 __attribute__((vector_size(VECTOR_BYTES)));
typedef float half_vf32 __attribute__((vector_size(VECTOR_BYTES / 2)));
typedef uint32_t half_vu32 __attribute__((vector_size(VECTOR_BYTES / 2)));

SIMD_INLINE vf64 splat_f64(double x) { return x - (vf64){0}; }

/* Element `which` of each pair. */
SIMD_INLINE vf64 widen_complex(vi32 numbers, int which) {
    half_vf32 picked = (half_vf32)__builtin_convertvector((vu64)numbers >> 32 * which, half_vu32);
#if SIMD_AVX512 && !defined(SIMD_INSTRUCTIONS_IN_C) /* GCC converts each half apart */
    return _mm512_cvtps_pd(picked);
#elif SIMD_AVX2
    return _mm256_cvtps_pd(picked);
#else
    return __builtin_convertvector(picked, vf64);
#endif
}

SIMD_INLINE vu64 narrow_in_place(vf64 v) {
    half_vu32 bits = (half_vu32)__builtin_convertvector(v, half_vf32);
#if SIMD_AVX512 && !defined(SIMD_INSTRUCTIONS_IN_C)
    return (vu64)_mm512_cvtepu32_epi64((__m256i)bits);
#elif SIMD_AVX2
    return (vu64)_mm256_cvtepu32_epi64((__m128i)bits);
#else
    return __builtin_convertvector(bits, vu64);
#endif
}

SIMD_INLINE vi32 narrow_to_complex(vf64 first, vf64 second) {
    return (vi32)(narrow_in_place(first) | narrow_in_place(second) << 32);
}
