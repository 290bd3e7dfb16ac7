"""Recurrent operators. Their layers are pure, so each variable tensor is read as an input and then updated."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from armpy.errors import ParseException
from armpy.frontend.translation import Source, Translator
from armpy.frontend.view import OperatorView, TensorView
from armpy.layers.conversion import Dequantize
from armpy.layers.descriptor import Descriptor, LateDescriptor
from armpy.layers.joining import Concat, CreateDescriptorForConcatenation, OriginsDescriptor, Splitter, ViewsDescriptor
from armpy.layers.lstm import QuantizedLstm, UnidirectionalSequenceLstm
from armpy.layers.lstm_cells import GATE_SCALE
from armpy.layers.lstm_params import GATE_NAMES, LstmDescriptor
from armpy.layers.matmul import FullyConnected, FullyConnectedDescriptor
from armpy.layers.recurrent import CellActivation, require_shape
from armpy.layers.rnn import Rnn, RnnDescriptor, Svdf, SvdfDescriptor
from armpy.network.graph import AnyLayer
from armpy.network.slots import IOutputSlot
from armpy.quantization import Quantization
from armpy.tflite.registry import translates
from armpy.value import UNKNOWN_SHAPE, Value

Tensors: TypeAlias = Sequence[TensorView | None]
Weights: TypeAlias = TensorView | Value | None

_BASIC_KERNEL = 1
_BASIC_GATE_ROWS = (0, 2, 1, 3)
"""Where the input, forget, cell and output gates lie in the basic kernel's one matrix."""


def _inputs(op: OperatorView, *counts: int) -> list[TensorView | None]:
    """The operator's inputs, padded to the largest count that it may have."""
    if len(op.inputs) not in counts:
        raise ParseException(f"it takes {' or '.join(map(str, counts))} inputs, not {len(op.inputs)}")
    return [*op.inputs, *[None] * (max(counts) - len(op.inputs))]


def _present(tensor: TensorView | None, name: str) -> TensorView:
    if tensor is None:
        raise ParseException(f"its {name} is left out")
    return tensor


def _symmetric(tensors: Tensors) -> list[Weights]:
    """Weights as LiteRT's recurrent kernels read them: with no zero point, and uint8 as int8."""

    def read(value: Value) -> Value | None:
        if value.is_constant and value.quantization and (value.zero_point or value.dtype == np.uint8):
            data = value.data.view(np.int8) if value.dtype == np.uint8 else value.data
            return Value.constant(data, Quantization(value.quantization.scales, 0, value.quantization.axis), value.name)
        return None

    return [tensor and (read(tensor.value) or tensor) for tensor in tensors]


def _add_stateful(
    net: Translator,
    kind: type[AnyLayer],
    descriptor: Descriptor,
    x: Source,
    states: Tensors,
    weights: Sequence[Source],
    output: TensorView,
) -> IOutputSlot:
    """Add a layer that takes its states after its input, and gives them back before its result."""
    variables = [_present(state, "state") for state in states]
    *updates, result = net.add(kind, descriptor, [x, *variables, *weights], [*variables, output])
    for variable, update in zip(variables, updates, strict=True):
        if not variable.is_variable:
            raise ParseException(f"its state, tensor {variable.number}, must be a variable tensor")
        net.update(variable, update)
    return result


def _side_by_side(net: Translator, parts: Sequence[Source], like: Value) -> IOutputSlot:
    def describe(values: Sequence[Value]) -> OriginsDescriptor:
        return CreateDescriptorForConcatenation([value.shape for value in values], -1).replace(m_Rescale=False)

    return net.add(Concat, LateDescriptor(describe), parts, [like])[0]


def _lstm_weights(tensors: Tensors, norms: Tensors = (None,) * 4) -> list[Weights]:
    """TFLite's 17 tensors of a cell and its 4 for layer normalization, in the order of `LstmInputParams`."""
    matrices, peepholes, biases, projection = tensors[:8], tensors[8:11], tensors[11:15], tensors[15:]
    return _symmetric([*matrices, *biases, *peepholes, *projection, *norms])


def _lstm_descriptor(op: OperatorView, tensors: Tensors) -> LstmDescriptor:
    return LstmDescriptor(
        m_ActivationFunc=op.options["fused_activation_function"],
        m_ClippingThresCell=op.options["cell_clip"],
        m_ClippingThresProj=op.options["proj_clip"],
        m_CifgEnabled=tensors[0] is None,
        m_PeepholeEnabled=any(tensors[8:11]),
        m_ProjectionEnabled=any(tensors[15:]),
        m_TimeMajor=op.options.get("time_major", True),
    )


