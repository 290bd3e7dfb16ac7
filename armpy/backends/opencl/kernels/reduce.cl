// Folds the middle axis of [outer, count, inner], or finds where its first extreme is.
//
// The work-items along one axis of a group share out the count and meet at one barrier. That is axis 0 where the
// elements to fold lie side by side (inner is 1), and otherwise axis 1, so reads are coalesced either way.

typedef struct {
    float value;
    float lost;  // what rounding has taken from a sum, which matters where its terms cancel
    int index;
} Partial;

Partial fold(int op, Partial x, Partial y) {
    if (op == Op_Add) {
        const float sum = x.value + y.value, taken = sum - x.value;
        x.lost += y.lost + ((x.value - (sum - taken)) + (y.value - taken));
        x.value = sum;
        return x;
    }
    if (op == Op_Mul) {
        x.value *= y.value;
        return x;
    }
    const bool beats = isnan(y.value) || (op == Op_Maximum ? y.value > x.value : y.value < x.value);
    return (x.value == y.value ? y.index < x.index : beats) ? y : x;
}

kernel void reduce(TENSOR(target), TENSOR(source), int op, int gives_index, float factor, int count, int inner,
                   int size) {
    OPEN(target); OPEN(source);
    const bool across = inner == 1;
    const int item = across ? get_global_id(1) : get_global_id(0), outer = item / inner;
    const int lane = across ? get_local_id(0) : get_local_id(1), lanes = across ? get_local_size(0) : get_local_size(1);
    const int start = item < size ? outer * (count - 1) * inner + item : 0;

    const float neutral = op == Op_Add ? 0 : op == Op_Mul ? 1 : op == Op_Maximum ? -INFINITY : INFINITY;
    Partial own = {neutral, 0, INT_MAX};
    for (int i = lane; i < count && item < size; i += lanes) {
        const float x = load(source, start + i * inner);
        const Partial next = {gives_index && isnan(x) ? neutral : x, 0, i};  // NaN wins a fold, and loses a search
        own = fold(op, own, next);
    }

    local Partial shares[LARGEST_GROUP];
    const int slot = get_local_id(1) * get_local_size(0) + get_local_id(0), step = across ? 1 : get_local_size(0);
    shares[slot] = own;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (lane || item >= size) return;
    for (int other = 1; other < lanes; other++) own = fold(op, own, shares[slot + other * step]);
    if (gives_index) store_integer(target, item, own.index);
    else store(target, item, (op == Op_Add && isfinite(own.lost) ? own.value + own.lost : own.value) * factor);
}
