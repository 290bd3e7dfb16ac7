"""Random numbers from counter-based generators, in the streams that TensorFlow and LiteRT draw.

They are Philox 4x32-10 and Threefry 2x32-20, from Salmon et al., "Parallel random numbers: as easy as 1, 2, 3".
"""

from __future__ import annotations

import math
import os
from collections.abc import Hashable, Sequence
from enum import IntEnum

import numpy as np

from armpy.errors import InvalidArgumentException
from armpy.layers.base import Host, HostLayer, Layer, require
from armpy.layers.descriptor import Descriptor
from armpy.limits import MAX_RANK, MAX_TENSOR_BYTES
from armpy.value import UNKNOWN_SHAPE, Array, Shape, Value, divide_up

_LOW_32 = (1 << 32) - 1
_LOW_64 = (1 << 64) - 1


def _counter_words(first: int, count: int) -> tuple[Array, Array]:
    counters = np.arange(count, dtype=np.uint64) + np.uint64(first & _LOW_64)
    return counters & _LOW_32, counters >> 32


def philox(key: int, stream: int, first: int, count: int) -> Array:
    """Four 32-bit words for each of `count` counters from `first`. The key and the stream have 64 bits each."""
    a, b = _counter_words(first, count)
    c, d = np.full_like(a, stream & _LOW_32), np.full_like(a, stream >> 32)
    for step in range(10):
        low_key, high_key = (key + step * 0x9E3779B9) & _LOW_32, ((key >> 32) + step * 0xBB67AE85) & _LOW_32
        left, right = a * 0xD2511F53, c * 0xCD9E8D57
        a, b, c, d = (right >> 32) ^ b ^ low_key, right & _LOW_32, (left >> 32) ^ d ^ high_key, left & _LOW_32
    return np.stack([a, b, c, d], axis=1).astype(np.uint32).ravel()


def threefry(key: int, first: int, count: int) -> Array:
    """Two 32-bit words for each of `count` counters from `first`."""
    keys = [key & _LOW_32, key >> 32, (key & _LOW_32) ^ (key >> 32) ^ 0x1BD11BDA]
    a, b = _counter_words(first, count)
    a, b = a.astype(np.uint32) + keys[0], b.astype(np.uint32) + keys[1]
    for group in range(1, 6):
        for rotation in (13, 15, 26, 6) if group % 2 else (17, 29, 16, 24):
            a = a + b
            b = ((b << rotation) | (b >> (32 - rotation))) ^ a
        a, b = a + keys[group % 3], b + keys[(group + 1) % 3] + group
    return np.stack([a, b], axis=1).ravel()


def _unit_floats(words: Array) -> Array:
    return (words & 0x7FFFFF).astype(np.float32) / np.float32(1 << 23)


class RandomDescriptor(Descriptor):
    """With both seeds 0, each session draws seeds of its own."""

    m_Seed: int = 0
    m_Seed2: int = 0
    m_Stream: Hashable = None
    """Names the stream in the state, so that it outlives this network. With None, the layer's guid does."""


class _Random(HostLayer[RandomDescriptor]):
    """Each call continues the layer's stream."""

    def draw(self, host: Host, blocks: int, advance: int) -> Array:
        """The next blocks of four words. The stream then moves on by `advance` blocks."""
        key = "random", self.descriptor.m_Stream or self.guid
        if key not in host.state:
            seeds = [self.descriptor.m_Seed & _LOW_64, self.descriptor.m_Seed2 & _LOW_64]
            host.state[key] = (*(seeds if any(seeds) else np.frombuffer(os.urandom(16), np.uint64).tolist()), 0)
        seed, stream, position = host.state[key]
        host.state[key] = seed, stream, position + advance
        return philox(seed, stream, position, blocks)

    def checked(self, shape: Shape) -> Shape:
        size = math.prod(shape) * self.output.dtype.itemsize
        if min(shape, default=0) < 0 or size > MAX_TENSOR_BYTES:
            raise InvalidArgumentException(f"shape {list(shape)} is negative, or past {MAX_TENSOR_BYTES} bytes")
        return shape