def _with_intermediates(descriptor: LstmDescriptor, op: OperatorView) -> LstmDescriptor:
    """Add the scales of an int8 cell. The number of intermediate tensors selects its arithmetic."""
    spaces = [tensor.value.quantization or Quantization(0) for tensor in op.intermediates]
    if len(spaces) == 12:
        return descriptor.replace(m_NarrowIntermediates=tuple(spaces), m_CifgEnabled=True, m_PeepholeEnabled=False)
    if len(spaces) != 5:
        raise ParseException(f"an int8 LSTM needs 5 or 12 intermediate tensors for its scales, and has {len(spaces)}")
    *gates, hidden = spaces
    return descriptor.replace(
        **{f"m_{name}IntermediateScale": gate.scale for name, gate in zip(GATE_NAMES, gates, strict=True)},
        m_HiddenStateScale=hidden.scale,
        # Before a projection, LiteRT applies this zero point with its sign reversed.
        m_HiddenStateZeroPoint=-hidden.zero_point if descriptor.m_ProjectionEnabled else hidden.zero_point,
        m_ShortPeephole=descriptor.m_PeepholeEnabled and descriptor.m_ProjectionEnabled,
    )


@translates("LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM")
def lstm(net: Translator, op: OperatorView) -> list[IOutputSlot]:
    if op.options.get("kernel_type") == _BASIC_KERNEL:
        return _basic_lstm(net, op)
    x, *rest = _inputs(op, 20, 24)
    tensors, states, norms = rest[:17], rest[17:19], rest[19:]
    descriptor = _lstm_descriptor(op, tensors).replace(m_LayerNormEnabled=norms[1] is not None)
    if _present(x, "input").value.dtype == np.int8:
        descriptor = _with_intermediates(descriptor, op)
    weights = _lstm_weights(tensors, norms)
    return [_add_stateful(net, UnidirectionalSequenceLstm, descriptor, x, states, weights, op.outputs[0])]


def _basic_lstm(net: Translator, op: OperatorView) -> list[IOutputSlot]:
    """The basic kernel has one matrix for all gates, and puts out its joined input and its gates' sums as well."""
    x, h, matrix, bias, c = (_present(tensor, f"input {index}") for index, tensor in enumerate(_inputs(op, 5)))
    # A state that nothing else provides lasts from call to call, whether or not the file marks it as a variable.
    h, c = (s if s.number in net.slots or s.value.is_constant else s._replace(is_variable=True) for s in (h, c))
    new_h, new_c, _, gate_sums = op.outputs
    weights = [
        *net.add(Splitter, LateDescriptor(_gate_blocks), [matrix], [matrix] * 8),
        *net.add(Splitter, LateDescriptor(_gate_blocks), [bias], [bias] * 4),
    ]
    joined = _side_by_side(net, [x, h], x.value)
    if x.value.dtype == np.uint8:
        next_c, next_h = net.add(QuantizedLstm, None, [x, c, h, *weights], [new_c, new_h])
        sum_type = Value(UNKNOWN_SHAPE, np.int16, Quantization(GATE_SCALE))
    else:
        descriptor = LstmDescriptor(CellActivation.TanH, m_CifgEnabled=False)
        _, next_c, next_h = net.add(UnidirectionalSequenceLstm, descriptor, [x, h, c, *weights], [h, new_c, new_h])
        sum_type = gate_sums.value
    product = FullyConnectedDescriptor(m_BiasEnabled=True, m_TransposeWeightMatrix=True)
    sums = net.add(FullyConnected, product, [joined, matrix, bias], [sum_type])
    for state, contents in ((h, next_h), (c, next_c)):
        if state.is_variable:
            net.update(state, contents)
    return [next_h, next_c, joined, *sums]


def _gate_blocks(values: Sequence[Value]) -> ViewsDescriptor:
    """Cut the basic kernel's bias into its gates' parts, or its matrix into their input and recurrent parts."""
    (whole,) = values
    units = whole.shape[0] // 4 if whole.rank else 0
    if whole.rank == 2:
        features = whole.shape[1] - units
        columns = [([0], [features]), ([features], [units])]
    else:
        columns = [([], [])]
    require_shape("a tensor that holds four gates", whole, (4 * units, *whole.shape[1:2]))
    origins = [[row * units, *start] for start, _ in columns for row in _BASIC_GATE_ROWS]
    sizes = [[units, *width] for _, width in columns for _ in _BASIC_GATE_ROWS]
    return ViewsDescriptor(0, whole.rank, m_ViewOrigins=origins, m_ViewSizes=sizes)


