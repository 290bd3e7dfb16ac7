"""Descriptors to and from their tables."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

from armpy.armnn import schema
from armpy.backends.compiler.lowering import need
from armpy.errors import ParseException, UnimplementedException
from armpy.flatbuffer.fields import field_defaults
from armpy.flatbuffer.reader import FlatBuffer
from armpy.flatbuffer.writer import Table, packed
from armpy.layers.catalog import default_descriptor
from armpy.layers.descriptor import Descriptor
from armpy.layers.joining import OriginsDescriptor, ViewsDescriptor
from armpy.layers.permutation import PermutationVector

_WITHOUT_EFFECT = ("m_AsLiteRt", "m_FixedPointStep", "m_Output_Type")
"""Left out, the first two give the exact result in place of LiteRT's, and the output's info repeats the last."""


def read_descriptor(file: FlatBuffer, table: schema.LayerTable, position: int) -> Descriptor:
    default = default_descriptor(table.kind)
    if not table.descriptor:
        return default.replace(**table.implied)
    if not position:
        raise ParseException("it has no descriptor")
    fields = file.row(position, table.descriptor)
    if table.descriptor == schema.VIEWS:
        origins = file.row(fields["origins"], schema.ORIGINS)
        views: dict[str, Any] = {
            "m_ViewOrigins": _rows(file, origins["m_ViewOrigins"]),
            "m_ViewSizes": _rows(file, fields["m_ViewSizes"]),
        }
        axis = fields["m_Axis"] if fields["has_axis"] else None
        return ViewsDescriptor(m_NumDimensions=origins["m_NumDimensions"], m_Axis=axis, **views)
    if table.descriptor == schema.ORIGINS:
        del fields["views"]
        return default.replace(**fields | {"m_ViewOrigins": _rows(file, fields["m_ViewOrigins"])})
    decoded = {name: _decoded(name, value, getattr(default, name)) for name, value in fields.items()}
    return default.replace(**decoded, **table.implied)


def _rows(file: FlatBuffer, positions: Sequence[int]) -> list[list[int]]:
    return list(map(list, file.columns(positions, schema.ROW)["data"]))


def _decoded(name: str, value: Any, default: Any) -> Any:
    if members := schema.ENUMS.get(type(default)):
        if not 0 <= value < len(members):
            raise ParseException(f"its {name} is {value}, which is no {type(default).__name__} of the schema")
        return members[value]
    if name in schema.PAIRED_FIELDS:
        if len(value) % 2:
            raise ParseException(f"its {name} has {len(value)} numbers, and must hold pairs")
        return list(zip(value[::2], value[1::2], strict=True))
    return PermutationVector(value) if isinstance(default, PermutationVector) else value


def descriptor_table(table: schema.LayerTable, descriptor: Descriptor) -> Table | None:
    """It raises UnimplementedException if the schema cannot hold all that the descriptor says."""
    defaults, given = default_descriptor(table.kind).fields(), descriptor.fields()
    held = field_defaults(
        f"{table.descriptor} {schema.ORIGINS}" if table.descriptor == schema.VIEWS else table.descriptor
    )
    for name, default in defaults.items():
        if name not in held and name not in _WITHOUT_EFFECT:
            need(given.get(name, default) == default, f"the format has no {name}")
    if not table.descriptor:
        return None
    if isinstance(descriptor, ViewsDescriptor):
        sizes, origins = _row_tables(descriptor.m_ViewSizes), _origins(descriptor.GetOrigins())
        made = Table(
            schema.VIEWS, origins=origins, m_ViewSizes=sizes, has_axis=descriptor.HasAxis(), m_Axis=descriptor.m_Axis
        )
    elif isinstance(descriptor, OriginsDescriptor):
        made = _origins(descriptor)
    else:
        made = Table(table.descriptor, **{name: _encoded(name, given[name], defaults[name]) for name in held})
    try:
        packed(made, schema.IDENTIFIER)
    except (OverflowError, TypeError, ValueError) as error:
        raise UnimplementedException(str(error)) from error
    return made


def _origins(d: OriginsDescriptor) -> Table:
    fields = {"m_ConcatAxis": d.m_ConcatAxis, "m_NumDimensions": d.m_NumDimensions}
    return Table(schema.ORIGINS, views=d.GetNumViews(), m_ViewOrigins=_row_tables(d.m_ViewOrigins), **fields)


def _row_tables(rows: Sequence[Sequence[int]]) -> list[Table]:
    return [Table(schema.ROW, data=row) for row in rows]


def _encoded(name: str, value: Any, default: Any) -> Any:
    if members := schema.ENUMS.get(type(default)):
        need(value in members, f"the format has no {getattr(value, 'name', value)}")
        return members.index(value)
    return list(itertools.chain(*value)) if name in schema.PAIRED_FIELDS else value
