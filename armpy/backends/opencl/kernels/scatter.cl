// Applies rows of updates to the target, in place. Rows that name the same place must apply in order, so each place
// has one owner: a work-item takes one column, reads every index, and applies those that fall to its share.

#include "moves.cl"

#define COMBINE(op, x, y) \
    (op == Op_Add ? x + y : op == Op_Sub ? x - y : op == Op_Mul ? x * y : \
     op == Op_Maximum ? (x != x || x > y ? x : y) : op == Op_Minimum ? (x != x || x < y ? x : y) : y)

kernel void scatter(TENSOR(target), TENSOR(updates), TENSOR(indices), constant int *bounds, int depth, int op,
                    int rows, int width, int shares, FAULT) {
    OPEN(target); OPEN(updates); OPEN(indices);
    const int item = get_global_id(0), share = item / width, column = item - share * width;
    if (share >= shares) return;
    for (int row = 0; row < rows; row++) {
        const int chosen = position(indices, row, bounds, depth), at = chosen * width + column;
        if (chosen < 0) FAIL();
        if (chosen < 0 || chosen % shares != share) continue;
        if (is_float(target)) {
            const float x = load(target, at), y = load(updates, row * width + column);
            store(target, at, COMBINE(op, x, y));
        } else if (target.type == Type_Int64) {  // only updated or added to, in halves: not every device has long
            const uint2 x = op == Op_Add ? ELEMENTS(uint2, target)[at] : (uint2)0;
            const uint2 y = ELEMENTS(uint2, updates)[row * width + column];
            ELEMENTS(uint2, target)[at] = x + y + (uint2)(0, hadd(x.x, y.x) >> 31);
        } else {
            const int x = load_integer(target, at), y = load_integer(updates, row * width + column);
            const bool ordered = op == Op_Maximum || op == Op_Minimum;  // the others wrap, as only unsigned ones may
            store_integer(target, at, ordered ? COMBINE(op, x, y) : as_int(COMBINE(op, as_uint(x), as_uint(y))));
        }
    }
}
