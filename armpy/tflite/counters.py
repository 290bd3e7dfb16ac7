"""How TensorFlow spells `x[i]` and `x[i] = item` in a loop. As slices their shapes would wait for `i` on every turn.

A *counter* is an input of the subgraph that holds one integer. For any other use of an operator, None.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from armpy.frontend.translation import Source, Translator
from armpy.frontend.view import OperatorView, TensorView
from armpy.layers.boundary import Constant
from armpy.layers.descriptor import Descriptor, LateDescriptor
from armpy.layers.elementwise import (
    Addition,
    Comparison,
    ComparisonDescriptor,
    ComparisonOperation,
    ElementwiseBinaryDescriptor,
    Maximum,
    Select,
    SelectDescriptor,
)
from armpy.layers.gather import Gather, GatherDescriptor
from armpy.layers.scatter import ScatterNd, ScatterNdDescriptor
from armpy.layers.shape import Reshape, ReshapeDescriptor
from armpy.layers.shape import Shape as ShapeLayer
from armpy.limits import MAX_RANK
from armpy.network.graph import AnyLayer
from armpy.network.slots import IOutputSlot
from armpy.value import UNKNOWN_SHAPE, Shape, Value

_LONGEST_SPELLING = 4  # operators between a counter and its use


class _Index(NamedTuple):
    """A constant `offset`, plus the counter with this tensor number, if any. `tensor` then holds the sum."""

    offset: int
    counter: int | None = None
    tensor: TensorView | None = None


_ZERO, _TO_THE_END = _Index(0), _Index(-1)


def strided_slice_as_gather(net: Translator, op: OperatorView) -> list[IOutputSlot] | None:
    source, begin, _, strides = (*op.inputs, None, None, None, None)[:4]
    options, starts = op.options, _indices(net, begin)
    axis = _counted_axis(starts)
    if axis is None or not _copies(source, op) or _indices(net, strides) != [_Index(1)] * len(starts):
        return None
    others = [entry for entry in range(len(starts)) if entry != axis]
    if options["shrink_axis_mask"] != 1 << axis or options["begin_mask"] >> axis & 1:
        return None
    if options["ellipsis_mask"] or options["new_axis_mask"] or not all(options["end_mask"] >> at & 1 for at in others):
        return None
    if not all(starts[at] == _ZERO or options["begin_mask"] >> at & 1 for at in others):
        return None
    index = _shaped(net, starts[axis], ())
    dtype = index.declared.dtype

    def add(kind: type[AnyLayer], descriptor: Descriptor, *inputs: Source) -> IOutputSlot:
        return net.add(kind, descriptor, inputs, [Value(UNKNOWN_SHAPE, np.bool_ if kind is Comparison else dtype)])[0]

    zero, plain = Value.constant(np.zeros((), dtype)), ElementwiseBinaryDescriptor()
    length = add(
        Gather, GatherDescriptor(), add(ShapeLayer, Descriptor(), source), Value.constant(np.array(axis, dtype))
    )
    from_end = add(Maximum, plain, add(Addition, plain, index, length), zero)
    is_negative = add(Comparison, ComparisonDescriptor(ComparisonOperation.Less), index, zero)
    return _gather(net, op, axis, add(Select, SelectDescriptor(), is_negative, from_end, index))


def slice_as_gather(net: Translator, op: OperatorView) -> list[IOutputSlot] | None:
    starts, sizes = _bounds(net, op)
    axis = _counted_axis(starts)
    if axis is None or not _copies(op.inputs[0], op):
        return None
    if starts != _at(axis, starts[axis], _ZERO, len(starts)) or sizes != _at(axis, _Index(1), _TO_THE_END, len(starts)):
        return None
    return _gather(net, op, axis, _shaped(net, starts[axis], (1,)))


def concatenation_as_scatter(net: Translator, op: OperatorView) -> list[IOutputSlot] | None:
    """Of x[:i], an item and x[i + 1:]."""
    if len(op.inputs) != 3 or op.options["axis"] or not all(_copies(part, op) for part in op.inputs):
        return None
    before, item, after = (part and net.producers.get(part.number) for part in op.inputs)
    if not (before and item and after and before.code == after.code == "SLICE" and _gives_one_row(net, item)):
        return None
    (starts, sizes), (later_starts, later_sizes), source = _bounds(net, before), _bounds(net, after), before.inputs[0]
    rank = len(starts)
    if _counted_axis(sizes) != 0 or _counted_axis(later_starts) != 0 or _number(source) != _number(after.inputs[0]):
        return None
    index, following = sizes[0], later_starts[0]
    if (following.counter, following.offset) != (index.counter, index.offset + 1) or not _copies(source, op):
        return None
    if starts != [_ZERO] * rank or later_starts[1:] != starts[1:]:
        return None
    if later_sizes != [_TO_THE_END] * rank or sizes[1:] != later_sizes[1:]:
        return None
    late = LateDescriptor(lambda _: ScatterNdDescriptor(m_OnStoredValues=True))
    return net.add(ScatterNd, late, [source, _shaped(net, index, (1, 1)), op.inputs[1]], op.outputs)


def _gather(net: Translator, op: OperatorView, axis: int, index: IOutputSlot) -> list[IOutputSlot]:
    return net.add(Gather, GatherDescriptor(axis), [op.inputs[0], index], op.outputs)


def _shaped(net: Translator, index: _Index, shape: Shape) -> IOutputSlot:
    assert index.tensor
    return net.add(Reshape, ReshapeDescriptor(shape), [index.tensor], [index.tensor.value.like(shape)])[0]


def _copies(source: TensorView | None, op: OperatorView) -> bool:
    """Whether the operator's output has the same type and scale, and holds numbers."""
    target = op.outputs[0].value
    if source is None or target.dtype.hasobject:
        return False
    return (source.value.dtype, source.value.quantization) == (target.dtype, target.quantization)


