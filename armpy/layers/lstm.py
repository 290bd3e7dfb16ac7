"""Long short-term memory. Arm NN's four layers differ only in slots and descriptors, so backends lower `AnyLstm`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from armpy.layers.base import D, require
from armpy.layers.descriptor import Descriptor
from armpy.layers.lstm_cells import Cell, FloatCell, IntegerCell, NarrowCell, Uint8Cell
from armpy.layers.lstm_params import (
    FORGET,
    GATE_NAMES,
    WEIGHT_NAMES,
    LstmDescriptor,
    LstmWeights,
    QLstmDescriptor,
    gate_fields,
)
from armpy.layers.operands import REAL, require_kind, require_same_type
from armpy.layers.recurrent import Recurrent, require_activation, require_integer, require_real, require_shape
from armpy.value import ABSENT, Array, Shape, Value

SCRATCH, OUTPUT_STATE, CELL_STATE, RESULT = "scratch", "output state", "cell state", "result"
_INT8_GATE_TYPES = ("int8", "int8", "int32", "int16", "int16")
_UINT8_GATE_TYPES = ("uint8", "uint8", "int32", "", "")
_CELL_EXPONENTS: dict[type[Cell], tuple[int, int]] = {
    IntegerCell: (-30, 0),
    NarrowCell: (-15, -15),
    Uint8Cell: (-11, -11),
}


class AnyLstm(Recurrent[D]):
    """The inputs are the sequence, two states, and weights in the order of `LstmInputParams`."""

    required_inputs = 3
    optional_inputs = len(WEIGHT_NAMES)
    state_roles: ClassVar[tuple[str, ...]] = (OUTPUT_STATE, CELL_STATE)
    """What inputs 1 and 2 are."""
    output_roles: ClassVar[tuple[str, ...]] = (OUTPUT_STATE, CELL_STATE, RESULT)
    """What the outputs are. The result holds the output state of every step, and the scratch buffer holds zeros."""
    input_types: ClassVar[tuple[str, ...]] = ()
    """The types that the input may have, if not all that a cell takes."""

    @classmethod
    def slot_counts(cls, descriptor: D) -> tuple[int, int]:
        return cls.required_inputs + cls.optional_inputs, len(cls.output_roles)

    @classmethod
    def options_of(cls, descriptor: D) -> LstmDescriptor:
        raise NotImplementedError

    @property
    def options(self) -> LstmDescriptor:
        """The descriptor, in the one form that has every option."""
        return self.options_of(self.descriptor)

    @property
    def weights(self) -> LstmWeights:
        return LstmWeights.of(self.options, self.inputs[3:])

    @property
    def output_state(self) -> Value:
        return self.inputs[1 + self.state_roles.index(OUTPUT_STATE)]

    @property
    def cell_state(self) -> Value:
        return self.inputs[1 + self.state_roles.index(CELL_STATE)]

    @property
    def outputs_by_role(self) -> dict[str, Value]:
        return dict(zip(self.output_roles, self.outputs, strict=True))

    @property
    def time_major(self) -> bool:
        return self.options.m_TimeMajor

    @property
    def backwards(self) -> bool:
        return self.options.m_Backwards

    @property
    def units(self) -> int:
        return self.weights.gates[FORGET].input_weights.shape[0]

    @property
    def output_size(self) -> int:
        return self.weights.gates[FORGET].recurrent_weights.shape[-1]

    @property
    def cell_type(self) -> type[Cell]:
        """The arithmetic."""
        if self.input.dtype == np.int8:
            return NarrowCell if self.options.m_NarrowIntermediates else IntegerCell
        return Uint8Cell if self.input.dtype == np.uint8 else FloatCell

    def cell(self, tensors: Sequence[Value] | None = None) -> Cell:
        """The cell, which also knows the scales and limits of its arithmetic. `tensors` replace the weights."""
        weights = self.weights if tensors is None else LstmWeights.of(self.options, tensors)
        return self.cell_type(self.options, weights, self.input, self.output_state, self.cell_state)

    def default_output(self, index: int) -> Value:
        return self.cell_state if self.output_roles[index] == CELL_STATE else self.output_state

    def infer(self) -> list[Shape]:
        self.require_sequence()
        options, weights = self.options, self.weights
        require(options.m_ClippingThresCell >= 0, "the cell's clipping threshold cannot be negative")
        require(options.m_ClippingThresProj >= 0, "the projection's clipping threshold cannot be negative")
        forget = weights.gates[FORGET]
        require(forget.input_weights.rank == 2, f"m_InputToForgetWeights is {forget.input_weights}, not a matrix")
        require(forget.recurrent_weights.size and forget.recurrent_weights.rank, "m_RecurrentToForgetWeights is empty")
        units, size = self.units, self.output_size
        self._check_shapes(options, weights, units, size)
        self._check_types(options, weights)
        shapes = {
            SCRATCH: (self.batch, units * len(weights.gates)),
            OUTPUT_STATE: self.output_state.shape,
            CELL_STATE: self.cell_state.shape,
            RESULT: self.sequence_shape(size),
        }
        return [shapes[role] for role in self.output_roles]

    def _check_shapes(self, options: LstmDescriptor, weights: LstmWeights, units: int, size: int) -> None:
        for names, gate in zip(gate_fields(options).values(), weights.gates.values(), strict=True):
            diagonal = gate.recurrent_weights.rank == 1 and units == size and self.cell_type is FloatCell
            shapes = ((units, self.features), (units,) if diagonal else (units, size), (units,), (units,), (units,))
            for name, value, shape in zip(names, gate, shapes, strict=True):
                if name:
                    require_shape(name, value, shape)
        if options.m_ProjectionEnabled:
            require_shape("m_ProjectionWeights", weights.projection_weights, (size, units))
        else:
            require(units == size, f"{units} cells cannot give {size} outputs without a projection")
        if weights.projection_bias:
            require_shape("m_ProjectionBias", weights.projection_bias, (size,))
        self.require_state(OUTPUT_STATE, self.output_state, size)
        self.require_state(CELL_STATE, self.cell_state, units)

    def _check_types(self, options: LstmDescriptor, weights: LstmWeights) -> None:
        allowed, cell_type = self.input_types, self.cell_type
        require(not allowed or self.input.dtype.name in allowed, f"the input must be {' or '.join(allowed)}")
        require(cell_type is not Uint8Cell or allowed, "a uint8 input needs a QuantizedLstm layer")
        require_same_type(self.input, self.output_state)
        gate_types = _UINT8_GATE_TYPES if cell_type is Uint8Cell else _INT8_GATE_TYPES
        tensors = [
            ("m_ProjectionWeights", weights.projection_weights, "int8"),
            ("m_ProjectionBias", weights.projection_bias, "int32"),
        ]
        for names, gate in zip(gate_fields(options).values(), weights.gates.values(), strict=True):
            tensors += zip(names, gate, gate_types, strict=True)
        for name, value, integer_type in tensors:
            if value and cell_type is FloatCell:
                require_real(name, value)
            elif value:
                require_integer(name, value, integer_type, symmetric=integer_type != "uint8")
        if cell_type is FloatCell:
            require_activation(options.m_ActivationFunc)
            require_kind((self.input, self.output_state, self.cell_state, *self.outputs), REAL)
        else:
            self._check_integer_states()
            if cell_type is NarrowCell:
                self._check_narrow_options(options)
            elif cell_type is IntegerCell:
                self._check_integer_options(options, weights)

    def _check_integer_states(self) -> None:
        require_integer("the input", self.input, self.input.dtype.name)
        require_integer("the output state", self.output_state, self.input.dtype.name)
        require_integer("the cell state", self.cell_state, "int16")
        exponent = math.log2(self.cell_state.scale)
        lowest, highest = _CELL_EXPONENTS[self.cell_type]
        wanted = f"2 ** {lowest}" if lowest == highest else f"a power of two from 2 ** {lowest} to 2 ** {highest}"
        require(
            abs(exponent - round(exponent)) < 1e-3 and lowest <= round(exponent) <= highest,
            f"the cell state's scale is {self.cell_state.scale:g}, and must be {wanted}",
        )

    def _check_integer_options(self, options: LstmDescriptor, weights: LstmWeights) -> None:
        scales = [f"m_{GATE_NAMES[gate]}IntermediateScale" for gate in weights.gates if options.m_LayerNormEnabled]
        if options.m_ProjectionEnabled or options.m_HiddenStateScale:
            scales.append("m_HiddenStateScale")
        for name in scales:
            require(1e-38 < getattr(options, name) < 1e38, f"{name} must be positive, and is {getattr(options, name)}")
        require(abs(options.m_HiddenStateZeroPoint) <= 128, "m_HiddenStateZeroPoint is outside int8")

    def _check_narrow_options(self, options: LstmDescriptor) -> None:
        spaces = options.m_NarrowIntermediates
        require(
            len(spaces) == 12 and all(0 < space.scale < 1e38 and abs(space.zero_point) <= 128 for space in spaces[3:]),
            "8x8_8 arithmetic needs 12 intermediates, with positive scales and int8 zero points",
        )
        complete = options.m_CifgEnabled and options.m_LayerNormEnabled and options.m_ProjectionEnabled
        require(
            complete and not options.m_PeepholeEnabled,
            "8x8_8 arithmetic needs a coupled input gate, layer normalization, a projection and no peephole",
        )

    def reference(self, x: Array, *arrays: Any) -> list[Array]:
        given = zip(self.inputs[3:], arrays[2:], strict=True)
        cell = self.cell([value.like(stored=array) if value else ABSENT for value, array in given])
        states = dict(zip(self.state_roles, arrays, strict=False))
        h = cell.load(self.output_state, states[OUTPUT_STATE]).reshape(self.batch, self.output_size)
        c = cell.load(self.cell_state, states[CELL_STATE]).reshape(self.batch, self.units)
        result = np.empty(self.sequence_shape(self.output_size), h.dtype)
        for features, output in zip(self.each_step(cell.load(self.input, x)), self.each_step(result), strict=True):
            h, c = cell.step(features, h, c)
            output[...] = h
        found = {OUTPUT_STATE: h, CELL_STATE: c, RESULT: result}
        return [
            cell.store(value, found[role].reshape(value.shape)) if role in found else np.zeros(value.shape, value.dtype)
            for role, value in self.outputs_by_role.items()
        ]


class UnidirectionalSequenceLstm(AnyLstm[LstmDescriptor]):
    """Every step of a sequence. TFLite's full LSTM operators all become this layer."""

    @classmethod
    def options_of(cls, descriptor: LstmDescriptor) -> LstmDescriptor:
        return descriptor


