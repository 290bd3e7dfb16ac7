"""Models that take a new shape on each call, spelled as converters spell them, with random weights."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from armpy.conformance.builder import ModelBuilder
from armpy.conformance.compare import open_in_litert, run
from armpy.conformance.tensors import Tensor
from armpy.value import Shape


def _parameters(model: ModelBuilder, x: Tensor, shape: Shape, depthwise: bool = False) -> list[Tensor]:
    """Weights and a bias that keep results at about the size of the inputs."""
    outputs = shape[-1 if depthwise else 0]
    bound = 1.7 / math.sqrt(math.prod(shape) // outputs)
    weights = model.constant(shape, x.type, low=-bound, high=bound, symmetric=True)
    return [weights, model.bias(x, weights, outputs) if x.quantization else model.constant((outputs,), high=0.1, low=0)]


def _convolve(
    model: ModelBuilder, x: Tensor, shape: Shape, stride: int = 1, activation: str = "NONE", **options: Any
) -> Any:
    """`shape` is that of the weights. One that starts with 1 is depthwise."""
    depthwise = shape[0] == 1 and options.pop("depthwise", True)
    options = {"padding": "SAME", "stride_h": stride, "stride_w": stride, **options}
    inputs = [x, *_parameters(model, x, shape, depthwise)]
    code = "DEPTHWISE_CONV_2D" if depthwise else "CONV_2D"
    if depthwise:
        options["depth_multiplier"] = 1
    return model.op(code, inputs, model.tensor(x.type), fused_activation_function=activation, **options)


def _dense(model: ModelBuilder, x: Tensor, inputs: int, outputs: int) -> Any:
    operands = [x, *_parameters(model, x, (outputs, inputs))]
    return model.op("FULLY_CONNECTED", operands, model.tensor(x.type), keep_num_dims=True)


def _classify(model: ModelBuilder, x: Tensor, channels: int) -> None:
    _dense(model, model.op("MEAN", [x, [1, 2]], model.tensor(x.type)), channels, 100)


def vocoder(model: ModelBuilder, x: Tensor) -> None:
    """As HiFi-GAN: [1, frames, 80] to 64 samples a frame, by transposed and dilated 1-D convolutions."""
    channels = 128
    x = _convolve(model, model.op("EXPAND_DIMS", [x, 1]), (channels, 1, 7, 80))
    for factor in (8, 4, 2):
        weights, bias = _parameters(model, x, (channels // 2, 1, 2 * factor, channels))
        channels //= 2
        sizes = model.op("SHAPE", [x], "int32", out_type="INT32")
        length = model.op("STRIDED_SLICE", [sizes, [2], [3], [1]], shrink_axis_mask=1)
        shape = model.op("PACK", [1, 1, model.op("MUL", [length, factor]), channels], values_count=4)
        inputs = [shape, weights, model.op("LEAKY_RELU", [x], alpha=0.1), bias]
        x = model.op("TRANSPOSE_CONV", inputs, x, padding="SAME", stride_h=1, stride_w=factor, op_version=3)
        for size, dilation in ((3, 1), (7, 3)):
            rectified = model.op("LEAKY_RELU", [x], alpha=0.1)
            branch = _convolve(model, rectified, (channels, 1, size, channels), dilation_w_factor=dilation)
            x = model.op("ADD", [x, branch])
    model.op("RESHAPE", [model.op("TANH", [_convolve(model, x, (1, 1, 7, channels), depthwise=False)]), [1, -1]])


def wake_word(model: ModelBuilder, x: Tensor) -> None:
    """[1, samples] to a log-mel spectrogram, with the transform as a strided convolution, and on to embeddings."""
    x = model.op("RESHAPE", [x, [1, 1, -1, 1]])
    parts = [_convolve(model, x, (129, 1, 256, 1), padding="VALID", stride_w=128) for _ in range(2)]
    power = model.op("ADD", [model.op("SQUARE", [part]) for part in parts])
    mel = model.op("FULLY_CONNECTED", [power, model.constant((32, 129), low=0, high=0.1), None], keep_num_dims=True)
    x = model.op("LOG", [model.op("MAXIMUM", [mel, 1e-10])])
    x = model.op("MAXIMUM", [x, model.op("SUB", [model.op("REDUCE_MAX", [x, [0, 1, 2, 3]]), 8.0])])
    x, channels = model.op("RESHAPE", [x, [1, -1, 32, 1]]), 1
    for wider in (24, 48, 72):
        x = _convolve(model, x, (wider, 1, 3, channels), activation="RELU")
        x = _convolve(model, x, (wider, 3, 1, wider), activation="RELU", padding="VALID")
        x = model.op("MAX_POOL_2D", [x], padding="VALID", stride_h=2, stride_w=2, filter_height=2, filter_width=2)
        channels = wider


def resnet(model: ModelBuilder, x: Tensor) -> None:
    """ResNet-10, at three quarters of its width."""
    channels = 48
    x = _convolve(model, x, (channels, 7, 7, 3), 2, "RELU")
    x = model.op("MAX_POOL_2D", [x], padding="SAME", stride_h=2, stride_w=2, filter_height=3, filter_width=3)
    for stride in (1, 2, 2, 2):
        wider = channels * stride
        branch = _convolve(model, _convolve(model, x, (wider, 3, 3, channels), stride, "RELU"), (wider, 3, 3, wider))
        shortcut = _convolve(model, x, (wider, 1, 1, channels), stride) if stride > 1 else x
        x = model.op("ADD", [shortcut, branch], model.tensor(x.type), fused_activation_function="RELU")
        channels = wider
    _classify(model, x, channels)


def mobilenet(model: ModelBuilder, x: Tensor) -> None:
    """Seven inverted residual blocks."""
    x, channels = _convolve(model, x, (16, 3, 3, 3), 2, "RELU6"), 16
    for outputs, stride in ((24, 2), (24, 1), (32, 2), (32, 1), (64, 2), (64, 1), (96, 1)):
        wide = _convolve(model, x, (6 * channels, 1, 1, channels), 1, "RELU6")
        wide = _convolve(model, wide, (1, 3, 3, 6 * channels), stride, "RELU6")
        narrow = _convolve(model, wide, (outputs, 1, 1, 6 * channels))
        x = model.op("ADD", [x, narrow], model.tensor(x.type)) if outputs == channels else narrow
        channels = outputs
    _classify(model, x, channels)


def transformer(model: ModelBuilder, x: Tensor) -> None:
    """Four encoder layers over [1, tokens, 192], with six heads."""
    width, heads = 192, 6

    def normalized(x: Tensor) -> Any:
        mean = model.op("MEAN", [x, [2]], keep_dims=True)
        variance = model.op("MEAN", [model.op("SQUARED_DIFFERENCE", [x, mean]), [2]], keep_dims=True)
        x = model.op("MUL", [model.op("SUB", [x, mean]), model.op("RSQRT", [model.op("ADD", [variance, 1e-5])])])
        return model.op("ADD", [model.op("MUL", [x, model.constant((width,), low=0.5)]), model.constant((width,))])

    def by_head(x: Tensor) -> Any:
        split = model.op("RESHAPE", [_dense(model, x, width, width), [1, -1, heads, width // heads]])
        return model.op("TRANSPOSE", [split, [0, 2, 1, 3]])

    for _ in range(4):
        scores = model.op("MUL", [model.op("BATCH_MATMUL", [by_head(x), by_head(x)], adj_y=True), 32**-0.5])
        mixed = model.op("BATCH_MATMUL", [model.op("SOFTMAX", [scores], beta=1.0), by_head(x)])
        joined = model.op("RESHAPE", [model.op("TRANSPOSE", [mixed, [0, 2, 1, 3]]), [1, -1, width]])
        x = normalized(model.op("ADD", [x, _dense(model, joined, width, width)]))
        hidden = model.op("GELU", [_dense(model, x, width, 4 * width)])
        x = normalized(model.op("ADD", [x, _dense(model, hidden, 4 * width, width)]))


class Stream(NamedTuple):
    """An axis of `shape` is a size, or the lowest and highest."""

    build: Callable[[ModelBuilder, Tensor], None]
    type: str
    shape: tuple[int | tuple[int, int], ...]

    def shapes(self, rng: np.random.Generator, count: int) -> list[Shape]:
        """Uniform in their logarithms."""
        low, high = np.transpose([np.broadcast_to(axis, 2) for axis in self.shape])
        drawn = np.exp(rng.uniform(np.log(low), np.log(high + 1), (count, len(low)))).astype(int)
        return list(map(tuple, drawn.clip(low, high).tolist()))

    def model(self) -> ModelBuilder:
        """With every tensor's shape recorded, for the lowest sizes. XNNPACK passes over layers that lack theirs."""
        model = ModelBuilder()
        lowest = tuple(axis if isinstance(axis, int) else axis[0] for axis in self.shape)
        signature = [axis if isinstance(axis, int) else -1 for axis in self.shape]
        self.build(model, model.input(lowest, self.type, signature=signature))
        results = [tensor for op in model.operators for tensor in op.outputs]
        for number, tensor in enumerate(results):
            tensor.name = f"result {number}"
        litert = open_in_litert(model.build(), "builtin")
        run(litert, model.feeds()[0])
        shapes = {detail["name"]: tuple(detail["shape"].tolist()) for detail in litert.get_tensor_details()}
        for tensor in results:
            tensor.shape = shapes[tensor.name]
        return model


STREAMS = {
    "vocoder": Stream(vocoder, "float32", (1, (8, 400), 80)),
    "wake_word": Stream(wake_word, "float32", (1, (4000, 48_000))),
    "transformer": Stream(transformer, "float32", (1, (2, 300), 192)),
    "resnet_f32": Stream(resnet, "float32", (1, (48, 512), (48, 512), 3)),
    "resnet_int8": Stream(resnet, "qint8", (1, (48, 512), (48, 512), 3)),
    "batches_f32": Stream(mobilenet, "float32", ((1, 24), 128, 128, 3)),
    "batches_int8": Stream(mobilenet, "qint8", ((1, 24), 128, 128, 3)),
}
