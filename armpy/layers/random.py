"""Random numbers from counter-based generators, in the streams that TensorFlow and LiteRT draw.

They are Philox 4x32-10 and Threefry 2x32-20, from Salmon et al., "Parallel random numbers: as easy as 1, 2, 3".
"""

from __future__ import annotations

import os
from collections.abc import Hashable, Sequence
from enum import IntEnum
from typing import Any, ClassVar

import numpy as np

from armpy.layers.base import HostLayer, Layer, require
from armpy.layers.descriptor import Descriptor, LateDescriptor
from armpy.layers.variables import AssignVariable, ReadVariable, VariableDescriptor
from armpy.limits import MAX_RANK
from armpy.value import Array, Shape, Value, divide_up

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


class DrawDescriptor(Descriptor):
    m_Shape: Sequence[int] = ()


class _Draw(Layer[DrawDescriptor]):
    """Its first input is a stream's state: a key, a stream and a counter. It gives numbers, and the next state."""

    @classmethod
    def slot_counts(cls, descriptor: DrawDescriptor) -> tuple[int, int]:
        return cls.required_inputs, 2

    @property
    def advance(self) -> int:
        """In blocks of four words."""
        return divide_up(self.output.size, 4)

    def infer(self) -> list[Shape]:
        shape = tuple(self.descriptor.m_Shape)
        require((self.input.dtype, self.input.shape) == (np.uint64, (3,)), "the state must be three uint64")
        require(all(size >= 0 for size in shape), "a size in its shape is negative")
        return [shape, (3,)]

    def draw(self, state: Array, blocks: int) -> tuple[Array, Array]:
        """The next words, and the next state."""
        key, stream, counter = state.tolist()
        after = np.array([key, stream, (counter + self.advance) & _LOW_64], np.uint64)
        return philox(key, stream, counter, blocks), after


class UniformDraw(_Draw):
    """Floats in [0, 1)."""

    def default_output(self, index: int) -> Value:
        return self.input if index else Value((), np.float32)

    def reference(self, state: Array) -> Sequence[Array]:
        words, state = self.draw(state, self.advance)
        return self.distribute(_unit_floats(words))[: self.output.size].reshape(self.output.shape), state

    def distribute(self, uniform: Array) -> Array:
        return uniform


class NormalDraw(UniformDraw):
    def distribute(self, uniform: Array) -> Array:
        """The Box-Muller transform of each pair."""
        radius = np.sqrt(-2 * np.log(np.maximum(uniform[0::2], 1e-7)))
        angle = 2 * np.pi * uniform[1::2]
        return np.stack([radius * np.sin(angle), radius * np.cos(angle)], axis=1).ravel()


class MultinomialDraw(_Draw):
    """Classes for each row of its second input, which has logits. Only finite ones are drawn."""

    required_inputs = 2
    converts = True

    @property
    def advance(self) -> int:
        """TensorFlow reserves this much of the stream for a call, whatever it uses."""
        rows, samples = self.output.shape
        return rows * divide_up(samples, 4) * 2048

    def default_output(self, index: int) -> Value:
        return self.input if index else Value((), np.int64)

    def infer(self) -> list[Shape]:
        logits, shape = self.inputs[1], self.descriptor.m_Shape
        require(logits.rank == 2 and logits.shape[1], "it takes a matrix of logits with at least one class")
        require(len(shape) == 2 and shape[0] == logits.shape[0], "it takes one count of samples for all rows")
        require(self.output.dtype in (np.int32, np.int64), "classes are int32 or int64")
        require(self.outputs[1].dtype == np.uint64, "the state must be uint64")
        return super().infer()

    def reference(self, state: Array, logits: Array) -> Sequence[Array]:
        words, state = self.draw(state, divide_up(self.output.size, 2))
        fractions = (words[0::2] & 0xFFFFF).astype(np.uint64) << 32 | words[1::2]
        uniform = fractions[: self.output.size].reshape(self.output.shape) / (1 << 52)
        finite = np.where(np.isfinite(logits), self.inputs[1].decode(logits), -np.inf).astype(np.float64)
        totals = np.exp(finite - finite.max(axis=1, keepdims=True, initial=np.finfo(np.float32).min)).cumsum(axis=1)
        drawn = [np.searchsorted(total, row * total[-1], "right") for total, row in zip(totals, uniform, strict=True)]
        return np.array(drawn).reshape(self.output.shape), state


class RandomDescriptor(Descriptor):
    """With both seeds 0, each session draws seeds of its own."""

    m_Seed: int = 0
    m_Seed2: int = 0
    m_Stream: Hashable = None
    """Names the stream in the state, so that it outlives this network. With None, the layer's guid does."""


def _fresh_stream() -> Array:
    return np.frombuffer(os.urandom(16) + bytes(8), np.uint64).copy()


def _described_draw(inputs: Sequence[Value]) -> DrawDescriptor:
    """The last input has the sizes. Logits between it and the state give the first."""
    _, *logits, sizes = inputs
    require(sizes.dtype.kind == "i" and (logits or sizes.rank == 1), "the shape must be a vector of integers")
    require(sizes.size <= MAX_RANK, f"the shape has {sizes.size} axes, and the limit is {MAX_RANK}")
    return DrawDescriptor([*(rows for value in logits for rows in value.shape[:1]), *sizes.numbers.ravel().tolist()])


class _Random(HostLayer[RandomDescriptor]):
    """Each call continues the layer's stream, whose state is a variable."""

    draws: ClassVar[type[_Draw]]

    def expanded(self) -> Sequence[Layer[Any]]:
        d, count, before, after = self.descriptor, self.required_inputs, Value((3,), np.uint64), Value((3,), np.uint64)
        has_slots = len(self.inputs) == count and all(self.inputs) and len(self.outputs) == 1
        require(has_slots, f"{self}: it needs {count} inputs and one output")
        start = np.array([d.m_Seed & _LOW_64, d.m_Seed2 & _LOW_64, 0], np.uint64)
        variable = VariableDescriptor(("random", d.m_Stream or self.guid), Value.constant(start))
        variable.m_MakeInitial = None if start.any() else _fresh_stream
        late: Any = LateDescriptor(_described_draw, 1)
        draw = self.draws(late, [before, *self.inputs], [self.output, after], self.name)
        draw.guid, draw.backend_hint, draw.rescales = self.guid, self.backend_hint, False
        return ReadVariable(variable, [], [before], self.name), draw, AssignVariable(variable, [after], [], self.name)


class RandomUniform(_Random):
    """Floats in [0, 1), in the shape that the input holds."""

    draws = UniformDraw


class RandomStandardNormal(_Random):
    draws = NormalDraw


class Multinomial(_Random):
    """Takes rows of logits and a count, and draws that many classes for each row."""

    required_inputs = 2
    draws = MultinomialDraw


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
