"""Write a .tflite model again. An operator that its layers cannot give back, such as one with state, is kept."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Sequence

from armpy.errors import InvalidArgumentException
from armpy.export.graph import Bound, Shapes, Written, by_position, concrete
from armpy.export.target import NotExpressible
from armpy.frontend.translation import Translations, Translator
from armpy.frontend.view import OperatorView, TensorView
from armpy.layers.base import HostLayer
from armpy.layers.descriptor import Descriptor
from armpy.limits import MAX_PACKED_BYTES
from armpy.network.slots import IOutputSlot
from armpy.optimizer.placement import Preferences
from armpy.tflite.attachments import Attachments, with_attachments
from armpy.tflite.exporter.registry import TFLITE, Operator, Record
from armpy.tflite.exporter.rewrites import prepared
from armpy.tflite.exporter.subgraph import GraphWriter
from armpy.tflite.options import BUILTINS
from armpy.tflite.reader import Model, Subgraph
from armpy.tflite.registry import TRANSLATIONS
from armpy.tflite.storage import HANDLE_TYPES, PACKED_BITS
from armpy.tflite.subgraphs import TfLiteNetworks
from armpy.tflite.writer import ModelWriter
from armpy.value import ABSENT, Shape, Value, is_concrete

_DESCRIPTION = "TFLITE_METADATA"  # other metadata may name tensors by their numbers, which change


def rewritten(model: Model, shapes: Shapes, channels_last: bool, main: int = 0) -> Written:
    """`shapes` and `channels_last` are for subgraph `main`."""
    writer = ModelWriter()
    subgraphs = list(map(model.subgraph, range(model.subgraph_count)))
    called = {number for subgraph in subgraphs for op in subgraph.operators for number in _called_by(op)}
    numbers, moved = [], list[int]()
    for subgraph in subgraphs:
        names = [subgraph.tensors[number].value.name for number in subgraph.inputs]
        given, moves = (by_position(shapes, names), channels_last) if subgraph.number == main else ({}, False)
        rewriter = _Rewriter(model, subgraph, given, moves)
        numbers.append(rewriter.write(writer, is_called=subgraph.number in called))
        moved += rewriter.moved
    for key, (number, *sides) in model.signatures.items():
        writer.signature(key, number, *({name: numbers[number][old] for name, old in side.items()} for side in sides))
    if not moved and (description := model.metadata().get(_DESCRIPTION)) is not None:
        writer.metadata(_DESCRIPTION, description)
    return Written(with_attachments(writer.content(), _attached_files(model)), moved)


def _called_by(op: OperatorView) -> list[int]:
    options = [value for name, value in op.options.items() if "subgraph" in name or name == "called_computations"]
    return [number for value in options for number in (value if isinstance(value, (tuple, list)) else [value])]


def _attached_files(model: Model) -> dict[str, bytes]:
    """Those that can be read."""
    attachments, files = Attachments(model.data, len(model.data) + MAX_PACKED_BYTES), {}
    for name in attachments.names:
        with contextlib.suppress(ValueError):
            files[name] = attachments.read(name)
    return files


class KeptDescriptor(Descriptor):
    m_Operator: OperatorView | None = None
    m_Shapes: Sequence[Shape] = ()


class Kept(HostLayer[KeptDescriptor]):
    """An operator as it is. Its inputs are those that are neither constants nor variables."""

    required_inputs = 0
    dynamic = False

    @classmethod
    def slot_counts(cls, descriptor: KeptDescriptor) -> tuple[int, int]:
        assert descriptor.m_Operator
        return len(descriptor.m_Operator.inputs), len(descriptor.m_Shapes)

    def default_output(self, index: int) -> Value:
        return self.outputs[index]

    def infer(self) -> list[Shape]:
        return list(self.descriptor.m_Shapes)


def _is_computed(tensor: TensorView | None) -> bool:
    return tensor is not None and not tensor.value.is_constant and not tensor.is_variable


def _as_it_is(op: OperatorView, inputs: Sequence[Value], outputs: Sequence[Value]) -> Operator:
    """`inputs` are the computed ones."""
    computed = iter(inputs)
    operands = [next(computed) if _is_computed(tensor) else tensor.value if tensor else ABSENT for tensor in op.inputs]
    options = op.options if op.code in BUILTINS else {"custom_options": op.custom_options}
    options = {name: value for name, value in options.items() if value not in ((), b"")}
    records = {value: Record(tensor.type_name) for value, tensor in zip(outputs, op.outputs, strict=True)}
    return Operator(op.code, operands, outputs, options, [tensor.value for tensor in op.intermediates], records)


@TFLITE.writes(Kept)
def _kept(layer: Kept) -> list[Operator]:
    assert layer.descriptor.m_Operator
    return [_as_it_is(layer.descriptor.m_Operator, layer.inputs, layer.outputs)]


class _Rewriter:
    def __init__(self, model: Model, subgraph: Subgraph, shapes: dict[int, Shape], channels_last: bool) -> None:
        self._model, self._subgraph, self._given, self._channels_last = model, subgraph, shapes, channels_last
        self.moved: Collection[int] = ()
        self._records = {
            tensor.value: Record(tensor.type_name, tensor.is_variable, subgraph.shape_signature(tensor.number))
            for tensor in subgraph.tensors
        }

    def write(self, model: ModelWriter, is_called: bool) -> dict[int, int]:
        """Returns the new number of each tensor that a signature may name.

        A subgraph whose shapes stay open is copied, since layers are written for fixed ones.
        """
        subgraph = self._subgraph
        writer = GraphWriter(model.subgraph(subgraph.name), self._records)
        ends = [*subgraph.inputs, *subgraph.outputs]
        signatures = [each for each in self._model.signatures.values() if each.subgraph == subgraph.number]
        named = [number for each in signatures for number in (*each.inputs.values(), *each.outputs.values())]
        is_open = any(-1 in subgraph.shape_signature(n) for i, n in enumerate(subgraph.inputs) if i not in self._given)
        may_change = not is_called and set(named) <= set(ends) and (self._channels_last or not is_open)
        if may_change and (bound := self._rewritten()):
            (inputs, outputs), self.moved = writer.write(bound), bound.moved
            return dict(zip(ends, inputs + outputs, strict=True))
        if self._channels_last:
            raise InvalidArgumentException("the layout cannot change in a model whose shapes depend on its data")
        return self._copy(writer, ends + named)

    def _copy(self, writer: GraphWriter, wanted: Sequence[int]) -> dict[int, int]:
        subgraph = self._subgraph
        values = [tensor.value for tensor in subgraph.tensors]
        for position, shape in self._given.items():
            values[subgraph.inputs[position]] = values[subgraph.inputs[position]].like(shape)
        operators = []
        for op in subgraph.operators:
            if op.code == "DENSIFY" and op.inputs[0]:  # the reader has done it
                values[op.outputs[0].number] = op.inputs[0].value
            else:
                inputs = [values[tensor.number] for tensor in op.inputs if tensor and _is_computed(tensor)]
                operators.append(_as_it_is(op, inputs, [values[tensor.number] for tensor in op.outputs]))
        writer.write_operators(operators, *([values[n] for n in side] for side in (subgraph.inputs, subgraph.outputs)))
        return dict(zip(wanted, writer.numbers([values[number] for number in wanted]), strict=True))

    def _rewritten(self) -> Bound | None:
        """Each attempt keeps the operators whose layers the one before refused."""
        subgraph = self._subgraph
        if (shapes := self._computed_shapes()) is None:
            return None
        kept = {str(op) for op in subgraph.operators if _is_always_kept(op)}
        while True:
            networks = TfLiteNetworks(self._model)
            networks.translations = _keeping(kept, shapes)
            try:
                return concrete(networks.whole(subgraph), TFLITE, self._given, self._channels_last, prepared)
            except NotExpressible as error:
                if (refused := {layer.name for layer, _ in error.refusals}) <= kept:
                    return None
                kept |= refused

    def _computed_shapes(self) -> dict[int, Shape] | None:
        """None if one depends on data."""
        subgraph = self._subgraph
        tensors = [tensor for op in subgraph.operators for tensor in op.outputs]
        numbers = [tensor.number for tensor in tensors if tensor.type_name not in HANDLE_TYPES]
        program = TfLiteNetworks(self._model).program(subgraph, subgraph.inputs, numbers, Preferences(["CpuRef"], {}))
        values = program.prepare_outputs([self._given.get(i, value.shape) for i, value in enumerate(program.inputs)])
        shapes = {tensor.number: tensor.value.shape for tensor in tensors}
        shapes.update(zip(numbers, (value.shape for value in values), strict=True))
        return shapes if all(map(is_concrete, shapes.values())) else None


def _is_always_kept(op: OperatorView) -> bool:
    """A composite's name means something to an accelerator, and layers hold handles and 4-bit results otherwise."""
    tensors = [tensor for tensor in (*op.inputs, *op.outputs) if tensor and not tensor.value.is_constant]
    return bool(_called_by(op)) or any(t.is_variable or t.type_name in (*HANDLE_TYPES, *PACKED_BITS) for t in tensors)


def _keeping(kept: Collection[str], shapes: dict[int, Shape]) -> Translations:
    def translate(net: Translator, op: OperatorView) -> Sequence[IOutputSlot]:
        if str(op) not in kept:
            return TRANSLATIONS[op.code](net, op)
        descriptor = KeptDescriptor(op, tuple(shapes[tensor.number] for tensor in op.outputs))
        return net.add(Kept, descriptor, [tensor for tensor in op.inputs if _is_computed(tensor)], op.outputs)

    return Translations(dict.fromkeys(TRANSLATIONS, translate))
