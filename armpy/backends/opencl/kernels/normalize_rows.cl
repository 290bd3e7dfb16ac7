// Softmax and norms. Each is three passes over a row: its centre (the highest element, or the mean), a sum about that
// centre, and the results. A row is any block of the source: one walk finds its start, and another its elements.
//
// The work-items along axis 0 share out a row, and meet at two barriers. An element is `scale` times the source's,
// plus the mask's. A result is multiplied by gamma, shifted by beta and clamped. Those three tensors may be absent,
// and have the second strides of the walks.

#define EACH_ELEMENT for (int i = lane; i < length; i += lanes)
#define PLACE (start + LOCATE(element_walk, i).xy)
#define ELEMENT(at) (load(source, at.x) * n.scale + (mask.type == Type_Absent ? 0 : load(mask, at.y)))

kernel void normalize_rows(TENSOR(target), TENSOR(source), TENSOR(mask), TENSOR(gamma), TENSOR(beta), WALK(row_walk),
                           WALK(element_walk), Normalizing n, int count, int rows) {
    OPEN(target); OPEN(source); OPEN(mask); OPEN(gamma); OPEN(beta);
    const int lane = get_local_id(0), lanes = get_local_size(0), first = get_local_id(1) * lanes;
    const int row = get_global_id(1), length = row < rows ? count : 0;
    const int2 start = LOCATE(row_walk, min(row, rows - 1)).xy;
    const bool exponential = n.op == Op_Softmax || n.op == Op_LogSoftmax, centres = n.op == Op_Standardization;
    local float shared_centres[LARGEST_GROUP];
    local float2 shared_sums[LARGEST_GROUP];

    float centre = exponential ? -INFINITY : 0;
    if (exponential || centres) EACH_ELEMENT {
        const int2 at = PLACE;
        const float x = ELEMENT(at);
        centre = exponential ? fmax(centre, x) : centre + x;
    }
    shared_centres[first + lane] = centre;
    barrier(CLK_LOCAL_MEM_FENCE);
    centre = shared_centres[first];
    for (int i = 1; i < lanes; i++) {
        centre = exponential ? fmax(centre, shared_centres[first + i]) : centre + shared_centres[first + i];
    }
    if (!exponential) centre /= count;

    // The second sum is of the deviations, which tell what rounding took from the mean.
    float2 sums = 0;
    EACH_ELEMENT {
        const int2 at = PLACE;
        const float x = ELEMENT(at) - centre;
        sums += (float2)(exponential ? exp(x * n.parameter) : x * x, x);
    }
    shared_sums[first + lane] = sums;
    barrier(CLK_LOCAL_MEM_FENCE);
    sums = 0;
    for (int i = 0; i < lanes; i++) sums += shared_sums[first + i];

    const float sum = sums.x, lost = centres ? sums.y / count : 0, variance = fdim(sum / count, lost * lost);
    const float spread = n.op != Op_L2Normalization ? variance + n.parameter : sum < n.parameter ? n.parameter : sum;
    const float total = n.op == Op_Softmax ? 1 / sum : n.op == Op_LogSoftmax ? log(sum) : rsqrt(spread);
    EACH_ELEMENT {
        const int2 at = PLACE;
        float x = (ELEMENT(at) - centre - lost) * (exponential ? n.parameter : 1);
        x = n.op == Op_LogSoftmax ? x - total : (n.op == Op_Softmax ? exp(x) : x) * total;
        if (gamma.type != Type_Absent) x = x * load(gamma, at.y) + load(beta, at.y);
        store(target, at.x, x < n.low ? n.low : x > n.high ? n.high : x);
    }
}
