"""Lookup tables. A handle names a table in the session's state."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from armpy.errors import InvalidArgumentException
from armpy.layers.base import Host, HostLayer, Layer, require
from armpy.layers.descriptor import Descriptor
from armpy.layers.variables import resource_key
from armpy.value import Array, Shape, Value


class _Table(NamedTuple):
    entries: dict[Any, Any]
    types: tuple[np.dtype[Any], np.dtype[Any]]


def _table(host: Host, handle: Array) -> _Table | None:
    table = host.state.get(resource_key(handle))
    if table is not None and not isinstance(table, _Table):
        raise InvalidArgumentException("the handle names a variable, not a table")
    return table


def entries_of(key: Hashable, types: tuple[np.dtype[Any], ...], state: dict[Hashable, Any]) -> dict[Any, Any] | None:
    """None unless the key names a table of these types. They never change."""
    table = state.get(key)
    return table.entries if isinstance(table, _Table) and table.types == types else None


def size_of(key: Hashable, state: dict[Hashable, Any]) -> int | None:
    """None if the key names a variable."""
    table = state.get(key)
    return 0 if table is None else len(table.entries) if isinstance(table, _Table) else None


class HashtableImport(HostLayer[Descriptor]):
    """Fills a table from keys and values, unless it is filled already. Of equal keys, the first counts."""

    required_inputs = 3

    @classmethod
    def slot_counts(cls, descriptor: Descriptor) -> tuple[int, int]:
        return 3, 0

    def run(self, host: Host, handle: Array, keys: Array, values: Array) -> Sequence[Array]:
        if keys.shape != values.shape:
            raise InvalidArgumentException(f"the keys have shape {list(keys.shape)}, the values {list(values.shape)}")
        if _table(host, handle) is None:
            entries = dict(zip(keys.ravel()[::-1].tolist(), values.ravel()[::-1].tolist(), strict=True))
            host.state[resource_key(handle)] = _Table(entries, (keys.dtype, values.dtype))
        return ()


class HashtableFind(HostLayer[Descriptor]):
    """Takes a handle, keys and a default, and gives the value of each key."""

    required_inputs = 3

    def default_output(self, index: int) -> Value:
        return self.inputs[2]

    def infer(self) -> list[Shape]:
        return [self.inputs[1].shape]

    def run(self, host: Host, handle: Array, keys: Array, default: Array) -> Sequence[Array]:
        table = _table(host, handle)
        if table is None:
            raise InvalidArgumentException("the table was never filled")
        if table.types != (keys.dtype, default.dtype):
            key_type, value_type = table.types
            raise InvalidArgumentException(
                f"the table maps {key_type} to {value_type}, not {keys.dtype} to {default.dtype}"
            )
        if not default.size:
            raise InvalidArgumentException("the default value is empty")
        found = map(table.entries.get, keys.ravel().tolist(), itertools.repeat(default.item(0)))
        return [np.fromiter(found, default.dtype, keys.size).reshape(keys.shape)]


class HashtableSize(HostLayer[Descriptor]):
    def default_output(self, index: int) -> Value:
        return Value((), np.int64)

    def infer(self) -> list[Shape]:
        return [(1,)]

    def run(self, host: Host, handle: Array) -> Sequence[Array]:
        table = _table(host, handle)
        return [np.array([len(table.entries) if table else 0], np.int64)]


class HashtableLookup(Layer[Descriptor]):
    """Takes queries, ascending keys and a row of values for each key.

    Gives each query's row, which is zeros or an empty string for a miss, and a 1 for each hit.
    """

    required_inputs = 3

    @classmethod
    def slot_counts(cls, descriptor: Descriptor) -> tuple[int, int]:
        return 3, 2

    def default_output(self, index: int) -> Value:
        return Value((), np.uint8) if index else self.inputs[2]

    def infer(self) -> list[Shape]:
        queries, keys, rows = self.inputs
        require(all(v.rank == 1 and v.dtype == np.int32 for v in (queries, keys)), "queries and keys are int32 vectors")
        require(rows.shape[:1] == keys.shape and keys.size, "it needs a row of values for each key, and at least one")
        return [(queries.size, *rows.shape[1:]), queries.shape]

    def reference(self, queries: Array, keys: Array, rows: Array) -> Sequence[Array]:
        positions = keys[:-1].searchsorted(queries)
        hits = keys[positions] == queries
        found = rows[positions]
        found[~hits] = b"" if rows.dtype == object else 0
        return found, hits
