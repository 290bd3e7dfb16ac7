// Bilinear resizing. A work-item takes four channels of a pixel. Steps and stored values are as in pool.cl.
// Each output row and column has a sample: the lower and upper neighbours, and the upper one's weight.

kernel void resize(TENSOR(target), TENSOR(source), global const int *rows, global const int *columns, Window w,
                   float ratio, int zero) {
    OPEN(target); OPEN(source);
    const int vec4s = (w.channels + 3) / 4, item = get_global_id(0), pixel = item / vec4s;
    if (pixel >= w.pixels) return;
    const int channel = 4 * (item - pixel * vec4s), count = min(w.channels - channel, 4);
    const int row = pixel / w.columns, image = row / w.rows;
    const int3 y = vload3(row - image * w.rows, rows), x = vload3(pixel - row * w.columns, columns);

    float4 blend = 0;
    ROLLED(upper, 2) {
        const int line = (image * w.height + (upper ? y.s1 : y.s0)) * w.width;
        const float4 left = load4(source, (line + x.s0) * w.channels + channel, count);
        const float4 right = load4(source, (line + x.s1) * w.channels + channel, count);
        blend += (left * (1 - as_float(x.s2)) + right * as_float(x.s2)) * (upper ? as_float(y.s2) : 1 - as_float(y.s2));
    }
    store4(target, pixel * w.channels + channel, count, blend * ratio + (float)zero);
}
