// A chain of functions on real numbers, with broadcasting, in one pass over memory. Loading dequantizes and storing
// quantizes. A work-item takes four elements of a row, and the walk covers the axes outside the row.
//
// HEAVY adds the functions whose range reduction would cost every other chain its registers.

#define TRUTH(condition) ((condition) ? (float4)1 : (float4)0)

// A GPU's division may be 2.5 units in the last place off, and then floor(6 / 3) could be 1. The remainder mends that.
float4 quotient(float4 x, float4 y) {
    const float4 rough = x / y, error = fma(-rough, y, x) / y;
    return isfinite(error) && error != 0.0f ? rough + error : rough;
}

float4 apply(Link link, float4 x, float4 y) {
    switch (link.op) {
    case Op_Operand: return y;
    case Op_Add: return x + y;
    case Op_Sub: return x - y;
    case Op_Mul: return x * y;
    case Op_Div: return quotient(x, y);
    case Op_Maximum: return isnan(x) || x > y ? x : y;
    case Op_Minimum: return isnan(x) || x < y ? x : y;
    case Op_SqDiff: return (x - y) * (x - y);
    case Op_Prelu: return x >= 0.0f ? x : x * y;
    case Op_Equal: return TRUTH(x == y);
    case Op_NotEqual: return TRUTH(x != y);
    case Op_Less: return TRUTH(x < y);
    case Op_LessOrEqual: return TRUTH(x <= y);
    case Op_Greater: return TRUTH(x > y);
    case Op_GreaterOrEqual: return TRUTH(x >= y);
    case Op_Linear: return link.a * x + link.b;
    case Op_TanH: return link.a * tanh(link.b * x);
    case Op_Abs: return fabs(x);
    case Op_Neg: return -x;
    case Op_Square: return x * x;
    case Op_Sqrt: return sqrt(x);
    case Op_Rsqrt: return rsqrt(x);
    case Op_Exp: return exp(x);
    case Op_Ceil: return ceil(x);
    case Op_Floor: return floor(x);
    case Op_Round: return rint(x);
    case Op_Truncate: return isnan(x) ? (float4)INFINITY : trunc(x);
    case Op_Sign: return isnan(x) ? x : sign(x);
#if HEAVY
    case Op_Log: return log(x);
    case Op_Erf: return erf(x);
    // Lane by lane, because PoCL's vector forms go wrong for a tiny angle beside a huge one.
    case Op_Sin: return (float4)(sin(x.x), sin(x.y), sin(x.z), sin(x.w));
    case Op_Cos: return (float4)(cos(x.x), cos(x.y), cos(x.z), cos(x.w));
    case Op_Elu: return x < 0.0f ? link.a * expm1(x) : x;
    case Op_SoftReLu: return (x < 0.0f ? (float4)0 : x) + log1p(exp(-fabs(x)));
    case Op_Power: return pow(x, y);
    case Op_Atan2: return atan2(x, y);
    case Op_FloorDiv:
    case Op_FloorMod: {
        const float4 rest = fmod(x, y);
        const int4 borrows = rest != 0.0f && signbit(rest) != signbit(y);
        if (link.op == Op_FloorMod) return borrows ? rest + y : rest;
        return isnan(rest) || isinf(y) ? floor(x / y) : rint((x - rest) / y) - TRUTH(borrows);
    }
#endif
    default: return activate(link.op, x, link.a, link.b);
    }
}

// `along` is 1 for a tensor that advances along the row, and 0 for one that is broadcast.
kernel void chain(TENSOR(target), TENSOR(first), TENSOR(second), TENSOR(third), TENSOR(fourth), constant Link *links,
                  int link_count, WALK(walk), int4 along, int rows, int length) {
    OPEN(target); OPEN(first); OPEN(second); OPEN(third); OPEN(fourth);
    const int vec4s = (length + 3) / 4, item = get_global_id(0), row = item / vec4s, column = 4 * (item - row * vec4s);
    if (row >= rows) return;
    const int count = min(length - column, 4);
    const int4 at = LOCATE(walk, row) + column * along;

    float4 x = 0;
    for (int i = 0; i < link_count; i++) {
        const Link link = links[i];
        float4 y = link.a;
        if (link.operand >= 0) {
#define PICK(a, b, c, d) (link.operand == 0 ? a : link.operand == 1 ? b : link.operand == 2 ? c : d)
#define FIELD(name) PICK(first.name, second.name, third.name, fourth.name)
            const Tensor operand = {FIELD(data), FIELD(type), FIELD(scale), FIELD(zero)};
            y = load4(operand, PICK(at.x, at.y, at.z, at.w), PICK(along.x, along.y, along.z, along.w) ? count : 1);
        }
        x = apply(link, link.swapped ? y : x, link.swapped ? x : y);
    }
    store4(target, row * length + column, count, x);
}
