/* Included first in the `emulated512` build, this selects the AVX-512 VNNI branches, with SIMDe's C for the instructions.
 * It tests their logic on a CPU that has only AVX2. The flags must enable AVX2, FMA and F16C. */
#pragma once
#if defined(SIMD_EMULATE_512)

#define _GNU_SOURCE 1 /* as Python.h would have */
#define SIMDE_ENABLE_NATIVE_ALIASES
#define SIMDE_NO_INLINE
#include <immintrin.h>
#include <math.h>
#include <simde/x86/avx512.h>

#undef SIMD_PORTABLE
#undef SIMD_EMULATE_512
#define SIMD_INSTRUCTIONS_IN_C 1
#define __AVX512BW__ 1
#define __AVX512VNNI__ 1

/* What SIMDe 0.7 lacks. Each sets lane i of the result, for elements of the given types. */
#define STAND_IN static __attribute__((noinline, unused))
#define CONVERSION(name, Result, To, Source, From, function)                             \
    STAND_IN Result name(Source source) {                                                \
        union { Source whole; From lanes[sizeof(Source) / sizeof(From)]; } a = {source}; \
        union { Result whole; To lanes[sizeof(Result) / sizeof(To)]; } r;                \
        for (size_t i = 0; i < sizeof(Result) / sizeof(To); i++) r.lanes[i] = function(a.lanes[i]); \
        return r.whole;                                                                  \
    }
#define ROUNDED(x) _mm_cvtss_si32(_mm_set_ss(x))

CONVERSION(widen_u8_to_16, __m512i, int16_t, __m256i, uint8_t, +)
CONVERSION(widen_u8_to_32, __m512i, int32_t, __m128i, uint8_t, +)
CONVERSION(widen_i8_to_32, __m512i, int32_t, __m128i, int8_t, +)
CONVERSION(widen_halves, __m512, float, __m256i, uint16_t, _cvtsh_ss)
CONVERSION(round_floats, __m512i, int32_t, __m512, float, ROUNDED)

STAND_IN void copy_masked(void *to, const void *from, uint64_t mask) {
    for (int i = 0; i < 64; i++)
        if (mask >> i & 1) ((char *)to)[i] = ((const char *)from)[i];
}

#define _mm512_cvtepu8_epi16 widen_u8_to_16
#define _mm512_cvtepu8_epi32 widen_u8_to_32
#define _mm512_cvtepi8_epi32 widen_i8_to_32
#define _mm512_cvtph_ps widen_halves
#define _mm512_cvtps_epi32 round_floats
#define _mm_maskz_loadu_epi8(mask, p) ({ __m128i loaded = {0}; copy_masked(&loaded, p, (uint16_t)(mask)); loaded; })
#define _mm512_maskz_loadu_epi8(mask, p) ({ __m512i loaded = {0}; copy_masked(&loaded, p, mask); loaded; })
#define _mm512_mask_storeu_epi8(p, mask, v) ({ __m512i stored = v; copy_masked(p, &stored, mask); })
#endif
