"""Lists and maps. A list is a vector of objects, each an array that never changes. A map is one of (key, value) pairs.

Slices, joins and gathers work on a list as on any vector, so these layers only put things in and take them out.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from armpy.errors import InvalidArgumentException
from armpy.layers.base import D, Layer, require, wrap_axis
from armpy.layers.descriptor import Descriptor
from armpy.value import UNKNOWN_SHAPE, Array, Shape, Value, object_array


class _Fills(Layer[D]):
    def default_output(self, index: int) -> Value:
        return Value((), object)


class _Empties(Layer[D]):
    """Its outputs declare their types."""

    dynamic = converts = True

    def infer(self) -> list[Shape]:
        require(self.input.dtype == object and self.input.rank == 1, "it takes a list or a map")
        return [UNKNOWN_SHAPE] * len(self.outputs)


class ListOfOne(_Fills[Descriptor]):
    def infer(self) -> list[Shape]:
        return [(1,)]

    def reference(self, x: Array) -> Array:
        return object_array([np.array(x)])


class OnlyItem(_Empties[Descriptor]):
    def reference(self, items: Array) -> Array:
        if len(items) != 1:
            raise InvalidArgumentException("there is no item to take")
        return np.asarray(items[0])


class ListDescriptor(Descriptor):
    m_Axis: int = 0
    m_NewAxis: bool = False
    """Whether only the whole tensor has the axis, and the items do not."""
    m_Sizes: Sequence[int] = ()
    """For a split: how much of the axis each item takes."""


class SplitToList(_Fills[ListDescriptor]):
    def infer(self) -> list[Shape]:
        sizes, size = self.descriptor.m_Sizes, self.input.shape[wrap_axis(self.descriptor.m_Axis, self.input.rank)]
        require(sum(sizes) == size and min(sizes, default=0) >= 0, f"the parts must add up to {size}")
        return [(len(sizes),)]

    def reference(self, x: Array) -> Array:
        d = self.descriptor
        parts = np.split(x, np.cumsum(d.m_Sizes, dtype=np.intp), d.m_Axis)[:-1]
        return object_array([np.array(part.squeeze(d.m_Axis) if d.m_NewAxis else part, order="C") for part in parts])


class JoinList(_Empties[ListDescriptor]):
    def reference(self, items: Array) -> Array:
        join: Any = np.stack if self.descriptor.m_NewAxis else np.concatenate
        try:
            return np.ascontiguousarray(join(items.tolist(), self.descriptor.m_Axis))
        except (ValueError, OverflowError) as error:
            raise InvalidArgumentException(f"the items cannot be joined: {error}") from None


def as_dicts(x: Array, keys: Sequence[Any]) -> list[dict[Any, Any]]:
    """One for each row. A vector is one row."""
    if x.ndim not in (1, 2) or x.shape[-1] != len(keys):
        raise InvalidArgumentException(f"a tensor of shape {list(x.shape)} has no column for each of {len(keys)} keys")
    return list(map(dict, map(zip, itertools.repeat(keys), x.tolist() if x.ndim == 2 else [x.tolist()])))


class ZipRowsDescriptor(Descriptor):
    m_Keys: Sequence[Any] = ()


class ZipRows(_Fills[ZipRowsDescriptor]):
    """A list with a `dict` for each row of a matrix. It is for a model's result: no layer takes it apart."""

    def infer(self) -> list[Shape]:
        require(self.input.shape[1:] == (len(self.descriptor.m_Keys),), "it needs a key for each column")
        return [self.input.shape[:1]]

    def reference(self, x: Array) -> Array:
        return object_array(as_dicts(x, self.descriptor.m_Keys))


class UnzipMap(_Empties[Descriptor]):
    """The keys, rising, and their values."""

    @classmethod
    def slot_counts(cls, descriptor: Descriptor) -> tuple[int, int]:
        return 1, 2

    def reference(self, pairs: Array) -> list[Array]:
        try:
            ordered = sorted(pairs.tolist())
            return [np.array([pair[side] for pair in ordered], out.dtype) for side, out in enumerate(self.outputs)]
        except (ValueError, TypeError, OverflowError) as error:
            raise InvalidArgumentException(f"the map's keys or values have the wrong type: {error}") from None
