"""Put a .tflite file together from tensors and operators. The conformance kit and the exporter both use it."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from flatbuffers import flexbuffers

from armpy.flatbuffer.writer import Table, packed
from armpy.quantization import Quantization
from armpy.tflite import schema
from armpy.tflite.options import BUILTINS, ENUMS, OPTION_TABLES
from armpy.tflite.storage import PACKED_BITS, TYPE_NAMES, encoded
from armpy.value import Array, Value, round_up

_CODES = {name: code for code, name in enumerate(BUILTINS)}
_MOST_BYTES_INSIDE = 1 << 30  # a FlatBuffer ends at 2 GiB, so more weights than this follow it
_ALIGNMENT = 16


class ModelWriter:
    def __init__(self, shares_buffers: bool = True) -> None:
        self._shares_buffers = shares_buffers
        self.subgraphs: list[SubgraphWriter] = []
        self._codes: dict[tuple[str, int], int] = {}
        self._buffers: list[Array] = []
        self._buffer_numbers: dict[bytes, int] = {}
        self._signatures: list[Table] = []
        self._metadata: list[Table] = []

    def subgraph(self, name: str) -> SubgraphWriter:
        self.subgraphs.append(SubgraphWriter(self, name))
        return self.subgraphs[-1]

    def code(self, name: str, version: int) -> int:
        return self._codes.setdefault((name, version), len(self._codes))

    def buffer(self, data: Array, type_name: str) -> int:
        """Equal contents are written once, unless the writer keeps them apart."""
        is_plain = type_name != "STRING" and type_name not in PACKED_BITS
        raw = data.ravel().view(np.uint8) if is_plain else np.frombuffer(encoded(data, type_name), np.uint8)
        number = len(self._buffers) + 1
        if self._shares_buffers:
            number = self._buffer_numbers.setdefault(hashlib.sha256(raw.data).digest(), number)
        if number > len(self._buffers):
            self._buffers.append(raw)
        return number

    def signature(self, key: str, subgraph: int, inputs: Mapping[str, int], outputs: Mapping[str, int]) -> None:
        named = [[Table(schema.TENSOR_MAP, name=n, tensor=t) for n, t in side.items()] for side in (inputs, outputs)]
        self._signatures.append(Table(schema.SIGNATURE, inputs=named[0], outputs=named[1], key=key, subgraph=subgraph))

    def metadata(self, name: str, content: Array) -> None:
        self._metadata.append(Table(schema.METADATA, name=name, buffer=self.buffer(content, "UINT8")))

    def table(self, buffers: Sequence[Table] | None = None) -> Table:
        buffers = [Table(schema.BUFFER, data=raw) for raw in self._buffers] if buffers is None else buffers
        return Table(
            schema.MODEL,
            version=schema.VERSION,
            operator_codes=[_operator_code(*code) for code in self._codes],
            subgraphs=[subgraph.table for subgraph in self.subgraphs],
            buffers=[Table(schema.BUFFER), *buffers],  # the schema reserves the first for tensors that have no data
            metadata=self._metadata or None,
            signature_defs=self._signatures,
        )

    def content(self) -> bytes:
        if sum(raw.size for raw in self._buffers) <= _MOST_BYTES_INSIDE:
            return packed(self.table(), schema.IDENTIFIER)
        buffers = [Table(schema.BUFFER, offset=1, size=raw.size) for raw in self._buffers]
        end, parts = len(packed(self.table(buffers), schema.IDENTIFIER)), list[Any]()
        for buffer, raw in zip(buffers, self._buffers, strict=True):
            start = buffer.values["offset"] = round_up(end, _ALIGNMENT)
            parts += [bytes(start - end), raw]
            end = start + raw.size
        return b"".join([packed(self.table(buffers), schema.IDENTIFIER), *parts])


class SubgraphWriter:
    """Tensors go by number, and an absent one is -1."""

    def __init__(self, model: ModelWriter, name: str) -> None:
        self._model = model
        self.tensors: list[Table] = []
        self.operators: list[Table] = []
        self.table = Table(schema.SUBGRAPH, tensors=self.tensors, operators=self.operators, name=name)

    def tensor(
        self,
        value: Value,
        type_name: str,
        is_variable: bool = False,
        signature: Sequence[int] | None = None,
        sparsity: Table | None = None,
    ) -> int:
        """With `sparsity`, the value's stored elements are only those that it names."""
        quantization = value.quantization and self._quantization(value.quantization, value.name)
        self.tensors.append(
            Table(
                schema.TENSOR,
                shape=value.shape,
                type=TYPE_NAMES.index(type_name),
                buffer=0 if value.stored is None else self._model.buffer(value.data, type_name),
                name=value.name,
                quantization=quantization,
                is_variable=is_variable,
                sparsity=sparsity,
                shape_signature=signature,
            )
        )
        return len(self.tensors) - 1

    def _quantization(self, quantization: Quantization, name: str) -> Table:
        scales, axis = quantization.scales, quantization.axis
        if not quantization.block_size:
            zero_points = np.resize(quantization.zero_points, scales.shape)
            return Table(schema.QUANTIZATION, scales=scales, zero_points=zero_points, axis=axis)
        halves = self.tensor(Value.constant(scales.astype(np.float16), None, f"{name}/scales"), "FLOAT16")
        zeros = -1
        if quantization.zero_points.any():
            zeros = self.tensor(Value.constant(np.resize(quantization.zero_points, scales.shape).astype("i4")), "INT32")
        details = Table(schema.BLOCKWISE, scales=halves, zero_points=zeros, block_size=quantization.block_size)
        return Table(
            schema.QUANTIZATION, details_type=schema.BLOCKWISE_DETAILS, details=details
        )  # XNNPACK refuses an axis

    def operator(
        self,
        code: str,
        inputs: Sequence[int],
        outputs: Sequence[int],
        options: Mapping[str, Any],
        version: int = 1,
        intermediates: Sequence[int] = (),
    ) -> None:
        """Options have the schema's names, and an enum may be its member's.

        A custom operator's become a FlexBuffer map, unless `custom_options` gives the bytes.
        """
        values = {"code": self._model.code(code, version), "inputs": inputs, "outputs": outputs}
        if code in OPTION_TABLES:
            union, tag, fields = OPTION_TABLES[code]
            table = Table(fields, **{name: _number(name, option) for name, option in options.items()})
            values |= {f"tag{union}": tag, f"options{union}": table}
        elif options and code in _CODES:
            raise TypeError(f"{code} has no options")
        elif options:
            raw = options.get("custom_options")
            values["custom_options"] = flexbuffers.Dumps(dict(options)) if raw is None else raw
        self.operators.append(Table(schema.OPERATOR, intermediates=intermediates or None, **values))

    def connect(self, inputs: Sequence[int], outputs: Sequence[int]) -> None:
        self.table.values.update(inputs=inputs, outputs=outputs)


def _operator_code(name: str, version: int) -> Table:
    code = _CODES.get(name, _CODES["CUSTOM"])
    return Table(
        schema.OPERATOR_CODE,
        deprecated_builtin_code=min(code, _CODES["PLACEHOLDER_FOR_GREATER_OP_CODES"]),
        custom_code=name if code == _CODES["CUSTOM"] else None,
        version=version,
        builtin_code=code,
    )


def _number(name: str, option: Any) -> Any:
    if isinstance(option, str) and (name in ENUMS or name.endswith("type")):
        return (ENUMS[name].split() if name in ENUMS else TYPE_NAMES).index(option.upper())
    return option
