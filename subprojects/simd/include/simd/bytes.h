/* Vectors of bytes: widening, saturating narrowing and table look-up. They travel as vi32. */
#pragma once

#include "lanes.h"

SIMD_INLINE vi32 splat_byte(int x) { return (vi32)((int8_t)x - (vi8){0}); }

SIMD_INLINE vi32 maximum_i8(vi32 a, vi32 b) {
#if defined(X86)
    return (vi32)X86(max_epi8)((x86_int)a, (x86_int)b);
#elif SIMD_NEON
    return (vi32)vmaxq_s8((vi8)a, (vi8)b);
#else
    return b ^ ((a ^ b) & (vi32)((vi8)a > (vi8)b));
#endif
}

SIMD_INLINE vi32 minimum_i8(vi32 a, vi32 b) {
#if defined(X86)
    return (vi32)X86(min_epi8)((x86_int)a, (x86_int)b);
#elif SIMD_NEON
    return (vi32)vminq_s8((vi8)a, (vi8)b);
#else
    return a ^ b ^ maximum_i8(a, b);
#endif
}

/* LANES unsigned bytes, one to a lane. */
SIMD_INLINE vi32 load_u8(const void *p, ptrdiff_t count) {
#if SIMD_AVX512
    return (vi32)_mm512_cvtepu8_epi32(count >= LANES ? _mm_loadu_si128(p) : _mm_maskz_loadu_epi8((1 << count) - 1, p));
#else
    vi32 part;
    if (count < LANES) { part = load_bytes(p, count); p = &part; }
#if SIMD_AVX2
    return (vi32)_mm256_cvtepu8_epi32(_mm_loadl_epi64(p));
#elif SIMD_NEON
    return (vi32)vmovl_u16(vget_low_u16(vmovl_u8(vget_low_u8((uint8x16_t)splat_word(p)))));
#elif SIMD_SSE2
    return (vi32)_mm_unpacklo_epi16(_mm_unpacklo_epi8((__m128i)splat_word(p), (__m128i){0}), (__m128i){0});
#else
    vi32 v;
    EACH(i, LANES) v[i] = ((const uint8_t *)p)[i];
    return v;
#endif
#endif
}

SIMD_INLINE vi32 load_i8(const void *p, ptrdiff_t count) {
#if SIMD_AVX512
    if (count >= LANES) return (vi32)_mm512_cvtepi8_epi32(_mm_loadu_si128(p));
#elif SIMD_AVX2
    if (count >= LANES) return (vi32)_mm256_cvtepi8_epi32(_mm_loadl_epi64(p));
#endif
    return load_u8(p, count) << 24 >> 24;
}

/* LANES signed 16-bit integers, one to a lane. */
SIMD_INLINE vi32 load_i16(const void *p, ptrdiff_t count) {
    int16_t __attribute__((vector_size(VECTOR_BYTES / 2))) narrow;
    vi32 part;
    if (count < LANES) { part = load_bytes(p, 2 * count); p = &part; }
    memcpy(&narrow, p, sizeof narrow);
#if SIMD_AVX2 /* GCC widens each half apart */
    return (vi32)_mm256_cvtepi16_epi32((__m128i)narrow);
#else
    return __builtin_convertvector(narrow, vi32);
#endif
}

/* The low 16 bits of each lane. */
SIMD_INLINE void store_i16(void *p, vi32 v, ptrdiff_t count) {
    typedef int16_t half __attribute__((vector_size(VECTOR_BYTES / 2)));
    half narrow = __builtin_convertvector(v, half);
    vi32 part = {0};
    memcpy(count < LANES ? &part : p, &narrow, sizeof narrow);
    if (count < LANES) store_bytes(p, part, 2 * count);
}

/* 2 * LANES signed bytes, widened to 16 bits. */
SIMD_INLINE vi16 load_i8_as_i16(const void *p) {
#if SIMD_AVX512
    return (vi16)_mm512_cvtepi8_epi16(_mm256_loadu_si256(p));
#elif SIMD_AVX2
    return (vi16)_mm256_cvtepi8_epi16(_mm_loadu_si128(p));
#elif SIMD_NEON
    return vmovl_s8(vld1_s8(p));
#else
    int8_t __attribute__((vector_size(VECTOR_BYTES / 2))) narrow;
    memcpy(&narrow, p, sizeof narrow);
    return __builtin_convertvector(narrow, vi16);
#endif
}

