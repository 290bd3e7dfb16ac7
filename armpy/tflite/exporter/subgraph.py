"""Write a graph of layers that TFLite has as one subgraph."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from armpy.errors import UnimplementedException
from armpy.export.graph import Bound
from armpy.layers.shape import Reshape, ReshapeDescriptor
from armpy.tflite.exporter import elementwise, movement, windows  # noqa: F401 - they register the operators
from armpy.tflite.exporter.registry import TFLITE, Operator, Record
from armpy.tflite.exporter.rewrites import with_activations_fused
from armpy.tflite.storage import PACKED_BITS, TYPE_NAMES
from armpy.tflite.writer import SubgraphWriter
from armpy.value import Value

_FIRST_VERSIONS = {"BROADCAST_TO": 2}
_TAKE_PACKED_WEIGHTS = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "EMBEDDING_LOOKUP")


class GraphWriter:
    def __init__(self, subgraph: SubgraphWriter, records: Mapping[Value, Record] = {}) -> None:
        self._subgraph, self._records = subgraph, dict(records)
        self._numbers: dict[Value, int] = {}
        self._names: dict[Value, str] = {}
        self._taken: Counter[str] = Counter()

    def write(self, bound: Bound) -> tuple[list[int], list[int]]:
        """Returns the tensors of the inputs and of the outputs."""
        graph = bound.graph
        operators = [each for layer in graph.layers for each in TFLITE.written(layer)]
        self._names = {value: binding.name for value, binding in zip(graph.inputs, bound.inputs, strict=True)}
        outputs = []
        for value, (_, name) in zip(graph.outputs, bound.outputs, strict=True):
            if value.is_constant or self._names.get(value, name) != name:
                operators += TFLITE.written(Reshape(ReshapeDescriptor(value.shape), [value], [value := value.like()]))
            self._names[value] = name
            outputs.append(value)
        for each in operators:
            if not (each.records or each.code in _TAKE_PACKED_WEIGHTS):
                for value in each.inputs:
                    if value in self._records and self._records[value].type_name in PACKED_BITS:
                        del self._records[value]
        return self.write_operators(with_activations_fused(operators, outputs), graph.inputs, outputs)

    def write_operators(
        self, operators: Sequence[Operator], inputs: Sequence[Value], outputs: Sequence[Value]
    ) -> tuple[list[int], list[int]]:
        self._names = {value: value.name for value in (*inputs, *outputs)} | self._names
        self._taken.update(self._names.values())
        taken = self.numbers(inputs)
        for op in operators:
            for value, record in op.records.items():
                self._records.setdefault(value, record)
            tensors = self.numbers(op.inputs), self.numbers(op.outputs)
            version = _FIRST_VERSIONS.get(op.code, 1)
            self._subgraph.operator(op.code, *tensors, op.options, version, self.numbers(op.intermediates))
        self._subgraph.connect(taken, given := self.numbers(outputs))
        return taken, given

    def numbers(self, values: Sequence[Value]) -> list[int]:
        for value in values:
            if value and value not in self._numbers:
                self._numbers[value] = self._tensor(value)
        return [self._numbers[value] if value else -1 for value in values]

    def _tensor(self, value: Value) -> int:
        name = self._names[value] if value in self._names else self._unique(value.name)
        named = Value(value.shape, value.dtype, value.quantization, name)
        if narrow := _narrow_form(value):
            source, result = self.numbers([narrow]), self._subgraph.tensor(named, "FLOAT32")
            self._subgraph.operator("DEQUANTIZE", source, [result], {})
            return result
        named.stored = value.stored
        type_name, is_variable, signature = self._records.get(value) or Record(_type_name(value))
        return self._subgraph.tensor(named, type_name, is_variable, signature or None)

    def _unique(self, name: str) -> str:
        unique = name = name or "tensor"
        while self._taken[unique]:
            self._taken[name] += 1
            unique = f"{name}_{self._taken[name]}"
        self._taken[unique] += 1
        return unique


def _narrow_form(value: Value) -> Value | None:
    """The smaller constant from which LiteRT can make a float32 one."""
    if value.stored is None or value.dtype != np.float32:
        return None
    if value.stored.dtype == np.float16:
        return Value.constant(value.stored, None, value.name)
    source = value.quantized
    is_plain = source and source.dtype.char in "bB" and source.quantization and not source.quantization.block_size
    return source if is_plain else None


def _type_name(value: Value) -> str:
    if value.quantization and value.quantization.block_size:
        return "INT4"
    name = "STRING" if value.dtype == object else value.dtype.name.upper()
    if name not in TYPE_NAMES:
        raise UnimplementedException(f"{value.name!r} cannot be written as .tflite: the format has no {value.dtype}")
    return name
