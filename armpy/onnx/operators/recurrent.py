"""LSTM, GRU and RNN.

With the usual activations, each direction is one layer. Other activations, and `clip`, are written out step by step.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from armpy.layers.activation import ActivationFunction as F
from armpy.layers.base import require
from armpy.layers.lstm import UnidirectionalSequenceLstm
from armpy.layers.lstm_params import LstmDescriptor
from armpy.layers.recurrent import CellActivation
from armpy.layers.rnn import Gru, GruDescriptor, Rnn, RnnDescriptor
from armpy.layers.slicing import ReverseSequence, ReverseSequenceDescriptor
from armpy.onnx.node import Node
from armpy.onnx.operators.activation import soft_plus
from armpy.onnx.operators.matmul import product
from armpy.onnx.registry import operator
from armpy.onnx.tensor import Tensor, concat, stack
from armpy.quantization import Quantization

Function = Callable[[Tensor], Tensor]

_GATES = {"LSTM": 4, "GRU": 3, "RNN": 1}
_USUAL = {"LSTM": ["sigmoid", "tanh", "tanh"], "GRU": ["sigmoid", "tanh"], "RNN": ["tanh"]}
_IN_LAYERS = {"tanh": CellActivation.TanH, "relu": CellActivation.ReLu, "sigmoid": CellActivation.Sigmoid}
_ACTIVATIONS: dict[str, tuple[Callable[..., Tensor], tuple[float, ...]]] = {
    "relu": (lambda x: x.activated(F.ReLu), ()),
    "tanh": (Tensor.tanh, ()),
    "sigmoid": (Tensor.sigmoid, ()),
    "affine": (lambda x, alpha, beta: x * alpha + beta, (1.0, 0.0)),
    "leakyrelu": (lambda x, alpha: x.activated(F.LeakyReLu, alpha), (0.01,)),
    "thresholdedrelu": (lambda x, alpha: (x > alpha).where(x, 0), (1.0,)),
    "scaledtanh": (lambda x, alpha, beta: x.activated(F.TanH, alpha, beta), (1.0, 1.0)),
    "hardsigmoid": (lambda x, alpha, beta: (x * alpha + beta).clip(0, 1), (0.2, 0.5)),
    "elu": (lambda x, alpha: x.activated(F.Elu, alpha), (1.0,)),
    "softsign": (lambda x: x / (abs(x) + 1), ()),
    "softplus": (soft_plus, ()),
}
"""Each with the defaults of the alpha and the beta that it takes."""
_SATURATING = 2.0**20  # a sum at which the sigmoid is exactly 0 or 1


class _Cell(NamedTuple):
    """One direction. The gates are in ONNX's order: i, o, f, c for LSTM, and z, r, h for GRU."""

    inputs: list[Tensor]
    recurrent: list[Tensor]
    input_biases: list[Tensor]
    recurrent_biases: list[Tensor]
    peepholes: list[Tensor]
    names: list[str]
    functions: list[Function]

    @property
    def biases(self) -> list[Tensor]:
        return [a + b for a, b in zip(self.input_biases, self.recurrent_biases, strict=True)]


@operator("LSTM", "GRU", "RNN")
def recurrent(node: Node, x: Tensor, weights: Tensor, recurrences: Tensor, *optional: Tensor | None) -> list[Tensor]:
    biases, lengths, *starts, peepholes = (*optional, *[None] * 5)[:5]
    kind, direction = (
        node.op.code.removeprefix("com.microsoft.DynamicQuantize"),
        node.choice("direction", "forward", "reverse", "bidirectional"),
    )
    backwards = [False, True] if direction == "bidirectional" else [direction == "reverse"]
    require(x.rank == weights.rank == recurrences.rank == 3, "X, W and R must have rank 3")
    if batch_first := node.choice("layout", 0, 1):
        x, starts = x.moveaxis(0, 1), [start and start.moveaxis(0, 1) for start in starts]
    count, gates, units = len(backwards), _GATES[kind], node.get("hidden_size", recurrences.shape[2])
    for name, tensor, shape in (
        ("W", weights, (count, gates * units, x.shape[2])),
        ("R", recurrences, (count, gates * units, units)),
        ("B", biases, (count, 2 * gates * units)),
        ("P", peepholes, (count, 3 * units)),
        ("sequence_lens", lengths, x.shape[1:2]),
        *(("an initial state", start, (count, x.shape[1], units)) for start in starts),
    ):
        require(not tensor or tensor.shape == shape, f"{name} has the wrong shape for {units} units")
    if lengths and lengths.value.is_constant and all(n == x.shape[0] for n in lengths.value.numbers.tolist()):
        lengths = None
    results = []
    for number, (names, functions) in enumerate(_activations(node, _USUAL[kind], count)):
        halves = (biases[number] if biases else x.like(np.zeros(2 * gates * units))).split(2 * gates, 0)
        matrices = weights[number].split(gates, 0), _by_gate(recurrences, number, gates)
        holes = peepholes[number].split(3, 0) if peepholes else []
        cell = _Cell(*matrices, halves[:gates], halves[gates:], holes, names, functions)
        states = [start[number] if start else node.full((x.shape[1], units), 0, x.dtype) for start in starts]
        states = states[: 1 + (kind == "LSTM")]
        if lengths:
            results.append(_with_lengths(node, cell, x, states, backwards[number], lengths))
        else:
            results.append(_along(node, cell, x, states, backwards[number]))
    every, *last = zip(*results, strict=True)
    sequences = stack(every, 2)  # as PyTorch's exports transpose them
    return [
        sequences.moveaxis(1, 0) if batch_first else sequences.moveaxis(2, 1),
        *(stack(each, batch_first) for each in last),
    ]


