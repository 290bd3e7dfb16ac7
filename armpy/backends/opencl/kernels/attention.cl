// Attention with a running softmax, so that only a block of logits exists at a time.
//
// The work-items along axis 0 are a team, which takes four queries that share their keys. For each block, a lane first
// scores four keys, and then adds up four columns of the values. The weights pass between those through local memory.
// A float4 of logits, weights or totals has one for each query. With few queries, `splits` teams along axis 1 share out
// the keys, and merge their sums at the end.
//
// The query walk finds the result, the query, the mask and the position. The key walk finds the keys, the values and
// the length. `memory` has six float4s for each work-item. SOURCE is the type of the queries, keys and values.

#define HIDDEN (-1.0f)  // as a weight. Zero would let a hidden value's NaN through.

float element(Tensor t, int type, int i) {
    return type == Type_Half ? vload_half(i, ELEMENTS(half, t)) : ELEMENTS(float, t)[i];
}

float4 elements(Tensor t, int type, int4 at) {
    return (float4)(element(t, type, at.x), element(t, type, at.y), element(t, type, at.z), element(t, type, at.w));
}

float4 aligned4(Tensor t, uint i) {
    return SOURCE == Type_Half ? vloada_half4(i / 4, ELEMENTS(half, t)) : ELEMENTS(float4, t)[i / 4];
}

// Four elements that lie `step` apart, with zeros after the first `count`.
float4 strided4(Tensor t, int i, int step, int count) {
    const float4 x = elements(t, SOURCE, i + min((int4)(0, 1, 2, 3), (int4)(count - 1)) * step);
    return (int4)(0, 1, 2, 3) < count ? x : (float4)0;
}

// What sums that are relative to one highest logit are multiplied by, to be relative to another.
float4 rescaling(float4 from, float4 to) { return from == to ? (float4)1 : exp(from - to); }

#define OF_EACH(at, field) (int4)(at[0].field, at[1].field, at[2].field, at[3].field)
#define EACH_OF_FOUR(DO) DO(0, x) DO(1, y) DO(2, z) DO(3, w)

