/* Transposing a square of 16-byte rows. Every target has vectors this wide, so it needs no compiler flags. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define PAIRS_4(first, count) first, first + count, first + 1, first + 1 + count
#define PAIRS_8(first, count) PAIRS_4(first, count), PAIRS_4(first + 2, count)
#define PAIRS_16(first, count) PAIRS_8(first, count), PAIRS_8(first + 4, count)

/* The elements of a and b by turns, from `first` on. */
#if defined(__clang__)
#define INTERLEAVE(a, b, first, count) __builtin_shufflevector(a, b, PAIRS_##count(first, count))
#else
#define INTERLEAVE(a, b, first, count) __builtin_shuffle(a, b, (__typeof__(a)){PAIRS_##count(first, count)})
#endif

/* Interleaving row i with row i + count / 2, once for each bit of the count, transposes the square.
 * It reads only the first `source_rows`, and writes only the first `target_rows`. */
#define DEFINE_TRANSPOSE(name, type, count) \
    static inline __attribute__((always_inline)) void name(char *target, ptrdiff_t target_pitch, int target_rows, \
        const char *source, ptrdiff_t source_pitch, int source_rows) { \
        type __attribute__((vector_size(16))) rows[count], mixed[count]; \
        _Pragma("GCC unroll 16") for (int i = 0; i < count; i++) \
            memcpy(&rows[i], source + (i < source_rows ? i : 0) * source_pitch, 16); \
        _Pragma("GCC unroll 4") for (int round = 1; round < count; round *= 2) { \
            _Pragma("GCC unroll 8") for (int row = 0; row < count / 2; row++) { \
                mixed[2 * row] = INTERLEAVE(rows[row], rows[row + count / 2], 0, count); \
                mixed[2 * row + 1] = INTERLEAVE(rows[row], rows[row + count / 2], count / 2, count); \
            } \
            _Pragma("GCC unroll 16") for (int i = 0; i < count; i++) rows[i] = mixed[i]; \
        } \
        _Pragma("GCC unroll 16") for (int i = 0; i < count; i++) \
            if (i < target_rows) memcpy(target + i * target_pitch, &rows[i], 16); \
    }

DEFINE_TRANSPOSE(transpose_bytes, uint8_t, 16)
DEFINE_TRANSPOSE(transpose_halves, uint16_t, 8)
DEFINE_TRANSPOSE(transpose_words, uint32_t, 4)
