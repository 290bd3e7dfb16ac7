"""Pooling."""

from armpy.errors import ParseException
from armpy.frontend.translation import Translator
from armpy.frontend.view import OperatorView
from armpy.layers.descriptor import DataLayout
from armpy.layers.pooling import (
    POOL_FIELDS,
    Pooling2d,
    Pooling2dDescriptor,
    Pooling3d,
    Pooling3dDescriptor,
    PoolingAlgorithm,
)
from armpy.network.slots import IOutputSlot
from armpy.tflite.activation import activated
from armpy.tflite.registry import translates
from armpy.tflite.spatial import SAME, VALID, layer_on_stored_values, window_fields
from armpy.value import Value

_ALGORITHMS = {
    "MAX_POOL_2D": PoolingAlgorithm.Max,
    "AVERAGE_POOL_2D": PoolingAlgorithm.Average,
    "L2_POOL_2D": PoolingAlgorithm.L2,
    "MaxPool3D": PoolingAlgorithm.Max,
    "AveragePool3D": PoolingAlgorithm.Average,
}


@translates("MAX_POOL_2D", "AVERAGE_POOL_2D", "L2_POOL_2D")
def pool_2d(net: Translator, op: OperatorView) -> list[IOutputSlot]:
    size = op.options["filter_height"], op.options["filter_width"]
    stride = op.options["stride_h"], op.options["stride_w"]

    def describe(op: OperatorView, x: Value) -> Pooling2dDescriptor:
        fields = window_fields(op.options["padding"], x.shape[1:-1], size, stride)
        fields.update(zip(POOL_FIELDS[1:], size, strict=True))
        return Pooling2dDescriptor(_ALGORITHMS[op.code]).replace(m_DataLayout=DataLayout.NHWC, **fields)

    return activated(net, op, layer_on_stored_values(net, op, Pooling2d, describe))


@translates("MaxPool3D", "AveragePool3D")
def pool_3d(net: Translator, op: OperatorView) -> list[IOutputSlot]:
    """The options are TensorFlow's attributes, which list all five axes."""
    size, stride = (tuple(map(int, op.options.get(name, ()))) for name in ("ksize", "strides"))
    if any(len(axes) != 5 or axes[0] != 1 or axes[4] != 1 for axes in (size, stride)):
        raise ParseException("ksize and strides must be [1, depth, height, width, 1]")
    if op.options.get("data_format", "NDHWC") != "NDHWC":
        raise ParseException("data_format must be NDHWC")
    padding = {"SAME": SAME, "VALID": VALID}.get(op.options.get("padding", ""), -1)

    def describe(op: OperatorView, x: Value) -> Pooling3dDescriptor:
        fields = window_fields(padding, x.shape[1:-1], size[1:-1], stride[1:-1])
        fields.update(zip(POOL_FIELDS, size[1:-1], strict=True))
        return Pooling3dDescriptor(_ALGORITHMS[op.code]).replace(m_DataLayout=DataLayout.NDHWC, **fields)

    return layer_on_stored_values(net, op, Pooling3d, describe)
