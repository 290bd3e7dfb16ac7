"""A small seeded language model with a KV cache, which takes one token."""

from typing import NamedTuple

import numpy as np

from . import spellings
from .spellings import causal_mask, reshape


class Decoder(NamedTuple):
    layers: int = 2
    heads: int = 4
    groups: int = 2
    depth: int = 16
    positions: int = 20
    words: int = 50
    transposed: bool = False

    def step(self, position, window=0):
        """The token, its position and the mask."""
        token = np.int32([7 * position % self.words])
        return [token, np.int32([position]), causal_mask(position, 1, self.positions, window)]


def decoder(m, sizes):
    """Its inputs are those of `step` and then the caches. Its outputs are the logits and then the caches."""
    _, heads, groups, depth, positions, words, transposed = sizes
    width = heads * depth

    def dense(x, inputs, outputs):
        return m.op("FULLY_CONNECTED", [x, m.constant((outputs, inputs), low=-(inputs**-0.5), high=inputs**-0.5), None])

    def normalized(x):
        mean = m.op("MEAN", [m.op("MUL", [x, x]), [1]], keep_dims=True)
        return m.op(
            "MUL", [m.op("MUL", [x, m.op("RSQRT", [m.op("ADD", [mean, np.float32(1e-5)])])]), m.constant((width,))]
        )

    def cached(x, axis):
        """The cache has its positions on this axis."""
        shape = [1, groups, depth]
        zero, cache = np.int32([0]), m.input((*shape[:axis], positions, *shape[axis:]))
        start = m.op("CONCATENATION", [position if each == axis else zero for each in range(4)], axis=0)
        caches.append(m.op("DYNAMIC_UPDATE_SLICE", [cache, reshape(m, x, *shape[:axis], 1, *shape[axis:]), start]))
        return caches[-1]

    token, position, mask = map(m.input, sizes.step(0))
    angles = m.op("MUL", [m.op("CAST", [position], "float32"), np.float32(0.5 ** np.arange(depth // 2))])
    cosines, sines, caches = m.op("COS", [angles]), m.op("SIN", [angles]), []
    x = m.op("GATHER", [m.constant((words, width)), token], axis=0)
    for _ in range(sizes.layers):
        y = normalized(x)
        queries, keys, values = (
            reshape(m, dense(y, width, n * depth), 1, 1, n, depth) for n in (heads, groups, groups)
        )
        queries, keys = (spellings.rotary_in_halves(m, each, cosines, sines, depth) for each in (queries, keys))
        attention = spellings.transposed_cache_attention if transposed else spellings.pytorch_attention
        keys, values = cached(keys, 2 if transposed else 1), cached(values, 3 if transposed else 1)
        attended = attention(m, queries, keys, values, mask, heads, groups, 1, depth)
        x = m.op("ADD", [x, dense(attended, width, width)])
        y = normalized(x)
        gate = dense(y, width, 2 * width)
        gated = m.op("MUL", [m.op("MUL", [gate, m.op("LOGISTIC", [gate])]), dense(y, width, 2 * width)])
        x = m.op("ADD", [x, dense(gated, 2 * width, width)])
    m.output(dense(normalized(x), width, words), *caches)
    return sizes