kernel void attention(TENSOR(target), TENSOR(queries), TENSOR(keys), TENSOR(values), TENSOR(mask), TENSOR(lengths),
                      int4 query_starts, WALK(query_walk), int4 key_starts, WALK(key_walk), Attending a,
                      local float4 *memory) {
    OPEN(target); OPEN(queries); OPEN(keys); OPEN(values); OPEN(mask); OPEN(lengths);
    const int lane = get_local_id(0), lanes = get_local_size(0), team = get_local_id(1), split = team % a.splits;
    const int items = lanes * get_local_size(1), column = 4 * get_global_id(0);
    local float4 *const tops = memory + team * lanes, *const totals = tops + items;
    local float4 *const weights = memory + 2 * items + 4 * team * lanes;

    // A team past the last tile has no queries, but must come to every barrier.
    const int tiles = (a.queries + 3) / 4, tile = (int)get_global_id(1) / a.splits, first_query = tile % tiles * 4;
    const int group = min(tile / tiles, a.groups - 1);
    const int rows = tile / tiles > group ? 0 : min(a.queries - first_query, 4);
    int4 at[4];
    UNROLLED(r, 4) at[r] = query_starts + LOCATE(query_walk, group * a.queries + min(first_query + r, a.queries - 1));
    const int4 cached = key_starts + LOCATE(key_walk, group * a.queries);
    const int filled = lengths.type == Type_Absent ? a.keys : clamp(load_integer(lengths, cached.z), 0, a.keys);
    const int4 masks = OF_EACH(at, z);
    const int4 next = OF_EACH(at, w) + 1 + a.first_position + (a.counts_from_end ? filled : 0);
    const int4 start = a.window ? next - a.window : (int4)0;
    const int4 end = !rows ? (int4)0 : a.causal ? min(next, (int4)filled) : (int4)filled;

    float4 sums[4] = {(float4)0, (float4)0, (float4)0, (float4)0}, highest = -INFINITY, total = 0;
    for (int stage = 0; stage < a.keys; stage += 4 * lanes * a.splits) {
        const int block = stage + 4 * lanes * split;
        float4 logits[4], dots[4], top = -INFINITY;
        int key_at[4];
        bool sees = false;
        UNROLLED(k, 4) {
            const int key = block + k * lanes + lane, own = min(key, a.keys - 1);
            const float4 biases = mask.type == Type_Absent ? (float4)0 : elements(mask, mask.type, masks + own);
            logits[k] = key >= start && key < end ? biases : (float4)(-INFINITY);
            sees |= any(logits[k] != -INFINITY);
            key_at[k] = cached.x + own * a.key_pitch;
            dots[k] = 0;
        }
        for (int d = sees ? 0 : a.depth; d < a.depth; d += 4) {
            float4 q[4], key[4];
            if (a.aligned_keys) UNROLLED(k, 4) {
                q[k] = aligned4(queries, at[k].y + d);
                key[k] = aligned4(keys, key_at[k] + d);
            } else UNROLLED(k, 4) {
                q[k] = strided4(queries, at[k].y + d, 1, a.depth - d);
                key[k] = strided4(keys, key_at[k] + d * a.key_step, a.key_step, a.depth - d);
            }
#define ADD_PRODUCT(_, field) dots[k] += (float4)(q[0].field, q[1].field, q[2].field, q[3].field) * key[k].field;
            UNROLLED(k, 4) { EACH_OF_FOUR(ADD_PRODUCT) }
        }
        UNROLLED(k, 4) {
            float4 x = dots[k] * a.scale;
            if (a.cap != 0) x = a.cap * tanh(x / a.cap);
            x = logits[k] == -INFINITY ? logits[k] : x + logits[k];
            logits[k] = isnan(x) ? (float4)INFINITY : x;  // which spoils the row as well, and which fmax keeps
            top = fmax(top, logits[k]);
        }
        tops[lane] = top;
        barrier(CLK_LOCAL_MEM_FENCE);

        for (int other = 0; other < lanes; other++) top = fmax(top, tops[other]);
        const float4 raised = fmax(highest, top), kept = rescaling(highest, raised);
        UNROLLED(k, 4) weights[k * lanes + lane] = logits[k] == -INFINITY ? (float4)HIDDEN : exp(logits[k] - raised);
        highest = raised;
        total *= kept;
#define RESCALE(r, field) sums[r] *= kept.field;
        EACH_OF_FOUR(RESCALE)
        barrier(CLK_LOCAL_MEM_FENCE);

        const int count = column < a.value_depth && any(top != -INFINITY) ? min(4 * lanes, a.keys - block) : 0;
        for (int done = 0; done < count; done += 4) {
            float4 value[4];
#define VALUE_AT(k) (cached.y + min(block + done + k, a.keys - 1) * a.value_pitch + column * a.value_step)
            if (a.aligned_values) UNROLLED(k, 4) value[k] = aligned4(values, VALUE_AT(k));
            else UNROLLED(k, 4) value[k] = strided4(values, VALUE_AT(k), a.value_step, a.value_depth - column);
            UNROLLED(k, 4) {
                const float4 weight = weights[done + k];
                total += weight == HIDDEN ? (float4)0 : weight;
#define ADD_VALUE(r, field) if (weight.field != HIDDEN) sums[r] += weight.field * value[k];
                EACH_OF_FOUR(ADD_VALUE)
            }
        }
    }

    barrier(CLK_LOCAL_MEM_FENCE);
    tops[lane] = highest;
    totals[lane] = total;
    UNROLLED(r, 4) weights[r * lanes + lane] = sums[r];
    barrier(CLK_LOCAL_MEM_FENCE);
    if (split || column >= a.value_depth) return;
    for (int other = 1; other < a.splits; other++) {
        const float4 top = tops[other * lanes + lane], raised = fmax(highest, top);
        const float4 kept = rescaling(highest, raised), taken = rescaling(top, raised);
        highest = raised;
        total = total * kept + totals[other * lanes + lane] * taken;
#define MERGE(r, field) sums[r] = sums[r] * kept.field + weights[(4 * other + r) * lanes + lane] * taken.field;
        EACH_OF_FOUR(MERGE)
    }
    int4 targets = OF_EACH(at, x) + column;
    if (a.zero_hidden_rows) total = total == 0.0f ? (float4)1 : total;
    ROLLED(r, rows) {
        store_floats(target, targets.x, min(a.value_depth - column, 4), sums[0] / total.x);
        SHIFT(sums, 4, 1);
        targets = targets.yzwx, total = total.yzwx;
    }
}
