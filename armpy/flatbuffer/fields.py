"""A table's fields as one string, in the schema's order: `name:type` or `name:type=default`, and `-` for one to skip.

| Type | Read as | Written from |
|---|---|---|
| a `struct` code, such as `i` | a number | the same |
| `[i]`, `<i>` | a vector of them, as a tuple or as an array | any sequence, or an array |
| `s`, `y` | a string, bytes | the same |
| `t`, `[t]` | the position of a table (0 if absent), a tuple of positions | a `Table`, a sequence of them |

A union is two fields: its tag, `B`, and its table.
"""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import numpy as np


class Field(NamedTuple):
    name: str
    kind: str
    default: Any
    slot: int
    """Its offset in a vtable."""


@functools.cache
def parsed(fields: str) -> list[Field]:
    found = []
    for index, field in enumerate(fields.split()):
        if field != "-":
            name, _, declaration = field.partition(":")
            kind, _, given = declaration.partition("=")
            found.append(Field(name, kind, _default(kind, given), 4 + 2 * index))
    return found


@functools.cache
def _default(kind: str, given: str) -> Any:
    if kind[0] == "<":
        return np.empty(0, kind[1])
    if kind == "f":
        return float(np.float32(given or 0))
    return {"[": (), "s": "", "y": b"", "?": bool(given)}.get(kind[0], int(given or 0))


def field_defaults(fields: str) -> dict[str, Any]:
    return {field.name: field.default for field in parsed(fields)}
