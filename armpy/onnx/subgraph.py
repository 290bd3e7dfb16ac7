"""One graph of an ONNX model, with its tensors by number."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from armpy.frontend.view import OperatorView, TensorView
from armpy.onnx.datatypes import DType
from armpy.value import UNKNOWN_SHAPE, Array, Shape, Value

_FEW_ELEMENTS = 16
_INDEX_TYPES = "ilq?"


class Subgraph:
    """Tensors have the model's types. Only the main graph's inputs and the constants have shapes.

    The body of a branch or a loop takes the outer tensors that it uses as its last inputs, and so does its operator.
    """

    def __init__(self, number: int, name: str) -> None:
        self.number, self.name = number, name
        self.tensors: list[TensorView] = []
        self.inputs: list[int] = []
        self.outputs: list[int] = []
        self.output_shapes: list[Shape] = []
        """As a body declares them."""
        self.operators: list[OperatorView] = []
        self.captured: dict[int, TensorView] = {}
        """What stands here for each outer tensor, by its number there."""
        self.follows_shapes: set[int] = set()
        """The tensors that depend on no input's contents."""
        self._known: dict[Hashable, list[TensorView]] = {}

    def shape_signature(self, tensor_number: int) -> Shape:
        shape = self.tensors[tensor_number].value.shape
        return () if shape == UNKNOWN_SHAPE else shape

    def add_tensor(self, value: Value) -> TensorView:
        self.tensors.append(TensorView(len(self.tensors), value))
        if value.stored is not None:
            self.follows_shapes.add(self.tensors[-1].number)
        return self.tensors[-1]

    def add_constant(self, array: Array, name: str) -> TensorView:
        """Exporters write the same few integers hundreds of times. Each becomes one tensor."""
        if array.size > _FEW_ELEMENTS or array.dtype.char not in _INDEX_TYPES:
            return self.add_tensor(Value.constant(array, name=name))
        if (key := (array.dtype.char, array.shape, array.tobytes())) not in self._known:
            self._known[key] = [self.add_tensor(Value.constant(array, name=name))]
        return self._known[key][0]

    def add_operator(self, op: OperatorView, names: Sequence[str], types: Sequence[DType]) -> list[TensorView]:
        """Returns the outputs. Work on shapes, indices and masks that has been done already is not added again."""
        is_plain = op.code != "Multinomial" and all(dtype.char in _INDEX_TYPES for dtype in types)
        if not is_plain or not set(map(type, op.options.values())) <= {int, list}:
            return self._added(op, names, types)
        key = op.code, repr(op.options), len(types), *[each and each.number for each in op.inputs]
        if key not in self._known:
            self._known[key] = self._added(op, names, types)
        return self._known[key]

    def _added(self, op: OperatorView, names: Sequence[str], types: Sequence[DType]) -> list[TensorView]:
        outputs = [self.add_tensor(Value(UNKNOWN_SHAPE, t, name=name)) for name, t in zip(names, types, strict=True)]
        self.operators.append(OperatorView(op.number, op.code, op.options, op.inputs, outputs))
        if op.code in ("Shape", "Size") or self.follows_shapes.issuperset(each.number for each in op.inputs if each):
            self.follows_shapes.update(output.number for output in outputs)
        return outputs

    def capture(self, tensor: TensorView, outer: Subgraph) -> TensorView:
        if tensor.value.is_constant:
            return self.add_tensor(tensor.value)
        if tensor.number not in self.captured:
            self.captured[tensor.number] = own = self.add_tensor(tensor.value.like(UNKNOWN_SHAPE))
            if tensor.number in outer.follows_shapes:
                self.follows_shapes.add(own.number)
        return self.captured[tensor.number]
