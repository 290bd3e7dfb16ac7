// Arithmetic, logic, casts and selection on plain integers of up to 32 bits, with broadcasting. Results wrap.

#define WRAPPING(x, operator, y) as_int(as_uint(x) operator as_uint(y))

int divide(int op, int x, int y) {
    const int quotient = y == -1 ? WRAPPING(0, -, x) : x / y, rest = y == -1 ? 0 : x % y;
    const bool borrows = rest != 0 && (rest < 0) != (y < 0);
    return op == Op_Div ? quotient : op == Op_FloorDiv ? quotient - borrows : borrows ? rest + y : rest;
}

int apply(int op, int x, int y) {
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
    case Op_Abs: return as_int(abs(x));
    case Op_Neg: return WRAPPING(0, -, x);
    case Op_Square: return WRAPPING(x, *, x);
    case Op_Sign: return (x > 0) - (x < 0);
    default: return x;
    }
}

// An absent operand is zero.
kernel void integers(TENSOR(target), TENSOR(first), TENSOR(second), TENSOR(third), int op, WALK, int size, FAULT) {
    OPEN(target); OPEN(first); OPEN(second); OPEN(third);
    const int item = get_global_id(0);
    if (item >= size) return;
    const int4 at = locate(walk, axes, item);
    const int x = load_integer(first, at.x), y = second.type == Type_Absent ? 0 : load_integer(second, at.y);
    const bool divides = op == Op_Div || op == Op_FloorDiv || op == Op_FloorMod;
    if ((divides && y == 0) || (op == Op_Expect && x != y)) FAIL();
    else if (op == Op_Select) store_integer(target, item, x ? y : load_integer(third, at.z));
    else if (op == Op_BoundedReLu) store_integer(target, item, clamp(x, y, load_integer(third, at.z)));
    else store_integer(target, item, apply(op, x, y));
}
