// A strided copy, in the target's order so that writes are coalesced. The walk and the starts count units.
//
// `corner` may hold `rank` coordinates that move the copy within the target. `shifts` has the highest that each may
// be, and its stride.

#include "moves.cl"

int clamped_index(Tensor indices, int i, int highest) {
    const int low = load_integer(indices, i);
    const int high = indices.type == Type_Int64 ? ELEMENTS(int, indices)[2 * i + 1] : -(low < 0);
    return high < 0 ? 0 : high > 0 ? highest : (int)min(as_uint(low), (uint)highest);
}

kernel void copy(TENSOR(target), TENSOR(source), int2 starts, WALK(walk), int unit, int size, TENSOR(corner),
                 global const int2 *shifts, int rank) {
    OPEN(target); OPEN(source); OPEN(corner);
    const int item = get_global_id(0);
    if (item >= size) return;
    int2 at = starts + LOCATE(walk, item).xy;
    for (int axis = 0; axis < rank; axis++) at.x += clamped_index(corner, axis, shifts[axis].x) * shifts[axis].y;
    move(target, at.x, source, at.y, unit);
}