@operator(
    "com.microsoft.DynamicQuantizeLSTM",
    attributes="activation_alpha activation_beta activations clip direction hidden_size input_forget",
)
def quantized_lstm(node: Node, x: Tensor, *inputs: Any) -> list[Tensor]:
    """Its matrices are transposed bytes, with a scale for each direction, or for each of its columns."""

    def matrix(stored: Tensor, scale: Tensor, zero_point: Tensor) -> Tensor:
        scale, zero_point = (each.cast(x.dtype).reshape(stored.shape[0], -1, 1) for each in (scale, zero_point))
        return (stored.moveaxis(1, 2).cast(x.dtype) - zero_point) * scale

    stored, scale, zero_point = inputs[1], *inputs[9:]
    is_usual = not (node.get("input_forget") or node.get("clip") is not None) and all(
        names == _USUAL["LSTM"] for names, _ in _activations(node, _USUAL["LSTM"], stored.shape[0])
    )
    is_known = all(each.is_constant for each in (stored, scale, zero_point))
    if is_usual and is_known and stored.dtype == np.int8 and not zero_point.data.any():
        # Each step reads all of R, so it stays narrow.
        scales = np.broadcast_to(scale.data.reshape(stored.shape[0], -1), stored.shape[::2])
        recurrences = stored.moveaxis(1, 2).with_scales(Quantization(scales.ravel()))
    else:
        recurrences = matrix(stored, scale, zero_point)
    return recurrent(node, x, matrix(inputs[0], *inputs[7:9]), recurrences, *inputs[2:7])


def _by_gate(matrices: Tensor, direction: int, gates: int) -> list[Tensor]:
    """Bytes keep their scales, of which they have one for each row of each direction."""
    parts = matrices.with_scales(None)[direction].split(gates, 0)
    if not (scaling := matrices.value.quantization):
        return parts
    scales = scaling.scales.reshape(matrices.shape[0], gates, -1)[direction]
    return [part.with_scales(Quantization(own)) for part, own in zip(parts, scales, strict=True)]


def _activations(node: Node, usual: list[str], directions: int) -> list[tuple[list[str], list[Function]]]:
    """For each direction. Only the functions that take an alpha or a beta use one up."""
    names = [name.lower() for name in node.get("activations", usual * directions)][: len(usual) * directions]
    require(len(names) == len(usual) * directions, f"it needs {len(usual)} activations for each direction")
    given = [iter(node.get(f"activation_{name}", ())) for name in ("alpha", "beta")]

    def bound(name: str) -> Function:
        require(name in _ACTIVATIONS, f"there is no activation {name!r}")
        function, defaults = _ACTIVATIONS[name]
        parameters = list(map(next, given, defaults))
        return lambda x: function(x, *parameters)

    functions = list(map(bound, names))
    return [(names[n : n + len(usual)], functions[n : n + len(usual)]) for n in range(0, len(names), len(usual))]


def _has_layer(node: Node, cell: _Cell) -> bool:
    first, *others = cell.names
    if node.get("clip") is not None:
        return False
    if len(cell.inputs) == 4:
        return first == "sigmoid" and others[0] == others[1] and others[0] in _IN_LAYERS
    return cell.names == _USUAL["GRU"] if others else first in _IN_LAYERS


def _along(node: Node, cell: _Cell, x: Tensor, states: Sequence[Tensor], backwards: bool) -> list[Tensor]:
    """Every output, and the last states."""
    if not _has_layer(node, cell):
        return _unrolled(node, cell, x, states, backwards)
    if len(cell.inputs) == 4:
        *last, every = _lstm(node, cell, x, states, backwards)
    elif len(cell.inputs) == 3:
        biases = *cell.biases[:2], cell.input_biases[2]
        gates = [tensor for gate in zip(cell.inputs, cell.recurrent, biases, strict=True) for tensor in gate]
        gru = GruDescriptor(bool(node.get("linear_before_reset")), backwards)
        *last, every = node.add_several(Gru, gru, [x, *states, *gates, cell.recurrent_biases[2]], [None] * 2)
    else:
        rnn = RnnDescriptor(_IN_LAYERS[cell.names[0]], True, backwards)
        *last, every = node.add_several(Rnn, rnn, [x, *states, *cell.inputs, *cell.recurrent, *cell.biases], [None] * 2)
    return [every, *last]


