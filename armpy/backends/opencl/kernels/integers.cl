// Arithmetic, logic, casts and selection on plain integers, with broadcasting. Results wrap.
//
// WIDE works in 64 bits, which takes a GPU several instructions and which an embedded device may lack. It also casts
// between those and floats.

#if WIDE
typedef long Integer;
#define AS_SIGNED as_long
#define AS_UNSIGNED as_ulong

long load_whole(Tensor t, int i) {
    if (!is_float(t)) return t.type == Type_Int64 ? ELEMENTS(long, t)[i] : load_integer(t, i);
    const float x = load(t, i);
    return isnan(x) ? LONG_MAX : convert_long_sat(x);
}

void store_whole(Tensor t, int i, long x) {
    if (is_float(t)) store_floats(t, i, 1, convert_float(x));
    else if (t.type == Type_Int64) ELEMENTS(long, t)[i] = x;
    else store_integer(t, i, as_int((uint)x));
}
#else
typedef int Integer;
#define AS_SIGNED as_int
#define AS_UNSIGNED as_uint
#define load_whole load_integer
#define store_whole store_integer
#endif

#define WRAPPING(x, operator, y) AS_SIGNED(AS_UNSIGNED((Integer)(x)) operator AS_UNSIGNED(y))

Integer divide(int op, Integer x, Integer y) {
    const Integer quotient = y == -1 ? WRAPPING(0, -, x) : x / y, rest = y == -1 ? 0 : x % y;
    const bool borrows = rest != 0 && (rest < 0) != (y < 0);
    return op == Op_Div ? quotient : op == Op_FloorDiv ? quotient - borrows : borrows ? rest + y : rest;
}

Integer apply(int op, Integer x, Integer y) {
    switch (op) {
    case Op_Add: return WRAPPING(x, +, y);
    case Op_Sub: return WRAPPING(x, -, y);
    case Op_Mul: return WRAPPING(x, *, y);
    case Op_SqDiff: return WRAPPING(WRAPPING(x, -, y), *, WRAPPING(x, -, y));
    case Op_Div:
    case Op_FloorDiv:
    case Op_FloorMod: return divide(op, x, y);
    case Op_Maximum: return max(x, y);
    case Op_Minimum: return min(x, y);
    case Op_BitwiseAnd: return x & y;
    case Op_BitwiseXor: return x ^ y;
    case Op_LogicalAnd: return x && y;
    case Op_LogicalOr: return x || y;
    case Op_LogicalNot: return !x;
    case Op_Equal: return x == y;
    case Op_NotEqual: return x != y;
    case Op_Less: return x < y;
    case Op_LessOrEqual: return x <= y;
    case Op_Greater: return x > y;
    case Op_GreaterOrEqual: return x >= y;
    case Op_Abs: return AS_SIGNED(abs(x));
    case Op_Neg: return WRAPPING(0, -, x);
    case Op_Square: return WRAPPING(x, *, x);
    case Op_Sign: return (x > 0) - (x < 0);
    default: return x;
    }
}

// An absent operand is zero.
kernel void integers(TENSOR(target), TENSOR(first), TENSOR(second), TENSOR(third), int op, WALK(walk), int size,
                     FAULT) {
    OPEN(target); OPEN(first); OPEN(second); OPEN(third);
    const int item = get_global_id(0);
    if (item >= size) return;
    const int4 at = LOCATE(walk, item);
    const Integer x = load_whole(first, at.x), y = second.type == Type_Absent ? 0 : load_whole(second, at.y);
    const bool divides = op == Op_Div || op == Op_FloorDiv || op == Op_FloorMod;
    if ((divides && y == 0) || (op == Op_Expect && x != y)) FAIL();
    else if (op == Op_Select) store_whole(target, item, x ? y : load_whole(third, at.z));
    else if (op == Op_BoundedReLu) store_whole(target, item, clamp(x, y, load_whole(third, at.z)));
    else store_whole(target, item, apply(op, x, y));
}
