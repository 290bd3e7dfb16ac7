/* Memory access and arithmetic on 32-bit lanes. */
#pragma once

#include <math.h>

#include "target.h"

#define as_f32(vector) ((vf32)(vector))
#define as_i32(vector) ((vi32)(vector))

SIMD_INLINE vi32 splat_i32(int32_t x) { return x - (vi32){0}; }
SIMD_INLINE vi16 splat_i16(int16_t x) { return x - (vi16){0}; }
SIMD_INLINE vf32 splat(float x) { return x - (vf32){0}; }
SIMD_INLINE vi32 load(const void *p) { vi32 v; memcpy(&v, p, sizeof v); return v; }
SIMD_INLINE void store(void *p, vi32 v) { memcpy(p, &v, sizeof v); }
SIMD_INLINE vi32 lane_numbers(void) { vi32 v; EACH(i, LANES) v[i] = i; return v; }
SIMD_INLINE void prefetch(const void *p) { __builtin_prefetch(p, 0, 2); }
SIMD_INLINE void prefetch_to_l1(const void *p) { __builtin_prefetch(p); }

/* The 32 bits at `p`, in every lane. */
SIMD_INLINE vi32 splat_word(const void *p) { int32_t word; memcpy(&word, p, 4); return splat_i32(word); }

/* The 64 bits at `p`, in every two lanes. */
SIMD_INLINE vi32 splat_word_pair(const void *p) {
    typedef int64_t pairs __attribute__((vector_size(VECTOR_BYTES)));
    int64_t pair;
    memcpy(&pair, p, 8);
    return (vi32)(pair - (pairs){0});
}

/* Up to seven bytes, with zeros above them. Its loads overlap. */
SIMD_INLINE uint64_t load_short(const char *p, ptrdiff_t count) {
    const uint8_t *bytes = (const uint8_t *)p;
    uint32_t low, high;
    if (count < 4) return count ? bytes[0] | bytes[count / 2] << count / 2 * 8 | bytes[count - 1] << (count - 1) * 8 : 0;
    memcpy(&low, p, 4);
    memcpy(&high, p + count - 4, 4);
    return low | (uint64_t)high << (count - 4) * 8;
}

/* Without masks, part of a vector moves in pieces. These two stay out of line to keep the kernels small.
 * The pieces meet in registers, since a load of several recent stores would wait for them. */
static __attribute__((noinline, unused)) vi32 load_pieces(const char *p, ptrdiff_t count) {
    uint64_t __attribute__((vector_size(VECTOR_BYTES))) words = {0};
    uint64_t word, last = load_short(p + (count & -8), count & 7);
    EACH(i, VECTOR_BYTES / 8) {
        if (count < 8 * (i + 1)) { words[i] = last; break; }
        memcpy(&word, p + 8 * i, 8);
        words[i] = word;
    }
    return (vi32)words;
}

static __attribute__((noinline, unused)) void store_pieces(char *p, vi32 v, ptrdiff_t count) {
    char bytes[VECTOR_BYTES], *from = bytes;
    store(bytes, v);
    for (int piece = VECTOR_BYTES / 2; piece; piece /= 2)
        if (count & piece) { memcpy(p, from, piece); from += piece; p += piece; }
}

/* Bytes past `count` read as zero. */
SIMD_INLINE vi32 load_bytes(const void *p, ptrdiff_t count) {
    if (__builtin_expect(count >= VECTOR_BYTES, 1)) return load(p);
#if SIMD_AVX512
    return (vi32)_mm512_maskz_loadu_epi8((1ULL << count) - 1, p);
#else
#if SIMD_AVX2
    if (count % 4 == 0) return (vi32)_mm256_maskload_epi32(p, (x86_int)(lane_numbers() < splat_i32(count / 4)));
#endif
    return load_pieces(p, count);
#endif
}

SIMD_INLINE void store_bytes(void *p, vi32 v, ptrdiff_t count) {
    if (__builtin_expect(count >= VECTOR_BYTES, 1)) { store(p, v); return; }
#if SIMD_AVX512
    _mm512_mask_storeu_epi8(p, (1ULL << count) - 1, (x86_int)v);
#else
    store_pieces(p, v, count);
#endif
}

SIMD_INLINE vf32 load_f32(const void *p, ptrdiff_t count) { return (vf32)load_bytes(p, 4 * count); }
SIMD_INLINE void store_f32(void *p, vf32 v, ptrdiff_t count) { store_bytes(p, (vi32)v, 4 * count); }

/* Masks have all bits of a lane set or clear. */
SIMD_INLINE vi32 less(vf32 a, vf32 b) { return a < b; }
SIMD_INLINE vi32 equal(vf32 a, vf32 b) { return a == b; }
SIMD_INLINE vi32 unordered(vf32 v) { return v != v; }
SIMD_INLINE vi32 first_lanes(ptrdiff_t count) { return lane_numbers() < splat_i32(count < LANES ? count : LANES); }

