"""Operators that change, report or fill a shape."""

from armpy.frontend.translation import Translator
from armpy.frontend.view import OperatorView
from armpy.layers.base import require, wrap_axis
from armpy.layers.descriptor import Descriptor
from armpy.layers.shape import (
    Bitcast,
    BroadcastArgs,
    BroadcastTo,
    BroadcastToDescriptor,
    Rank,
    Reshape,
    ReshapeDescriptor,
    Shape,
    Tile,
    TileDescriptor,
    ZerosLike,
)
from armpy.network.slots import IOutputSlot
from armpy.tflite.registry import describes, translates
from armpy.value import Array, Value


@describes(Reshape, "RESHAPE", reads=[1], any_type=[1])
def reshape(op: OperatorView, x: Value, shape: Array | None = None) -> ReshapeDescriptor:
    if shape is not None and shape.ndim == 1 and op.inputs[1] and op.inputs[1].value.dtype == "int32":
        return ReshapeDescriptor(shape.tolist())
    target = _listed(op, "new_shape")
    return ReshapeDescriptor([] if target == [0] else target)  # Old converters wrote a scalar's shape as [0].


@describes(Reshape, "SQUEEZE")
def squeeze(op: OperatorView, x: Value) -> ReshapeDescriptor:
    listed = {wrap_axis(axis, x.rank) for axis in _listed(op, "squeeze_dims")}
    require(all(x.shape[axis] == 1 for axis in listed), f"axes {sorted(listed)} must have size 1")
    kept = [size for axis, size in enumerate(x.shape) if (axis not in listed if listed else size != 1)]
    return ReshapeDescriptor(kept)


def _listed(op: OperatorView, option: str) -> list[int]:
    values = op.options.get(option)
    return [] if values is None else list(map(int, values))


@describes(Reshape, "EXPAND_DIMS", reads=[1])
def expand_dims(op: OperatorView, x: Value, axis: Array) -> ReshapeDescriptor:
    position = wrap_axis(axis.item(), x.rank + 1)
    return ReshapeDescriptor((*x.shape[:position], 1, *x.shape[position:]))


@describes(BroadcastTo, "BROADCAST_TO", reads=[1])
def broadcast_to(op: OperatorView, x: Value, shape: Array) -> BroadcastToDescriptor:
    return BroadcastToDescriptor(shape.tolist())


@describes(BroadcastTo, "FILL", reads=[0])
def fill(op: OperatorView, shape: Array, value: Value) -> BroadcastToDescriptor:
    require(value.rank == 0, "the value must be a scalar")
    return BroadcastToDescriptor(shape.tolist())


@describes(Tile, "TILE", reads=[1])
def tile(op: OperatorView, x: Value, multiples: Array) -> TileDescriptor:
    return TileDescriptor(multiples.ravel().tolist())


@describes(Shape, "SHAPE")
@describes(Rank, "RANK")
@describes(ZerosLike, "ZEROS_LIKE")
@describes(BroadcastArgs, "BROADCAST_ARGS")
@describes(Bitcast, "BITCAST")
def without_options(op: OperatorView, *inputs: Value) -> Descriptor:
    return Descriptor()


@translates("DENSIFY")
def densify(net: Translator, op: OperatorView) -> list[IOutputSlot]:
    """A sparse constant is dense by the time that it is in a view."""
    (sparse,), (dense,) = op.inputs, op.outputs
    if sparse is None or not sparse.value.is_constant or sparse.value.dtype != dense.value.dtype:
        raise ValueError("the input must be a constant of the output's type")
    return [net.slot(dense.value.like(sparse.value.shape, sparse.value.stored))]
