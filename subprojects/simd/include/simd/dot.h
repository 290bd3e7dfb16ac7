/* Integer dot products inside 32-bit lanes, and the loads that feed them. */
#pragma once

#include "bytes.h"

#if (defined(X86) && (defined(__AVX512VNNI__) || defined(__AVXVNNI__))) || defined(SIMD_EMULATE_512)
#define EXACT_DOT_I8 1
#elif SIMD_NEON && defined(__ARM_FEATURE_DOTPROD)
#define EXACT_DOT_I8 1
#else
#define EXACT_DOT_I8 0
#endif

/* Where it is not exact, each pair of byte products has only 16 bits: the caller must rule out more. */
#if defined(X86) || EXACT_DOT_I8
#define HAS_DOT_I8 1
#else
#define HAS_DOT_I8 0
#endif

/* Whether the `inputs` of `dot_i8` are signed bytes. Its `weights` always are. */
#if SIMD_NEON
#define SIGNED_DOT_I8 1
#else
#define SIGNED_DOT_I8 0
#endif

#if SIMD_NEON && defined(__ARM_FEATURE_MATMUL_INT8)
#define HAS_MATRIX_DOT 1
#else
#define HAS_MATRIX_DOT 0
#endif

#if SIMD_NEON
/* LANES bytes at the start of a vector. The other lanes are arbitrary. */
SIMD_INLINE vi8 neon_first_bytes(const void *p, ptrdiff_t count) {
    if (count < LANES) return (vi8)load_bytes(p, count);
    float word;
    memcpy(&word, p, sizeof word);
#if defined(__clang__)
    return (vi8)(vf32){word};
#else
    /* A float's register, taken as a vector. In plain C, GCC adds moves to this one load. */
    vi8 bytes;
    __asm__("" : "=w"(bytes) : "0"(word));
    return bytes;
#endif
}

/* The lanes' first halves, then their second halves. That takes one register, and a tile does it once an operand. */
SIMD_INLINE vi16 neon_halves_apart(vi32 words) {
    return (vi16)vqtbl1q_s8((vi8)words, (uint8x16_t){0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15});
}
#endif

/* sums + the products of two signed 16-bit pairs, in each lane. */
SIMD_INLINE vi32 dot_i16(vi32 sums, vi32 inputs, vi32 weights) {
#if SIMD_AVX512 && EXACT_DOT_I8
    return (vi32)_mm512_dpwssd_epi32((x86_int)sums, (x86_int)inputs, (x86_int)weights);
#elif SIMD_AVX2 && EXACT_DOT_I8
    return (vi32)_mm256_dpwssd_avx_epi32((x86_int)sums, (x86_int)inputs, (x86_int)weights);
#elif defined(X86)
    return sums + (vi32)X86(madd_epi16)((x86_int)inputs, (x86_int)weights);
#elif SIMD_NEON
    vi16 x = neon_halves_apart(inputs), w = neon_halves_apart(weights);
    return vmlal_high_s16(vmlal_s16(sums, vget_low_s16(x), vget_low_s16(w)), x, w);
#elif SIMD_SSE2
    return sums + (vi32)_mm_madd_epi16((__m128i)inputs, (__m128i)weights);
#else
    return sums + (inputs << 16 >> 16) * (weights << 16 >> 16) + (inputs >> 16) * (weights >> 16);
#endif
}

/* sums + the products of four bytes, in each lane. */
SIMD_INLINE vi32 dot_i8(vi32 sums, vi32 inputs, vi32 weights) {
#if SIMD_AVX512 && EXACT_DOT_I8
    return (vi32)_mm512_dpbusd_epi32((x86_int)sums, (x86_int)inputs, (x86_int)weights);
#elif SIMD_AVX2 && EXACT_DOT_I8
    return (vi32)_mm256_dpbusd_avx_epi32((x86_int)sums, (x86_int)inputs, (x86_int)weights);
#elif defined(X86)
    return dot_i16(sums, (vi32)X86(maddubs_epi16)((x86_int)inputs, (x86_int)weights), (vi32)splat_i16(1));
#elif SIMD_NEON && EXACT_DOT_I8
    return vdotq_s32(sums, (vi8)inputs, (vi8)weights);
#elif SIMD_NEON
    vi8 x = (vi8)inputs, w = (vi8)weights;
    return vpadalq_s16(sums, vpaddq_s16(vmull_s8(vget_low_s8(x), vget_low_s8(w)), vmull_high_s8(x, w)));
#else
    EACH(i, 4) sums += byte_of_lanes(inputs, i) * (weights << (24 - 8 * i) >> 24);
    return sums;
#endif
}

/* Adds each byte to some lane of the sums. They have the sign of the `inputs` of `dot_i8`, or none without it. */
SIMD_INLINE vi32 add_bytes(vi32 sums, vi32 bytes) {
#if EXACT_DOT_I8
    return dot_i8(sums, bytes, splat_byte(1));
#elif defined(SSE)
    return sums + (vi32)SSE(sad_epu8)((x86_int)bytes, (x86_int){0});
#else
    return dot_i16(sums, add_i16(byte_of_halves(bytes, 0), byte_of_halves(bytes, 1)), (vi32)splat_i16(1));
#endif
}

/* For a branch that this instruction set never takes. */
SIMD_INLINE vi32 no_such_instruction(void) { __builtin_trap(); }