SIMD_INLINE vi32 either_unordered(vf32 a, vf32 b) {
#if SIMD_AVX512 && !defined(SIMD_INSTRUCTIONS_IN_C)
    return (vi32)_mm512_maskz_set1_epi32(_mm512_cmp_ps_mask(a, b, _CMP_UNORD_Q), -1);
#elif SIMD_AVX2
    return (vi32)_mm256_cmp_ps(a, b, _CMP_UNORD_Q);
#else
    return unordered(a) | unordered(b);
#endif
}

/* A bit for each lane that is not zero. */
SIMD_INLINE unsigned nonzero_lanes(vi32 v) {
#if SIMD_AVX512
    return _mm512_test_epi32_mask((x86_int)v, (x86_int)v);
#elif SIMD_AVX2
    return _mm256_movemask_ps((vf32)(v != 0));
#else
    unsigned bits = 0;
    EACH(i, LANES) bits |= (v[i] != 0) << i;
    return bits;
#endif
}

SIMD_INLINE vf32 choose(vi32 mask, vf32 yes, vf32 no) {
#if SIMD_AVX2
    return _mm256_blendv_ps(no, yes, (vf32)mask);
#else
    return (vf32)((mask & (vi32)yes) | (~mask & (vi32)no));
#endif
}

/* A NaN in `b` comes through. One in `a` does so only on Arm. */
SIMD_INLINE vf32 maximum(vf32 a, vf32 b) {
#if defined(X86)
    return X86(max_ps)(a, b);
#elif SIMD_NEON
    return vmaxq_f32(a, b);
#else
    return choose(a > b, a, b);
#endif
}

/* A NaN in `candidate` is passed over. `best` must be a number. */
SIMD_INLINE vf32 keep_highest(vf32 candidate, vf32 best) {
#if SIMD_NEON
    return choose(candidate > best, candidate, best);
#else
    return maximum(candidate, best);
#endif
}

SIMD_INLINE vf32 minimum(vf32 a, vf32 b) {
#if defined(X86)
    return X86(min_ps)(a, b);
#elif SIMD_NEON
    return vminq_f32(a, b);
#else
    return choose(a < b, a, b);
#endif
}

SIMD_INLINE vi32 maximum_i32(vi32 a, vi32 b) {
#if defined(X86)
    return (vi32)X86(max_epi32)((x86_int)a, (x86_int)b);
#elif SIMD_NEON
    return vmaxq_s32(a, b);
#else
    return b ^ ((a ^ b) & (a > b));
#endif
}

SIMD_INLINE vi32 maximum_u32(vi32 a, vi32 b) {
#if defined(X86)
    return (vi32)X86(max_epu32)((x86_int)a, (x86_int)b);
#elif SIMD_NEON
    return (vi32)vmaxq_u32((vu32)a, (vu32)b);
#else
    return b ^ ((a ^ b) & ((vu32)a > (vu32)b));
#endif
}

SIMD_INLINE vf32 multiply_add(vf32 a, vf32 b, vf32 c) {
#if defined(X86)
    return X86(fmadd_ps)(a, b, c);
#elif SIMD_NEON
    return vfmaq_f32(c, a, b);
#else
    return a * b + c;
#endif
}