SIMD_INLINE vi16 load_u8_as_i16(const void *p) {
#if SIMD_AVX512
    return (vi16)_mm512_cvtepu8_epi16(_mm256_loadu_si256(p));
#elif SIMD_AVX2
    return (vi16)_mm256_cvtepu8_epi16(_mm_loadu_si128(p));
#elif SIMD_NEON
    return (vi16)vmovl_u8(vld1_u8(p));
#else
    return load_i8_as_i16(p) & 255;
#endif
}

/* The low or the high four bits of each byte, unsigned. */
SIMD_INLINE vi32 unpack_nibbles(vi32 v, int high) {
#if SIMD_NEON
    if (high) return (vi32)vshrq_n_u8((uint8x16_t)v, 4);
#endif
    return v >> 4 * high & splat_byte(15);
}

/* Byte `which` of each lane, unsigned. */
SIMD_INLINE vi32 byte_of_lanes(vi32 v, int which) {
#if defined(X86)
    vi32 picks = (lane_numbers() % 4 * 4 + which) | (int32_t)0x80808000;
    if (which == 1 || which == 2) return (vi32)X86(shuffle_epi8)((x86_int)v, (x86_int)picks);
#endif
    return (vi32)((vu32)v >> 8 * which) & 255;
}

/* The lower or the upper byte of each 16 bits, unsigned. */
SIMD_INLINE vi32 byte_of_halves(vi32 v, int upper) { return (vi32)(upper ? (vu16)v >> 8 : (vu16)v & 255); }

/* Each lane holds the upper 16 bits of that of a, and then those of that of b. */
SIMD_INLINE vi32 upper_halves(vi32 a, vi32 b) { return (vi32)((vu32)a >> 16) | (b & -0x10000); }
SIMD_INLINE vi32 add_i16(vi32 a, vi32 b) { return (vi32)((vi16)a + (vi16)b); }

#if !defined(X86) && !SIMD_NEON && !SIMD_SSE2
SIMD_INLINE vi32 portable_narrow(vi32 a, vi32 b, vi32 c, vi32 d, int offset, int low, int high) {
    vi32 parts[4] = {a, b, c, d};
    vi8 bytes;
    EACH(part, 4) {
        vf32 saturated = minimum(splat(high), maximum(splat(low), to_f32(parts[part]) + (float)offset));
        EACH(i, LANES) bytes[i / 4 * 16 + part * 4 + i % 4] = (int)saturated[i];
    }
    return (vi32)bytes;
}
#endif

/* Adds `offset` and saturates to signed bytes, *grouped*: each 16 bytes hold four lanes of a, then of b, c and d. */
SIMD_INLINE vi32 narrow_signed(vi32 a, vi32 b, vi32 c, vi32 d, vi16 offset) {
#if defined(SSE)
    return (vi32)SSE(packs_epi16)(SSE(adds_epi16)(SSE(packs_epi32)((x86_int)a, (x86_int)b), (x86_int)offset),
                                  SSE(adds_epi16)(SSE(packs_epi32)((x86_int)c, (x86_int)d), (x86_int)offset));
#elif SIMD_NEON
    return (vi32)vqmovn_high_s16(vqmovn_s16(vqaddq_s16(vqmovn_high_s32(vqmovn_s32(a), b), offset)),
                                 vqaddq_s16(vqmovn_high_s32(vqmovn_s32(c), d), offset));
#else
    return portable_narrow(a, b, c, d, offset[0], -128, 127);
#endif
}

SIMD_INLINE vi32 narrow_unsigned(vi32 a, vi32 b, vi32 c, vi32 d) {
#if defined(SSE)
    return (vi32)SSE(packus_epi16)(SSE(packs_epi32)((x86_int)a, (x86_int)b), SSE(packs_epi32)((x86_int)c, (x86_int)d));
#elif SIMD_NEON
    return (vi32)vqmovun_high_s16(vqmovun_s16(vqmovn_high_s32(vqmovn_s32(a), b)), vqmovn_high_s32(vqmovn_s32(c), d));
#else
    return portable_narrow(a, b, c, d, 0, 0, 255);
#endif
}

