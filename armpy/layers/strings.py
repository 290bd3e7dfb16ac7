"""Layers on strings, which are objects of UTF-8 `bytes`, and lookups in a fixed vocabulary."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from armpy.errors import InvalidArgumentException
from armpy.layers.base import D, Layer, require
from armpy.layers.descriptor import Descriptor
from armpy.layers.operands import STRING, broadcast_shape, require_kind
from armpy.value import UNKNOWN_SHAPE, Array, Shape, Value, object_array

_SPECIAL_NUMBERS = {"nan": "NaN", "inf": "INF", "-inf": "-INF"}


def _text(item: bytes) -> str:
    return item.decode(errors="surrogateescape")


class _EachElement(Layer[D]):
    """A function of each element. The output declares its type."""

    converts = True

    def function(self, item: Any) -> Any:
        raise NotImplementedError

    def infer(self) -> list[Shape]:
        return [self.input.shape]

    def reference(self, x: Array) -> Array:
        return np.fromiter(map(self.function, x.ravel().tolist()), self.output.dtype, x.size)


class _EachString(_EachElement[D]):
    def infer(self) -> list[Shape]:
        require_kind(self.inputs, [STRING])
        return super().infer()


class FormatNumbers(_EachElement[Descriptor]):
    """Floats keep eight digits."""

    def function(self, item: Any) -> bytes:
        text = f"{item:.8g}" if isinstance(item, float) else str(int(item))
        return _SPECIAL_NUMBERS.get(text, text).encode()


class ParseNumbers(_EachString[Descriptor]):
    def function(self, item: bytes) -> Any:
        return int(item) if self.output.dtype.kind in "iu" and item.strip().lstrip(b"+-").isdigit() else float(item)

    def reference(self, x: Array) -> Array:
        try:
            return super().reference(x)
        except (ValueError, OverflowError) as error:
            raise InvalidArgumentException(f"a string is no {self.output.dtype}: {error}") from None


class ChangeCaseDescriptor(Descriptor):
    m_Upper: bool = False


class ChangeCase(_EachString[ChangeCaseDescriptor]):
    def function(self, item: bytes) -> bytes:
        text = _text(item)
        return (text.upper() if self.descriptor.m_Upper else text.lower()).encode(errors="surrogateescape")


class MatchPatternDescriptor(Descriptor):
    m_Pattern: str = ""


class MatchPattern(_EachString[MatchPatternDescriptor]):
    """Whether all of each string matches a regular expression of Python's. Classes such as \\w are ASCII."""

    def infer(self) -> list[Shape]:
        try:
            re.compile(self.descriptor.m_Pattern, re.ASCII)
        except (re.error, RecursionError) as error:
            require(False, f"the pattern is not one that Python's re takes: {error}")
        return super().infer()

    def function(self, item: bytes) -> bool:
        return bool(re.fullmatch(self.descriptor.m_Pattern, _text(item), re.ASCII))


class FindKeysDescriptor(Descriptor):
    m_Numbers: Mapping[Any, int] = {}
    m_Default: int = -1


class FindKeys(_EachElement[FindKeysDescriptor]):
    """The number of each string or number in a vocabulary. Every NaN is looked up as `math.nan`."""

    def function(self, item: Any) -> int:
        return self.descriptor.m_Numbers.get(item if item == item else math.nan, self.descriptor.m_Default)


class JoinStrings(Layer[Descriptor]):
    required_inputs = 2

    def infer(self) -> list[Shape]:
        require_kind(self.inputs, [STRING])
        return [broadcast_shape(self.inputs)]

    def reference(self, x: Array, y: Array) -> Array:
        return np.asarray(x + y, object)


class SplitStringsDescriptor(Descriptor):
    m_Delimiter: bytes = b""
    """With none, any run of white space."""
    m_MaxSplits: int = -1


class SplitStrings(Layer[SplitStringsDescriptor]):
    """The parts along a new last axis, which empty strings fill, and how many each string has."""

    dynamic = True

    @classmethod
    def slot_counts(cls, descriptor: SplitStringsDescriptor) -> tuple[int, int]:
        return 1, 2

    def default_output(self, index: int) -> Value:
        return Value((), np.int64) if index else self.input

    def infer(self) -> list[Shape]:
        require_kind(self.inputs, [STRING])
        return [UNKNOWN_SHAPE, self.input.shape]

    def reference(self, x: Array) -> list[Array]:
        d = self.descriptor
        parts: list[list[bytes]] = [s.split(d.m_Delimiter or None, d.m_MaxSplits) if s else [] for s in x.flat]
        width = max(map(len, parts), default=0)
        filled = object_array([part for row in parts for part in (*row, *[b""] * (width - len(row)))])
        return [filled.reshape(*x.shape, width), np.reshape(list(map(len, parts)), x.shape)]


class CountNgramsDescriptor(Descriptor):
    m_Columns: Mapping[tuple[Any, ...], int] = {}
    m_Width: int = 0
    m_MaxSkip: int = 0


class CountNgrams(Layer[CountNgramsDescriptor]):
    """How often each listed n-gram is in each row, with equal gaps of up to `m_MaxSkip` between its items."""

    def default_output(self, index: int) -> Value:
        return Value((), np.float32)

    def infer(self) -> list[Shape]:
        d = self.descriptor
        require(self.input.rank in (1, 2), "it takes a row or a matrix")
        require(all(0 <= column < d.m_Width for column in d.m_Columns.values()), "a column is out of range")
        return [(*self.input.shape[:-1], d.m_Width)]

    def reference(self, x: Array) -> Array:
        d, rows = self.descriptor, np.atleast_2d(x).tolist()
        counts = np.zeros((len(rows), d.m_Width), np.float32)
        for length in set(map(len, d.m_Columns)):
            for step in range(1, 2 if length == 1 else min(d.m_MaxSkip, x.shape[-1]) + 2):
                for row, counted in zip(rows, counts, strict=True):
                    grams = zip(*(row[n * step :] for n in range(length)), strict=False)
                    np.add.at(counted, [d.m_Columns[gram] for gram in grams if gram in d.m_Columns], 1)
        return counts