class _OneStep(AnyLstm[D]):
    def require_sequence(self) -> None:
        require(self.input.rank == 2, "the input must be [batch, features]; UnidirectionalSequenceLstm takes sequences")


class Lstm(_OneStep[LstmDescriptor]):
    output_roles = (SCRATCH, OUTPUT_STATE, CELL_STATE, RESULT)

    @classmethod
    def options_of(cls, descriptor: LstmDescriptor) -> LstmDescriptor:
        return descriptor


class QLstm(_OneStep[QLstmDescriptor]):
    input_types = ("int8",)

    @classmethod
    def options_of(cls, descriptor: QLstmDescriptor) -> LstmDescriptor:
        fields = descriptor.fields()
        clips = {"m_ClippingThresCell": fields.pop("m_CellClip"), "m_ClippingThresProj": fields.pop("m_ProjectionClip")}
        return LstmDescriptor(**clips, **fields)


class QuantizedLstm(_OneStep[Descriptor]):
    """Its input and output stand for -1 to 127/128, and its cell state for -16 to 16."""

    optional_inputs = 12
    state_roles = (CELL_STATE, OUTPUT_STATE)
    output_roles = (CELL_STATE, OUTPUT_STATE)
    input_types = ("uint8",)

    @classmethod
    def options_of(cls, descriptor: Descriptor) -> LstmDescriptor:
        return LstmDescriptor(m_CifgEnabled=False)

    def infer(self) -> list[Shape]:
        shapes = super().infer()
        for name, value in (("the input", self.input), ("the output state", self.output_state)):
            require(
                value.zero_point == 128 and abs(128 * value.scale - 1) < 0.01,
                f"{name} must have scale 1/128 and zero point 128, and has {value.quantization}",
            )
        for gate in self.weights.gates.values():
            same_scale = gate.input_weights.scale == gate.recurrent_weights.scale
            require(same_scale, "a gate's input weights and recurrent weights must have the same scale")
            require(0 < gate.bias.scale < 1e38, f"a bias needs a positive scale, and has {gate.bias.quantization}")
        return shapes
