// What every program starts with: tensors of any element type, walks over broadcast axes, and activation functions.
// The enums and records that the kernels share with the host come from abi.py.
//
// An element type is an argument, so one program serves all of them: every work-item takes the same branch.
// Each tensor starts on a 16-byte boundary. No kernel reads or writes past a tensor's last element.

typedef struct {
    global uchar *data;
    int type;
    float scale;
    int zero;
} Tensor;

#define TENSOR(name) global uchar *name##_buffer, int4 name##_view
#define OPEN(name) \
    const Tensor name = {name##_buffer + name##_view.x, name##_view.y, as_float(name##_view.z), name##_view.w}
#define ELEMENTS(type, tensor) ((global type *)(tensor).data)

// A kernel that can meet bad data leaves its number here. The host reports the lowest.
#define FAULT global int *fault, int fault_number
#define FAIL() atomic_min(fault, fault_number)

#define UNROLLED(i, count) _Pragma("unroll") for (int i = 0; i < (count); i++)
#define ROLLED(i, count) _Pragma("unroll 1") for (int i = 0; i < (count); i++)

// Drops the first few of a tile's sums. Taking them from the front keeps every index constant, so the tile stays in
// registers although the long epilogue is compiled only once.
#define SHIFT(sums, count, few) UNROLLED(k, (count) - (few)) sums[k] = sums[k + (few)]

bool is_float(Tensor t) { return t.type == Type_Float || t.type == Type_Half; }

// A 64-bit integer gives its low half.
int load_integer(Tensor t, int i) {
    switch (t.type) {
    case Type_Int8: return ELEMENTS(char, t)[i];
    case Type_UInt8: return t.data[i];
    case Type_Int16: return ELEMENTS(short, t)[i];
    case Type_Int64: return ELEMENTS(int, t)[2 * i];
    default: return ELEMENTS(int, t)[i];
    }
}

// It wraps.
void store_integer(Tensor t, int i, int x) {
    switch (t.type) {
    case Type_Int8:
    case Type_UInt8: t.data[i] = (uchar)x; break;
    case Type_Int16: ELEMENTS(ushort, t)[i] = (ushort)x; break;
    case Type_Int64: ELEMENTS(int2, t)[i] = (int2)(x, x < 0 ? -1 : 0); break;
    default: ELEMENTS(int, t)[i] = x;
    }
}

float load(Tensor t, int i) {
    if (t.type == Type_Float) return ELEMENTS(float, t)[i];
    if (t.type == Type_Half) return vload_half(i, ELEMENTS(half, t));
    return ((float)load_integer(t, i) - t.zero) * t.scale;
}

int2 range_of(int type) {
    switch (type) {
    case Type_Int8: return (int2)(CHAR_MIN, CHAR_MAX);
    case Type_UInt8: return (int2)(0, UCHAR_MAX);
    case Type_Int16: return (int2)(SHRT_MIN, SHRT_MAX);
    default: return (int2)(INT_MIN, INT_MAX);
    }
}

// Halves round away from zero, and NaN gives the zero point.
int4 to_stored(float4 steps, int zero, int low, int high) {
    return clamp(convert_int4_sat(round(steps)), (int4)(low - zero), (int4)(high - zero)) + zero;
}

int4 encode(Tensor t, float4 real) {
    const int2 range = range_of(t.type);
    return to_stored(real / t.scale, t.zero, range.x, range.y);
}

void store(Tensor t, int i, float x) {
    if (t.type == Type_Float) ELEMENTS(float, t)[i] = x;
    else if (t.type == Type_Half) vstore_half(x, i, ELEMENTS(half, t));
    else store_integer(t, i, encode(t, x).x);
}

// `count` elements, from one to four. The last of them is repeated to fill the vector.
float4 load4(Tensor t, int i, int count) {
    if (count == 4 && i % 4 == 0) {
        if (t.type == Type_Float) return ELEMENTS(float4, t)[i / 4];
        if (t.type == Type_Half) return vloada_half4(i / 4, ELEMENTS(half, t));
        if (t.type == Type_Int8) return convert_float4(convert_int4(ELEMENTS(char4, t)[i / 4]) - t.zero) * t.scale;
        if (t.type == Type_UInt8) return convert_float4(convert_int4(ELEMENTS(uchar4, t)[i / 4]) - t.zero) * t.scale;
    }
    float4 x = 0;
    ROLLED(k, count) x = (int4)(0, 1, 2, 3) < k ? x : (float4)load(t, i + k);
    return x;
}

void store_integers(Tensor t, int i, int count, int4 x) {
    if (count == 4 && i % 4 == 0 && (t.type == Type_Int8 || t.type == Type_UInt8)) {
        ELEMENTS(uchar4, t)[i / 4] = convert_uchar4(x & 255);
        return;
    }
    _Pragma("unroll 1") for (int k = 0; k < count; k++, x = x.yzwx) store_integer(t, i + k, x.x);
}

void store_floats(Tensor t, int i, int count, float4 x) {
    if (count == 4 && i % 4 == 0) {
        if (t.type == Type_Float) ELEMENTS(float4, t)[i / 4] = x;
        else vstorea_half4(x, i / 4, ELEMENTS(half, t));
        return;
    }
    _Pragma("unroll 1") for (int k = 0; k < count; k++, x = x.yzwx) {
        if (t.type == Type_Float) ELEMENTS(float, t)[i + k] = x.x;
        else vstore_half(x.x, i + k, ELEMENTS(half, t));
    }
}

void store4(Tensor t, int i, int count, float4 x) {
    if (is_float(t)) store_floats(t, i, count, x);
    else store_integers(t, i, count, encode(t, x));
}

// A walk has five numbers for each axis, innermost first: its extent, and the strides of up to four tensors.
#define WALK(name) constant int *name, int name##_axes
#define LOCATE(name, index) locate(name, name##_axes, index)

int4 locate(constant int *walk, int axes, int index) {
    int4 offsets = 0;
    for (; axes > 1; axes--, walk += 5) {
        const int outer = index / walk[0];
        offsets += (index - outer * walk[0]) * vload4(0, walk + 1);
        index = outer;
    }
    return offsets + index * vload4(0, walk + 1);
}

float4 sigmoid(float4 x) { return 1.0f / (1.0f + exp(-x)); }

// The functions that are light enough to end a GEMM. Comparisons, unlike fmin and fmax, let NaN through.
float4 activate(int function, float4 x, float a, float b) {
    switch (function) {
    case Op_BoundedReLu: return x < b ? (float4)b : x > a ? (float4)a : x;
    case Op_LeakyReLu: return x > 0.0f ? x : a * x;
    case Op_HardSwish: return x * clamp(x + 3.0f, 0.0f, 6.0f) * (1.0f / 6);
    case Op_Sigmoid:
    case Op_Swish:
    case Op_GeluTanh: {
        const float4 gate = sigmoid(function == Op_GeluTanh ? 1.5957691216f * (x + 0.044715f * x * x * x) : x);
        return function == Op_Sigmoid ? gate : x * gate;
    }
    case Op_Gelu: {  // formula 26.2.17 of Abramowitz and Stegun, which needs fewer registers than erf
        const float4 t = 1.0f / (1.0f + 0.2316419f * fabs(x));
        const float4 series =
            0.31938153f + t * (-0.356563782f + t * (1.781477937f + t * (-1.821255978f + t * 1.330274429f)));
        const float4 tail = exp(-0.5f * x * x) * t * series * 0.3989422804f;
        return x * (x < 0.0f ? tail : 1.0f - tail);
    }
    default: return x;
    }
}
