"""Sequences and optionals.

PyTorch writes a split or a stack as a sequence that is made and at once taken apart. Such an operator reads the tensors
themselves, and the sequence is pruned.
"""

import numpy as np

from armpy.frontend.translation import Source, Translator
from armpy.frontend.view import OperatorView, TensorView
from armpy.layers.base import require, wrap_axis
from armpy.layers.containers import JoinList, ListDescriptor, ListOfOne, OnlyItem, SplitToList
from armpy.limits import MAX_TENSORS
from armpy.network.slots import IOutputSlot
from armpy.onnx.datatypes import BOOL, INT64, DType, dtype_of, item_type, optional_of, sequence_of
from armpy.onnx.node import Node
from armpy.onnx.operators.movement import from_the_start
from armpy.onnx.registry import declared, input_type, macro, operator, translates
from armpy.onnx.tensor import Tensor, concat, stack
from armpy.value import Array, Value, container_of


def _item_type(op: OperatorView) -> DType:
    return item_type(input_type(op, 0))


def _sequence_type(op: OperatorView) -> DType:
    return sequence_of(input_type(op, 0))


def _listed(node: Node, *items: Tensor) -> Tensor:
    return concat([item.through(ListOfOne, None) for item in items], 0) if items else node.constant([], object)


operator("SequenceConstruct", gives=_sequence_type)(_listed)
operator("SequenceEmpty", gives=lambda op: sequence_of(dtype_of(op.options.get("dtype", 1))))(_listed)
operator("Optional", gives=lambda op: optional_of(input_type(op, 0) if op.inputs else op.options["type"]))(_listed)


def _place(items: Tensor, position: Array, last: int) -> int:
    place: int = position.item()
    require(-items.size <= place <= last, f"position {place} is out of range for {items.size} items")
    return place + items.size if place < 0 else place


@operator("SequenceInsert", reads=[2])
def insert(node: Node, items: Tensor, item: Tensor, position: Array | None = None) -> Tensor:
    require(input_type(node.op, 1) == _item_type(node.op), "the tensor must have the sequence's type")
    place = items.size if position is None else _place(items, position, items.size)
    return concat([items[:place], _listed(node, item), items[place:]], 0)


@operator("SequenceErase", reads=[1])
def erase(node: Node, items: Tensor, position: Array | None = None) -> Tensor:
    place = _place(items, np.array(-1) if position is None else position, items.size - 1)
    return concat([items[:place], items[place + 1 :]], 0)


def _parts(op: OperatorView, x: Tensor, split: Array | None) -> ListDescriptor:
    axis = wrap_axis(op.options.get("axis", 0), x.rank)
    if split is not None and split.ndim:
        return ListDescriptor(axis, False, split.ravel().tolist())
    part = 1 if split is None else split.item()
    require(part > 0, "a part's size must be positive")
    count, rest = divmod(x.shape[axis], part)
    require(count <= MAX_TENSORS, f"it would make over {MAX_TENSORS} parts")
    sizes = [part] * count + ([rest] if rest else [])
    return ListDescriptor(axis, split is None and not op.options.get("keepdims", 1), sizes)


@operator("SplitToSequence", gives=_sequence_type, reads=[1])
def split_to_sequence(node: Node, x: Tensor, split: Array | None = None) -> Tensor:
    return x.through(SplitToList, _parts(node.op, x, split))


def _maker(net: Translator, tensor: TensorView | None) -> OperatorView | None:
    return net.producers.get(tensor.number) if tensor else None


def _known_items(net: Translator, sequence: TensorView | None) -> list[Source] | None:
    """Those of a sequence that this graph has made by appending."""
    appended: list[Source] = []
    while (op := _maker(net, sequence)) and op.code == "SequenceInsert" and len(op.inputs) == 2:
        sequence, item = op.inputs
        appended.append(item)
    return [*op.inputs, *appended[::-1]] if op and op.code in ("SequenceConstruct", "SequenceEmpty") else None


@translates("SequenceLength", gives=INT64)
def length(net: Translator, op: OperatorView) -> list[IOutputSlot]:
    if (items := _known_items(net, op.inputs[0])) is not None:
        return [net.slot(Value.constant(np.array(len(items), INT64)))]
    return macro(net, op, lambda node, items: node.constant(items.size), op.inputs, [INT64])


@translates("SequenceAt", gives=_item_type)
def item_at(net: Translator, op: OperatorView) -> list[IOutputSlot]:
    def part(node: Node, x: Tensor, split: Array | None = None) -> Tensor:
        assert maker
        d = _parts(maker, x, split)
        require(-len(d.m_Sizes) <= place < len(d.m_Sizes), f"position {place} is out of range")
        require(sum(d.m_Sizes) == x.shape[d.m_Axis], "the parts must add up to the axis")
        start = sum(d.m_Sizes[:place])
        taken = x.slice(d.m_Axis, start, start + d.m_Sizes[place])
        return taken.squeeze(d.m_Axis) if d.m_NewAxis else taken

    def picked(node: Node, items: Tensor, position: Tensor) -> Tensor:
        return items.take(from_the_start(position.reshape(1), items.size))

    maker, known, position = _maker(net, op.inputs[0]), _known_items(net, op.inputs[0]), net.constant(op.inputs[1])
    if position:
        place = position.data.item()
        if known and -len(known) <= place < len(known):
            return macro(net, op, lambda node, x: x, [known[place]], [_item_type(op)])
        if maker and maker.code == "SplitToSequence":
            return macro(net, op, part, maker.inputs, [_item_type(op)], reads=[1])
    return net.add(OnlyItem, None, macro(net, op, picked, op.inputs, [object]), declared(_item_type(op)))


@translates("ConcatFromSequence", gives=_item_type)
def concat_from_sequence(net: Translator, op: OperatorView) -> list[IOutputSlot]:
    axis, is_new = op.options["axis"], bool(op.options.get("new_axis"))
    if items := _known_items(net, op.inputs[0]):
        return macro(net, op, lambda node, *parts: (stack if is_new else concat)(parts, axis), items, [_item_type(op)])
    return net.add(JoinList, ListDescriptor(axis, is_new), op.inputs, declared(_item_type(op)))


def _is_optional(op: OperatorView) -> bool:
    """Their operators also take what is no optional, which is then always there."""
    return bool(op.inputs) and container_of(input_type(op, 0)) == "optional"


@operator("OptionalHasElement", gives=BOOL)
def has_element(node: Node, x: Tensor | None = None) -> Tensor:
    return node.constant(x.size) > 0 if x and _is_optional(node.op) else node.constant(x is not None)


@translates("OptionalGetElement", gives=lambda op: _item_type(op) if _is_optional(op) else input_type(op, 0))
def get_element(net: Translator, op: OperatorView) -> list[IOutputSlot]:
    if _is_optional(op):
        return net.add(OnlyItem, None, op.inputs, declared(_item_type(op)))
    return macro(net, op, lambda node, x: x, op.inputs, [input_type(op, 0)])
