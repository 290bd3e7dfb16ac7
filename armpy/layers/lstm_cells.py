"""One step of an LSTM, written once, and the four kinds of arithmetic that it runs in."""

from __future__ import annotations

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from armpy.fixed_point import multiply_by_quantized_multiplier, quantize_multiplier, rescale, rounding_shift
from armpy.layers.fixed_functions import (
    MOST_TANH_BITS,
    ONE,
    inverse_square_root,
    logistic_table,
    multiply16,
    saturate16,
    shift16,
    tanh_table,
)
from armpy.layers.lstm_params import CELL, FORGET, GATE_NAMES, INPUT, OUTPUT, Gate, LstmDescriptor, LstmWeights
from armpy.layers.recurrent import ACTIVATIONS, CellActivation, integer_product, real_weights
from armpy.quantization import round_half_away
from armpy.value import Array, Value

GATE_SCALE = 2.0**-12
"""An integer gate's sum is Q3.12 when it meets its activation, and Q0.15 after it."""


class Cell:
    """The equations. `weights` must be constants; the other values give only types."""

    one: float = 1

    def __init__(
        self, options: LstmDescriptor, weights: LstmWeights, x: Value, output_state: Value, cell_state: Value
    ) -> None:
        self.options, self.weights = options, weights
        self.x, self.output_state, self.cell_state = x, output_state, cell_state

    def step(self, x: Array, h: Array, c: Array) -> tuple[Array, Array]:
        """The next output state and cell state."""
        forget = self.logistic(self.gate_sum(FORGET, x, h, c))
        admit = self.logistic(self.gate_sum(INPUT, x, h, c)) if INPUT in self.weights.gates else self.one - forget
        candidate = self.activation(self.gate_sum(CELL, x, h, c))
        c = self.next_cell(c, forget, admit, candidate)
        release = self.logistic(self.gate_sum(OUTPUT, x, h, c))
        return self.next_output(release, c, candidate), c

    def gate_sum(self, gate: int, x: Array, h: Array, c: Array) -> Array:
        """Weighted input, output state and cell state, normalized and biased."""
        raise NotImplementedError

    def logistic(self, total: Array) -> Array:
        raise NotImplementedError

    def activation(self, total: Array) -> Array:
        raise NotImplementedError

    def next_cell(self, c: Array, forget: Array, admit: Array, candidate: Array) -> Array:
        """forget * c + admit * candidate, clipped."""
        raise NotImplementedError

    def next_output(self, release: Array, c: Array, candidate: Array) -> Array:
        """release * activation(c), projected and clipped."""
        raise NotImplementedError

    def load(self, value: Value, stored: Array) -> Array:
        """An input as the numbers that `step` works on."""
        return stored.astype(np.int64)

    def store(self, value: Value, numbers: Array) -> Array:
        return numbers


def _clip(x: Array, limit: float) -> Array:
    return np.minimum(np.maximum(x, -limit), limit) if limit > 0 else x


