// A strided copy, in the target's order so that writes are coalesced. The walk and the starts count units.

#include "moves.cl"

kernel void copy(TENSOR(target), TENSOR(source), int2 starts, WALK, int unit, int size) {
    OPEN(target); OPEN(source);
    const int item = get_global_id(0);
    if (item >= size) return;
    const int2 at = starts + locate(walk, axes, item).xy;
    move(target, at.x, source, at.y, unit);
}
