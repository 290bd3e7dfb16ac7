"""Operators that write into a tensor at positions which another gives."""

from armpy.frontend.translation import Translator
from armpy.frontend.view import OperatorView
from armpy.layers.descriptor import Descriptor, LateDescriptor
from armpy.layers.scatter import (
    DynamicUpdateSlice,
    ScatterNd,
    ScatterNdDescriptor,
    ScatterNdFunction,
    SparseToDense,
    SparseToDenseDescriptor,
)
from armpy.network.slots import IOutputSlot
from armpy.tflite.registry import describes, translates
from armpy.value import Array, Value


@translates("SCATTER_ND")
def scatter_nd(net: Translator, op: OperatorView) -> list[IOutputSlot]:
    """Updates to one position add up. The shape is a parameter as well as an input, so the layer sees a constant."""
    indices, updates, shape = op.inputs
    is_wide = bool(updates and updates.value.dtype.itemsize > 2)  # a scale on int32 means nothing
    descriptor = ScatterNdDescriptor(ScatterNdFunction.Add, m_InputEnabled=False, m_OnStoredValues=is_wide)
    return net.add(ScatterNd, LateDescriptor(lambda _: descriptor, 1), [shape, indices, updates, shape], op.outputs)


@describes(SparseToDense, "SPARSE_TO_DENSE", reads=[1])
def sparse_to_dense(op: OperatorView, indices: Value, shape: Array, *values: Value) -> SparseToDenseDescriptor:
    return SparseToDenseDescriptor(shape.tolist())


@describes(DynamicUpdateSlice, "DYNAMIC_UPDATE_SLICE")
def dynamic_update_slice(op: OperatorView, x: Value, update: Value, start: Value) -> Descriptor:
    return Descriptor()