class FloatCell(Cell):
    """For floats, dynamic-range weights, and Arm NN's QSymmS16."""

    NORM_EPSILON = 1e-8

    @cached_property
    def _gates(self) -> dict[int, list[Array]]:
        return {gate: [real_weights(value) for value in values] for gate, values in self.weights.gates.items()}

    @cached_property
    def _projection(self) -> tuple[Array, Array | int]:
        bias = self.weights.projection_bias
        return real_weights(self.weights.projection_weights), real_weights(bias) if bias else 0

    def gate_sum(self, gate: int, x: Array, h: Array, c: Array) -> Array:
        input_weights, recurrent_weights, bias, peephole_weights, norm_weights = self._gates[gate]
        total = x @ input_weights.T + (
            h * recurrent_weights if recurrent_weights.ndim == 1 else h @ recurrent_weights.T
        )
        if peephole_weights.size:
            total = total + c * peephole_weights
        if norm_weights.size:
            centred = total - total.mean(axis=1, keepdims=True)
            total = centred / np.sqrt(np.square(centred).mean(axis=1, keepdims=True) + self.NORM_EPSILON) * norm_weights
        return total + bias

    def logistic(self, total: Array) -> Array:
        return ACTIVATIONS[CellActivation.Sigmoid](total)

    def activation(self, total: Array) -> Array:
        return ACTIVATIONS[self.options.m_ActivationFunc](total)

    def next_cell(self, c: Array, forget: Array, admit: Array, candidate: Array) -> Array:
        return _clip(forget * c + admit * candidate, self.options.m_ClippingThresCell)

    def next_output(self, release: Array, c: Array, candidate: Array) -> Array:
        # With no activation, Arm NN and LiteRT both put out the candidate in the cell state's place.
        hidden = release * (self.activation(c) if self.options.m_ActivationFunc else candidate)
        if not self.options.m_ProjectionEnabled:
            return hidden
        weights, bias = self._projection
        return _clip(hidden @ weights.T + bias, self.options.m_ClippingThresProj)

    def load(self, value: Value, stored: Array) -> Array:
        return value.decode(stored)

    def store(self, value: Value, numbers: Array) -> Array:
        return value.encode(numbers)


def product_over(first: float, second: float, divisor: float) -> float:
    """first * second / divisor, rounded to float32 at each step as in LiteRT, and kept finite."""
    with np.errstate(all="ignore"):
        return min(float(np.float32(first) * np.float32(second) / np.float32(divisor)), 2.0**30)


class GateScales(NamedTuple):
    """What each integer product is multiplied by, with `fixed_point.rescale`, before it joins a gate's sum."""

    input: float
    recurrent: float
    peephole: float


