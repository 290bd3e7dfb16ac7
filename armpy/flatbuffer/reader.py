"""Read FlatBuffer tables whose fields are given as data, and FlexBuffer maps. Neither is trusted."""

from __future__ import annotations

import contextlib
import struct
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from armpy._kernels.flatbuffer import OBJECT_BYTES, Decoder
from armpy.errors import ParseException
from armpy.flatbuffer.fields import parsed
from armpy.limits import EXPANSION_ALLOWANCE, MAX_EXPANSION
from armpy.value import Array

Columns: TypeAlias = dict[str, list[Any]]
"""For each field, its value in each table."""

MALFORMED = (struct.error, ValueError, TypeError, LookupError, ArithmeticError)
"""What following a damaged offset or index ends in."""

_CALL_BYTES = 4096  # bounds the time too: a file may name one empty table many times
_FLEXBUFFER_DEPTH = 8


@contextlib.contextmanager
def damage_reported() -> Iterator[None]:
    try:
        yield
    except ParseException as error:
        raise ParseException(f"the model is not valid: {error}") from error
    except MALFORMED as error:
        raise ParseException(f"the model is cut short or damaged: {error}") from error


class FlatBuffer:
    """The `flatbuffers` package would take longer over the tables than LiteRT takes to give its first result."""

    def __init__(self, data: memoryview) -> None:
        self.data = data
        self._decoder = Decoder(data)
        self._budget = MAX_EXPANSION * len(data) + EXPANSION_ALLOWANCE

    def root(self, fields: str) -> dict[str, Any]:
        return self.row(self._decoder.root(), fields)

    def row(self, position: int, fields: str) -> dict[str, Any]:
        return self.rows([position], fields)[0]

    def rows(self, positions: Sequence[int], fields: str) -> list[dict[str, Any]]:
        columns = self.columns(positions, fields)
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    def columns(self, positions: Sequence[int], fields: str) -> Columns:
        """The fields of the tables at these positions, with defaults for those left out. Position 0 has only those."""
        wanted = parsed(fields)
        self.spend(len(positions) * len(wanted) * OBJECT_BYTES + _CALL_BYTES)
        column, spend = self._decoder.column, self.spend
        return {name: column(positions, kind, default, slot, spend) for name, kind, default, slot in wanted}

    def span(self, start: int, size: int) -> Array:
        self._decoder.check_span(start, size)
        return np.frombuffer(self.data, np.uint8, size, start)

    def spend(self, size: int) -> None:
        """Account for memory about to be allocated. Tables may share their contents, so a small file can name much."""
        self._budget -= size
        if self._budget < 0:
            raise ParseException(f"it decodes to more than {MAX_EXPANSION} times its size")

    def flexbuffer_map(self, data: bytes) -> dict[str, Any]:
        """The map that the bytes hold, or an empty one if they are in some other format."""
        from flatbuffers import flexbuffers  # only custom operators need it

        try:
            root = flexbuffers.GetRoot(data)
            return self._flexible(root, len(data), _FLEXBUFFER_DEPTH) if root.IsMap else {}
        except (*MALFORMED, AssertionError):
            return {}

    def _flexible(self, node: Any, size: int, depth: int) -> Any:
        self.spend(size + OBJECT_BYTES)  # a leaf may be as long as the whole buffer
        if node.IsMap or node.IsVector:
            items = node.AsVector
            if not depth or len(items) > size:
                raise ValueError("not a FlexBuffer")
            values = [self._flexible(item, size, depth - 1) for item in items]
            return dict(zip((key.AsKey for key in node.AsMap.Keys), values, strict=True)) if node.IsMap else values
        if node.IsTypedVector and len(node.AsTypedVector) > size:
            raise ValueError("not a FlexBuffer")
        return node.Value
