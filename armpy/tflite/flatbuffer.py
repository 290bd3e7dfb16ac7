"""Read FlatBuffer tables whose fields are given as data, and FlexBuffer maps. Neither is trusted.

A table's fields are one string, in the schema's order: `name:type` or `name:type=default`, and `-` for one to skip.

| Type | Read as |
|---|---|
| a `struct` code, such as `i` | a number |
| `[i]`, `<i>` | a vector of them, as a tuple or as an array |
| `s`, `y` | a string, bytes |
| `t`, `[t]` | the position of a table (0 if absent), a tuple of positions |
"""

from __future__ import annotations

import functools
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from flatbuffers.table import Table

from armpy.errors import ParseException
from armpy.limits import EXPANSION_ALLOWANCE, MAX_EXPANSION
from armpy.value import Array

Columns: TypeAlias = dict[str, list[Any]]
"""For each field, its value in each table."""

MALFORMED = (struct.error, ValueError, TypeError, LookupError, ArithmeticError)
"""What following a damaged offset or index ends in."""

_OBJECT_BYTES = 64  # about what Python spends on one decoded element
_CALL_BYTES = 4096  # bounds the time too: a file may name one empty table many times
_FLEXBUFFER_DEPTH = 8


class _Field(NamedTuple):
    name: str
    kind: str
    default: Any
    slot: int


class FlatBuffer:
    """The runtime finds the fields once for each vtable, and NumPy gathers a field from many tables at once.

    Asking the runtime for each field of each table would take longer than LiteRT takes to give its first result.
    """

    def __init__(self, data: memoryview) -> None:
        self.data = data
        self._views: dict[str, Array] = {}
        self._budget = MAX_EXPANSION * len(data) + EXPANSION_ALLOWANCE

    def root(self, fields: str) -> dict[str, Any]:
        return self.rows([self._at("I")[0]], fields)[0]

    def rows(self, positions: Sequence[int], fields: str) -> list[dict[str, Any]]:
        columns = self.columns(positions, fields)
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    def columns(self, positions: Sequence[int], fields: str) -> Columns:
        """The fields of the tables at these positions, with defaults for those left out. Position 0 has only those."""
        parsed = _parsed(fields)
        self.spend(len(positions) * len(parsed) * _OBJECT_BYTES + _CALL_BYTES)
        starts = np.array(positions, np.int64)
        vtables = np.where(starts, starts - self._at("i")[starts], 0).tolist()
        examples = dict(zip(vtables, positions, strict=True))
        tables = [Table(self.data, int(start)) for start in examples.values()]
        layouts = [[table.Offset(field.slot) if table.Pos else 0 for field in parsed] for table in tables]
        layout_of = np.array(list(map({vtable: i for i, vtable in enumerate(examples)}.get, vtables)), np.intp)
        columns = {field.name: [field.default] * len(positions) for field in parsed}
        for field, offsets in zip(parsed, zip(*layouts, strict=True), strict=False):
            if any(offsets):
                spread = np.array(offsets)[layout_of]
                columns[field.name] = self._column(field, starts + spread, spread != 0)
        return columns

    def span(self, start: int, size: int) -> Array:
        self._check_end(start + size)
        return self._at("B")[start : start + size]

    def spend(self, size: int) -> None:
        """Account for memory about to be allocated. Tables may share their contents, so a small file can name much."""
        self._budget -= size
        if self._budget < 0:
            raise ParseException(f"it decodes to more than {MAX_EXPANSION} times its size")

    def _at(self, code: str) -> Array:
        """Element i is the number of this type that starts at byte i."""
        if code not in self._views:
            count = len(self.data) - struct.calcsize(code) + 1
            self._views[code] = np.ndarray(count, f"<{code}", self.data, strides=(1,))
        return self._views[code]

    def _check_end(self, end: int) -> None:
        if end > len(self.data):
            raise ParseException(f"it is cut short or damaged: it has {len(self.data)} bytes, and refers to byte {end}")

    def _column(self, field: _Field, places: Array, present: Array) -> Any:
        if field.kind[0] not in "t[<sy":
            return np.where(present, self._at(field.kind)[places], field.default).tolist()
        targets = (places + self._at("I")[places]) * present
        if field.kind == "t":
            return targets.tolist()
        code = {"s": "B", "y": "B", "[t]": "I"}.get(field.kind) or field.kind[1]
        step, starts = struct.calcsize(code), targets + 4
        counts = self._at("I")[targets].astype(np.int64) * present
        ends = starts + counts * step
        self._check_end(int(ends.max()))
        if field.kind[0] != "<":
            self.spend(int(counts.sum()) * (_OBJECT_BYTES if field.kind[0] == "[" else 1))
        return self._vectors(field, self._at(code), list(zip(starts.tolist(), ends.tolist(), strict=True)))

    def _vectors(self, field: _Field, view: Array, spans: list[tuple[int, int]]) -> list[Any]:
        kind, step, data = field.kind, view.itemsize, self.data
        if kind == "s":
            return [str(data[start:end], "utf-8", "replace") for start, end in spans]
        if kind == "y":
            return [data[start:end].tobytes() for start, end in spans]
        if kind == "[t]":
            return [tuple((view[start:end:4] + np.arange(start, end, 4)).tolist()) for start, end in spans]
        if kind[0] == "[":
            return [
                struct.unpack_from(f"<{(end - at) // step}{kind[1]}", data, at) if end > at else () for at, end in spans
            ]
        return [view[start:end:step] if end > start else field.default for start, end in spans]

    def flexbuffer_map(self, data: bytes) -> dict[str, Any]:
        """The map that the bytes hold, or an empty one if they are in some other format."""
        from flatbuffers import flexbuffers  # only custom operators need it

        try:
            root = flexbuffers.GetRoot(data)
            return self._flexible(root, len(data), _FLEXBUFFER_DEPTH) if root.IsMap else {}
        except (*MALFORMED, AssertionError):
            return {}

    def _flexible(self, node: Any, size: int, depth: int) -> Any:
        self.spend(size + _OBJECT_BYTES)  # a leaf may be as long as the whole buffer
        if node.IsMap or node.IsVector:
            items = node.AsVector
            if not depth or len(items) > size:
                raise ValueError("not a FlexBuffer")
            values = [self._flexible(item, size, depth - 1) for item in items]
            return dict(zip((key.AsKey for key in node.AsMap.Keys), values, strict=True)) if node.IsMap else values
        if node.IsTypedVector and len(node.AsTypedVector) > size:
            raise ValueError("not a FlexBuffer")
        return node.Value


def field_defaults(fields: str) -> dict[str, Any]:
    return {field.name: field.default for field in _parsed(fields)}


@functools.cache
def _parsed(fields: str) -> list[_Field]:
    parsed = []
    for index, field in enumerate(fields.split()):
        if field != "-":
            name, _, declaration = field.partition(":")
            kind, _, given = declaration.partition("=")
            defaults = {"[": (), "s": "", "y": b"", "?": bool(given), "f": 0.0}
            default = np.empty(0, kind[1]) if kind[0] == "<" else defaults.get(kind[0], int(given or 0))
            parsed.append(_Field(name, kind, default, 4 + 2 * index))
    return parsed
