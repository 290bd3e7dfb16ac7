"""Read a .tflite file. A subgraph is decoded when first asked for, and constants are views of the bytes."""

from __future__ import annotations

import functools
import itertools
import weakref
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from armpy._kernels.copies import same_bytes
from armpy.constants import sample_of
from armpy.errors import ParseException, allocates
from armpy.flatbuffer.reader import Columns, FlatBuffer, damage_reported
from armpy.frontend.view import OperatorView, TensorView
from armpy.limits import MAX_OPERATORS, MAX_TENSORS
from armpy.network.network import Source
from armpy.tflite import schema
from armpy.tflite.options import BUILTINS, OPTION_TABLES
from armpy.tflite.output_types import TYPE_OPTIONS, settle_output_types
from armpy.tflite.registry import REPLACED
from armpy.tflite.tensors import Buffers, TensorRecords, check_numbers
from armpy.value import Array, Shape

Item = TypeVar("Item")
_BUILTIN_NAMES = frozenset(BUILTINS)
_OPENED: weakref.WeakValueDictionary[Hashable, Buffers] = weakref.WeakValueDictionary()


class Signature(NamedTuple):
    """A named entry point. Its inputs and outputs map names to tensor numbers, in order of name."""

    subgraph: int
    inputs: dict[str, int]
    outputs: dict[str, int]


class Subgraph(NamedTuple):
    number: int
    name: str
    tensors: Sequence[TensorView]
    records: TensorRecords
    inputs: Sequence[int]
    outputs: Sequence[int]
    operators: Sequence[OperatorView]

    def shape_signature(self, tensor_number: int) -> Shape:
        return self.records.shape_signature(tensor_number)


class _OnDemand(Sequence[Item]):
    def __init__(self, count: int, make: Callable[[int], Item]) -> None:
        self._numbers, self._make, self._made = range(count), make, dict[int, Item]()

    def __len__(self) -> int:
        return len(self._numbers)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(number := self._numbers[index], range):
            return [self[each] for each in number]
        if number not in self._made:
            with damage_reported():
                self._made.setdefault(number, self._make(number))
        return self._made[number]