class IntegerCell(Cell):
    """TFLite's 8x8_16 and Arm NN's QLstm: int8 inputs, weights and outputs, and int16 gates and cell state."""

    one = ONE

    @property
    def cell_exponent(self) -> int:
        """The cell state's scale is 2 to this power."""
        return round(math.log2(self.cell_state.scale))

    @property
    def cell_limit(self) -> int:
        """Where the stored cell state is clipped, or 0."""
        return int(min(product_over(self.options.m_ClippingThresCell, 1, self.cell_state.scale), ONE))

    @property
    def projection_limit(self) -> int:
        """Where the stored output is clipped, or 0. As in LiteRT, the zero point plays no part."""
        return int(min(product_over(self.options.m_ClippingThresProj, 1, self.output_state.scale), 127))

    @property
    def hidden(self) -> tuple[float, int]:
        """The scale and zero point of the result before projection."""
        if self.options.m_HiddenStateScale:
            return float(np.float32(self.options.m_HiddenStateScale)), self.options.m_HiddenStateZeroPoint
        return self.output_state.scale, self.output_state.zero_point

    @cached_property
    def hidden_multiplier(self) -> float:
        """From the Q0.30 product of the output gate and tanh to the hidden scale."""
        return product_over(2.0**-15, 2.0**-15, self.hidden[0])

    @cached_property
    def projection_multiplier(self) -> float:
        return product_over(self.weights.projection_weights.scale, self.hidden[0], self.output_state.scale)

    @cached_property
    def scales(self) -> dict[int, GateScales]:
        return {gate: self._gate_scales(gate, values) for gate, values in self.weights.gates.items()}

    def _gate_scales(self, gate: int, values: Gate) -> GateScales:
        normalized = self.options.m_LayerNormEnabled
        target = getattr(self.options, f"m_{GATE_NAMES[gate]}IntermediateScale") if normalized else GATE_SCALE
        return GateScales(
            product_over(values.input_weights.scale, self.x.scale, target),
            product_over(values.recurrent_weights.scale, self.output_state.scale, target),
            product_over(values.peephole_weights.scale, 2.0**self.cell_exponent, target),
        )

    @cached_property
    def _matrices(self) -> dict[int, tuple[Array, Array]]:
        return {
            gate: (_centred(values.input_weights), _centred(values.recurrent_weights))
            for gate, values in self.weights.gates.items()
        }

    @cached_property
    def _projection_matrix(self) -> Array:
        return _centred(self.weights.projection_weights)

    def _products(self, gate: int, x: Array, h: Array) -> tuple[Array, Array]:
        input_weights, recurrent_weights = self._matrices[gate]
        return (
            integer_product(x, self.x.zero_point, input_weights),
            integer_product(h, self.output_state.zero_point, recurrent_weights),
        )

    def gate_sum(self, gate: int, x: Array, h: Array, c: Array) -> Array:
        values, scales = self.weights.gates[gate], self.scales[gate]
        from_input, from_state = self._products(gate, x, h)
        total = saturate16(rescale(from_input + (0 if values.norm_weights else values.bias.data), scales.input))
        total = saturate16(total + rescale(from_state, scales.recurrent))
        if values.peephole_weights:
            from_cell = rescale(c * values.peephole_weights.data, scales.peephole)
            if self.options.m_ShortPeephole:
                from_cell[:, h.shape[1] :] = 0
            total = saturate16(total + from_cell)
        return _normalize_integers(total, values.norm_weights, values.bias) if values.norm_weights else total

    def logistic(self, total: Array) -> Array:
        return logistic_table()[total].astype(np.int64)

    def activation(self, total: Array) -> Array:
        return self.tanh(total, 3)

    def tanh(self, x: Array, integer_bits: int) -> Array:
        nearest = min(max(integer_bits, 0), MOST_TANH_BITS)
        return tanh_table(nearest)[shift16(x, integer_bits - nearest)].astype(np.int64)

    def next_cell(self, c: Array, forget: Array, admit: Array, candidate: Array) -> Array:
        total = rounding_shift(forget * c, 15) + rounding_shift(admit * candidate, 30 + self.cell_exponent)
        return _clip(saturate16(total), self.cell_limit)

    def next_output(self, release: Array, c: Array, candidate: Array) -> Array:
        zero_point = self.hidden[1]
        product = release * self.tanh(c, 15 + self.cell_exponent)
        hidden = _saturate8(rescale(product, self.hidden_multiplier) + zero_point)
        return self._project(hidden, zero_point) if self.options.m_ProjectionEnabled else hidden

    def _project(self, hidden: Array, zero_point: int) -> Array:
        bias = self.weights.projection_bias
        total = integer_product(hidden, zero_point, self._projection_matrix) + (bias.data if bias else 0)
        output = _saturate8(rescale(total, self.projection_multiplier) + self.output_state.zero_point)
        return _clip(output, self.projection_limit)


def _centred(weights: Value) -> Array:
    return weights.data.astype(np.float64) - weights.zero_point


def _saturate8(x: Array) -> Array:
    return np.minimum(np.maximum(x, -128), 127)


