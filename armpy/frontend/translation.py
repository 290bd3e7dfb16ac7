"""Turn a model's operators into layers of a network, by the rules that its format has registered."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Protocol, TypeAlias, TypeVar

import numpy as np

from armpy.errors import LayerValidationException, ParseException
from armpy.frontend.view import OperatorView, TensorView
from armpy.layers.base import require
from armpy.layers.boundary import Constant, ConstantDescriptor
from armpy.layers.descriptor import Descriptor, LateDescriptor
from armpy.layers.opaque import StandIn, StandInDescriptor
from armpy.layers.variables import AssignVariable, ReadVariable, VariableDescriptor
from armpy.limits import MAX_PARAMETERS
from armpy.network.graph import AnyLayer
from armpy.network.network import INetwork
from armpy.network.slots import IOutputSlot
from armpy.value import Array, Value

Source: TypeAlias = TensorView | IOutputSlot | Value | None
"""A layer's input: an operator's tensor, an earlier layer's output, a constant, or nothing."""
Translation: TypeAlias = Callable[["Translator", OperatorView], Sequence[IOutputSlot]]
Describe = TypeVar("Describe", bound=Callable[..., Descriptor])


class Translations(dict[str, Translation]):
    """A format's rules, by operator code."""

    def translates(self, *codes: str) -> Callable[[Translation], Translation]:
        """Register a function that adds an operator's layers and returns a slot for each of its outputs."""

        def register(translation: Translation) -> Translation:
            self.update(dict.fromkeys(codes, translation))
            return translation

        return register

    def describes(
        self, kind: type[AnyLayer], *codes: str, reads: Collection[int] = (), any_type: Collection[int] = ()
    ) -> Callable[[Describe], Describe]:
        """Register the `describe` function of operators that become one layer. See `late_layer`."""

        def register(describe: Describe) -> Describe:
            self.translates(*codes)(lambda net, op: late_layer(net, op, kind, describe, reads, any_type))
            return describe

        return register


class Subgraphs(Protocol):
    """What an operator needs from the rest of its model. Subgraphs go by number."""

    translations: Translations
    variable_ids: dict[tuple[str, str], int]
    """The handle for each container and shared name."""

    def shared(self, number: int) -> INetwork: ...

    def operators(self, number: int) -> Sequence[OperatorView]: ...

    def inline(self, number: int, caller: Translator, op: OperatorView) -> Sequence[IOutputSlot] | None: ...


