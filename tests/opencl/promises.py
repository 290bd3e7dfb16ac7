"""What docs/gpu.md says that GpuAcc takes. No test may pass by leaving such a layer to the next backend."""

import pytest

from armpy.layers.base import Movement
from armpy.layers.elementwise import Comparison, ElementwiseBinary
from armpy.layers.weighted import Weighted

_KINDS = {
    *("Convolution2d", "DepthwiseConvolution2d", "TransposeConvolution2d", "FullyConnected", "BatchMatMul"),
    *("Pooling2d", "Resize", "Softmax", "LogSoftmax", "L2Normalization", "Reduce", "ArgMinMax"),
    *("Activation", "ElementwiseUnary", "ElementwiseBinary", "Comparison", "Select", "Cast", "Quantize", "Dequantize"),
    *("Gather", "GatherNd", "ScatterNd", "Movement", "Attention", "InstanceNormalization"),
}
_TAKE_INT32 = ("Cast", "Gather", "GatherNd", "ScatterNd")


def is_promised(layer):
    values = [value for value in (*layer.inputs, *layer.outputs) if value]
    if _KINDS.isdisjoint(kind.__name__ for kind in type(layer).__mro__) or not all(value.size for value in values):
        return False
    if isinstance(layer, Movement):
        return layer.output.dtype != object and (layer.type != "ReverseV2" or layer.inputs[-1].is_constant)
    if layer.type in _TAKE_INT32:
        return all(value.dtype.name in ("float32", "int8", "uint8", "int32") for value in values)
    if layer.type == "BatchMatMul":
        return layer.is_plain and len({value.dtype for value in values}) == 1 and all(map(_is_real, values))
    if isinstance(layer, Weighted):
        constant = layer.weights.is_constant and layer.bias.is_constant
        narrow = not layer.is_quantized or (layer.weights.dtype.itemsize == 1 and layer.bias.dtype.itemsize == 4)
        return constant and narrow and layer.depth <= 33025 and _is_real(layer.input) and _is_real(layer.output)
    if layer.input.quantization and _is_rounded_or_checked(layer):
        return False
    return all(_is_real(value) or value.dtype == bool for value in layer.inputs) and (
        _is_real(layer.output) or layer.output.dtype == bool or layer.type == "ArgMinMax"
    )


def _is_real(value):
    return value.dtype == "float32" or (
        value.dtype.char in "bB" and value.quantization and value.quantization.per_tensor
    )


def _is_rounded_or_checked(layer):
    if isinstance(layer, Comparison) or (layer.type == "Reduce" and layer.operation.name == "Prod"):
        return layer.descriptor.m_AsLiteRt
    return isinstance(layer, ElementwiseBinary) and layer.can_fail


@pytest.fixture
def promised_placement(monkeypatch):
    """The builder, the parser and the delegate all place layers through this one question."""
    from armpy.backends.opencl.backend import GpuBackend

    ask, broken = GpuBackend.IsLayerSupported, []

    def asking(backend, layer):
        support = ask(backend, layer)
        if not support and is_promised(layer):
            broken.append(f"{layer}: {support.reason}")
        return support

    monkeypatch.setattr(GpuBackend, "IsLayerSupported", asking)
    yield
    assert not broken, "GpuAcc must take these layers"
