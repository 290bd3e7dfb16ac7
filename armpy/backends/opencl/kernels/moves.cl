// What the kernels that move data share.

// Copies one unit: 1, 2, 4, 8 or 16 bytes, aligned to its size, or nothing. The offsets count units.
void move(Tensor target, int to, Tensor source, int from, int unit) {
    switch (unit) {
    case 16: ELEMENTS(uint4, target)[to] = ELEMENTS(uint4, source)[from]; break;
    case 8: ELEMENTS(uint2, target)[to] = ELEMENTS(uint2, source)[from]; break;
    case 4: ELEMENTS(uint, target)[to] = ELEMENTS(uint, source)[from]; break;
    case 2: ELEMENTS(ushort, target)[to] = ELEMENTS(ushort, source)[from]; break;
    case 1: target.data[to] = source.data[from];
    }
}

// Where a row of `depth` coordinates points in an array with these bounds, or -1 if that is outside it.
int position(Tensor indices, int row, constant int *bounds, int depth) {
    int flat = 0;
    for (int axis = 0; axis < depth; axis++) {
        const int i = row * depth + axis, index = load_integer(indices, i);
        if (index < 0 || index >= bounds[axis]) return -1;
        if (indices.type == Type_Int64 && ELEMENTS(int, indices)[2 * i + 1]) return -1;
        flat = flat * bounds[axis] + index;
    }
    return flat;
}