def _lstm(node: Node, cell: _Cell, x: Tensor, states: Sequence[Tensor], backwards: bool) -> list[Tensor]:
    """ONNX's coupled forget gate follows from the input gate. The layer's input gate follows from the forget gate."""
    couples = bool(node.get("input_forget"))

    def ordered(gates: list[Tensor]) -> list[Tensor | None]:
        admit, release, forget, *candidate = gates
        return [None, -admit, *candidate, release] if couples else [admit, forget, *candidate, release]

    descriptor = LstmDescriptor(_IN_LAYERS[cell.names[1]], m_CifgEnabled=couples, m_TimeMajor=True)
    descriptor.m_PeepholeEnabled, descriptor.m_Backwards = bool(cell.peepholes), backwards
    parts = [
        tensor
        for gates in (cell.inputs, cell.recurrent, cell.biases, cell.peepholes)
        if gates
        for tensor in ordered(gates)
    ]
    return node.add_several(UnidirectionalSequenceLstm, descriptor, [x, *states, *parts], [None] * 3)


def _with_lengths(
    node: Node, cell: _Cell, x: Tensor, states: Sequence[Tensor], backwards: bool, lengths: Tensor
) -> list[Tensor]:
    """Each sequence runs on past its length, where its outputs are then cleared."""

    def oriented(sequences: Tensor) -> Tensor:
        return sequences.through(ReverseSequence, ReverseSequenceDescriptor(0, 1), lengths) if backwards else sequences

    is_live = (node.arange(x.shape[0], dtype=lengths.dtype).unsqueeze(1) < lengths).unsqueeze(2)
    x = oriented(x)
    if not _has_layer(node, cell):
        every, *last = _unrolled(node, cell, x, states, False, is_live)
    else:
        if node.output_count > 2:
            # One more feature, which is 1 past the end, shuts the input gate and opens the forget gate. That keeps c.
            x = concat([is_live.where(x, 0), (~is_live).cast(x.dtype)], 2)
            signs = zip(cell.inputs, (-1, 0, 1, 0), strict=True)
            cell = cell._replace(inputs=[gate.pad([(0, 0), (0, 1)], sign * _SATURATING) for gate, sign in signs])
        every, *last = _along(node, cell, x, states, False)
        last[0] = every.moveaxis(0, 1).take((lengths - 1).maximum(0), 1, batch_dims=1)
    return [oriented(is_live.where(every, 0)), *((lengths > 0).unsqueeze(1).where(state, 0) for state in last)]


def _unrolled(
    node: Node, cell: _Cell, x: Tensor, states: Sequence[Tensor], backwards: bool, is_live: Tensor | None = None
) -> list[Tensor]:
    sums = [product(x, matrix, bias, True) for matrix, bias in zip(cell.inputs, cell.input_biases, strict=True)]
    outputs, order = [], -1 if backwards else 1
    for time in range(x.shape[0])[::order]:
        following = _step(node, cell, [each[time] for each in sums], *states)
        states = [is_live[time].where(*pair) for pair in zip(following, states, strict=True)] if is_live else following
        outputs.append(states[0])
    return [stack(outputs[::order], 0), *states]


def _step(node: Node, cell: _Cell, sums: list[Tensor], h: Tensor, c: Tensor | None = None) -> list[Tensor]:
    def fed_back(gate: int, state: Tensor = h) -> Tensor:
        return product(state, cell.recurrent[gate], cell.recurrent_biases[gate], True)

    def opened(gate: int, function: int = 0, term: Tensor | None = None, seen: Tensor | None = None) -> Tensor:
        total, limit = sums[gate] + (term or fed_back(gate)), node.get("clip")
        total = total + seen * cell.peepholes[gate] if seen and cell.peepholes else total
        return cell.functions[function](total if limit is None else total.clip(-limit, limit))

    if c:
        admit = opened(0, seen=c)
        c = (1 - admit if node.get("input_forget") else opened(2, seen=c)) * c + admit * opened(3, 1)
        return [opened(1, seen=c) * cell.functions[2](c), c]
    if len(sums) == 1:
        return [opened(0)]
    update, reset = opened(0), opened(1)
    candidate = opened(2, 1, reset * fed_back(2) if node.get("linear_before_reset") else fed_back(2, reset * h))
    return [update * h + (1 - update) * candidate]