def _divide(x: Array, divisor: int) -> Array:
    """Round towards zero."""
    return np.sign(x) * (np.abs(x) // divisor)


def _normalize_integers(x: Array, weights: Value, bias: Value) -> Array:
    """Layer normalization to Q3.12. The mean, the normalized values and the bias carry 10 extra bits."""
    units = x.shape[1]
    mean = _divide(x.sum(axis=1, keepdims=True) << 10, units)
    variance = (np.square(x).sum(axis=1, keepdims=True) * ((1 << 20) // units) - mean * mean) >> 20
    guard = max(1, int(product_over(10000, weights.scale, 1)))
    deviation = inverse_square_root(np.where(variance < 1, guard, variance))
    normalized = multiply_by_quantized_multiplier((x << 10) - mean, *deviation)
    multiplier, shift = quantize_multiplier(weights.scale)
    weighted = rounding_shift(normalized * weights.data + bias.data, 10)
    return saturate16(multiply_by_quantized_multiplier(weighted, multiplier, shift + 12))


class NarrowCell(IntegerCell):
    """TFLite's 8x8_8: each product is rounded to int8, and normalization and activations go through float32."""

    @property
    def cell_limit(self) -> int:
        return super().cell_limit if self.options.m_ClippingThresCell < 1 else 0

    @property
    def hidden(self) -> tuple[float, int]:
        return 2.0**-15, 0

    def _gate_scales(self, gate: int, values: Gate) -> GateScales:
        _, from_input, from_state = self.options.m_NarrowIntermediates[3 * gate : 3 * gate + 3]
        return GateScales(
            product_over(values.input_weights.scale, self.x.scale, from_input.scale),
            product_over(values.recurrent_weights.scale, self.output_state.scale, from_state.scale),
            0,
        )

    def gate_sum(self, gate: int, x: Array, h: Array, c: Array) -> Array:
        target, *spaces = self.options.m_NarrowIntermediates[3 * gate : 3 * gate + 3]
        terms = []
        for product, scale, space in zip(self._products(gate, x, h), self.scales[gate], spaces, strict=False):
            narrow = _saturate8(rescale(product, scale) + space.zero_point) - space.zero_point
            terms.append(rescale(narrow, product_over(space.scale, 1, target.scale)))
        # LiteRT, which alone defines this form, gives the output gate's recurrent product no weight.
        total = saturate16(terms[0] if gate == OUTPUT else terms[0] + terms[1]).astype(np.float32)
        return _normalize_floats(total, self.weights.gates[gate].norm_weights, self.weights.gates[gate].bias)

    def logistic(self, total: Array) -> Array:
        return _truncate_to_q15(1 / (1 + np.exp(-total * GATE_SCALE).astype(np.float32)))

    def tanh(self, x: Array, integer_bits: int) -> Array:
        return _truncate_to_q15(np.tanh(x * 2.0 ** (integer_bits - 15)).astype(np.float32))

    def next_output(self, release: Array, c: Array, candidate: Array) -> Array:
        return self._project(rounding_shift(release * self.tanh(c, 0), 15), 0)


def _truncate_to_q15(real: Array) -> Array:
    return saturate16((real * (1 << 15)).astype(np.int64))


def _normalize_floats(x: Array, weights: Value, bias: Value) -> Array:
    """Layer normalization to Q3.12. Running sums fix the order of float32 additions."""
    mean, mean_square = (np.cumsum(terms, axis=1)[:, -1:] / x.shape[1] for terms in (x, x * x))
    variance = mean_square - mean * mean
    normalized = (x - mean) * (1 / np.sqrt(np.where(variance > 0, variance, FloatCell.NORM_EPSILON)))
    real = normalized * weights.data * weights.scale + bias.data.astype(np.float32) * (weights.scale / 1024)
    return saturate16(round_half_away(real.astype(np.float64) / GATE_SCALE)).astype(np.int64)


class Uint8Cell(IntegerCell):
    """Arm NN's QuantizedLstm and TFLite's basic kernel: one uint8 product for each gate, and a Q4.11 cell state."""

    def _gate_scales(self, gate: int, values: Gate) -> GateScales:
        product_scale = values.bias.scale if values.bias.quantization else values.input_weights.scale / 128
        return GateScales(product_scale / GATE_SCALE, product_scale / GATE_SCALE, 0)

    def gate_sum(self, gate: int, x: Array, h: Array, c: Array) -> Array:
        from_input, from_state = self._products(gate, x, h)
        total = from_input + from_state + self.weights.gates[gate].bias.data
        multiplier, shift = map(int, quantize_multiplier(self.scales[gate].input))
        # As `rescale`, but the last shift rounds halves up, as the matrix product behind LiteRT's kernel does.
        scaled, bits = multiply_by_quantized_multiplier(total, multiplier, max(shift, 0)), max(-shift, 0)
        return saturate16((scaled + (1 << bits >> 1)) >> bits)

    def next_cell(self, c: Array, forget: Array, admit: Array, candidate: Array) -> Array:
        return saturate16(multiply16(c, forget) + shift16(multiply16(admit, candidate), -4))

    def next_output(self, release: Array, c: Array, candidate: Array) -> Array:
        return _saturate8(shift16(multiply16(release, self.tanh(shift16(c, 1), 3)), -8)) + 128
