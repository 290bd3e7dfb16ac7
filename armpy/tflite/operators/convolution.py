"""Convolutions."""

import struct
from typing import Any

from armpy.errors import ParseException
from armpy.frontend.translation import Translator, late_layer
from armpy.frontend.view import OperatorView
from armpy.layers.base import require
from armpy.layers.convolution import (
    Convolution,
    Convolution2d,
    Convolution2dDescriptor,
    Convolution3d,
    Convolution3dDescriptor,
    DepthwiseConvolution2d,
    DepthwiseConvolution2dDescriptor,
    TransposeConvolution2d,
    TransposeConvolution2dDescriptor,
    TransposeConvolution3d,
    TransposeConvolution3dDescriptor,
)
from armpy.layers.descriptor import DataLayout, Descriptor
from armpy.layers.window import DILATION_FIELDS, Window, window_span
from armpy.network.slots import IOutputSlot
from armpy.tflite.activation import activated
from armpy.tflite.registry import translates
from armpy.tflite.spatial import window_fields, with_signed_weights
from armpy.value import Array, Shape, Value

_LAYERS: dict[str, tuple[type[Convolution], type[Descriptor]]] = {
    "CONV_2D": (Convolution2d, Convolution2dDescriptor),
    "DEPTHWISE_CONV_2D": (DepthwiseConvolution2d, DepthwiseConvolution2dDescriptor),
    "CONV_3D": (Convolution3d, Convolution3dDescriptor),
    "TRANSPOSE_CONV": (TransposeConvolution2d, TransposeConvolution2dDescriptor),
    "CONV_3D_TRANSPOSE": (TransposeConvolution3d, TransposeConvolution3dDescriptor),
    "Convolution2DTransposeBias": (TransposeConvolution2d, TransposeConvolution2dDescriptor),
}
_STRIDE_OPTIONS = "stride_d", "stride_h", "stride_w"
_DILATION_OPTIONS = "dilation_d_factor", "dilation_h_factor", "dilation_w_factor"
_DECONVOLUTION_OPTIONS = struct.Struct("<3i")


def _describe(op: OperatorView, image: Shape, weights: Value, bias: Value | None, **more: Any) -> Any:
    """The descriptor for a window that slides over `image`."""
    (kind, descriptor), options = _LAYERS[op.code], op.options
    rank = len(kind.weight_axes) - 2
    if weights.rank != rank + 2:
        require(False, f"the weights must have rank {rank + 2}")
    size = tuple(map(weights.shape.__getitem__, kind.weight_axes[1:-1]))
    stride = tuple(map(options.__getitem__, _STRIDE_OPTIONS[-rank:]))
    dilation = tuple(map(options.get, _DILATION_OPTIONS[-rank:], (1, 1, 1)))
    fields: dict[str, Any] = window_fields(options["padding"], image[1:-1], window_span(size, dilation), stride)
    fields.update(zip(DILATION_FIELDS[-rank:], dilation, strict=True), m_BiasEnabled=bias is not None)
    return descriptor(m_DataLayout=DataLayout.NHWC if rank == 2 else DataLayout.NDHWC, **fields, **more)


def _describe_forward(op: OperatorView, x: Value, weights: Value, bias: Value | None = None) -> Descriptor:
    return _describe(op, x.shape, weights, bias)


def _describe_transposed(op: OperatorView, shape: Shape, x: Value, weights: Value, bias: Value | None) -> Descriptor:
    descriptor = _describe(op, shape, weights, bias, m_OutputShapeEnabled=True, m_OutputShape=shape)
    window = Window.described(descriptor, tuple(weights.shape[axis] for axis in _LAYERS[op.code][0].weight_axes[1:-1]))
    source = window.positions(shape[1:-1])
    require(source == x.shape[1:-1], f"an output of {list(shape)} needs an input image of {list(source)}")
    return descriptor


@translates("CONV_2D", "DEPTHWISE_CONV_2D", "CONV_3D")
def convolution(net: Translator, op: OperatorView) -> list[IOutputSlot]:
    return activated(net, op, late_layer(net, with_signed_weights(op), _LAYERS[op.code][0], _describe_forward))


@translates("TRANSPOSE_CONV", "CONV_3D_TRANSPOSE")
def transposed_convolution(net: Translator, op: OperatorView) -> list[IOutputSlot]:
    def describe(op: OperatorView, shape: Array, x: Value, weights: Value, bias: Value | None = None) -> Descriptor:
        return _describe_transposed(op, tuple(shape.ravel().tolist()), x, weights, bias)

    shape, weights, x, *bias = op.inputs
    reordered = op._replace(inputs=[shape, x, weights, *bias])
    return activated(net, op, late_layer(net, reordered, _LAYERS[op.code][0], describe, reads=[0]))


@translates("Convolution2DTransposeBias")
def mediapipe_deconvolution(net: Translator, op: OperatorView) -> list[IOutputSlot]:
    """Its options are a C struct. Only the recorded shapes say by how much its output differs from input x stride."""
    if len(op.custom_options) < _DECONVOLUTION_OPTIONS.size:
        raise ParseException("its options must hold the padding and two strides")
    padding, stride_w, stride_h = _DECONVOLUTION_OPTIONS.unpack_from(op.custom_options)
    (_, in_h, in_w, _), (_, out_h, out_w, _) = (t.value.shape for t in (op.inputs[0], op.outputs[0]) if t)

    def describe(op: OperatorView, x: Value, weights: Value, bias: Value | None = None) -> Descriptor:
        require(x.rank == weights.rank == 4, "the input and the weights must have rank 4")
        batch, height, width, _ = x.shape
        shape = (batch, out_h + (height - in_h) * stride_h, out_w + (width - in_w) * stride_w, weights.shape[0])
        return _describe_transposed(op, shape, x, weights, bias)

    options = {"padding": padding - 1, "stride_w": stride_w, "stride_h": stride_h}  # C's enum starts with "unknown"
    return late_layer(net, op._replace(options=options), TransposeConvolution2d, describe)
