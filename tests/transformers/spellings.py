"""The parts of a transformer, as each converter writes them."""

import numpy as np


def reshape(m, x, *shape):
    return m.op("RESHAPE", [x, list(shape)])


def transpose(m, x, *order):
    return m.op("TRANSPOSE", [x, list(order)])


def times(m, x, factor):
    return m.op("MUL", [x, np.float32(factor)])


def part(m, x, rank, axis, start, size):
    begin, sizes = [0] * rank, [-1] * rank
    begin[axis], sizes[axis] = start, size
    return m.op("SLICE", [x, begin, sizes])


def tensorflow_attention(m, queries, keys, values, mask, depth):
    """From and to [batch, position, head, depth]."""
    queries, keys, values = (transpose(m, x, 0, 2, 1, 3) for x in (queries, keys, values))
    logits = m.op("DIV", [m.op("BATCH_MATMUL", [queries, keys], adj_y=True), np.float32(depth**0.5)])
    weights = m.op("SOFTMAX", [m.op("ADD", [mask, logits]) if mask else logits], beta=1.0)
    return transpose(m, m.op("BATCH_MATMUL", [weights, values]), 0, 2, 1, 3)


def pytorch_attention(m, queries, keys, values, mask, heads, groups, length, depth, cap=None):
    """Of one batch, from and to [1, position, head, depth]. Grouped heads are repeated."""

    def repeated(x):
        x = reshape(m, transpose(m, x, 0, 2, 1, 3), 1, groups, 1, -1, depth)
        return reshape(m, m.op("TILE", [x, [1, 1, heads // groups, 1, 1]]), 1, heads, -1, depth)

    queries = reshape(m, transpose(m, times(m, queries, depth**-0.25), 0, 2, 1, 3), heads, length, depth)
    keys = reshape(m, transpose(m, times(m, repeated(keys), depth**-0.25), 0, 1, 3, 2), heads, depth, -1)
    logits = reshape(m, m.op("BATCH_MATMUL", [queries, keys]), 1, heads, length, -1)
    if cap:
        logits = times(m, m.op("TANH", [m.op("DIV", [logits, np.float32(cap)])]), cap)
    weights = m.op("SOFTMAX", [m.op("ADD", [logits, mask]) if mask else logits], beta=1.0)
    values = reshape(m, repeated(values), heads, -1, depth)
    attended = m.op("BATCH_MATMUL", [reshape(m, weights, heads, length, -1), values])
    return transpose(m, reshape(m, attended, 1, heads, length, depth), 0, 2, 1, 3)


def transposed_cache_attention(m, queries, keys, values, mask, heads, groups, length, depth):
    """The queries and keys are [1, head, position, depth], and the values [1, head, depth, position]."""
    queries = reshape(m, times(m, queries, depth**-0.5), 1, groups, -1, depth)
    masks = m.op("CONCATENATION", [mask] * (heads // groups), axis=2)
    weights = m.op("SOFTMAX", [m.op("ADD", [m.op("BATCH_MATMUL", [queries, keys], adj_y=True), masks])], beta=1.0)
    attended = m.op("BATCH_MATMUL", [weights, values], adj_y=True)
    return transpose(m, reshape(m, attended, 1, heads, length, depth), 0, 2, 1, 3)


def rotary_in_halves(m, x, cosines, sines, depth):
    """The angles have half the depth."""
    first, second = (part(m, x, 4, 3, start, depth // 2) for start in (0, depth // 2))
    halves = [
        m.op("SUB", [m.op("MUL", [first, cosines]), m.op("MUL", [second, sines])]),
        m.op("ADD", [m.op("MUL", [sines, first]), m.op("MUL", [second, cosines])]),
    ]
    return m.op("CONCATENATION", halves, axis=3)


def rotary_by_swapping(m, x, cosines, sines, depth, negate="MUL"):
    """The angles have the whole depth."""
    first, second = m.op("SPLIT", [np.int32(3), x], [x, x], num_splits=2)
    negated = times(m, second, -1) if negate == "MUL" else m.op("NEG", [second])
    swapped = m.op("CONCATENATION", [negated, first], axis=-1)
    return m.op("ADD", [m.op("MUL", [x, cosines]), m.op("MUL", [swapped, sines])])


def rotary_of_neighbours(m, x, cosines, sines, shape, swaps):
    """With `swaps` the angles have the whole depth, and otherwise half."""
    even, odd = (m.op("STRIDED_SLICE", [x, [0, 0, 0, start], list(shape), [1, 1, 1, 2]]) for start in (0, 1))

    def zipped(*parts):
        return reshape(
            m, m.op("CONCATENATION", [reshape(m, each, *shape[:3], -1, 1) for each in parts], axis=4), *shape
        )

    if swaps:
        return m.op("ADD", [m.op("MUL", [zipped(m.op("NEG", [odd]), even), sines]), m.op("MUL", [cosines, x])])
    return zipped(
        m.op("SUB", [m.op("MUL", [even, cosines]), m.op("MUL", [odd, sines])]),
        m.op("ADD", [m.op("MUL", [even, sines]), m.op("MUL", [odd, cosines])]),
    )


def causal_mask(first, length, positions, window=0, hidden=-np.inf):
    behind = first + np.arange(length)[:, None] - np.arange(positions)
    return np.float32(np.where((behind >= 0) & (behind < (window or positions)), 0, hidden))[None, None]
