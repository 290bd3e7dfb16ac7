"""A small seeded language model with a KV cache, which takes one token or a few."""

from typing import NamedTuple

import numpy as np

from armpy.conformance.builder import ModelBuilder

from ..litert_schema import pack, unpacked
from . import spellings
from .spellings import causal_mask, reshape, transpose


class Decoder(NamedTuple):
    layers: int = 2
    heads: int = 4
    groups: int = 2
    depth: int = 16
    positions: int = 20
    words: int = 50
    transposed: bool = False
    length: int = 1

    def step(self, position, window=0):
        """The tokens, their positions and the mask."""
        positions = np.arange(position, position + self.length, dtype=np.int32)
        return [7 * positions[None] % self.words, positions, causal_mask(position, self.length, self.positions, window)]


def decoder(m, sizes):
    """Its inputs are those of `step` and then the caches. Its outputs are the logits and then the caches."""
    _, heads, groups, depth, positions, words, transposed, length = sizes
    width = heads * depth

    def dense(x, inputs, outputs):
        return m.op("FULLY_CONNECTED", [x, m.constant((outputs, inputs), low=-(inputs**-0.5), high=inputs**-0.5), None])

    def normalized(x):
        mean = m.op("MEAN", [m.op("MUL", [x, x]), [1]], keep_dims=True)
        return m.op(
            "MUL", [m.op("MUL", [x, m.op("RSQRT", [m.op("ADD", [mean, np.float32(1e-5)])])]), m.constant((width,))]
        )

    def cached(x, order):
        """The cache has the axes of [1, position, head, depth] in this order."""
        cache = m.input(tuple((1, positions, groups, depth)[axis] for axis in order))
        start = m.op("CONCATENATION", [first if axis == 1 else np.int32([0]) for axis in order], first, axis=0)
        caches.append(m.op("DYNAMIC_UPDATE_SLICE", [cache, transpose(m, x, *order), start]))
        return caches[-1]

    tokens, places, mask = map(m.input, sizes.step(0))
    first, places = m.op("SLICE", [places, [0], [1]]), reshape(m, m.op("CAST", [places], "float32"), length, 1, 1)
    angles = m.op("MUL", [places, np.float32(0.5 ** np.arange(depth // 2))])
    cosines, sines, caches = m.op("COS", [angles]), m.op("SIN", [angles]), []
    x = m.op("GATHER", [m.constant((words, width)), reshape(m, tokens, length)], axis=0)
    for _ in range(sizes.layers):
        y = normalized(x)
        queries, keys, values = (
            reshape(m, dense(y, width, n * depth), 1, length, n, depth) for n in (heads, groups, groups)
        )
        queries, keys = (spellings.rotary_in_halves(m, each, cosines, sines, depth) for each in (queries, keys))
        if transposed:
            operands = transpose(m, queries, 0, 2, 1, 3), cached(keys, (0, 2, 1, 3)), cached(values, (0, 2, 3, 1))
        else:
            operands = queries, cached(keys, range(4)), cached(values, range(4))
        attention = spellings.transposed_cache_attention if transposed else spellings.pytorch_attention
        attended = attention(m, *operands, mask, heads, groups, length, depth)
        x = m.op("ADD", [x, dense(attended, width, width)])
        y = normalized(x)
        gate = dense(y, width, 2 * width)
        gated = m.op("MUL", [m.op("MUL", [gate, m.op("LOGISTIC", [gate])]), dense(y, width, 2 * width)])
        x = m.op("ADD", [x, dense(gated, 2 * width, width)])
    m.output(dense(normalized(x), width, words), *caches)
    return sizes


def exported(sizes):
    """With the signatures and the names that litert-torch gives. Both have the same weights."""
    model = ModelBuilder()
    for graph, key, length in ((model, "prefill_4", 4), (model.subgraph(), "decode", 1)):
        graph.rng, graph.signature_key = np.random.default_rng(0), key
        decoder(graph, sizes._replace(length=length))
    tree, caches = unpacked(model.subgraphs), [f"kv_cache_{number}" for number in range(2 * sizes.layers)]
    for signature in tree.signatureDefs:
        for entries, names in ((signature.inputs, ["tokens", "input_pos", "mask"]), (signature.outputs, ["logits"])):
            for entry in entries:
                entry.name = [*names, *caches][int(entry.name[1:])]
    return pack(tree)
