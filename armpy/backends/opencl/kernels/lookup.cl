// Any function of a byte, from a table of 256. A work-item takes four.

kernel void lookup(TENSOR(target), TENSOR(source), global const uchar *table, int size) {
    OPEN(target); OPEN(source);
    const int vec4 = get_global_id(0);
    if (4 * vec4 + 4 <= size) {
        const uchar4 x = ELEMENTS(uchar4, source)[vec4];
        ELEMENTS(uchar4, target)[vec4] = (uchar4)(table[x.x], table[x.y], table[x.z], table[x.w]);
    } else {
        for (int i = 4 * vec4; i < size; i++) target.data[i] = table[source.data[i]];
    }
}