/* From grouped bytes to all the lanes of a, then those of b, c and d. */
SIMD_INLINE vi32 in_order(vi32 grouped) {
    vi32 order = lane_numbers() % (LANES / 4) * 4 + lane_numbers() / (LANES / 4);
#if SIMD_AVX512
    return (vi32)_mm512_permutexvar_epi32((x86_int)order, (x86_int)grouped);
#elif SIMD_AVX2
    return (vi32)_mm256_permutevar8x32_epi32((x86_int)grouped, (x86_int)order);
#else
    EACH(i, LANES) order[i] = grouped[order[i]];
    return LANES == 4 ? grouped : order;
#endif
}

/* Inside each 16 bytes, alternate the `size`-byte elements of the lower or upper halves of a and b. */
SIMD_INLINE vi32 zip(vi32 a, vi32 b, int size, int upper) {
#if defined(SSE)
    x86_int x = (x86_int)a, y = (x86_int)b;
    if (size == 1) return (vi32)(upper ? SSE(unpackhi_epi8)(x, y) : SSE(unpacklo_epi8)(x, y));
    if (size == 4) return (vi32)(upper ? SSE(unpackhi_epi32)(x, y) : SSE(unpacklo_epi32)(x, y));
    return (vi32)(upper ? SSE(unpackhi_epi16)(x, y) : SSE(unpacklo_epi16)(x, y));
#elif SIMD_NEON
    if (size == 1) return (vi32)(upper ? vzip2q_s8((vi8)a, (vi8)b) : vzip1q_s8((vi8)a, (vi8)b));
    if (size == 4) return upper ? vzip2q_s32(a, b) : vzip1q_s32(a, b);
    return (vi32)(upper ? vzip2q_s16((vi16)a, (vi16)b) : vzip1q_s16((vi16)a, (vi16)b));
#else
    char zipped[VECTOR_BYTES];
    for (int i = 0; i < VECTOR_BYTES; i += size)
        memcpy(zipped + i, (char *)(i / size % 2 ? &b : &a) + i / 16 * 16 + 8 * upper + i % 16 / size / 2 * size, size);
    return load(zipped);
#endif
}

/* From grouped bytes to the reverse of `byte_of_lanes`: a goes to byte 0 of each lane, b to byte 1, and so on. */
SIMD_INLINE vi32 interleaved(vi32 grouped) {
    vi32 transpose __attribute__((unused)) = (lane_numbers() & 3) * 0x01010101 + 0x0c080400;
#if defined(X86)
    return (vi32)X86(shuffle_epi8)((x86_int)grouped, (x86_int)transpose);
#elif SIMD_NEON
    return (vi32)vqtbl1q_u8((uint8x16_t)grouped, (uint8x16_t)transpose);
#else
    EACH(round, 2) grouped = zip(grouped, (vi32)swap_lanes((vf32)grouped, 2), 1, 0);
    return grouped;
#endif
}

/* `count` bytes of v, from byte `first` on. */
SIMD_INLINE void store_piece(void *p, vi32 v, int first, ptrdiff_t count) {
#if SIMD_AVX512
    if (!__builtin_constant_p(count) || count & (count - 1)) {
        _mm512_mask_storeu_epi8((char *)p - first, ~0ULL >> (VECTOR_BYTES - count) << first, (x86_int)v);
        return;
    }
#endif
    vi32 bytes[2] = {v};
    if (__builtin_constant_p(count)) memcpy(p, (char *)&v + first, count);
    else store_bytes(p, load((char *)bytes + first), count);
}

#if SIMD_AVX512
/* The table's 16-bit words, indexed by the low 7 bits of each word of `index`. */
SIMD_INLINE x86_int avx512_look_up_words(const char *table, vu16 index) {
    x86_int i = (x86_int)index;
    x86_int low = _mm512_permutex2var_epi16((x86_int)load(table), i, (x86_int)load(table + 64));
    x86_int high = _mm512_permutex2var_epi16((x86_int)load(table + 128), i, (x86_int)load(table + 192));
    return _mm512_mask_blend_epi16(_mm512_test_epi16_mask(i, _mm512_set1_epi16(64)), low, high);
}
#elif SIMD_AVX2
/* b where this bit of the byte is set, else a. It is assembly because GCC adds a comparison to the intrinsic. */
SIMD_INLINE x86_int avx2_blend(x86_int a, x86_int b, x86_int bytes, int bit) {
    EACH(i, 7 - bit) { /* a shift would take a shuffle's port */
        bytes = _mm256_add_epi8(bytes, bytes);
        KEEP_IN_REGISTER(bytes);
    }
    __asm__("vpblendvb %3, %2, %1, %0" : "=x"(a) : "x"(a), "x"(b), "x"(bytes));
    return a;
}

