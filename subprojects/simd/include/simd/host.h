/* The running CPU and its instruction sets. This compiles with baseline flags. */
#pragma once

#include <stdint.h>
#include <string.h>

#include "system.h"

static inline int is_plain_c(const char *set) { return !strcmp(set, "portable") || !strcmp(set, "emulated512"); }

#if defined(__x86_64__)
#include <cpuid.h>
#include <xmmintrin.h>

static inline int cpu_runs(const char *set) {
    unsigned a, b, c, d, basic = 0, extended = 0, extended_c = 0, later = 0, saved = 0;
    __get_cpuid(1, &a, &b, &basic, &d);
    __get_cpuid_count(7, 0, &a, &extended, &extended_c, &d);
    __get_cpuid_count(7, 1, &later, &b, &c, &d);
    if (basic & bit_OSXSAVE) __asm__ volatile("xgetbv" : "=a"(saved), "=d"(d) : "c"(0));
    const unsigned avx512_bits = bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL;
    int avx2 = (saved & 0x06) == 0x06 && (extended & bit_AVX2) && (basic & bit_FMA) && (basic & bit_F16C);
    int avx512 = avx2 && (saved & 0xe0) == 0xe0 && (extended & avx512_bits) == avx512_bits;
    if (!strcmp(set, "avx2")) return avx2;
    if (!strcmp(set, "avxvnni")) return avx2 && (later & 1 << 4);
    if (!strcmp(set, "avx512")) return avx512;
    if (!strcmp(set, "avx512vnni")) return avx512 && (extended_c & bit_AVX512VNNI);
    return is_plain_c(set);
}

static inline int cpu_has_bfloat16(void) {
    unsigned later = 0, b, c, d;
    __get_cpuid_count(7, 1, &later, &b, &c, &d);
    return later >> 5 & 1;
}

/* 0 for another maker's CPU. */
static inline unsigned amd_family(void) {
    unsigned signature = 0, vendor = 0, a, b, c, d;
    __get_cpuid(0, &a, &vendor, &c, &d);
    __get_cpuid(1, &signature, &b, &c, &d);
    return vendor == signature_AMD_ebx ? (signature >> 8 & 0xf) + (signature >> 20 & 0xff) : 0;
}

/* Whether two vector adders run at full rate beside the two FMA pipes: from Zen 5. */
static inline int cpu_has_idle_adders(void) { return amd_family() >= 0x1a; }

/* Whether only one of three vector pipes for integers multiplies: Zen to Zen 2. */
static inline int cpu_has_one_multiplier(void) { return amd_family() == 0x17; }

static inline void cpu_relax(void) { _mm_pause(); }

#elif defined(__aarch64__)
static inline int cpu_runs(const char *set) {
    int dotprod = has_arm_feature(20, 0, "hw.optional.arm.FEAT_DotProd");
    if (!strcmp(set, "dotprod")) return dotprod;
    if (!strcmp(set, "i8mm")) return dotprod && has_arm_feature(13, 1, "hw.optional.arm.FEAT_I8MM");
    return !strcmp(set, "neon") || is_plain_c(set);
}

static inline int cpu_has_bfloat16(void) { return has_arm_feature(14, 1, "hw.optional.arm.FEAT_BF16"); }
static inline int cpu_has_idle_adders(void) { return 0; }
static inline int cpu_has_one_multiplier(void) { return 0; }

static inline void cpu_relax(void) { __asm__ volatile("isb"); }

#else
#error "the platforms are x86-64 and aarch64"
#endif