/* sums + a * b, in the register of `sums`. With few to spare, GCC would otherwise shuffle a tile through memory. */
SIMD_INLINE vf32 add_in_place(vf32 sums, vf32 a, vf32 b) {
#if defined(X86) && !defined(SIMD_INSTRUCTIONS_IN_C) && !defined(__clang__) /* which would repeat loads around it */
    __asm__ volatile("vfmadd231ps %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
    return sums;
#else
    return multiply_add(a, b, sums);
#endif
}

/* a * b, which the compiler cannot fuse with a sum that follows. */
SIMD_INLINE vf32 rounded_product(vf32 a, vf32 b) {
    vf32 product = a * b;
#if (defined(X86) && !defined(SIMD_INSTRUCTIONS_IN_C)) || SIMD_NEON
    KEEP_IN_REGISTER(product);
#else
    __asm__("" : "+m"(product));
#endif
    return product;
}

SIMD_INLINE vf32 square_root(vf32 v) {
#if defined(X86)
    return X86(sqrt_ps)(v);
#elif SIMD_NEON
    return vsqrtq_f32(v);
#else
    EACH(i, LANES) v[i] = sqrtf(v[i]);
    return v;
#endif
}

/* Within two roundings. Zero and infinity make the Newton step's error NaN, which `minimum` replaces. */
SIMD_INLINE vf32 reciprocal_root(vf32 v) {
#if defined(X86) && !defined(SIMD_INSTRUCTIONS_IN_C)
#if SIMD_AVX512
    vf32 estimate = _mm512_rsqrt14_ps(v);
#else
    vf32 estimate = _mm256_rsqrt_ps(v);
#endif
    vf32 error = minimum(multiply_add(-v * estimate, estimate, splat(1)), splat(1));
    return multiply_add(estimate * 0.5f, error, estimate);
#else
    return 1 / square_root(v);
#endif
}

SIMD_INLINE vf32 round_to_even(vf32 v) {
#if SIMD_AVX512
    return _mm512_roundscale_ps(v, (_MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC));
#elif SIMD_AVX2
    return _mm256_round_ps(v, (_MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC));
#elif SIMD_NEON
    return vrndnq_f32(v);
#else
    vf32 size = (vf32)((vi32)v & 0x7fffffff), shifter = (vf32)((size < 0x1p23f) & (vi32)splat(0x1p23f));
    return (vf32)((vi32)(size + shifter - shifter) | ((vi32)v & INT32_MIN));
#endif
}

SIMD_INLINE vf32 round_down(vf32 v) {
#if SIMD_AVX512
    return _mm512_roundscale_ps(v, (_MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC));
#elif SIMD_AVX2
    return _mm256_floor_ps(v);
#elif SIMD_NEON
    return vrndmq_f32(v);
#else
    EACH(i, LANES) v[i] = floorf(v[i]);
    return v;
#endif
}

/* 2**x is times_power(2**rest, power), with a rest within a half of zero. Without TAKES_ANY_POWER, x must be from -127,
 * which then gives zero, to 128, which gives infinity. */
#if SIMD_AVX512 && !defined(SIMD_INSTRUCTIONS_IN_C)
#define TAKES_ANY_POWER 1
SIMD_INLINE vf32 split_exponent(vf32 x, vf32 *power) {
    vf32 rest = _mm512_reduce_ps(x, (_MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC));
    *power = x - rest;
    return rest;
}
SIMD_INLINE vf32 times_power(vf32 v, vf32 power) { return _mm512_scalef_ps(v, power); }
#else
#define TAKES_ANY_POWER 0
SIMD_INLINE vf32 split_exponent(vf32 x, vf32 *power) {
    const vf32 shifter = splat(0x1.8p23f + 127); /* the sum has the exponent's bits lowest */
    *power = (vf32)((vi32)(x + shifter) << 23);
    return x - (x + shifter - shifter);
}
SIMD_INLINE vf32 times_power(vf32 v, vf32 power) { return v * power; }
#endif

SIMD_INLINE vf32 to_f32(vi32 v) { return __builtin_convertvector(v, vf32); }

/* To nearest, ties to even. Exact to 2**22 either way; up to 2**31 it gives some integer beyond that. */
SIMD_INLINE vi32 round_to_i32(vf32 v) {
#if defined(X86)
    return (vi32)X86(cvtps_epi32)(v);
#elif SIMD_NEON
    return vcvtnq_s32_f32(v);
#else
    const vf32 shifter = splat(0x1.8p23f);
    return (vi32)(minimum(splat(0x1p22f), maximum(splat(-0x1p22f), v)) + shifter) - (vi32)shifter;
#endif
}

/* LANES float16 values. */
SIMD_INLINE vf32 load_f16(const void *p) {
#if SIMD_AVX512
    return _mm512_cvtph_ps(_mm256_loadu_si256(p));
#elif SIMD_AVX2
    return _mm256_cvtph_ps(_mm_loadu_si128(p));
#elif SIMD_NEON
    return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(p)));
#else
    uint16_t __attribute__((vector_size(VECTOR_BYTES / 2))) halves;
    memcpy(&halves, p, sizeof halves);
    vi32 bits = __builtin_convertvector(halves, vi32), magnitude = bits & 0x7fff;
    vi32 normal = ((magnitude << 13) + 0x38000000) | ((magnitude >= 0x7c00) & 0x7f800000);
    return (vf32)((vi32)choose(magnitude < 0x400, to_f32(magnitude) * 0x1p-24f, (vf32)normal) | (bits & 0x8000) << 16);
#endif
}

/* Rounds to nearest, and overflows to infinity. */
SIMD_INLINE void store_f16(void *p, vf32 v) {
#if SIMD_AVX512 && !defined(SIMD_INSTRUCTIONS_IN_C)
    _mm256_storeu_si256(p, _mm512_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT));
#elif SIMD_AVX2
    _mm_storeu_si128(p, _mm256_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT));
#elif SIMD_NEON
    vst1_u16(p, vreinterpret_u16_f16(vcvt_f16_f32(v)));
