"""LSTM, GRU, RNN and SVDF: one GEMM for the inputs of all time steps, then a kernel for the recurrence."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from armpy._kernels.signatures import recurrent as kernels
from armpy._kernels.signatures.codes import Arithmetic, Function
from armpy._kernels.signatures.fields import ZEROS, Kernel
from armpy.backends.compiler.strided import StridedCopy, View
from armpy.backends.cpu import panels
from armpy.backends.cpu.builder import Builder
from armpy.backends.cpu.epilogue import function
from armpy.backends.cpu.lowering import Lowered, emit, lowers, need
from armpy.backends.cpu.lowerings.movement import emit_copy, emit_move
from armpy.backends.cpu.lowerings.sums import emit_sums
from armpy.backends.cpu.recipe import Recipe, floats
from armpy.fixed_point import quantize_multiplier
from armpy.layers import lstm
from armpy.layers.activation import ActivationFunction
from armpy.layers.elementwise import BinaryOperation
from armpy.layers.fixed_functions import MOST_TANH_BITS, logistic_table, tanh_table
from armpy.layers.lstm_cells import FloatCell, IntegerCell, NarrowCell, Uint8Cell, product_over
from armpy.layers.lstm_params import CELL, FORGET, INPUT, OUTPUT, Gate
from armpy.layers.matmul import FullyConnected, FullyConnectedDescriptor
from armpy.layers.recurrent import CellActivation, Recurrent, real_weights
from armpy.layers.reduction import ReduceOperation
from armpy.layers.rnn import Gru, Rnn, Svdf
from armpy.layers.weighted import LONGEST_EXACT_SUM
from armpy.quantization import Quantization
from armpy.value import ABSENT, Array, Value, is_float32, round_up

_GATE_ORDER = FORGET, CELL, OUTPUT, INPUT
_FEW_ROWS = 3
_C, _A = CellActivation, ActivationFunction
# Each as a kernel's function and as a layer's, with the two parameters that both take.
_ACTIVATIONS = {
    _C.Identity: (Function.IDENTITY, _A.Linear, 1, 0),
    _C.ReLu: (Function.CLAMP, _A.BoundedReLu, math.inf, 0),
    _C.ReLuMinus1To1: (Function.CLAMP, _A.BoundedReLu, 1, -1),
    _C.ReLu6: (Function.CLAMP, _A.BoundedReLu, 6, 0),
    _C.TanH: (Function.TANH, _A.TanH, 1, 1),
    _C.Sigmoid: (Function.SIGMOID, _A.Sigmoid, 0, 0),
}


def _activation(number: int) -> tuple[Any, ...]:
    need(number in _ACTIVATIONS, f"there is no kernel for {CellActivation(number).name}")
    return _ACTIVATIONS[CellActivation(number)]


def _check_weights(weights: Sequence[Value], *depths: int) -> None:
    need(all(value.is_constant for value in weights), "the weights must be constant")
    need(max(depths) <= LONGEST_EXACT_SUM, f"a sum of more than {LONGEST_EXACT_SUM} products could overflow 32 bits")


def _stack(arrays: Sequence[Array], pitch: int, dtype: Any, filler: int = 0) -> Array:
    """One after another along the first axis, each padded to `pitch`."""
    stacked = np.full((len(arrays), pitch, *arrays[0].shape[1:]), filler, dtype)
    for rows, array in zip(stacked, arrays, strict=True):
        rows[: len(array)] = array
    return stacked.reshape(-1, *stacked.shape[2:])


def _has_row_scales(value: Value) -> bool:
    scaling = value.quantization
    if scaling is None or value.dtype != np.int8 or value.rank != 2:
        return False
    return (scaling.per_tensor or scaling.axis == 0) and not scaling.zero_points.any()


def _stacked_matrices(matrices: Sequence[Value], pitch: int, integer: bool, keeps_bytes: bool = True) -> Value:
    """The gates' matrices as one, in the narrowest form that the tiles take."""
    if integer and matrices[0].dtype == np.uint8:
        centered = [value.data.astype(np.int16) - value.zero_point for value in matrices]
        return Value.constant(_stack(centered, pitch, np.int16), Quantization(1))
    if keeps_bytes and all(map(_has_row_scales, matrices)):
        scales = [np.broadcast_to(m.quantization.scales, m.shape[0]) for m in matrices if m.quantization]
        stored = _stack([value.data for value in matrices], pitch, np.int8)
        return Value.constant(stored, Quantization(_stack(scales, pitch, np.float32, filler=1)))
    narrow = all(value.stored is not None and value.stored.dtype == np.float16 for value in matrices)
    real = [np.diag(array) if array.ndim == 1 else array for array in map(real_weights, matrices)]
    stored = _stack(real, pitch, np.float16 if narrow else np.float32)
    return Value(stored.shape, np.float32, stored=stored)