SIMD_INLINE x86_int avx2_shuffle_row(const char *row, x86_int indices) {
    return _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)row)), indices);
}

SIMD_INLINE x86_int avx2_look_up_row(const char *table, x86_int low, x86_int high) {
    return avx2_shuffle_row(table, low) | avx2_shuffle_row(table + 128, high);
}

/* Four rows, which this bit and the next choose among. */
SIMD_INLINE x86_int avx2_look_up_quarter(const char *table, x86_int low, x86_int high, int bit) {
    x86_int first = avx2_blend(avx2_look_up_row(table, low, high), avx2_look_up_row(table + 16, low, high), low, bit);
    x86_int second = avx2_blend(avx2_look_up_row(table + 32, low, high), avx2_look_up_row(table + 48, low, high), low, bit);
    return avx2_blend(first, second, low, bit + 1);
}
#endif

#define TABLE_VECTORS (256 / VECTOR_BYTES)

/* Each byte, plus a start for its upper four bits, plus four bits of its own. That takes AVX2 nine shuffles in place
 * of sixteen. Each half of `table` has 64 bytes for half of the indices: bit 4 chooses between a byte's low and high
 * four bits. The 16 starts come after the first 64. */
#if SIMD_AVX2
#define HAS_SMOOTH_LOOK_UP 1
SIMD_INLINE vi32 look_up_smooth(const char *table, vi32 v) {
    x86_int low = (x86_int)v, high = (x86_int)(v ^ splat_byte(128));
    x86_int pairs = avx2_look_up_quarter(table, low, high, 5);
    vi8 own = (vi8)avx2_blend(pairs, _mm256_srli_epi16(pairs, 4), low, 4) & 15;
    return (vi32)((vi8)v + (vi8)avx2_shuffle_row(table + 64, (x86_int)unpack_nibbles(v, 1)) + own);
}
#else
#define HAS_SMOOTH_LOOK_UP 0
SIMD_INLINE vi32 look_up_smooth(const char *table, vi32 v) { __builtin_trap(); }
#endif

/* Each unsigned byte of `v` through a table of 256. */
SIMD_INLINE vi32 look_up(const char *table, vi32 v) {
#if SIMD_AVX512
#if defined(__AVX512VNNI__) && !defined(SIMD_INSTRUCTIONS_IN_C)
    /* Every CPU with VNNI but the first has byte permutes, so a branch saves a whole variant. */
    if (__builtin_expect(!!__builtin_cpu_supports("avx512vbmi"), 1)) {
        vi32 halves[2];
        EACH(i, 2) {
            halves[i] = load(table + 128 * i);
            __asm__ volatile("vpermt2b %2, %1, %0" : "+v"(halves[i]) : "v"(v), "v"(load(table + 128 * i + 64)));
        }
        return (vi32)_mm512_mask_blend_epi8(_mm512_movepi8_mask((x86_int)v), (x86_int)halves[0], (x86_int)halves[1]);
    }
#endif
    vu16 words = (vu16)v;
    vu16 even = (vu16)avx512_look_up_words(table, words >> 1) >> ((words & 1) << 3);
    vu16 odd = (vu16)avx512_look_up_words(table, words >> 9) << ((~words & 256) >> 5);
    return (vi32)((even & 0x00ff) | (odd & 0xff00));
#elif SIMD_AVX2
    /* A shuffle gives zero for an index with its top bit set, so OR joins the table's halves; bits 4 to 6 blend. */
    x86_int low = (x86_int)v, high = (x86_int)(v ^ splat_byte(128));
    x86_int first = avx2_look_up_quarter(table, low, high, 4);
    return (vi32)avx2_blend(first, avx2_look_up_quarter(table + 64, low, high, 4), low, 6);
#elif SIMD_NEON
    uint8x16_t found = vqtbl4q_u8(vld1q_u8_x4((const uint8_t *)table), (uint8x16_t)v);
    for (int start = 64; start < 256; start += 64)
        found = vqtbx4q_u8(found, vld1q_u8_x4((const uint8_t *)table + start), (uint8x16_t)v - (uint8_t)start);
    return (vi32)found;
#else
    vi8 bytes = (vi8)v;
    EACH(i, VECTOR_BYTES) bytes[i] = table[(uint8_t)bytes[i]];
    return (vi32)bytes;
#endif
}