class Translator:
    """Builds the network for one subgraph.

    One that `is_shown` to the user has the layers that Arm NN's parser gives. Any other has as few as it can.
    """

    def __init__(
        self, network: INetwork, subgraphs: Subgraphs, subgraph_number: int = 0, is_shown: bool = False
    ) -> None:
        self.is_shown = is_shown
        self.network = network
        self.subgraphs = subgraphs
        self.subgraph_number = subgraph_number
        self.slots: dict[int, IOutputSlot] = {}
        self.producers: dict[int, OperatorView] = {}
        self._name = ""

    def add_input(self, position: int, tensor: TensorView) -> None:
        slot = self.slots[tensor.number] = self.network.AddInputLayer(position, tensor.value.name).output_slots[0]
        slot.declared = tensor.value.like()

    def add_output(self, position: int, tensor: TensorView) -> None:
        self.slot(tensor).Connect(self.network.AddOutputLayer(position, tensor.value.name).input_slots[0])

    def translate(self, op: OperatorView) -> None:
        self._name = str(op)
        try:
            outputs = self.subgraphs.translations.get(op.code, _stand_in)(self, op)
            for tensor, slot in zip(op.outputs, outputs, strict=True):
                self.slots[tensor.number], self.producers[tensor.number] = slot, op
        except (ParseException, ValueError, TypeError, LookupError, AttributeError) as error:
            raise ParseException(f"operator {op}: {error}") from error

    def add(
        self,
        kind: type[AnyLayer],
        descriptor: Descriptor | LateDescriptor | None,
        inputs: Sequence[Source],
        outputs: Sequence[TensorView | Value],
    ) -> list[IOutputSlot]:
        """Add a layer whose outputs have the types of `outputs`, and connect its inputs."""
        count = len(inputs)
        constants: list[Value] = []
        while count and not self.is_shown and (constant := self.constant(inputs[count - 1])):
            constants.insert(0, constant)
            count -= 1
        sources = [None if source is None else self.slot(source) for source in inputs[:count]]
        layer = self.network.AddLayer(kind, descriptor, self._name, (count, len(outputs)))
        layer.constants, layer.rescales = constants, False
        for source, slot in zip(sources, layer.input_slots, strict=True):
            if source is None:
                slot.optional = True
            else:
                source.Connect(slot)
        for output, output_slot in zip(outputs, layer.output_slots, strict=True):
            output_slot.declared = output.value if isinstance(output, TensorView) else output
        return layer.output_slots

    def constant(self, source: Source) -> Value | None:
        """A constant that no layer has given or replaced."""
        if isinstance(source, TensorView):
            is_constant = source.value.is_constant and not source.is_variable and source.number not in self.slots
            return source.value if is_constant else None
        return source if isinstance(source, Value) else None

    def slot(self, source: TensorView | IOutputSlot | Value) -> IOutputSlot:
        if isinstance(source, IOutputSlot):
            return source
        if isinstance(source, Value):
            (slot,) = self.network.AddLayer(Constant, ConstantDescriptor(source), self._name, (0, 1)).output_slots
            slot.declared = source
            return slot
        if source.number not in self.slots:
            if source.is_variable:
                self.slots[source.number] = self.add(ReadVariable, self._variable(source), [], [source])[0]
            elif source.value.is_constant:
                self.slots[source.number] = self.slot(source.value)
            else:
                raise ParseException(f"tensor {source.number} ({source.value.name!r}) is read before it is written")
        return self.slots[source.number]

    def update(self, variable: TensorView, contents: IOutputSlot) -> None:
        """Write a variable tensor, such as a recurrent operator's state."""
        self.add(AssignVariable, self._variable(variable), [contents], [])
        self.slots[variable.number] = contents

    def _variable(self, tensor: TensorView) -> VariableDescriptor:
        return VariableDescriptor(variable_key(self.subgraph_number, tensor.number), initial_state(tensor.value))


def _stand_in(net: Translator, op: OperatorView) -> list[IOutputSlot]:
    return net.add(StandIn, StandInDescriptor(len(op.inputs), len(op.outputs)), op.inputs, op.outputs)


def variable_key(subgraph_number: int, tensor_number: int) -> tuple[str, int, int]:
    """Where a session's state keeps a variable tensor."""
    return "tensor", subgraph_number, tensor_number


def initial_state(variable: Value) -> Value:
    """What a variable tensor holds until it is written. LiteRT starts only int8 at its zero point."""
    start = variable.zero_point if variable.dtype == np.int8 else b"" if variable.dtype == object else 0
    return variable.like(stored=np.broadcast_to(np.array(start).astype(variable.dtype), variable.shape))


def late_layer(
    net: Translator,
    op: OperatorView,
    kind: type[AnyLayer],
    describe: Callable[..., Descriptor],
    reads: Collection[int] = (),
    any_type: Collection[int] = (),
) -> list[IOutputSlot]:
    """Add one layer for an operator, described by `describe(op, *inputs)` whenever it is planned.

    The inputs at the positions in `reads` hold parameters: they are not inputs of the layer, and arrive as arrays, of
    objects if they hold symbolic sizes. They must be integers, unless they are also in `any_type`. The others arrive as
    concrete values. An absent one is None.
    """
    order = sorted(range(len(op.inputs)), key=reads.__contains__)

    def in_operator_order(values: Sequence[Value]) -> Descriptor:
        arguments: list[Value | Array | None] = [None] * len(order)
        for position, value in zip(order, values, strict=True):
            if value and position in reads:
                _check_parameter(position, value, position in any_type)
                arguments[position] = value.numbers
            elif value:
                arguments[position] = value
        try:
            return describe(op, *arguments)
        except AttributeError:
            require(all(values), "an input that it needs is absent")
            raise

    late = LateDescriptor(in_operator_order, sum(map(reads.__contains__, order)))
    return net.add(kind, late, [op.inputs[position] for position in order], op.outputs)


def _check_parameter(position: int, value: Value, any_type: bool) -> None:
    if value.size > MAX_PARAMETERS:
        raise LayerValidationException(f"input {position} has {value.size} parameters; the limit is {MAX_PARAMETERS}")
    if value.dtype.kind not in "iu" and not any_type:
        raise LayerValidationException(f"input {position} must hold integers, not {value.dtype}")