def _number(tensor: TensorView | None) -> int | None:
    return tensor.number if tensor else None


def _gives_one_row(net: Translator, op: OperatorView) -> bool:
    first = _indices(net, op.inputs[1])[:1] if len(op.inputs) == 2 else []
    return (op.code, first) in (("RESHAPE", [_Index(1)]), ("EXPAND_DIMS", [_ZERO]))


def _at(axis: int, there: _Index, elsewhere: _Index, count: int) -> list[_Index]:
    return [there if entry == axis else elsewhere for entry in range(count)]


def _counted_axis(indices: list[_Index]) -> int | None:
    axes = [axis for axis, index in enumerate(indices) if index.tensor]
    return axes[0] if len(axes) == 1 else None


def _bounds(net: Translator, op: OperatorView) -> tuple[list[_Index], list[_Index]]:
    return (_indices(net, op.inputs[1]), _indices(net, op.inputs[2])) if len(op.inputs) == 3 else ([], [])


def _indices(net: Translator, tensor: TensorView | None, depth: int = 0) -> list[_Index]:
    """The elements of a short vector of integers. It is empty if any is not known."""
    if tensor is None or depth > _LONGEST_SPELLING or tensor.value.dtype not in (np.int32, np.int64):
        return []
    value, op = tensor.value, net.producers.get(tensor.number)
    if value.rank > 1 or value.size > MAX_RANK:
        return []
    if op is None:
        slot = net.slots.get(tensor.number)  # an input's, if the user has changed the constant
        if value.is_constant and (slot is None or slot.owner.kind is Constant):
            return list(map(_Index, value.data.ravel().tolist()))
        return [_Index(0, tensor.number, tensor)] if value.size == 1 else []
    if op.options.get("fused_activation_function") or not 0 < len(op.inputs) <= (2 if depth else MAX_RANK):
        return []
    if op.code in ("RESHAPE", "EXPAND_DIMS"):
        return _indices(net, op.inputs[0], depth + 1)
    if op.code not in ("PACK", "CONCATENATION", "ADD"):
        return []
    parts = [_indices(net, part, depth + 1) for part in op.inputs]
    joined = [index for part in parts for index in part] if all(parts) else []
    if op.code != "ADD":
        return joined
    counters = [index.counter for index in joined if index.tensor]
    return (
        [_Index(joined[0].offset + joined[1].offset, counters[0], tensor)]
        if (len(joined), len(counters)) == (2, 1)
        else []
    )
