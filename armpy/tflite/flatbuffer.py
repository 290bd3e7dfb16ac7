"""Read FlatBuffer tables whose fields are given as data, and FlexBuffer maps. Neither is trusted.

A table's fields are one string, in the schema's order: `name:type` or `name:type=default`, and `-` for one to skip.

| Type | Read as |
|---|---|
| a `struct` code, such as `i` | a number |
| `[i]`, `<i>` | a vector of them, as a tuple or as an array |
| `s`, `y` | a string, bytes |
| `t`, `[t]` | the position of a table (0 if absent), a list of positions |
"""

from __future__ import annotations

import struct
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from flatbuffers import flexbuffers
from flatbuffers.table import Table

from armpy.errors import ParseException
from armpy.limits import EXPANSION_ALLOWANCE, MAX_EXPANSION

MALFORMED = (struct.error, ValueError, TypeError, LookupError, ArithmeticError)
"""What following a damaged offset or index ends in."""

_signed = struct.Struct("<i").unpack_from
_unsigned = struct.Struct("<I").unpack_from
_OBJECT_BYTES = 64  # about what Python spends on one decoded element
_FLEXBUFFER_DEPTH = 8


class _Layout(NamedTuple):
    """How to read all the tables that share a vtable: one unpacking, then the fields that point elsewhere."""

    defaults: dict[str, Any]
    names: list[str]
    unpack: Callable[[memoryview, int], tuple[Any, ...]]
    pointers: list[tuple[str, int, Callable[[FlatBuffer, int, str], Any], str]]


class FlatBuffer:
    """The runtime finds the fields once for each vtable. Asking it for each field of each table is ten times slower."""

    def __init__(self, data: memoryview) -> None:
        self.data = data
        self._layouts: dict[tuple[int, str], _Layout] = {}
        self._budget = MAX_EXPANSION * len(data) + EXPANSION_ALLOWANCE

    def root(self, fields: str) -> dict[str, Any]:
        return self.table(_unsigned(self.data, 0)[0], fields)

    def table(self, position: int, fields: str) -> dict[str, Any]:
        """The table's fields by name, with defaults for those left out. Position 0 gives only defaults."""
        key = (position and position - _signed(self.data, position)[0], fields)
        if key not in self._layouts:
            self._layouts[key] = self._lay_out(position, fields)
        defaults, names, unpack, pointers = self._layouts[key]
        found = defaults.copy()
        found.update(zip(names, unpack(self.data, position), strict=False))
        for name, offset, follow, code in pointers:
            found[name] = follow(self, position + offset + found[name], code)
        return found

    def span(self, start: int, size: int) -> memoryview:
        if start + size > len(self.data):
            raise ParseException(f"it is cut short: {size} bytes at offset {start} pass its end at {len(self.data)}")
        return self.data[start : start + size]

    def spend(self, size: int) -> None:
        """Account for memory about to be allocated. Tables may share their contents, so a small file can name much."""
        self._budget -= size
        if self._budget < 0:
            raise ParseException(f"it decodes to more than {MAX_EXPANSION} times its size")

    def _lay_out(self, position: int, fields: str) -> _Layout:
        defaults, present = {}, []
        for slot, field in enumerate(fields.split()):
            if field != "-":
                name, _, declaration = field.partition(":")
                kind, _, default = declaration.partition("=")
                defaults[name] = _default(kind, default)
                if offset := position and Table(self.data, position).Offset(4 + 2 * slot):
                    present.append((offset, name, kind))
        layout, end, pointers = "<", 0, []
        for offset, name, kind in sorted(present):
            follow = _FOLLOWERS.get(kind) or _FOLLOWERS.get(kind[0])
            if follow:
                pointers.append((name, offset, follow, kind[1:-1]))
            code = "I" if follow else kind
            layout += f"{offset - end}x{code}"  # overlapping fields make this an error
            end = offset + struct.calcsize(code)
        return _Layout(defaults, [name for _, name, _ in sorted(present)], struct.Struct(layout).unpack_from, pointers)

    def _position(self, position: int, code: str) -> int:
        return position

    def _positions(self, position: int, code: str) -> list[int]:
        return [position + 4 * slot + offset for slot, offset in enumerate(self._tuple(position, "I"), 1)]

    def _tuple(self, position: int, code: str) -> tuple[Any, ...]:
        (count,) = _unsigned(self.data, position)
        if count > len(self.data):
            self.span(position, count)
        self.spend(count * _OBJECT_BYTES)
        return struct.unpack_from(f"<{count}{code}", self.data, position + 4)

    def _array(self, position: int, code: str) -> Any:
        return np.frombuffer(self.data, code, _unsigned(self.data, position)[0], position + 4)

    def _bytes(self, position: int, code: str) -> bytes:
        return self.copy(self.span(position + 4, _unsigned(self.data, position)[0]))

    def _string(self, position: int, code: str) -> str:
        return self._bytes(position, code).decode(errors="replace")

    def copy(self, span: memoryview) -> bytes:
        self.spend(len(span))
        return span.tobytes()

    def flexbuffer_map(self, data: bytes) -> dict[str, Any]:
        """The map that the bytes hold, or an empty one if they are in some other format."""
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


_FOLLOWERS: dict[str, Any] = {
    "t": FlatBuffer._position,
    "[t]": FlatBuffer._positions,
    "[": FlatBuffer._tuple,
    "<": FlatBuffer._array,
    "s": FlatBuffer._string,
    "y": FlatBuffer._bytes,
}


def _default(kind: str, given: str) -> Any:
    if kind[0] == "<":
        return np.empty(0, kind[1])
    return {"[": (), "s": "", "y": b"", "?": bool(given), "f": 0.0}.get(kind[0], int(given or 0))