class Model:
    """`data` must never change afterwards. Models of equal bytes share those, and so their packed weights."""

    is_lazy = False
    """Whether tensors and operators are decoded only when they are used. That is for a model with a saved plan."""

    def __init__(self, data: bytes | memoryview) -> None:
        self.data = memoryview(data).toreadonly()
        if len(self.data) < 8:
            raise ParseException(f"the model is {'cut short' if self.data else 'empty'}: it has {len(data)} bytes")
        if self.data[4:8] != schema.IDENTIFIER:
            raise ParseException(f"this is not a TFLite model: its identifier is {bytes(self.data[4:8])!r}, not TFL3")
        key = sample_of(np.frombuffer(self.data, np.uint8))
        opened = _OPENED.get(key)
        if opened := opened if opened and same_bytes(opened.data, self.data) else None:
            self.data = opened.data
        self._file = file = FlatBuffer(self.data)
        self._subgraphs: dict[int, Subgraph] = {}
        with damage_reported():
            root = file.root(schema.MODEL)
            if root["version"] != schema.VERSION:
                raise ParseException(f"its schema version is {root['version']}, not 3")
            self._buffers = _OPENED[key] = opened or Buffers(self.data, file, root["buffers"])
            self._codes = list(map(_code_name, file.rows(root["operator_codes"], schema.OPERATOR_CODE)))
            self._headers = file.rows(root["subgraphs"], schema.SUBGRAPH)
            if not self._headers:
                raise ParseException("it has no subgraph")
            for part, limit in (("operators", MAX_OPERATORS), ("tensors", MAX_TENSORS)):
                if (count := sum(len(header[part]) for header in self._headers)) > limit:
                    raise ParseException(f"it has {count} {part}, and the limit is {limit}")
            self.signatures = dict(map(self._signature, file.rows(root["signature_defs"], schema.SIGNATURE)))
        self.subgraph_count, self._metadata = len(self._headers), root["metadata"]

    def source(self) -> Source:
        data = self.data
        return lambda: [data, sorted(REPLACED)]

    def metadata(self) -> dict[str, Array | None]:
        with damage_reported():
            entries = self._file.rows(self._metadata, schema.METADATA)
            return {entry["name"]: self._buffers.raw[entry["buffer"]] for entry in entries}

    def subgraph(self, number: int) -> Subgraph:
        if number not in self._subgraphs:
            if not 0 <= number < self.subgraph_count:
                raise ParseException(f"there is no subgraph {number}; the model has {self.subgraph_count}")
            with damage_reported():
                self._subgraphs[number] = self._subgraph(number, self._headers[number])
        return self._subgraphs[number]

    def _signature(self, fields: dict[str, Any]) -> tuple[str, Signature]:
        tensor_count = len(self._headers[fields["subgraph"]]["tensors"])
        sides = []
        for side in ("inputs", "outputs"):
            entries = self._file.columns(fields[side], schema.TENSOR_MAP)
            check_numbers(entries["tensor"], tensor_count)
            sides.append(dict(sorted(zip(entries["name"], entries["tensor"], strict=True))))
        return fields["key"], Signature(fields["subgraph"], *sides)

    @allocates
    def _subgraph(self, number: int, header: dict[str, Any]) -> Subgraph:
        operators, count = self._file.columns(header["operators"], schema.OPERATOR), len(header["tensors"])
        written = set(itertools.chain(header["inputs"], *operators["outputs"]))
        check_numbers([*written, *header["outputs"], *itertools.chain(*operators["intermediates"])], count)
        check_numbers(list(itertools.chain(*operators["inputs"])), count, optional=True)
        records = TensorRecords(self._file, self._buffers, header["tensors"])
        if (last := max(operators["code"], default=-1)) >= len(self._codes):
            raise ParseException(f"an operator names operator code {last}, and there are {len(self._codes)}")
        codes = [self._codes[index] for index in operators["code"]]
        custom = self._custom_options(operators)
        with_types = _options(self._file, operators, codes, custom, only=TYPE_OPTIONS)
        settle_output_types(records.types, codes, operators["inputs"], operators["outputs"], with_types.__getitem__)

        def operator_views() -> list[OperatorView]:
            tensor: Any = [*tensors, None].__getitem__  # -1 is an absent input
            inputs, outputs, intermediates = (
                [list(map(tensor, numbers)) for numbers in operators[part]]
                for part in ("inputs", "outputs", "intermediates")
            )
            options = _options(self._file, operators, codes, custom)
            return list(map(OperatorView, range(len(codes)), codes, options, inputs, outputs, intermediates, custom))

        tensors: Sequence[TensorView]
        views: Sequence[OperatorView]
        if self.is_lazy:
            tensors, decoded = _OnDemand(count, lambda n: records.views(written, n)[0]), functools.cache(operator_views)
            views = _OnDemand(len(codes), lambda n: decoded()[n])
        else:
            tensors = records.views(written)
            views = operator_views()
        return Subgraph(number, header["name"], tensors, records, header["inputs"], header["outputs"], views)

    def _custom_options(self, operators: Columns) -> list[bytes]:
        custom = list(operators["custom_options"])
        for number, offset in enumerate(operators["large_options_offset"]):
            if offset > 1:
                span = self._file.span(offset, operators["large_options_size"][number])
                self._file.spend(span.size)
                custom[number] = span.tobytes()
        return custom


def _options(
    file: FlatBuffer, operators: Columns, codes: list[str], custom: list[bytes], only: Collection[str] | None = None
) -> list[Mapping[str, Any]]:
    """A table of the wrong kind counts as absent, as in LiteRT. With `only`, other operators get none."""
    options: list[Mapping[str, Any]] = [{}] * len(codes)
    sharing = defaultdict(list)
    for number, code in enumerate(codes):
        if only is not None and code not in only:
            continue
        if code in OPTION_TABLES:
            sharing[OPTION_TABLES[code]].append(number)
        elif code not in _BUILTIN_NAMES:
            options[number] = file.flexbuffer_map(custom[number])
    for (union, tag, fields), numbers in sharing.items():
        tags, tables = operators[f"tag{union}"], operators[f"options{union}"]
        rows = file.rows([tables[number] if tags[number] == tag else 0 for number in numbers], fields)
        for number, row in zip(numbers, rows, strict=True):
            options[number] = row
    return options


def _code_name(fields: dict[str, Any]) -> str:
    return operator_name(max(fields["builtin_code"], fields["deprecated_builtin_code"]), fields["custom_code"])


def operator_name(code: int, custom_name: str) -> str:
    """An OperatorView's `code`."""
    if not 0 <= code < len(BUILTINS):
        return f"BUILTIN {code}"
    if BUILTINS[code] != "CUSTOM":
        return BUILTINS[code]
    return f"CUSTOM {custom_name}" if custom_name in _BUILTIN_NAMES else custom_name
