// What GEMMs and depthwise convolutions share: their operand types, and the way from sums to stored results.
//
// SOURCE and WEIGHTS are element types, fixed when compiling because they are read in the innermost loop. Bytes of
// either sign are Type_UInt8, and are summed exactly in 32 bits. Both operands are read in aligned vec4s.

#if SOURCE == Type_UInt8
typedef int4 Sums;
typedef uchar4 SourceVec4;
#define TO_SUMS convert_int4
#define MULTIPLY_ADD mad24
#else
typedef float4 Sums;
#if SOURCE == Type_Half
typedef ushort4 SourceVec4;
#else
typedef float4 SourceVec4;
#endif
#define TO_SUMS convert_float4
#define MULTIPLY_ADD(a, b, c) ((a) * (b) + (c))
#endif

#if WEIGHTS == Type_Int8
typedef char4 WeightVec4;
#elif WEIGHTS == Type_Int16
typedef short4 WeightVec4;
#elif WEIGHTS == Type_Half
typedef ushort4 WeightVec4;
#else
typedef float4 WeightVec4;
#endif

// Loading and widening are apart, so that a kernel can have many loads under way before it needs the first.
// Nothing is read where `inside` is false, and the result is then zero.
SourceVec4 load_source(Tensor t, int vec4, bool inside) {
    return inside ? ELEMENTS(SourceVec4, t)[vec4] : (SourceVec4)0;
}

Sums widen_source(Tensor t, SourceVec4 stored, bool inside) {
#if SOURCE == Type_UInt8
    const uchar flip = t.type == Type_Int8 ? 128 : 0;
    return convert_int4(stored ^ (uchar)(inside ? flip : 0)) - (inside ? t.zero + flip : 0);
#elif SOURCE == Type_Half
    return vloada_half4(0, (const half *)&stored);
#else
    return stored;
#endif
}

Sums source_vec4(Tensor t, int vec4, bool inside) { return widen_source(t, load_source(t, vec4, inside), inside); }

WeightVec4 load_weights(Tensor t, int vec4, bool inside) {
    return inside ? ELEMENTS(WeightVec4, t)[vec4] : (WeightVec4)0;
}

// Integer weights have had their zero points taken out.
Sums widen_weights(WeightVec4 stored) {
#if WEIGHTS == Type_Half
    return vloada_half4(0, (const half *)&stored);
#else
    return TO_SUMS(stored);
#endif
}

// `terms` has a vec4 of biases and a vec4 of scales for each vec4 of channels. The residual is laid out as the target.
#define EPILOGUE TENSOR(target), TENSOR(residual), global const int4 *terms, global const short *table, Finish f
#define FINISH(sums, vec4, at, count) finish(sums, vec4, at, count, target, residual, terms, table, f)

void finish(Sums sums, int vec4, int at, int count, Tensor target, Tensor residual, global const int4 *terms,
            global const short *table, Finish f) {
    const float4 scales = as_float4(terms[2 * vec4 + 1]);
#if SOURCE == Type_UInt8
    int4 x = to_stored(convert_float4(add_sat(sums, terms[2 * vec4])) * scales, f.zero, f.low, f.high);
    if (f.has_table) x = (int4)(table[x.x & 255], table[x.y & 255], table[x.z & 255], table[x.w & 255]);
    if (residual.type != Type_Absent) {
        const float4 steps = convert_float4(x) * f.a + f.b + load4(residual, at, count);
        x = to_stored(steps, target.zero, f.sum_low, f.sum_high);
    }
    store_integers(target, at, count, x);
#else
    float4 x = sums * scales + as_float4(terms[2 * vec4]);
    if (residual.type != Type_Absent) x += load4(residual, at, count);
    store_floats(target, at, count, activate(f.function, x, f.a, f.b));
#endif
}
