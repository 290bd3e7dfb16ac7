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

import functools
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
_LAYOUT_BYTES = 2048
_FLEXBUFFER_DEPTH = 8


class _Layout(NamedTuple):
    """How to read all the tables that share a vtable: one unpacking, then the fields that point elsewhere."""

    defaults: dict[str, Any]
    names: list[str]
    unpack: Callable[[memoryview, int], tuple[Any, ...]]
    pointers: list[tuple[str, int, str, str]]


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
        data = self.data
        key = (position and position - _signed(data, position)[0], fields)
        if key not in self._layouts:
            self._layouts[key] = self._lay_out(position, fields)
        defaults, names, unpack, pointers = self._layouts[key]
        found = defaults.copy()
        found.update(zip(names, unpack(data, position)))  # noqa: B905 - the keyword makes zip three times slower
        for name, offset, kind, code in pointers:
            target = position + offset + found[name]
            if kind == "t":
                found[name] = target
                continue
            count, start = _unsigned(data, target)[0], target + 4
            if kind == "<":
                found[name] = np.frombuffer(data, code, count, start)
            elif kind == "[":
                self.spend(count * _OBJECT_BYTES)
                found[name] = _vector_reader(count, code)(data, start)
            elif kind == "T":
                self.spend(count * _OBJECT_BYTES)
                found[name] = [start + 4 * i + step for i, step in enumerate(_vector_reader(count, "I")(data, start))]
            else:
                text = self.copy(self.span(start, count))
                found[name] = text if kind == "y" else text.decode("utf-8", "replace")
        return found

    def span(self, start: int, size: int) -> memoryview:
        if start + size > len(self.data):
            raise ParseException(f"it is cut short: {size} bytes at offset {start} pass its end at {len(self.data)}")
        return self.data[start : start + size]

    def spend(self, size: int) -> None:
        """Account for memory about to be allocated. Tables may share their contents, so a small file can name much."""
        self._budget -= size
        if self._budget < 0:
            raise ParseException(f"it is damaged, or decodes to more than {MAX_EXPANSION} times its size")

    def copy(self, span: memoryview) -> bytes:
        self.spend(len(span))
        return span.tobytes()

    def _lay_out(self, position: int, fields: str) -> _Layout:
        defaults, slots = _parsed(fields)
        find = Table(self.data, position).Offset
        present = sorted((offset, name, kind) for slot, name, kind in slots if position and (offset := find(slot)))
        layout, end, pointers = "<", 0, []
        for offset, name, kind in present:
            code = kind
            if kind[0] in "[<syt":
                pointers.append((name, offset, kind[0] if kind != "[t]" else "T", kind[1:-1]))
                code = "I"
            layout += f"{offset - end}x{code}"  # overlapping fields make this an error
            end = offset + struct.calcsize(code)
        self.spend(_LAYOUT_BYTES)
        return _Layout(defaults, [name for _, name, _ in present], struct.Struct(layout).unpack_from, pointers)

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


@functools.lru_cache(64)
def _vector_reader(count: int, code: str) -> Callable[[memoryview, int], tuple[Any, ...]]:
    return struct.Struct(f"<{count}{code}").unpack_from


@functools.cache
def _parsed(fields: str) -> tuple[dict[str, Any], list[tuple[int, str, str]]]:
    """The defaults, and each field's place in a vtable with its name and type."""
    defaults, slots = {}, []
    for index, field in enumerate(fields.split()):
        if field != "-":
            name, _, declaration = field.partition(":")
            kind, _, default = declaration.partition("=")
            defaults[name] = _default(kind, default)
            slots.append((4 + 2 * index, name, kind))
    return defaults, slots


def _default(kind: str, given: str) -> Any:
    if kind[0] == "<":
        return np.empty(0, kind[1])
    return {"[": (), "s": "", "y": b"", "?": bool(given), "f": 0.0}.get(kind[0], int(given or 0))