def _multiplier(real: float, extra_shift: int = 0) -> kernels.Multiplier:
    mantissa, shift = quantize_multiplier(real)
    return kernels.Multiplier(mantissa=int(mantissa), shift=int(shift) + extra_shift)


class _Packed(NamedTuple):
    matrix: kernels.Matrix = ZEROS
    weights: Array | None = None
    panels: Array | None = None
    offsets: Array | None = None
    scales: Array | None = None


class _Loop:
    """Gathers a recurrent kernel's parameters and operands. `gates` are in the kernels' order."""

    def __init__(self, builder: Builder, layer: Recurrent[Any], gates: Sequence[Gate], outputs: int) -> None:
        self.builder, self.layer, self.gates, self.outputs = builder, layer, gates, outputs
        self.integer = not is_float32(layer.input)
        self.units = gates[0].input_weights.shape[0]
        self.pitch = round_up(self.units, builder.variant.lanes)
        self.stride = round_up(max(self.units, outputs), builder.variant.lanes)

    def _shared(self, matrices: Sequence[Value], key: Any, make: Any) -> Any:
        assert matrices[0].stored is not None
        identities = tuple((id(value.stored), value.quantization) for value in matrices)
        # The entry holds every matrix, so that their identities stay valid as a key.
        return self.builder.shared(matrices[0].stored, (key, self.integer, identities), lambda: (make(), matrices))[0]

    def _vectors(self, values: Sequence[Value], pitch: int = 0) -> Array:
        arrays = [value.data if self.integer else real_weights(value) for value in values]
        return _stack(arrays, pitch or self.pitch, np.int32 if self.integer else np.float32)

    def _input_sums(self) -> Value:
        layer, matrices = self.layer, [gate.input_weights for gate in self.gates]
        bias = ABSENT if self.gates[0].norm_weights else Value.constant(self._vectors([g.bias for g in self.gates]))
        sums = Value((layer.steps * layer.batch, len(matrices) * self.pitch), np.float32)
        if not self.integer and all(map(_has_row_scales, matrices)) and sums.shape[0] <= _FEW_ROWS:
            self._multiply_rows(matrices, bias, sums)
            return sums
        weights = self._shared(
            matrices, "stacked", lambda: _stacked_matrices(matrices, self.pitch, self.integer, self.integer)
        )
        gemm = FullyConnected(FullyConnectedDescriptor(bool(bias), True), [layer.input, weights, bias], [sums])
        if self.integer:
            return emit_sums(self.builder, gemm, layer.input, bias)
        emit(self.builder, gemm)
        return sums

    def _multiply_rows(self, matrices: Sequence[Value], bias: Value, sums: Value) -> None:
        """Few rows are bound by memory, so dynamic-range weights stay bytes, as the recurrent ones do."""
        packed = self._matrix(matrices)
        kernel = kernels.Gemv(
            target=sums,
            source=self.layer.input,
            bias=bias or np.zeros(sums.shape[1], np.float32),
            weights=packed.weights,
            weight_panels=packed.panels,
            weight_offsets=packed.offsets,
            weight_scales=packed.scales,
            rows=sums.shape[0],
            matrix=packed.matrix,
        )
        self.builder.add("GEMV", kernel, multiply_adds=sums.size * self.layer.features)

    def _pack(self, matrices: Sequence[Value]) -> _Packed:
        variant = self.builder.variant
        stacked = _stacked_matrices(matrices, round_up(matrices[0].shape[0], variant.lanes), self.integer)
        assert stacked.stored is not None
        by_type = {"f": Arithmetic.FMA_F32, "e": Arithmetic.FMA_F16_WEIGHTS, "b": Arithmetic.DOT_I16_I8_WEIGHTS}
        arithmetic, (columns, depth) = by_type.get(stacked.stored.dtype.char, Arithmetic.DOT_I16), stacked.shape
        words = panels.as_words(stacked.stored[:, np.newaxis], arithmetic, variant)
        table = panels.panel_table(panels.panel_widths(columns, variant))
        packed = panels.pack(words, table, 1, variant, self.builder.allocator)
        scales, reach = None, 0
        if stacked.quantization and not self.integer:
            heaviest = int(np.abs(stacked.stored, dtype=np.int16).sum(1).max())
            scales, reach = stacked.quantization.scales, min((1 << 31) // (heaviest + 1) - 1, 32766)
        matrix = kernels.Matrix(arithmetic=arithmetic, panels=len(table), depth=depth, columns=columns, reach=reach)
        return _Packed(matrix, packed.weights, table, 4 * packed.word_indices, scales)

    def _matrix(self, matrices: Sequence[Value]) -> _Packed:
        return self._shared(matrices, "row", lambda: self._pack(matrices)) if matrices[0] else _Packed()

    def _order(self) -> kernels.Order:
        layer = self.layer
        time_rows, batch_rows = (layer.batch, 1) if layer.time_major else (1, layer.steps)
        return kernels.Order(
            batch=layer.batch,
            time_steps=layer.steps,
            first_row=(layer.steps - 1) * time_rows * layer.backwards,
            time_rows=-time_rows if layer.backwards else time_rows,
            batch_rows=batch_rows,
            gates=len(self.gates),
            units=self.units,
            pitch=self.pitch,
            outputs=self.outputs,
        )

    def emit(
        self,
        cell: Callable[..., Kernel],
        targets: Sequence[Value],
        states: Sequence[Value],
        projection: tuple[Value, Value] = (ABSENT, ABSENT),
    ) -> None:
        """The targets are the result and the last states. States come as the output state, then the cell's."""
        layer, gates, normalizes = self.layer, self.gates, bool(self.gates[0].norm_weights)
        recurrent = self._matrix([gate.recurrent_weights for gate in gates if gate.recurrent_weights])
        projecting = self._matrix(projection[:1])
        kernel = cell(
            result=targets[0],
            last_output=targets[1],
            last_cell=targets[2],
            input_sums=self._input_sums(),
            first_output=states[0],
            first_cell=states[1],
            recurrent=recurrent.matrix,
            recurrent_weights=recurrent.weights,
            recurrent_panels=recurrent.panels,
            recurrent_offsets=recurrent.offsets,
            recurrent_scales=recurrent.scales,
            projection=projecting.matrix,
            projection_weights=projecting.weights,
            projection_panels=projecting.panels,
            projection_offsets=projecting.offsets,
            projection_scales=projecting.scales,
            projection_bias=self._vectors(projection[1:], self.stride),
            peephole_weights=self._vectors([gate.peephole_weights for gate in gates])
            if gates[0].peephole_weights
            else None,
            norm_weights=self._vectors([gate.norm_weights for gate in gates]) if normalizes else None,
            norm_bias=self._vectors([gate.bias for gate in gates]) if normalizes else None,
            sequence=self._order(),
            stride=self.stride,
        )
        multiply_adds = layer.steps * layer.batch * self.units * self.outputs * (len(gates) + bool(projection[0]))
        self.builder.add("recurrent loop", kernel, multiply_adds=multiply_adds)


def _float_cell(activation: int, cell_limit: float = 0, output_limit: float = 0) -> Callable[..., Kernel]:
    code, _, a, b = _activation(activation)
    return functools.partial(
        kernels.Cell,
        activation=function(code, a, b),
        cell_limit=cell_limit or math.inf,
        output_limit=output_limit or math.inf,
    )


def _integer_cell(cell: IntegerCell) -> Callable[..., Kernel]:
    basic, gates = isinstance(cell, Uint8Cell), []
    for number in _GATE_ORDER:
        number = number if number in cell.scales else FORGET
        norm_scale = cell.weights.gates[number].norm_weights.scale
        scales = {name: _multiplier(scale) for name, scale in cell.scales[number]._asdict().items()}
        least_variance = max(1, int(product_over(10000, norm_scale, 1)))
        gates.append(kernels.Gate(**scales, norm=_multiplier(norm_scale, 12), least_variance=least_variance))
    bits = 15 + cell.cell_exponent
    table_bits = 3 if basic else min(max(bits, 0), MOST_TANH_BITS)
    return functools.partial(
        kernels.IntegerCell,
        gates=gates,
        basic=basic,
        cell_exponent=cell.cell_exponent,
        tanh_shift=bits - table_bits,
        cell_limit=cell.cell_limit or 1 << 15,
        output_limit=cell.projection_limit or 1 << 7,
        hidden_zero=cell.hidden[1],
        output_zero=cell.output_state.zero_point - 128 * basic,
        hidden=_multiplier(cell.hidden_multiplier),
        projected=_multiplier(cell.projection_multiplier),
        logistic=logistic_table(),
        gate_tanh=tanh_table(3),
        state_tanh=tanh_table(table_bits),
    )


def _emit_lstm(builder: Builder, layer: lstm.AnyLstm[Any]) -> None:
    weights, options, roles, size = layer.weights, layer.options, layer.outputs_by_role, layer.output_size
    gates = [weights.gates[number] for number in _GATE_ORDER if number in weights.gates]
    cell = layer.cell()
    if isinstance(cell, IntegerCell):
        kernel = _integer_cell(cell)
        if options.m_ShortPeephole:
            gates = [
                gate._replace(peephole_weights=Value.constant(gate.peephole_weights.data[:size]))
                if gate.peephole_weights
                else gate
                for gate in gates
            ]
    else:
        kernel = _float_cell(options.m_ActivationFunc, options.m_ClippingThresCell, options.m_ClippingThresProj)
    result = roles.get(lstm.RESULT) or roles[lstm.OUTPUT_STATE].like()
    targets, states = (result, roles[lstm.OUTPUT_STATE], roles[lstm.CELL_STATE]), (layer.output_state, layer.cell_state)
    projection = weights.projection_weights, weights.projection_bias
    _Loop(builder, layer, gates, size).emit(kernel, targets, states, projection)
    if scratch := roles.get(lstm.SCRATCH):
        emit_copy(builder, StridedCopy((scratch.size,), View(scratch, 0, (4,)), View(floats(0), 0, (0,))))


@lowers(lstm.AnyLstm)
def lower_lstm(layer: lstm.AnyLstm[Any]) -> Lowered:
    _check_weights(layer.inputs[3:], layer.features, layer.units, layer.output_size)
    need(layer.cell_type is not NarrowCell, "8x8_8 arithmetic has no kernel")
    if layer.cell_type is FloatCell:
        need(is_float32(*layer.inputs[:3], *layer.outputs), "the only float type is float32")
        _activation(layer.options.m_ActivationFunc)
    return functools.partial(_emit_lstm, layer=layer)


@lowers(Rnn)
def lower_rnn(layer: Rnn) -> Lowered:
    (_, state, *weights), (last, result) = layer.inputs, layer.outputs
    _check_weights(weights, layer.units)
    need(is_float32(layer.input, state), "the only float type is float32")
    cell, gate = _float_cell(layer.descriptor.m_ActivationFunc), Gate._make([*weights, ABSENT, ABSENT])
    return lambda builder: _Loop(builder, layer, [gate], layer.units).emit(
        cell, (result, last, ABSENT), (state, ABSENT)
    )


@lowers(Gru)
def lower_gru(layer: Gru) -> Lowered:
    (_, state, *weights, inner_bias), (last, result) = layer.inputs, layer.outputs
    _check_weights(layer.inputs[2:], layer.units)
    need(is_float32(layer.input, state), "the only float type is float32")
    gates = [Gate._make([*weights[first : first + 3], ABSENT, ABSENT]) for first in (0, 3, 6)]
    product, gates[2] = (gates[2].recurrent_weights, inner_bias), gates[2]._replace(recurrent_weights=ABSENT)
    cell = functools.partial(kernels.GatedUnit, resets_product=layer.descriptor.m_ResetsProduct)
    return lambda builder: _Loop(builder, layer, gates, layer.units).emit(
        cell, (result, last, ABSENT), (state, ABSENT), product
    )


def _emit_integer_svdf(builder: Builder, layer: Svdf) -> None:
    (filters, memory), (batch, units) = layer.time_weights.shape, layer.result.shape
    sums = Value((batch, filters), np.int32)
    gemm = FullyConnected(FullyConnectedDescriptor(False, True), [layer.input, layer.feature_weights], [sums])
    kernel = kernels.Svdf(
        result=layer.result,
        new_state=layer.output,
        feature_sums=emit_sums(builder, gemm, layer.input),
        old_state=layer.state,
        time_weights=layer.time_weights,
        bias=layer.bias or np.zeros(units, np.int32),
        batch=batch,
        units=units,
        rank=filters // units,
        memory=memory,
        features=_multiplier(layer.feature_multiplier),
        time=_multiplier(layer.time_multiplier),
        zero=layer.result.zero_point,
    )
    builder.add("SVDF", kernel)


@lowers(Svdf)
def lower_svdf(layer: Svdf) -> Lowered:
    _check_weights(layer.inputs[2:], layer.input.shape[1])
    if layer.is_integer:
        return functools.partial(_emit_integer_svdf, layer=layer)
    need(is_float32(layer.input, layer.state), "the only float type is float32")
    recipe, (filters, memory), (batch, units) = Recipe(layer), layer.time_weights.shape, layer.result.shape
    newest = recipe.add(FullyConnected, FullyConnectedDescriptor(False, True), layer.input, layer.feature_weights)
    history = layer.state.like()
    # All of the state moves along by one, and then each filter's last place takes its newest result.
    older = StridedCopy((history.size - 1,), View(history, 0, (4,)), View(layer.state, 4, (4,)))
    latest = StridedCopy((newest.size,), View(history, 4 * (memory - 1), (4 * memory,)), View(newest, 0, (4,)))
    recipe += [functools.partial(emit_move, move=move, may_share=False) for move in (older, latest) if move.extents[0]]
    terms = recipe.binary(BinaryOperation.Mul, history, floats(real_weights(layer.time_weights).ravel()))
    total = recipe.reduced(ReduceOperation.Sum, recipe.viewed(terms, (batch, units, filters // units * memory)), [2])
    if layer.bias:
        total = recipe.binary(BinaryOperation.Add, total, floats(real_weights(layer.bias)[:, np.newaxis]))
    _, kind, a, b = _activation(layer.descriptor.m_ActivationFunc)
    return recipe.finish(history, layer.output).finish(recipe.activated(kind, total, a, b), layer.result)
