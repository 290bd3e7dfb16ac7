"""Decode LiteRT's nodes into the operator views that the file reader gives."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from armpy._kernels.copies import address
from armpy.errors import UnimplementedException
from armpy.flatbuffer.reader import FlatBuffer
from armpy.frontend.view import OperatorView, TensorView
from armpy.tflite.delegate.constants import leased
from armpy.tflite.delegate.structs import read_options
from armpy.tflite.delegate.tensors import describe, type_name_of
from armpy.tflite.options import BUILTINS
from armpy.tflite.output_types import settle_output_types
from armpy.tflite.reader import operator_name
from armpy.tflite.storage import TYPE_NAMES

if TYPE_CHECKING:
    from armpy.tflite.delegate._plugin import Subgraph

_SCHEMA_CODES = {name: code for code, name in enumerate(TYPE_NAMES)}
_BASIC_LSTM_STATES = (1, 4)


class Node(NamedTuple):
    """Its tensors go by number, with -1 for an absent one."""

    number: int
    code: str
    inputs: Sequence[int]
    outputs: Sequence[int]
    intermediates: Sequence[int]
    options_address: int
    custom_options: bytes

    def __str__(self) -> str:
        return f"{self.code} #{self.number}"


class Decoder:
    """A subgraph's nodes, in the order that they run. A constant's view lasts as long as LiteRT's model."""

    def __init__(self, subgraph: Subgraph) -> None:
        self.tensors = subgraph.tensors()
        self.nodes = [Node(found[0], operator_name(*found[1:3]), *found[3:]) for found in subgraph.nodes()]
        self.views: dict[int, TensorView] = {}
        self._leases = subgraph.leases
        self._types = [_SCHEMA_CODES.get(type_name_of(tensor.type), -1) for tensor in self.tensors]
        typed = [node for node in self.nodes if -1 not in node.outputs]
        codes, inputs, outputs = ([getattr(node, part) for node in typed] for part in ("code", "inputs", "outputs"))
        settle_output_types(
            self._types, codes, inputs, outputs, lambda at: read_options(codes[at], typed[at].options_address, 0)
        )

    def operator(self, node: Node) -> OperatorView:
        if -1 in node.outputs or -1 in node.intermediates:
            raise UnimplementedException("one of its outputs is left out")
        inputs = [None if number < 0 else self.view(number) for number in node.inputs]
        if node.code == "RESHAPE" and any(map(self._may_lack_data, inputs[1:])):
            raise UnimplementedException("its shape input may have no data, which LiteRT allows only its own RESHAPE")
        if node.code in BUILTINS:
            options = read_options(node.code, node.options_address, inputs[0].value.rank if inputs and inputs[0] else 0)
        else:
            options = FlatBuffer(memoryview(node.custom_options)).flexbuffer_map(node.custom_options)
            inputs = [tensor and _owned(tensor) for tensor in inputs]
        if options.get("kernel_type") and node.code == "LSTM":  # LiteRT updates these even if they are not variables
            for position in _BASIC_LSTM_STATES:
                if (state := inputs[position]) and not state.value.is_constant:
                    inputs[position] = state._replace(is_variable=True)
        outputs, intermediates = (list(map(self.view, numbers)) for numbers in (node.outputs, node.intermediates))
        return OperatorView(node.number, node.code, options, inputs, outputs, intermediates, node.custom_options)

    def view(self, number: int) -> TensorView:
        if number not in self.views:
            code = self._types[number]
            self.views[number] = describe(self.tensors, number, TYPE_NAMES[code] if code >= 0 else "")
            self._share(self.views[number])
        return self.views[number]

    def _share(self, view: TensorView) -> None:
        tensor = self.tensors[view.number]
        if view.value.stored is not None and view.value.size and not tensor.sparsity():
            start = address(np.frombuffer(tensor.memory(), np.uint8))
            self._leases.append(lease := leased(start, view.type_name, view.value.stored))
            view.value.stored = lease.array

    def _may_lack_data(self, shape: TensorView | None) -> bool:
        if shape is None or shape.value.is_constant or shape.value.rank == 1:
            return False
        return all(shape.number not in node.outputs for node in self.nodes)


def _owned(tensor: TensorView) -> TensorView:
    """A custom operator may be a user's function, which could keep a constant for longer than the model lasts."""
    value = tensor.value
    return tensor._replace(value=value.like(stored=value.data.copy())) if value.is_constant else tensor
