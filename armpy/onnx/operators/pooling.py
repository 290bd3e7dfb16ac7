"""Pools."""

from armpy.layers.base import require
from armpy.layers.pooling import (
    POOL_FIELDS,
    OutputShapeRounding,
    PaddingMethod,
    Pooling2d,
    Pooling2dDescriptor,
    Pooling3d,
    Pooling3dDescriptor,
    PoolingAlgorithm,
)
from armpy.onnx.node import Node
from armpy.onnx.registry import operator
from armpy.onnx.tensor import Tensor
from armpy.onnx.windows import as_image, from_image, window_fields, window_of


@operator("MaxPool", "AveragePool", gives=(0, int), takes_scales=True)
def pool(node: Node, x: Tensor) -> Tensor:
    window = window_of(node, x.shape[2:], node["kernel_shape"])
    require(max(window.dilation) == 1, "armpy does not dilate pools")
    rank = max(x.rank - 2, 2)
    fields = window_fields(window, dilates=False)
    fields.update(zip(POOL_FIELDS[-rank:], (1, *window.size)[-rank:], strict=True))
    fields["m_PoolType"] = PoolingAlgorithm.Max if node.op.code == "MaxPool" else PoolingAlgorithm.Average
    fields["m_OutputShapeRounding"] = OutputShapeRounding(node.choice("ceil_mode", 0, 1))
    fields["m_PaddingMethod"] = PaddingMethod.IgnoreValue if node.get("count_include_pad") else PaddingMethod.Exclude
    if rank == 3:
        return from_image(as_image(x).through(Pooling3d, Pooling3dDescriptor(**fields)), x.rank)
    return from_image(as_image(x).through(Pooling2d, Pooling2dDescriptor(**fields)), x.rank)


@operator("GlobalAveragePool")
def global_average_pool(node: Node, x: Tensor) -> Tensor:
    return x.mean(range(2, x.rank), keepdims=True)


@operator("GlobalMaxPool")
def global_max_pool(node: Node, x: Tensor) -> Tensor:
    return x.max(range(2, x.rank), keepdims=True)
