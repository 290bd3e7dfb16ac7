"""Convolutions."""

import struct
from typing import Any

from armpy.conformance.builder import ModelBuilder
from armpy.conformance.cases import case
from armpy.conformance.gemm_operands import ACTIVATIONS, operands
from armpy.value import Shape

_PADDINGS = ("SAME", "VALID")
_COMMON = ("float32", "uint8", "int8", "int8_per_channel", "16x8", "dynamic_per_channel")
_MAIN = ("float32", "uint8", "int8_per_channel")


def _options(padding: str, stride: Shape, dilation: Shape = ()) -> dict[str, Any]:
    options: dict[str, Any] = {"padding": padding}
    for name, steps in (("stride_{}", stride), ("dilation_{}_factor", dilation)):
        options.update(zip(map(name.format, "whd"), reversed(steps), strict=False))
    return options


def _random_window(model: ModelBuilder, rank: int, padding: str) -> tuple[Shape, Shape, dict[str, Any]]:
    """An image, a window size that fits in it, and the options."""
    size, stride, dilation = model.shape(rank, 1, 6 - rank), model.shape(rank, 1, 3), model.shape(rank, 1, 2)
    image = tuple((k - 1) * d + spare for k, d, spare in zip(size, dilation, model.shape(rank, 1, 9), strict=True))
    activation = str(model.rng.choice(ACTIVATIONS))
    return image, size, _options(padding, stride, dilation) | {"fused_activation_function": activation}


def _convolve(model: ModelBuilder, code: str, scheme: str, x: Shape, weights: Shape, **options: Any) -> None:
    axis = 0 if code == "CONV_2D" else len(weights) - 1
    given = operands(model, scheme, x, weights, axis, options.pop("constant", True))
    if code == "CONV_2D":
        options |= given.options
    model.op(code, given[:3], given.output, **options)


@case(
    scheme=(*_COMMON, "8x4", "16x4", "16x8_int32_bias", "dynamic", "dynamic_int4"),
    padding=_PADDINGS,
    seeds=3,
    accelerated="CpuAcc",
)
def conv_2d(model: ModelBuilder, scheme: str, padding: str) -> None:
    image, size, options = _random_window(model, 2, padding)
    (batch,), (inputs, outputs) = model.shape(1, 1, 2), model.shape(2, 2, 40)
    _convolve(model, "CONV_2D", scheme, (batch, *image, inputs), (outputs, *size, inputs), **options)


@case(scheme=_MAIN, size=(1, 3), stride=(1, 2), channels=((3, 16), (1, 1), (32, 65), (67, 24)), accelerated=True)
def conv_2d_as_networks_use_it(model: ModelBuilder, scheme: str, size: int, stride: int, channels: Shape) -> None:
    x, weights = (1, *model.shape(2, 7, 20), channels[0]), (channels[1], size, size, channels[0])
    _convolve(model, "CONV_2D", scheme, x, weights, **_options("SAME", (stride, stride)))


@case(scheme=_COMMON, per_group=((1, 1), (1, 3), (4, 2), (9, 17)), accelerated="CpuAcc")
def grouped_conv_2d(model: ModelBuilder, scheme: str, per_group: Shape) -> None:
    image, size, options = _random_window(model, 2, "SAME")
    (groups,), (inputs, outputs) = model.shape(1, 2, 4), per_group
    _convolve(model, "CONV_2D", scheme, (2, *image, groups * inputs), (groups * outputs, *size, inputs), **options)


@case(scheme=(*_COMMON, "8x4"), padding=_PADDINGS, multiplier=(1, 3), seeds=2, accelerated="CpuAcc")
def depthwise_conv_2d(model: ModelBuilder, scheme: str, padding: str, multiplier: int) -> None:
    image, size, options = _random_window(model, 2, padding)
    (batch,), (channels,) = model.shape(1, 1, 2), model.shape(1, 2, 40)
    x, weights = (batch, *image, channels), (1, *size, channels * multiplier)
    _convolve(model, "DEPTHWISE_CONV_2D", scheme, x, weights, depth_multiplier=multiplier, **options)


@case(scheme=_MAIN, size=(3, 5), stride=(1, 2), channels=(1, 24, 67), accelerated=True)
def depthwise_as_networks_use_it(model: ModelBuilder, scheme: str, size: int, stride: int, channels: int) -> None:
    x, weights = (1, *model.shape(2, 5, 20), channels), (1, size, size, channels)
    _convolve(model, "DEPTHWISE_CONV_2D", scheme, x, weights, depth_multiplier=1, **_options("SAME", (stride, stride)))


@case(code=("CONV_2D", "DEPTHWISE_CONV_2D"), scheme=_MAIN, runs=2, accelerated="CpuAcc")
def weights_given_at_run_time(model: ModelBuilder, code: str, scheme: str) -> None:
    weights = (5 if code == "CONV_2D" else 1, 3, 2, 6)
    _convolve(model, code, scheme, (2, 6, 7, 6), weights, constant=False, **_options("SAME", (1, 2)))


@case(code=("CONV_2D", "DEPTHWISE_CONV_2D"), scheme=_MAIN, accelerated=True)
def window_larger_than_the_image(model: ModelBuilder, code: str, scheme: str) -> None:
    weights = (5 if code == "CONV_2D" else 1, 5, 7, 6)
    _convolve(model, code, scheme, (1, 2, 1, 6), weights, **_options("SAME", (1, 1), (3, 1)))


