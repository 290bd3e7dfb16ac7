// Softmax and normalization along the middle axis of [outer, count, inner]. Each is three passes over a row: its
// centre (the highest element, or the mean), a sum about that centre, and the results.
//
// The work-items along axis 0 share out a row, and meet at two barriers. An element is `scale` times the source's,
// plus the mask's if there is one. The walk finds each row's mask.

#define EACH_ELEMENT for (int i = lane; i < length; i += lanes)
#define ELEMENT (load(source, start + i * inner) * scale + (mask.type == Type_Absent ? 0 : load(mask, masked + i)))

kernel void normalize_rows(TENSOR(target), TENSOR(source), TENSOR(mask), WALK, int op, float scale, float parameter,
                           int count, int inner, int rows) {
    OPEN(target); OPEN(source); OPEN(mask);
    const int lane = get_local_id(0), lanes = get_local_size(0), first = get_local_id(1) * lanes;
    const int row = min((int)get_global_id(1), rows - 1), length = get_global_id(1) < (uint)rows ? count : 0;
    const int start = row / inner * (count - 1) * inner + row, masked = locate(walk, axes, row).x;
    const bool exponential = op == Op_Softmax || op == Op_LogSoftmax;
    local float centres[LARGEST_GROUP], sums[LARGEST_GROUP];

    float centre = exponential ? -INFINITY : 0;
    if (op != Op_L2Normalization) EACH_ELEMENT {
        const float x = ELEMENT;
        centre = exponential ? fmax(centre, x) : centre + x;
    }
    centres[first + lane] = centre;
    barrier(CLK_LOCAL_MEM_FENCE);
    centre = centres[first];
    for (int i = 1; i < lanes; i++) {
        centre = exponential ? fmax(centre, centres[first + i]) : centre + centres[first + i];
    }
    if (!exponential) centre /= count;

    // The parameter is a softmax's beta, or a normalization's epsilon.
    float sum = 0;
    EACH_ELEMENT {
        const float x = ELEMENT - centre;
        sum += exponential ? exp(x * parameter) : x * x;
    }
    sums[first + lane] = sum;
    barrier(CLK_LOCAL_MEM_FENCE);
    sum = 0;
    for (int i = 0; i < lanes; i++) sum += sums[first + i];

    const float spread = op == Op_Standardization ? sum / count + parameter : sum < parameter ? parameter : sum;
    const float total = op == Op_Softmax ? 1 / sum : op == Op_LogSoftmax ? log(sum) : rsqrt(spread);
    EACH_ELEMENT {
        const float x = (ELEMENT - centre) * (exponential ? parameter : 1);
        store(target, start + i * inner, op == Op_LogSoftmax ? x - total : (op == Op_Softmax ? exp(x) : x) * total);
    }
}
