"""What every layer is made of."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, ClassVar, Generic, Protocol, Self, TypeAlias, TypeVar

import numpy as np

from armpy.errors import LayerValidationException
from armpy.layers.descriptor import Descriptor
from armpy.value import ABSENT, UNKNOWN_SHAPE, UNKNOWN_TYPE, Array, Shape, Value, ValueAt

D = TypeVar("D", bound=Descriptor)
SubgraphShapes: TypeAlias = Callable[[Any, Sequence[Shape]], Sequence[Shape] | None]
"""Plans a subgraph for these input shapes. Gives its output shapes, or None if it cannot be planned yet."""


class Layer(Generic[D]):
    """A node of the graph. A subclass defines one kind of layer, and its name is the layer's type."""

    required_inputs: ClassVar[int] = 1
    optional_inputs: ClassVar[int] = 0
    converts: ClassVar[bool] = False
    """Whether an output may be declared with another type than `default_output` gives."""
    dynamic: ClassVar[bool] = False
    """Whether output shapes depend on the input data. `infer` then gives UNKNOWN_SHAPE or -1 for them."""
    reads_data: ClassVar[bool] = True
    """False where only the inputs' shapes matter, so that the result is known when planning."""
    layout_inputs: ClassVar[tuple[int, ...]] = ()
    """The inputs whose axes follow `m_DataLayout`, as the outputs do. The layer sees them channels-last."""
    layout_rank: ClassVar[int] = 0
    """The rank that `m_DataLayout` describes, where an input of a lower rank counts as having leading axes of 1."""
    layout_fields: ClassVar[tuple[str, ...]] = ()
    """The descriptor fields that list something for each of those axes. They are reordered too."""
    adapt: Callable[[Layer[Any]], None] | None = None
    """On a generic layer: edits the concrete one's inputs, where their meaning depends on the shapes."""
    rescales = True
    """On a generic layer that copies: whether it keeps real values between scales, as in Arm NN, or stored ones."""

    def __init__(self, descriptor: D, inputs: Sequence[Value], outputs: Sequence[Value], name: str = "") -> None:
        self.descriptor = descriptor
        self.inputs = list(inputs)
        self.outputs = list(outputs)
        self.name = name
        self.backend_hint: str | None = None
        self.backend_promise: str | None = None
        self.guid = 0

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__.update(self.__dict__)
        return twin

    @classmethod
    def slot_counts(cls, descriptor: D) -> tuple[int, int]:
        """How many input and output slots the layer has."""
        return cls.required_inputs + cls.optional_inputs, 1

    def default_output(self, index: int) -> Value:
        """A value with the type that an output has when none is declared. Its shape is ignored."""
        scaling = self.inputs[0].quantization
        if scaling and not scaling.per_tensor and self.outputs[index].dtype == UNKNOWN_TYPE:
            raise LayerValidationException(f"the input has {scaling}, so output {index} must declare its own")
        return self.inputs[0]

    def infer(self) -> list[Shape]:
        """Check the descriptor, shapes and types, and return the output shapes. Output types are already set."""
        raise NotImplementedError

    def reference(self, *arrays: Any) -> Array | Sequence[Array]:
        """Compute the outputs. It gets one array for each input, None for an absent one, and changes none."""
        raise NotImplementedError

    @np.errstate(all="ignore")
    def compute(self, arrays: Sequence[Array]) -> list[Array]:
        """Run the reference on one array for each input."""
        results = self.reference(*[a if value else None for a, value in zip(arrays, self.inputs, strict=True)])
        listed = results if isinstance(results, (list, tuple)) else [results]
        return [np.asarray(result, output.dtype) for result, output in zip(listed, self.outputs, strict=True)]

    @property
    def type(self) -> str:
        return type(self).__name__

    @property
    def has_reference(self) -> bool:
        return type(self).reference is not Layer.reference

    input = ValueAt("inputs", 0)
    output = ValueAt("outputs", 0)

    def optional_input(self, index: int) -> Value:
        return self.inputs[index] if index < len(self.inputs) else ABSENT

    def __repr__(self) -> str:
        return f"{self.type} layer {self.name!r} with inputs {', '.join(map(repr, self.inputs)) or 'none'}"


class Movement(Layer[D]):
    """A layer that only copies stored values. Every backend derives its strided copies from `moves`."""

    def moves(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> Iterable[tuple[Array, Array]]:
        """Yield (destination, source) pairs to assign in order.

        A destination is a view of an output. A source broadcasts to it, and is a view of an input, a view of an
        output that an earlier pair wrote, or a 0-d array to fill with. All arrays arrive C-contiguous. Backends
        pass arrays with no contents, so take only views: never index with an array, or reshape so that it copies.
        It raises UnimplementedException where the copies depend on an input that is not constant.
        """
        raise NotImplementedError

    def reference(self, *arrays: Any) -> list[Array]:
        outputs = [np.empty(output.shape, output.dtype) for output in self.outputs]
        for destination, source in self.moves([np.asarray(array, order="C") for array in arrays], outputs):
            destination[...] = source
        return outputs


class Host(Protocol):
    """What the runtime hands to a host layer."""

    state: dict[Hashable, Any]
    """Variables, tables and counters. They last from call to call, and a network shares them with its subgraphs."""

    def subgraph(self, network: Any) -> Callable[[Sequence[Array]], list[Array]]:
        """A callable for a network that a descriptor holds."""


class HostLayer(Layer[D]):
    """Control flow or state. The runtime runs it itself, in program order, between the backends' work.

    Its inputs and outputs are only declarations: shapes may be unknown and may change from call to call.
    """

    dynamic = True
    is_pure: ClassVar[bool] = False
    """Whether its outputs follow from its inputs alone."""

    def infer(self) -> list[Shape]:
        return [UNKNOWN_SHAPE] * len(self.outputs)

    def expanded(self) -> Sequence[Layer[Any]]:
        """The generic layers that take this one's place in the graph."""
        return (self,)

    def forecast(self, subgraph_shapes: SubgraphShapes) -> list[Shape]:
        """The output shapes to plan for before the first call. Other shapes are planned when they appear."""
        return self.infer()

    def run(self, host: Host, *arrays: Any) -> Sequence[Array | None]:
        """Return the outputs, C-contiguous, with None for one on a branch that is not taken.

        The arrays may be reused after the call, so copy one to keep it.
        """
        raise NotImplementedError

    def settle_types(self) -> None:
        """Give a type to each output that was declared without one. The inputs must have theirs."""
        for index, output in enumerate(self.outputs):
            if output.dtype == UNKNOWN_TYPE:
                default = self.default_output(index)
                output.dtype, output.quantization = default.dtype, default.quantization


def require(condition: object, problem: str) -> None:
    """Refuse a layer. The caller adds its name, shapes and types to the message."""
    if not condition:
        raise LayerValidationException(problem)


def wrap_axis(axis: int, rank: int) -> int:
    """Count a negative axis from the end."""
    if not -rank <= axis < rank:
        raise LayerValidationException(f"axis {axis} is out of range; rank {rank} allows {-rank} to {rank - 1}")
    return int(axis) % rank