@translates("RNN", "UNIDIRECTIONAL_SEQUENCE_RNN")
def rnn(net: Translator, op: OperatorView) -> list[IOutputSlot]:
    x, *weights, state = _inputs(op, 5)
    return [_add_stateful(net, Rnn, _rnn_descriptor(op), x, [state], _symmetric(weights), op.outputs[0])]


def _rnn_descriptor(op: OperatorView) -> RnnDescriptor:
    return RnnDescriptor(op.options["fused_activation_function"], op.options.get("time_major", False))


@translates("SVDF")
def svdf(net: Translator, op: OperatorView) -> list[IOutputSlot]:
    x, *weights, state = _inputs(op, 5)
    # LiteRT's integer kernel asks for RELU, and leaves it to the output's range.
    integer = _present(x, "input").value.dtype == np.int8
    activation = CellActivation.Identity if integer else op.options["fused_activation_function"]
    descriptor = SvdfDescriptor(op.options["rank"], activation)
    return [_add_stateful(net, Svdf, descriptor, x, [state], _symmetric(weights), op.outputs[0])]


class _Direction(NamedTuple):
    """Half of a bidirectional operator. `weights` starts with the matrices that `auxiliary_weights` widen."""

    descriptor: Descriptor
    states: Tensors
    weights: list[Weights]
    auxiliary_weights: Tensors


@translates("BIDIRECTIONAL_SEQUENCE_LSTM")
def bidirectional_lstm(net: Translator, op: OperatorView) -> list[IOutputSlot]:
    inputs = _inputs(op, 48)
    halves = [(inputs[1:18], inputs[35:37], inputs[40:44]), (inputs[18:35], inputs[37:39], inputs[44:48])]
    directions = [_Direction(_lstm_descriptor(op, w), states, _lstm_weights(w), aux) for w, states, aux in halves]
    return _both_ways(net, op, UnidirectionalSequenceLstm, inputs[39], directions)


@translates("BIDIRECTIONAL_SEQUENCE_RNN")
def bidirectional_rnn(net: Translator, op: OperatorView) -> list[IOutputSlot]:
    inputs = _inputs(op, 12)
    halves = [(inputs[1:4], inputs[4:5], inputs[10:11]), (inputs[5:8], inputs[8:9], inputs[11:12])]
    directions = [_Direction(_rnn_descriptor(op), states, _symmetric(w), aux) for w, states, aux in halves]
    # LiteRT's batch-major kernel ignores an auxiliary input that has no weights.
    auxiliary = inputs[9] if op.options["time_major"] or inputs[10] else None
    return _both_ways(net, op, Rnn, auxiliary, directions)


def _both_ways(
    net: Translator,
    op: OperatorView,
    kind: type[AnyLayer],
    auxiliary: TensorView | None,
    directions: Sequence[_Direction],
) -> list[IOutputSlot]:
    """One layer for each direction.

    An auxiliary input that has weights joins the input, and they join its weights. One that has none is the backward
    direction's own input.
    """
    x, output = _present(op.inputs[0], "input"), op.outputs[0]
    widened = any(any(direction.auxiliary_weights) for direction in directions)
    sequences: list[Source] = [x, auxiliary or x]
    if widened:
        sequences = [_side_by_side(net, [x, _present(auxiliary, "auxiliary input")], x.value)] * 2
    results = []
    for backwards, (descriptor, states, own, extra) in enumerate(directions):
        weights: list[Source] = list(own)
        for index, more in enumerate(_symmetric(extra) if widened else ()):
            if own[index] is not None:
                weights[index] = _side_by_side(net, [_real(net, w, x.value) for w in (own[index], more)], x.value)
        descriptor = descriptor.replace(m_Backwards=bool(backwards))
        results.append(_add_stateful(net, kind, descriptor, sequences[backwards], states, weights, output))
    return [_side_by_side(net, results, output.value)] if op.options["merge_outputs"] else results


def _real(net: Translator, weights: Weights, like: Value) -> Source:
    """Matrices with different scales can be joined only as floats."""
    if weights is None:
        raise ParseException("some of its auxiliary weights are left out")
    value = weights if isinstance(weights, Value) else weights.value
    return net.add(Dequantize, None, [weights], [like])[0] if value.quantization else weights
