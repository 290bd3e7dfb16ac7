// Maximum, average and L2 pooling. A work-item takes four channels of a pixel.
//
// The source gives steps from its zero point, and the target takes stored values: result * ratio + zero. Halves then
// round as in LiteRT. `divisors` has an entry for each position in an image.

kernel void pool(TENSOR(target), TENSOR(source), global const float *divisors, Window w, int op, float ratio,
                 int zero) {
    OPEN(target); OPEN(source);
    const int vec4s = (w.channels + 3) / 4, item = get_global_id(0), pixel = item / vec4s;
    if (pixel >= w.pixels) return;
    const int channel = 4 * (item - pixel * vec4s), count = min(w.channels - channel, 4);
    const int image = pixel / (w.rows * w.columns), place = pixel - image * w.rows * w.columns;
    const int top = place / w.columns * w.stride_y - w.top, left = place % w.columns * w.stride_x - w.left;
    const int2 from = max((int2)(top, left), (int2)0);
    const int2 to = min((int2)(top + w.size_y, left + w.size_x), (int2)(w.height, w.width));

    float4 pooled = op == Op_Maximum ? -INFINITY : 0;
    for (int y = from.s0; y < to.s0; y++) {
        for (int x = from.s1; x < to.s1; x++) {
            const float4 next = load4(source, ((image * w.height + y) * w.width + x) * w.channels + channel, count);
            pooled = op == Op_Maximum ? fmax(pooled, next) : pooled + (op == Op_Square ? next * next : next);
        }
    }
    if (any(to <= from)) pooled = 0;
    else if (op != Op_Maximum) pooled /= divisors[place];
    if (op == Op_Square) pooled = sqrt(pooled);
    store4(target, pixel * w.channels + channel, count, pooled * ratio + (float)zero);
}