class RandomUniform(_Random):
    """Floats in [0, 1), in the shape that the input holds."""

    def default_output(self, index: int) -> Value:
        return Value((), np.float32)

    def infer(self) -> list[Shape]:
        require(self.input.rank == 1 and self.input.dtype.kind == "i", "the shape must be a vector of integers")
        return [tuple(self.input.data.tolist()) if self.input.is_constant else UNKNOWN_SHAPE]

    def run(self, host: Host, dimensions: Array) -> Sequence[Array]:
        if dimensions.size > MAX_RANK:
            raise InvalidArgumentException(f"the shape has {dimensions.size} axes, and the limit is {MAX_RANK}")
        shape = self.checked(tuple(map(int, dimensions.flat)))
        size = math.prod(shape)
        blocks = divide_up(size, 4)
        return [self.distribute(_unit_floats(self.draw(host, blocks, blocks)))[:size].reshape(shape)]

    def distribute(self, uniform: Array) -> Array:
        return uniform


class RandomStandardNormal(RandomUniform):
    def distribute(self, uniform: Array) -> Array:
        """The Box-Muller transform of each pair."""
        radius = np.sqrt(-2 * np.log(np.maximum(uniform[0::2], 1e-7)))
        angle = 2 * np.pi * uniform[1::2]
        return np.stack([radius * np.sin(angle), radius * np.cos(angle)], axis=1).ravel()


class Multinomial(_Random):
    """Takes rows of logits and a count, and draws that many classes for each row. Only finite logits are drawn."""

    required_inputs = 2

    def default_output(self, index: int) -> Value:
        return Value((), np.int64)

    def infer(self) -> list[Shape]:
        logits, count = self.inputs
        require(logits.rank == 2 and count.size == 1, "it takes a matrix of logits and one count")
        return [(logits.shape[0], int(count.data.item(0))) if count.is_constant else UNKNOWN_SHAPE]

    def run(self, host: Host, logits: Array, count: Array) -> Sequence[Array]:
        if logits.ndim != 2 or not logits.shape[1] or count.size != 1:
            raise InvalidArgumentException("it takes a matrix of logits with at least one class, and one count")
        rows, samples = self.checked((len(logits), int(count.item(0))))
        # TensorFlow reserves this much of the stream for a call, whatever it uses.
        words = self.draw(host, divide_up(rows * samples, 2), rows * divide_up(samples, 4) * 2048).astype(np.uint64)
        uniform = ((words[0::2] & 0xFFFFF) << 32 | words[1::2])[: rows * samples].reshape(rows, samples) / (1 << 52)
        finite = np.where(np.isfinite(logits), logits, -np.inf).astype(np.float64)
        totals = np.exp(finite - finite.max(axis=1, keepdims=True, initial=np.finfo(np.float32).min)).cumsum(axis=1)
        drawn = [np.searchsorted(total, row * total[-1], "right") for total, row in zip(totals, uniform, strict=True)]
        return [np.array(drawn, self.output.dtype).reshape(rows, samples)]


class RngAlgorithm(IntEnum):
    Default = 0
    Philox = 1
    Threefry = 2


class RngBitGeneratorDescriptor(Descriptor):
    m_Algorithm: RngAlgorithm = RngAlgorithm.Default
    m_Shape: Sequence[int] = ()


class RngBitGenerator(Layer[RngBitGeneratorDescriptor]):
    """Takes a key and a counter, and for Philox maybe a stream. Gives them back with the counter moved on, and bits."""

    converts = True

    @classmethod
    def slot_counts(cls, descriptor: RngBitGeneratorDescriptor) -> tuple[int, int]:
        return 1, 2

    def infer(self) -> list[Shape]:
        state, bits = self.outputs
        sizes = [(2,)] if RngAlgorithm(self.descriptor.m_Algorithm) == RngAlgorithm.Threefry else [(2,), (3,)]
        require(self.input.dtype == state.dtype == np.uint64, "the state must be uint64")
        require(self.input.shape in sizes, "the state has 2 elements, or 3 for Philox")
        require(bits.dtype.kind in "iu" and bits.dtype.itemsize >= 4, "the bits must be 32-bit or 64-bit integers")
        return [self.input.shape, tuple(self.descriptor.m_Shape)]

    def reference(self, state: Array) -> Sequence[Array]:
        key, counter, *stream = state.tolist()
        bits = self.outputs[1]
        if self.descriptor.m_Algorithm == RngAlgorithm.Threefry:
            blocks = divide_up(bits.nbytes, 8)
            words = threefry(key, counter, blocks)
        else:
            blocks = divide_up(bits.nbytes, 16)
            words = philox(key, stream[0] if stream else key, counter, blocks)
        return np.array([key, (counter + blocks) & _LOW_64, *stream], np.uint64), words.view(bits.dtype)[: bits.size]