/* With HAS_MATRIX_DOT: two rows of eight bytes times two columns of eight, summed as r0c0, r0c1, r1c0, r1c1. */
#if HAS_MATRIX_DOT
SIMD_INLINE vi32 load_two_rows(const void *a, const void *b) { return (vi32)vcombine_s8(vld1_s8(a), vld1_s8(b)); }
SIMD_INLINE vi32 dot_matrix(vi32 sums, vi32 rows, vi32 columns) { return vmmlaq_s32(sums, (vi8)rows, (vi8)columns); }
SIMD_INLINE vi32 low_halves(vi32 a, vi32 b) { return vcombine_s32(vget_low_s32(a), vget_low_s32(b)); }
SIMD_INLINE vi32 high_halves(vi32 a, vi32 b) { return vcombine_s32(vget_high_s32(a), vget_high_s32(b)); }
#else
SIMD_INLINE vi32 load_two_rows(const void *a, const void *b) { return no_such_instruction(); }
SIMD_INLINE vi32 dot_matrix(vi32 sums, vi32 rows, vi32 columns) { return no_such_instruction(); }
SIMD_INLINE vi32 low_halves(vi32 a, vi32 b) { return no_such_instruction(); }
SIMD_INLINE vi32 high_halves(vi32 a, vi32 b) { return no_such_instruction(); }
#endif

#if defined(X86)
/* LANES bytes, repeated in each 128 bits. A plain broadcast needs no shuffle unit. */
SIMD_INLINE x86_int x86_repeat_bytes(const void *p, ptrdiff_t count) {
#if SIMD_AVX512
    return _mm512_broadcast_i32x4(count >= LANES ? _mm_loadu_si128(p) : _mm_maskz_loadu_epi8((1 << count) - 1, p));
#else
    if (count < LANES) return _mm256_permute4x64_epi64((x86_int)load_bytes(p, count), 0);
    int64_t bytes;
    memcpy(&bytes, p, sizeof bytes);
    return _mm256_set1_epi64x(bytes);
#endif
}
#endif

/* The `layout` for `load_rows_i16`: bytes go to the low half of their 16 bits, or with `high` to the upper half,
 * where a signed byte keeps its sign and counts 256 times. */
SIMD_INLINE vi32 layout_i16(int high) {
#if SIMD_AVX512
    return high ? lane_numbers() << 8 | (int32_t)0x80800080 : lane_numbers() | (int32_t)0x80808000;
#elif SIMD_AVX2 || SIMD_NEON
    vi32 picks = lane_numbers() * 0x00010001 + (LANES << 16);
    return high ? picks << 8 | 0x00800080 : picks | (int32_t)0x80008000;
#else
    return splat_i32(high ? 8 : 0);
#endif
}

/* Lane i holds a[i] and b[i] as a 16-bit pair. With `rows` of 1, b is not read and its half is arbitrary. */
SIMD_INLINE vi32 load_rows_i16(const void *a, const void *b, int rows, vi32 layout, ptrdiff_t count) {
#if SIMD_AVX512
    vi32 first = (vi32)_mm512_shuffle_epi8(x86_repeat_bytes(a, count), (x86_int)layout);
    if (rows == 1) return first;
    return (vi32)_mm512_mask_shuffle_epi8((x86_int)first, 0xccccccccccccccccULL, x86_repeat_bytes(b, count),
                                          (x86_int)(layout << 16));
#elif SIMD_AVX2
    x86_int both = x86_repeat_bytes(a, count);
    if (rows > 1) both = _mm256_blend_epi32(both, x86_repeat_bytes(b, count), 0xcc);
    return (vi32)_mm256_shuffle_epi8(both, (x86_int)layout);
#elif SIMD_NEON
    vi32 both = (vi32)neon_first_bytes(a, count);
    if (rows > 1) both = vzip1q_s32(both, (vi32)neon_first_bytes(b, count));
    return (vi32)vqtbl1q_s8((vi8)both, (uint8x16_t)layout);
#else
    return (rows == 1 ? load_u8(a, count) : load_u8(a, count) | load_u8(b, count) << 16) << layout;
#endif
}

/* Lane i holds byte i of each of `rows` places, up to four. The other bytes are arbitrary. */
SIMD_INLINE vi32 load_rows_i8(const char *const *places, int rows, ptrdiff_t count) {
#if SIMD_AVX512
    x86_int picks = (x86_int)(lane_numbers() * 0x01010101);
    x86_int words = _mm512_shuffle_epi8(x86_repeat_bytes(places[0], count), picks);
    for (int row = 1; row < rows; row++)
        words = _mm512_mask_shuffle_epi8(words, 0x1111111111111111ULL << row, x86_repeat_bytes(places[row], count), picks);
    return (vi32)words;
#elif SIMD_AVX2
    vi32 words = load_rows_i16(places[0], places[rows > 2 ? 2 : 0], rows > 2 ? 2 : 1, layout_i16(0), count);
    if (rows == 1) return words;
    return words | load_rows_i16(places[1], places[rows > 3 ? 3 : 1], rows > 3 ? 2 : 1, layout_i16(1), count);
#elif SIMD_NEON
    vi8 bytes[4];
    EACH(row, 4) bytes[row] = neon_first_bytes(places[row < rows ? row : 0], count);
    return (vi32)vzip1q_s16((vi16)vzip1q_s8(bytes[0], bytes[1]), (vi16)vzip1q_s8(bytes[2], bytes[3]));
#else
    vi32 words = {0};
    EACH(row, rows) words |= load_u8(places[row], count) << 8 * row;
    return words;
#endif
}
