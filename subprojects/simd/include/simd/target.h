/* What the instruction set offers, and its vector types. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if defined(SIMD_EMULATE_512)
#define VECTOR_BYTES 64
#define VECTOR_REGISTERS 32
#elif defined(SIMD_PORTABLE)
#define VECTOR_BYTES 16
#define VECTOR_REGISTERS 16
#if defined(__SSE2__) /* every x86-64 CPU has it, and compilers do not find its byte instructions by themselves */
#include <emmintrin.h>
#define SIMD_SSE2 1
#define SSE(name) _mm_##name
typedef __m128i x86_int;
#endif
#elif defined(__AVX512BW__)
#include <immintrin.h>
#define SIMD_AVX512 1
#define VECTOR_BYTES 64
#define VECTOR_REGISTERS 32
#define X86(name) _mm512_##name
typedef __m512i x86_int;
#elif defined(__AVX2__)
#include <immintrin.h>
#define SIMD_AVX2 1
#define VECTOR_BYTES 32
#define VECTOR_REGISTERS 16
#define X86(name) _mm256_##name
typedef __m256i x86_int;
#elif defined(__aarch64__)
#include <arm_neon.h>
#define SIMD_NEON 1
#define VECTOR_BYTES 16
#define VECTOR_REGISTERS 32
#else
#error "no supported instruction set is enabled; define SIMD_PORTABLE"
#endif

#if defined(X86) /* SSE names the instructions that every x86-64 CPU has, at any width */
#define SSE X86
#endif

#define HAS_MASKS (VECTOR_BYTES == 64) /* for loading and storing part of a vector */
#define LANES (VECTOR_BYTES / 4)
#define SIMD_INLINE static inline __attribute__((always_inline))
#define EACH(i, count) for (int i = 0; i < (count); i++)

typedef float vf32 __attribute__((vector_size(VECTOR_BYTES)));
typedef int32_t vi32 __attribute__((vector_size(VECTOR_BYTES)));
typedef uint32_t vu32 __attribute__((vector_size(VECTOR_BYTES)));
typedef int16_t vi16 __attribute__((vector_size(VECTOR_BYTES)));
typedef uint16_t vu16 __attribute__((vector_size(VECTOR_BYTES)));
typedef int8_t vi8 __attribute__((vector_size(VECTOR_BYTES)));

/* Stops the compiler from regrouping sums across this point, which makes it spill a tile's accumulators. */
#if defined(X86) && !defined(SIMD_INSTRUCTIONS_IN_C)
#define KEEP_IN_REGISTER(vector) __asm__("" : "+v"(vector))
#elif SIMD_NEON
#define KEEP_IN_REGISTER(vector) __asm__("" : "+w"(vector))
#else
#define KEEP_IN_REGISTER(vector) (void)0
#endif

/* Makes the compiler write what the pointer reaches before this point, and read it again after. */
#define KEEP_IN_MEMORY(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")

/* Has the pointer in a register of its own by this point, where the compiler would work it out just before its use. */
#define KEEP_POINTER(pointer) __asm__ volatile("" : "+r"(pointer))
