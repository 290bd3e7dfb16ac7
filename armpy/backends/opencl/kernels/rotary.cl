// Rotary position embeddings. A work-item takes a pair of elements that turn together.
//
// The walk finds the first of a pair in the target, the source, the cosines and the sines. The second is `halves`
// further on.

kernel void rotary(TENSOR(target), TENSOR(source), TENSOR(cosines), TENSOR(sines), int4 starts, int4 halves, WALK(walk),
                   float a, float b, float c, float d, int size) {
    OPEN(target); OPEN(source); OPEN(cosines); OPEN(sines);
    const int item = get_global_id(0);
    if (item >= size) return;
    const int4 first = starts + LOCATE(walk, item), second = first + halves;
    const float x = load(source, first.y), y = load(source, second.y);
    store_floats(target, first.x, 1, a * x * load(cosines, first.z) + b * y * load(sines, first.w));
    store_floats(target, second.x, 1, c * y * load(cosines, second.z) + d * x * load(sines, second.w));
}
