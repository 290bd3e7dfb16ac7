"""The Add...Layer calls for LSTMs."""

from __future__ import annotations

from typing import Any

from armpy.errors import InvalidArgumentException
from armpy.layers import lstm
from armpy.layers.descriptor import Descriptor
from armpy.layers.lstm_params import (
    WEIGHT_NAMES,
    LstmDescriptor,
    LstmInputParams,
    QLstmDescriptor,
    QuantizedLstmInputParams,
    needed_fields,
)
from armpy.network.builder import Builder, checked
from armpy.network.slots import IConnectableLayer


class LstmCalls(Builder):
    """Weights that the descriptor does not enable are ignored."""

    def AddLstmLayer(
        self, descriptor: LstmDescriptor, params: LstmInputParams, name: str | None = None
    ) -> IConnectableLayer:
        """Inputs: one step, output state, cell state. Outputs: scratch (zeros), output state, cell state, result."""
        return self._add_lstm(lstm.Lstm, checked(descriptor, LstmDescriptor), params, name)

    def AddQLstmLayer(
        self, descriptor: QLstmDescriptor, params: LstmInputParams, name: str | None = None
    ) -> IConnectableLayer:
        """Inputs: one int8 step, output state, int16 cell state. Outputs: output state, cell state, result."""
        return self._add_lstm(lstm.QLstm, checked(descriptor, QLstmDescriptor), params, name)

    def AddQuantizedLstmLayer(self, params: QuantizedLstmInputParams, name: str | None = None) -> IConnectableLayer:
        """Inputs: one uint8 step, int16 cell state, previous result. Outputs: cell state, result."""
        return self._add_lstm(lstm.QuantizedLstm, Descriptor(), params, name)

    def AddUnidirectionalSequenceLstmLayer(
        self, descriptor: LstmDescriptor, params: LstmInputParams, name: str | None = None
    ) -> IConnectableLayer:
        """Inputs: a sequence, output state, cell state. Outputs: output state, cell state, each step's result."""
        return self._add_lstm(lstm.UnidirectionalSequenceLstm, checked(descriptor, LstmDescriptor), params, name)

    def _add_lstm(
        self, kind: type[lstm.AnyLstm[Any]], descriptor: Descriptor, params: QuantizedLstmInputParams, name: str | None
    ) -> IConnectableLayer:
        given = checked(params, QuantizedLstmInputParams).fields()
        if missing := [field for field in needed_fields(kind.options_of(descriptor)) if given.get(field) is None]:
            raise InvalidArgumentException(f"this {kind.__name__} layer needs {', '.join(missing)} in its parameters")
        tensors = [given.get(field) for field in WEIGHT_NAMES[: kind.optional_inputs]]
        return self.add_with_constants(kind, descriptor, tensors, name)
