# subprojects/simd, as Cython sees it. The vector types pose as numbers so that operators work on them.

from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t
from libc.string cimport memcpy, memset

include "../kernel.pxi"

cdef extern from "simd/simd.h" nogil:
    ctypedef float vf32
    ctypedef long long vi32
    ctypedef long long vi16

    enum:
        VECTOR_BYTES
        VECTOR_REGISTERS
        LANES
        TABLE_VECTORS
        HAS_MASKS
        HAS_SMOOTH_LOOK_UP
        HAS_DOT_I8
        EXACT_DOT_I8
        SIGNED_DOT_I8
        HAS_MATRIX_DOT
        HAS_DOT_BF16
        HAS_BY_LANE
        TAKES_ANY_POWER

    bint unlikely(bint)
    void KEEP_IN_REGISTER(vi32)
    void KEEP_IN_MEMORY(void*)
    void KEEP_POINTER(const void*)
    vf32 as_f32(vi32)
    vi32 as_i32(vf32)
    vi32 i16_as_i32 "as_i32"(vi16)
    vf32 splat(float)
    vi32 splat_i32(int)
    vi16 splat_i16(int)
    vi32 splat_byte(int)
    vi32 splat_word(const void*)
    vi32 splat_word_pair(const void*)
    vi32 lane_numbers()
    void prefetch(const void*)
    void prefetch_to_l1(const void*)

    vi32 load(const void*)
    vi32 load_bytes(const void*, Py_ssize_t count)
    vf32 load_f32(const void*, Py_ssize_t count)
    vf32 load_f16(const void*)
    vi32 load_u8(const void*, Py_ssize_t count)
    vi32 load_i8(const void*, Py_ssize_t count)
    vi32 load_i16(const void*, Py_ssize_t count)
    vi16 load_i8_as_i16(const void*)
    vi16 load_u8_as_i16(const void*)
    void store(void*, vi32)
    void store_bytes(void*, vi32, Py_ssize_t count)
    void store_piece(void*, vi32, int first, Py_ssize_t count)
    void store_f32(void*, vf32, Py_ssize_t count)
    void store_f16(void*, vf32)
    void store_i16(void*, vi32, Py_ssize_t count)

    vi32 less(vf32, vf32)
    vi32 equal(vf32, vf32)
    vi32 unordered(vf32)
    vi32 either_unordered(vf32, vf32)
    vi32 first_lanes(Py_ssize_t count)
    unsigned nonzero_lanes(vi32)
    vf32 choose(vi32 mask, vf32 yes, vf32 no)
    vf32 maximum(vf32, vf32)
    vf32 keep_highest(vf32 candidate, vf32 best)
    vf32 minimum(vf32, vf32)
    vi32 maximum_i32(vi32, vi32)
    vi32 maximum_u32(vi32, vi32)
    vf32 multiply_add(vf32, vf32, vf32)
    vf32 add_in_place(vf32 sums, vf32, vf32)
    vf32 rounded_product(vf32, vf32)
    vf32 square_root(vf32)
    vf32 reciprocal_root(vf32)
    vf32 round_to_even(vf32)
    vf32 round_down(vf32)
    vf32 split_exponent(vf32, vf32* power)
    vf32 times_power(vf32, vf32 power)
    vf32 to_f32(vi32)
    vi32 round_to_i32(vf32)
    vf32 pick_lanes(vf32, vf32, vi32 picks)
    vf32 swap_lanes(vf32, int distance)
    vf32 every_other_lane(vf32, vf32, bint odd)
    vi32 join_halves(vi32, vi32)
    vi32 load_half_twice(const void*)
    vi32 load_two_halves(const void*, const void*)
    void trade_lanes(vi32*, vi32*, int distance)
    float first_lane(vf32)

    vi32 maximum_i8(vi32, vi32)
    vi32 minimum_i8(vi32, vi32)
    vi32 unpack_nibbles(vi32, bint high)
    vi32 byte_of_lanes(vi32, int which)
    vi32 byte_of_halves(vi32, bint upper)
    vi32 upper_halves(vi32, vi32)
    vi32 add_i16(vi32, vi32)
    vi32 narrow_signed(vi32, vi32, vi32, vi32, vi16 offset)
    vi32 narrow_unsigned(vi32, vi32, vi32, vi32)
    vi32 in_order(vi32 grouped)
    vi32 interleaved(vi32 grouped)
    vi32 zip_elements "zip"(vi32, vi32, int size, bint upper)
    vi32 look_up(const char* table, vi32)
    vi32 look_up_smooth(const char* table, vi32)

    vi32 dot_i16(vi32 sums, vi32 inputs, vi32 weights)
    vi32 dot_i8(vi32 sums, vi32 inputs, vi32 weights)
    vi32 add_bytes(vi32 sums, vi32 bytes)
    vi32 load_first_lane(const void*)
    vi32 load_two_lanes(const void*)
    vi32 halves_apart(vi32)
    vi32 multiply_add_by_lane(vi32 sums, vi32 inputs, int lane, vi32 weights)
    vi32 load_i16_word(const void*, int row)
    void load_halves_apart(const void*, int slot, vi32* pair)
    vi32 multiply_add_i16_by_half(vi32 sums, vi32 inputs, int half, vi32 weights, bint upper)
    vi32 dot_i8_by_lane(vi32 sums, vi32 inputs, int lane, vi32 weights)
    void splat_two_words(const void*, int slot, vi32* pair)
    vi32 multiply_add_bytes(vi32 products, vi32 inputs, vi32 weights, bint upper)
    vi32 add_byte_products(vi32 sums, vi32 lower, vi32 upper)
    vi32 dot_matrix(vi32 sums, vi32 rows, vi32 columns)
    vi32 dot_bf16(vi32 sums, vi32 inputs, vi32 weights)
    vi32 round_to_bf16(vf32, vf32)
    vi32 round_to_bf16_pairs(vf32, vf32)
    vi32 load_two_rows(const void*, const void*)
    vi32 low_halves(vi32, vi32)
    vi32 high_halves(vi32, vi32)
    vi32 layout_i16(bint high)
    vi32 load_rows_i16(const void*, const void*, int rows, vi32 layout, Py_ssize_t count)
    vi32 load_rows_i8(const char** places, int rows, Py_ssize_t count)