#else
    typedef uint16_t halves __attribute__((vector_size(VECTOR_BYTES / 2)));
    vi32 magnitude = (vi32)v & 0x7fffffff;
    vi32 subnormal = (vi32)((vf32)magnitude + 0.5f) - 0x3f000000; /* the sum rounds away all but those digits */
    vi32 normal = (magnitude - 0x38000000 + 0xfff + (magnitude >> 13 & 1)) >> 13;
    vf32 finite = choose(magnitude < 0x38800000, (vf32)subnormal, (vf32)normal);
    vi32 bits = (vi32)choose(magnitude < 0x47800000, finite, (vf32)(0x7c00 | ((magnitude > 0x7f800000) & 0x200)));
    halves narrow = __builtin_convertvector(bits | ((vi32)v >> 16 & 0x8000), halves);
    memcpy(p, &narrow, sizeof narrow);
#endif
}

/* Lane i takes lane picks[i] of a, counted on through b. */
SIMD_INLINE vf32 pick_lanes(vf32 a, vf32 b, vi32 picks) {
#if !defined(__clang__)
    return __builtin_shuffle(a, b, picks);
#elif SIMD_AVX512
    return _mm512_permutex2var_ps(a, (x86_int)picks, b);
#elif SIMD_AVX2
    return choose(picks < LANES, _mm256_permutevar8x32_ps(a, (x86_int)picks), _mm256_permutevar8x32_ps(b, (x86_int)picks));
#elif SIMD_NEON
    if (!__builtin_constant_p(picks[0]))
        return (vf32)vqtbl2q_s8((int8x16x2_t){{(vi8)a, (vi8)b}}, (uint8x16_t)(picks * 0x04040404 + 0x03020100));
#endif
#if defined(__clang__) && !defined(X86)
    vf32 picked;
    EACH(i, LANES) picked[i] = picks[i] & LANES ? b[picks[i] & (LANES - 1)] : a[picks[i] & (LANES - 1)];
    return picked;
#endif
}

/* Lane i takes lane i ^ distance: one stage of a reduction across lanes. */
SIMD_INLINE vf32 swap_lanes(vf32 v, int distance) { return pick_lanes(v, v, lane_numbers() ^ distance); }

/* The even or the odd lanes of a, and then those of b. */
SIMD_INLINE vf32 every_other_lane(vf32 a, vf32 b, int odd) {
#if SIMD_AVX2 /* with one shuffle across the halves, where GCC would take two */
    vf32 mixed = odd ? _mm256_shuffle_ps(a, b, 0xdd) : _mm256_shuffle_ps(a, b, 0x88);
    return (vf32)_mm256_permute4x64_pd((__m256d)mixed, 0xd8);
#else
    return pick_lanes(a, b, 2 * lane_numbers() + odd);
#endif
}

/* The lower half of a, and the upper half of b. */
SIMD_INLINE vi32 join_halves(vi32 a, vi32 b) {
#if SIMD_AVX512
    return (vi32)_mm512_mask_blend_epi32(0xff00, (x86_int)a, (x86_int)b);
#else
    return (vi32)choose(first_lanes(LANES / 2), (vf32)a, (vf32)b);
#endif
}

SIMD_INLINE vi32 load_half_twice(const void *p) {
#if SIMD_AVX512 && !defined(SIMD_INSTRUCTIONS_IN_C)
    return (vi32)_mm512_broadcast_i64x4(_mm256_loadu_si256(p));
#else
    return (vi32)pick_lanes((vf32)load(p), splat(0), lane_numbers() % (LANES / 2));
#endif
}

/* Half a vector from each place. */
SIMD_INLINE vi32 load_two_halves(const void *lower, const void *upper) {
#if SIMD_AVX512 && !defined(SIMD_INSTRUCTIONS_IN_C)
    return (vi32)_mm512_inserti64x4(_mm512_castsi256_si512(_mm256_loadu_si256(lower)), _mm256_loadu_si256(upper), 1);
#elif SIMD_AVX2
    return (vi32)_mm256_loadu2_m128i(upper, lower);
#else
    vi32 both;
    memcpy(&both, lower, VECTOR_BYTES / 2);
    memcpy((char *)&both + VECTOR_BYTES / 2, upper, VECTOR_BYTES / 2);
    return both;
#endif
}

/* Lane i + distance of a trades places with lane i of b, where i lacks that bit: one stage of a transposition. */
SIMD_INLINE void trade_lanes(vi32 *a, vi32 *b, int distance) {
    vi32 picks = lane_numbers() + (((lane_numbers() & distance) != 0) & (LANES - distance));
    vf32 first = (vf32)*a, second = (vf32)*b;
    *a = (vi32)pick_lanes(first, second, picks);
    *b = (vi32)pick_lanes(first, second, picks + distance);
}

SIMD_INLINE float first_lane(vf32 v) { return v[0]; }
