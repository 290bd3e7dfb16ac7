// From [batches, outer, *bounds, width] to [batches, outer, picks, width], by indices of [batches, picks, depth].
// The width counts units, and `choices` is the product of the bounds.

#include "moves.cl"

kernel void gather(TENSOR(target), TENSOR(source), TENSOR(indices), constant int *bounds, int depth, int choices,
                   int outer, int picks, int width, int unit, int size, FAULT) {
    OPEN(target); OPEN(source); OPEN(indices);
    const int item = get_global_id(0), slice = item / width, block = slice / picks;
    if (item >= size) return;
    const int chosen = position(indices, block / outer * picks + slice - block * picks, bounds, depth);
    if (chosen < 0) FAIL();
    else move(target, item, source, (block * choices + chosen - slice) * width + item, unit);
}