@case(code=("CONV_2D", "DEPTHWISE_CONV_2D"), scheme=_MAIN, accelerated=True)
def same_padding_follows_a_resized_input(model: ModelBuilder, code: str, scheme: str) -> None:
    given = operands(model, scheme, (1, 8, 8, 4), (1, 3, 3, 4), 0 if code == "CONV_2D" else 3)
    given.x.samples = [given.x.like(shape).random() for shape in ((1, 8, 8, 4), (2, 5, 11, 4), (1, 8, 8, 4))]
    model.op(code, given[:3], given.output, **_options("SAME", (2, 2)))


@case(x=((0, 4, 4, 3), (1, 2, 5, 3)), accelerated=True)
def conv_2d_with_an_empty_output(model: ModelBuilder, x: Shape) -> None:
    _convolve(model, "CONV_2D", "float32", x, (4, 3, 3, 3), **_options("VALID", (1, 1)))


@case(accelerated=True)
def conv_2d_ignores_an_activation_that_is_no_clamp(model: ModelBuilder) -> None:
    options = _options("SAME", (1, 1))
    _convolve(model, "CONV_2D", "float32", (1, 4, 4, 3), (4, 3, 3, 3), fused_activation_function="TANH", **options)


@case(code=("CONV_2D", "DEPTHWISE_CONV_2D"), accelerated=True)
def float16_weights(model: ModelBuilder, code: str) -> None:
    weights, bias = (1, 3, 3, 8), (1 if code == "CONV_2D" else 8,)
    widened = [model.op("DEQUANTIZE", [model.constant(shape, "float16")], "float32") for shape in (weights, bias)]
    model.op(code, [model.input((1, 6, 5, 8)), *widened], **_options("SAME", (1, 1)))


@case(padding=_PADDINGS, bias=(False, True), seeds=3, accelerated="CpuAcc")
def conv_3d(model: ModelBuilder, padding: str, bias: bool) -> None:
    image, size, options = _random_window(model, 3, padding)
    inputs, outputs = model.shape(2, 1, 20)
    given = operands(model, "float32", (2, *image, inputs), (*size, inputs, outputs), 4)
    model.op("CONV_3D", given[: 2 + bias], **options)


def _transposed_window(model: ModelBuilder, rank: int, padding: str) -> tuple[Shape, Shape, Shape, dict[str, Any]]:
    """An input image, an output image, a window size and the options. Only three dimensions take a dilation."""
    size, stride = model.shape(rank, 1, 4), model.shape(rank, 1, 3)
    dilation = model.shape(rank, 1, 2) if rank == 3 else (1, 1)
    source, target = model.shape(rank, 1, 12 // rank), []
    for n, k, s, d in zip(source, size, stride, dilation, strict=True):
        target.append((n - 1) * s + 1 + int(model.rng.integers(s)) + (0 if padding == "SAME" else (k - 1) * d))
    options = _options(padding, stride, dilation if rank == 3 else ())
    return source, tuple(target), size, options | {"fused_activation_function": str(model.rng.choice(ACTIVATIONS))}


@case(scheme=(*_COMMON, "16x8_int32_bias"), padding=_PADDINGS, bias=(False, True), seeds=2, accelerated="CpuAcc")
def transpose_conv(model: ModelBuilder, scheme: str, padding: str, bias: bool) -> None:
    source, target, size, options = _transposed_window(model, 2, padding)
    (batch,), (inputs, outputs) = model.shape(1, 1, 2), model.shape(2, 2, 24)
    given = operands(model, scheme, (batch, *source, inputs), (outputs, *size, inputs))
    tensors = [[batch, *target, outputs], given.weights, given.x, given.bias]
    model.op("TRANSPOSE_CONV", tensors[: 3 + bias], given.output, **options, **given.options)


@case(scheme=_MAIN, padding=_PADDINGS, seeds=2, accelerated="CpuAcc")
def transpose_conv_with_weights_given_at_run_time(model: ModelBuilder, scheme: str, padding: str) -> None:
    source, target, size, options = _transposed_window(model, 2, padding)
    inputs, outputs = model.shape(2, 2, 12)
    given = operands(model, scheme, (2, *source, inputs), (outputs, *size, inputs), constant=False)
    tensors = [[2, *target, outputs], given.weights, given.x, given.bias]
    model.op("TRANSPOSE_CONV", tensors, given.output, **options, **given.options)


@case(accelerated="CpuAcc")
def transpose_conv_to_a_shape_given_at_run_time(model: ModelBuilder) -> None:
    given = operands(model, "float32", (1, 3, 4, 5), (2, 3, 3, 5))
    shape = model.input([1, 6, 8, 2], later=[[1, 5, 7, 2]])
    model.op("TRANSPOSE_CONV", [shape, given.weights, given.x], given.output, **_options("SAME", (2, 2)))


@case(padding=_PADDINGS, bias=(False, True), seeds=3, accelerated="CpuAcc")
def conv_3d_transpose(model: ModelBuilder, padding: str, bias: bool) -> None:
    source, target, size, options = _transposed_window(model, 3, padding)
    inputs, outputs = model.shape(2, 1, 9)
    given = operands(model, "float32", (2, *source, inputs), (*size, outputs, inputs), 3)
    tensors = [[2, *target, outputs], given.weights, given.x, given.bias]
    model.op("CONV_3D_TRANSPOSE", tensors[: 3 + bias], given.output, **options)


@case(padding=_PADDINGS, size=(2, 3, 4), kernels="xnnpack", accelerated="CpuAcc")
def mediapipe_deconvolution(model: ModelBuilder, padding: str, size: int) -> None:
    given = operands(model, "float32", (1, 5, 4, 6), (3, size, size, 6))
    target = (10, 4) if padding == "SAME" else (8 + size, 3 + size)
    options = struct.pack("<3i", 1 + _PADDINGS.index(padding), 1, 2)
    model.op("Convolution2DTransposeBias", given[:3], model.tensor("float32", (1, *target, 3)), custom_options=options)
