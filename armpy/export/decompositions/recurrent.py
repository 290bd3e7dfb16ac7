"""An LSTM in floats, unrolled."""

from __future__ import annotations

import numpy as np

from armpy.backends.compiler.lowering import need
from armpy.backends.compiler.parts import Parts, floats
from armpy.export.decompositions.movement import joined, sliced
from armpy.export.decompositions.registry import decomposes
from armpy.layers.activation import ActivationFunction as F
from armpy.layers.descriptor import Descriptor
from armpy.layers.elementwise import BinaryOperation as B
from armpy.layers.lstm import CELL_STATE, OUTPUT_STATE, RESULT, AnyLstm
from armpy.layers.lstm_cells import FloatCell
from armpy.layers.lstm_params import CELL, FORGET, INPUT, OUTPUT
from armpy.layers.matmul import FullyConnected, FullyConnectedDescriptor
from armpy.layers.recurrent import CellActivation
from armpy.rewrites.fused import Standardization, StandardizationDescriptor
from armpy.value import Value, is_float32

_ACTIVATIONS: dict[int, tuple[F, float, float]] = {
    CellActivation.Identity: (F.Linear, 1, 0),
    CellActivation.ReLu: (F.ReLu, 0, 0),
    CellActivation.ReLuMinus1To1: (F.BoundedReLu, 1, -1),
    CellActivation.ReLu6: (F.BoundedReLu, 6, 0),
    CellActivation.TanH: (F.TanH, 1, 1),
    CellActivation.Sigmoid: (F.Sigmoid, 0, 0),
}
_MOST_STEPS = 1024


@decomposes(AnyLstm)
def unrolled(layer: AnyLstm[Descriptor]) -> Parts:
    need(is_float32(*layer.inputs, *layer.outputs), "it is written out only in float32")
    need(layer.options.m_ActivationFunc in _ACTIVATIONS and 0 < layer.steps <= _MOST_STEPS, "it cannot be unrolled")
    cell, x, time = _Cell(layer), layer.input, 0 if layer.time_major else 1
    h = cell.viewed(layer.output_state, (layer.batch, layer.output_size))
    c = cell.viewed(layer.cell_state, (layer.batch, layer.units))
    direction, results = -1 if layer.backwards else 1, []
    for step in range(layer.steps)[::direction]:
        features = x if x.rank == 2 else sliced(cell, x, time, step, 1)
        h, c = cell.step(features, h, c)
        results.append(cell.viewed(h, (*features.shape[:-1], layer.output_size)))
    found = {
        OUTPUT_STATE: h,
        CELL_STATE: c,
        RESULT: joined(cell, results[::direction], time) if len(results) > 1 else h,
    }
    for role, output in layer.outputs_by_role.items():
        cell.finish(found.get(role) or floats(np.zeros(output.shape)), output)
    return cell


class _Cell(Parts):
    """FloatCell's equations, as layers."""

    def __init__(self, layer: AnyLstm[Descriptor]) -> None:
        super().__init__(layer)
        self._options, self._weights = layer.options, layer.weights

    def step(self, x: Value, h: Value, c: Value) -> tuple[Value, Value]:
        options, weights = self._options, self._weights
        function, a, b = _ACTIVATIONS[options.m_ActivationFunc]
        forget = self.activated(F.Sigmoid, self._gate_sum(FORGET, x, h, c))
        if INPUT in weights.gates:
            admit = self.activated(F.Sigmoid, self._gate_sum(INPUT, x, h, c))
        else:
            admit = self.binary(B.Sub, floats(1), forget)
        candidate = self.activated(function, self._gate_sum(CELL, x, h, c), a, b)
        c = self.binary(B.Add, self.binary(B.Mul, forget, c), self.binary(B.Mul, admit, candidate))
        c = self._clipped(c, options.m_ClippingThresCell)
        release = self.activated(F.Sigmoid, self._gate_sum(OUTPUT, x, h, c))
        h = self.binary(B.Mul, release, self.activated(function, c, a, b) if options.m_ActivationFunc else candidate)
        if options.m_ProjectionEnabled:
            h = self._product(h, weights.projection_weights)
            h = self.binary(B.Add, h, weights.projection_bias) if weights.projection_bias else h
            h = self._clipped(h, options.m_ClippingThresProj)
        return h, c

    def _gate_sum(self, index: int, x: Value, h: Value, c: Value) -> Value:
        gate = self._weights.gates[index]
        total = self.binary(B.Add, self._product(x, gate.input_weights), self._product(h, gate.recurrent_weights))
        if gate.peephole_weights:
            total = self.binary(B.Add, total, self.binary(B.Mul, c, gate.peephole_weights))
        if gate.norm_weights:
            norm = StandardizationDescriptor([1, total.shape[1]], FloatCell.NORM_EPSILON)
            self.append(Standardization(norm, [total], [total.like()], self.name))
            total = self.binary(B.Mul, self[-1].output, gate.norm_weights)
        return self.binary(B.Add, total, gate.bias)

    def _product(self, x: Value, weights: Value) -> Value:
        if weights.rank == 1:
            return self.binary(B.Mul, x, weights)
        return self.add(FullyConnected, FullyConnectedDescriptor(m_TransposeWeightMatrix=True), x, weights)

    def _clipped(self, x: Value, limit: float) -> Value:
        return self.activated(F.BoundedReLu, x, limit, -limit) if limit > 0 else x
