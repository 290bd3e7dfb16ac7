"""Write FlatBuffer tables whose fields are given as data."""

from __future__ import annotations

from typing import Any

import flatbuffers
import numpy as np
from flatbuffers import number_types

from armpy.errors import InvalidArgumentException
from armpy.flatbuffer.fields import Field, field_defaults, parsed

_SCALARS = {
    "?": number_types.BoolFlags,
    "b": number_types.Int8Flags,
    "B": number_types.Uint8Flags,
    "H": number_types.Uint16Flags,
    "i": number_types.Int32Flags,
    "I": number_types.Uint32Flags,
    "q": number_types.Int64Flags,
    "Q": number_types.Uint64Flags,
    "f": number_types.Float32Flags,
}
_ARRAY_ALIGNMENT = 16  # kernels read weights where they lie


class Table:
    """A table to write. A field that has no value, or None, is left out."""

    def __init__(self, fields: str, /, **values: Any) -> None:
        if unknown := values.keys() - field_defaults(fields).keys():
            raise TypeError(f"the table has no field {min(unknown)}")
        self.fields, self.values = fields, values


def packed(root: Table, identifier: bytes) -> bytes:
    builder = flatbuffers.Builder()
    try:
        builder.Finish(_table(builder, root), identifier)
    except flatbuffers.builder.BuilderSizeError as error:
        raise InvalidArgumentException("the model is past the 2 GiB that a FlatBuffer can hold") from error
    return bytes(memoryview(builder.Bytes)[builder.Head() :])


def _table(builder: Any, table: Table) -> int:
    given = [(field, value) for field in parsed(table.fields) if (value := table.values.get(field.name)) is not None]
    offsets = {field.name: _apart(builder, field, value) for field, value in given if field.kind not in _SCALARS}
    builder.StartObject(len(table.fields.split()))
    for (name, kind, default, slot), value in given:
        index = slot // 2 - 2
        if name in offsets:
            builder.PrependUOffsetTRelativeSlot(index, offsets[name], 0)
        elif value != default:
            builder.Prepend(_SCALARS[kind], _numbers(name, kind, value).item())
            builder.Slot(index)
    return int(builder.EndObject())


def _apart(builder: Any, field: Field, value: Any) -> Any:
    """Write what the table only points to."""
    if field.kind == "t":
        return _table(builder, value)
    if field.kind == "s":
        return builder.CreateString(value, errors="replace")
    if field.kind == "y":
        return builder.CreateByteVector(bytes(value))
    if field.kind == "[t]":
        offsets = [_table(builder, table) for table in value]
        builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            builder.PrependUOffsetTRelative(offset)
        return builder.EndVector()
    array = _numbers(field.name, field.kind[1], value).reshape(-1)
    if field.kind[0] == "<":
        builder.Prep(_ARRAY_ALIGNMENT, array.nbytes)
    return builder.CreateNumpyVector(array)


def _numbers(name: str, code: str, value: Any) -> Any:
    with np.errstate(all="ignore"):
        given = np.asarray(value)
        numbers = given.astype(code, copy=False)
    if code not in "f?" and numbers is not given and not np.array_equal(numbers, given):
        raise OverflowError(f"its {name} is {value}, which the format cannot hold")
    return numbers
