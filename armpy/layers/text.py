"""Features for text models: n-grams, and their projection to bits."""

from __future__ import annotations

from collections.abc import Sequence
from enum import IntEnum

import numpy as np

from armpy._kernels.operations import skip_grams
from armpy.layers.base import Host, HostLayer, Layer, require
from armpy.layers.descriptor import Descriptor
from armpy.layers.fingerprint import fingerprint64
from armpy.value import Array, Shape, Value, object_array


class SkipGramDescriptor(Descriptor):
    m_NgramSize: int = 1
    m_MaxSkipSize: int = 0
    m_IncludeAllNgrams: bool = False


class SkipGram(HostLayer[SkipGramDescriptor]):
    """The n-grams of the first string's words, with gaps of up to `m_MaxSkipSize` words.

    With `m_IncludeAllNgrams`, each shorter one follows those that extend it. The runtime makes them, since a
    backend's kernels allocate nothing.
    """

    is_pure = True

    def infer(self) -> list[Shape]:
        require(self.input.dtype == object and self.input.size, "it takes a string")
        require(self.descriptor.m_NgramSize > 0, "the n-gram size must be positive")
        return [(-1,)]

    def run(self, host: Host, text: Array) -> Sequence[Array]:
        d, sentence = self.descriptor, text.item(0) if text.size else None
        return [object_array(skip_grams(sentence, d.m_NgramSize, d.m_MaxSkipSize, d.m_IncludeAllNgrams))]


class LshProjectionType(IntEnum):
    Sparse = 1
    Dense = 2


class LshProjectionDescriptor(Descriptor):
    m_Type: LshProjectionType = LshProjectionType.Dense


class LshProjection(Layer[LshProjectionDescriptor]):
    """Takes a matrix of seeds, rows of any type, and maybe a weight for each row.

    Each seed gives a bit: the sign of the weighted sum of the fingerprints of that seed followed by each row.
    Dense lists the bits. Sparse packs each row of seeds into a number, below that row's index.
    """

    required_inputs = 2
    optional_inputs = 1

    def default_output(self, index: int) -> Value:
        return Value((), np.int32)

    def infer(self) -> list[Shape]:
        seeds, rows, weights = self.input, self.inputs[1], self.optional_input(2)
        require(seeds.rank == 2 and seeds.dtype == np.float32, "the seeds must be a float32 matrix")
        require(seeds.shape[1] <= 32, "a row of seeds gives at most 32 bits")
        require(rows.rank and rows.shape[0], "it needs at least one row to project")
        require(not weights or weights.shape == rows.shape[:1], "it needs one weight for each row")
        return [
            (seeds.size,) if LshProjectionType(self.descriptor.m_Type) == LshProjectionType.Dense else seeds.shape[:1]
        ]

    def reference(self, seeds: Array, rows: Array, weights: Array | None = None) -> Array:
        stored = np.frombuffer(_packed_strings(rows) if rows.dtype == object else rows.tobytes(), np.uint8)
        width = stored.size // len(rows)
        keys = np.empty((seeds.size, len(rows), 4 + width), np.uint8)
        keys[..., :4] = np.frombuffer(seeds.tobytes(), np.uint8).reshape(-1, 1, 4)
        keys[..., 4:] = stored[: len(rows) * width].reshape(len(rows), width)
        hashes = fingerprint64(keys.reshape(-1, 4 + width)).view(np.int64).reshape(*seeds.shape, len(rows))
        bits = (hashes.astype(np.float64) * (1 if weights is None else weights)).sum(axis=-1) > 0
        if self.descriptor.m_Type == LshProjectionType.Dense:
            return bits.ravel()
        functions, bit_count = seeds.shape
        offsets = np.arange(functions) << (bit_count % 32)  # LiteRT's shift wraps
        return (bits @ (1 << np.arange(bit_count)[::-1]) + offsets).astype(np.int32)


def _packed_strings(strings: Array) -> bytes:
    """A string tensor as TFLite stores it, which is what LiteRT hashes: a count, offsets, then the text."""
    offsets = np.cumsum([4 * (strings.size + 2), *map(len, strings.flat)])
    return np.array([strings.size, *offsets], "<i4").tobytes() + b"".join(strings.flat)
