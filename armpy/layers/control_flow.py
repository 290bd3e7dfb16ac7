"""Branches and loops. A subgraph is an `INetwork`, whose inputs and outputs count in the order that they were added."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from armpy.errors import InvalidArgumentException
from armpy.layers.base import Host, HostLayer, SubgraphShapes, require
from armpy.layers.descriptor import Descriptor
from armpy.layers.operands import require_same_type
from armpy.value import UNKNOWN_SHAPE, Array, Shape, Value


def _scalar(array: Array, role: str) -> Any:
    if array.size != 1:
        raise InvalidArgumentException(f"the {role} must have one element, not shape {list(array.shape)}")
    return array.item(0)


class CaseDescriptor(Descriptor):
    m_Branches: Sequence[Any] = ()
    m_NumOperands: int = 1
    m_NumOutputs: int = 1


class Case(HostLayer[CaseDescriptor]):
    """Gives the other inputs to the branch that the first one numbers. A number out of range means the last branch."""

    @classmethod
    def slot_counts(cls, descriptor: CaseDescriptor) -> tuple[int, int]:
        return 1 + descriptor.m_NumOperands, descriptor.m_NumOutputs

    def default_output(self, index: int) -> Value:
        return self.inputs[min(1 + index, len(self.inputs) - 1)]

    def forecast(self, subgraph_shapes: SubgraphShapes) -> list[Shape]:
        operands = [value.shape for value in self.inputs[1:]]
        results = [subgraph_shapes(branch, operands) or self.infer() for branch in self.descriptor.m_Branches]
        require(results, "it has no branch")
        require(all(len(shapes) == len(self.outputs) for shapes in results), "a branch has another number of outputs")
        return [shapes[0] if len(set(shapes)) == 1 else UNKNOWN_SHAPE for shapes in zip(*results, strict=True)]

    def choose(self, selector: Array) -> int:
        index = _scalar(selector, "branch number")
        if not isinstance(index, int):
            raise InvalidArgumentException(f"the branch number must be an integer, not {selector.dtype}")
        return index if 0 <= index < len(self.descriptor.m_Branches) else -1

    def run(self, host: Host, selector: Array, *operands: Array) -> Sequence[Array]:
        return host.subgraph(self.descriptor.m_Branches[self.choose(selector)])(operands)


class If(Case):
    """Runs the first branch if the first input is true, and otherwise the second."""

    def choose(self, selector: Array) -> int:
        return 0 if _scalar(selector, "condition") else -1


class WhileDescriptor(Descriptor):
    m_Condition: Any = None
    m_Body: Any = None
    m_NumOperands: int = 1


class While(HostLayer[WhileDescriptor]):
    """Replaces the operands by the body's outputs while the condition holds. Their shapes may change."""

    @classmethod
    def slot_counts(cls, descriptor: WhileDescriptor) -> tuple[int, int]:
        return descriptor.m_NumOperands, descriptor.m_NumOperands

    def default_output(self, index: int) -> Value:
        return self.inputs[index]

    def forecast(self, subgraph_shapes: SubgraphShapes) -> list[Shape]:
        shapes = [value.shape for value in self.inputs]
        subgraph_shapes(self.descriptor.m_Condition, shapes)
        return shapes if subgraph_shapes(self.descriptor.m_Body, shapes) == shapes else self.infer()

    def run(self, host: Host, *arrays: Array) -> Sequence[Array]:
        condition, body = host.subgraph(self.descriptor.m_Condition), host.subgraph(self.descriptor.m_Body)
        operands: Sequence[Array] = arrays
        while True:
            results = condition(operands)
            if len(results) != 1:
                raise InvalidArgumentException(f"the condition must have one output, not {len(results)}")
            if not _scalar(results[0], "condition"):
                return operands
            operands = body(operands)


class CallOnceDescriptor(Descriptor):
    m_Subgraph: Any = None
    m_SubgraphNumber: int | None = None
    """Stands for the subgraph in the state, which can then outlive this network."""


class CallOnce(HostLayer[CallOnceDescriptor]):
    """Runs a subgraph with no inputs on the first call only, to fill variables and tables."""

    required_inputs = 0

    @classmethod
    def slot_counts(cls, descriptor: CallOnceDescriptor) -> tuple[int, int]:
        return 0, 0

    @property
    def key(self) -> Hashable:
        """It is in the state once the subgraph has run."""
        return "called", self.descriptor.m_SubgraphNumber or self.descriptor.m_Subgraph

    def run(self, host: Host) -> Sequence[Array]:
        if self.key not in host.state:
            host.subgraph(self.descriptor.m_Subgraph)(())
            host.state[self.key] = True
        return ()


class Switch(HostLayer[Descriptor]):
    """Sends input 0 to output 1 if input 1 is true, and otherwise to output 0, as TensorFlow's Switch does.

    Layers that depend on the other output are skipped, up to a Merge. An output of the network that is skipped is zero.
    """

    required_inputs = 2

    @classmethod
    def slot_counts(cls, descriptor: Descriptor) -> tuple[int, int]:
        return 2, 2

    def infer(self) -> list[Shape]:
        require(self.inputs[1].size == 1, "the condition must have one element")
        require_same_type(self.input, *self.outputs)
        return [self.input.shape] * 2

    def run(self, host: Host, data: Array, condition: Array) -> Sequence[Array | None]:
        return self._route(data, condition)

    def reference(self, data: Array, condition: Array) -> Sequence[Array]:
        pairs = zip(self._route(data, condition), self.outputs, strict=True)
        return [np.full_like(data, output.zero_point) if array is None else array for array, output in pairs]

    def _route(self, data: Array, condition: Array) -> list[Array | None]:
        taken = bool(_scalar(self.inputs[1].decode(condition), "condition"))
        return [_forwarded(data, self.input, out) if side == taken else None for side, out in enumerate(self.outputs)]


class Merge(HostLayer[Descriptor]):
    """Forwards the first input that a Switch did not skip."""

    required_inputs = 2

    def infer(self) -> list[Shape]:
        first, second = self.inputs
        require(first.shape == second.shape, "the inputs must have the same shape")
        require_same_type(first, second, self.output)
        return [first.shape]

    def run(self, host: Host, first: Array | None, second: Array | None) -> Sequence[Array | None]:
        source, array = (self.inputs[1], second) if first is None else (self.input, first)
        return [None if array is None else _forwarded(array, source, self.output)]

    def reference(self, first: Array, second: Array) -> Array:
        return _forwarded(first, self.input, self.output)


def _forwarded(array: Array, source: Value, output: Value) -> Array:
    return array if source.quantization == output.quantization else output.encode(source.decode(array))
