"""Models of one layer, with seeded random shapes. A family's function adds the layer and describes it."""

import math
import zlib
from collections.abc import Callable
from typing import Any, NamedTuple

from armpy.conformance.builder import ModelBuilder
from armpy.conformance.gemm_operands import operands
from armpy.conformance.operators.activation import unit_output
from armpy.value import Shape

_SCHEMES = {"float32": "float32", "int8": "int8_per_channel", "uint8": "uint8"}
TYPES = tuple(_SCHEMES)
_MOST_ELEMENTS = 4e6
_MOST_PRODUCTS = 5e8


class UnsuitableError(Exception):
    """These sizes would take too long. Draw again."""


class Draw:
    def __init__(self, model: ModelBuilder, type: str) -> None:
        self.model, self.scheme = model, _SCHEMES[type]
        self.type = type if type == "float32" else f"q{type}"

    def pick(self, *choices: Any) -> Any:
        return choices[self.model.rng.integers(len(choices))]

    def size(self, low: int, high: int) -> int:
        """Each order of magnitude is as likely as the next."""
        return int(math.exp(self.model.rng.uniform(math.log(low), math.log(high + 1))))

    def batch(self) -> int:
        return self.pick(1, 1, self.size(2, 32))

    def channels(self, most: int = 1024) -> int:
        return self.pick(self.size(1, most), 8 * self.size(1, most // 8))

    def image(self) -> Shape:
        """One in five is a 1-D signal, along either axis."""
        side, length = self.size(2, 256), self.size(8, 16000)
        area = (side, self.pick(side, self.size(2, 256)))
        return self.batch(), *self.pick(*[area] * 8, (1, length), (length, 1)), self.channels()

    def shape(self) -> Shape:
        """Of rank 2 to 4."""
        rows = (self.size(1, 512), self.channels(4096))
        return self.pick(rows, (self.batch(), *rows), self.image(), self.image())

    def window(self, x: Shape) -> tuple[Shape, Shape]:
        """A size and a stride."""
        signal = 1 in x[1:3]
        size = self.size(2, 64) if signal else self.pick(1, 2, 3, 3, 3, 5, 7, self.size(4, 15))
        stride = min(size, self.pick(1, 1, 1, 2, 2, self.size(3, 4)))
        return (min(size, x[1]), min(size, x[2])), (min(stride, x[1]), min(stride, x[2]))

    def input(self, shape: Shape) -> Any:
        _require_modest(shape)
        return self.model.input(shape, self.type)

    def weighted(self, x: Shape, weights: Shape, y: Shape, axis: int = 0, products: float = 0) -> Any:
        _require_modest(x, weights, y, products=products or math.prod(y) * math.prod(weights) / weights[axis])
        return operands(self.model, self.scheme, x, weights, axis)


def _require_modest(*shapes: Shape, products: float = 0) -> None:
    if max(map(math.prod, shapes)) > _MOST_ELEMENTS or products > _MOST_PRODUCTS:
        raise UnsuitableError


def _text(*shapes: Shape) -> str:
    return " by ".join("x".join(map(str, shape)) or "scalar" for shape in shapes)


def _sliding(stride: Shape) -> dict[str, Any]:
    return {"padding": "SAME", "stride_h": stride[0], "stride_w": stride[1]}


def _convolve(draw: Draw, code: str, x: Shape, outputs: int, depth: int, **options: Any) -> str:
    """`depth` is the number of input channels that each output reads."""
    size, stride = draw.window(x)
    dilation = draw.pick(1, 1, 1, draw.size(2, 8)) if stride == (1, 1) != size else 1
    weights, axis = ((outputs, *size, depth), 0) if code == "CONV_2D" else ((1, *size, outputs), 3)
    given = draw.weighted(x, weights, (x[0], -(-x[1] // stride[0]), -(-x[2] // stride[1]), outputs), axis)
    options |= {"dilation_h_factor": dilation, "dilation_w_factor": dilation, **_sliding(stride)}
    draw.model.op(code, given[:3], given.output, fused_activation_function=draw.pick("NONE", "RELU"), **options)
    return f"{_text(x, weights)}, stride {max(stride)}, dilation {dilation}"


def convolution(draw: Draw) -> str:
    x = draw.image()
    return _convolve(draw, "CONV_2D", x, draw.channels(), x[3])


def grouped(draw: Draw) -> str:
    groups, depth = draw.size(2, 32), draw.channels(64)
    return _convolve(draw, "CONV_2D", (*draw.image()[:3], groups * depth), groups * draw.channels(64), depth)


def depthwise(draw: Draw) -> str:
    x, multiplier = draw.image(), draw.pick(1, 1, 1, draw.size(2, 8))
    return _convolve(draw, "DEPTHWISE_CONV_2D", x, x[3] * multiplier, 1, depth_multiplier=multiplier)


def transposed(draw: Draw) -> str:
    x, outputs = draw.image(), draw.channels(256)
    size, stride = draw.window(x)
    weights, y = (outputs, *size, x[3]), (x[0], x[1] * stride[0], x[2] * stride[1], outputs)
    given = draw.weighted(x, weights, y, products=math.prod(x[:3]) * math.prod(weights))
    given.output.shape = y
    draw.model.op("TRANSPOSE_CONV", [y, given.weights, given.x, given.bias], given.output, **_sliding(stride))
    return f"{_text(x, weights)}, stride {max(stride)}"


def dense(draw: Draw) -> str:
    rows, depth, outputs = draw.pick(1, draw.size(2, 32), draw.size(32, 2048)), draw.channels(4096), draw.channels(4096)
    given = draw.weighted((rows, depth), (outputs, depth), (rows, outputs))
    draw.model.op("FULLY_CONNECTED", given[:3], given.output)
    return _text((rows, depth), (outputs, depth))


def product(draw: Draw) -> str:
    batch, rows, depth, columns = draw.size(1, 32), draw.size(1, 512), draw.channels(), draw.channels(512)
    _require_modest((batch, rows, columns), products=batch * rows * depth * columns)
    adjoint, reach = draw.pick(False, True), 4 * math.sqrt(depth)
    a, b = (batch, rows, depth), (batch, columns, depth) if adjoint else (batch, depth, columns)
    output = draw.model.tensor(draw.type, low=-reach, high=reach)
    draw.model.op("BATCH_MATMUL", [draw.input(a), draw.input(b)], output, adj_y=adjoint)
    return _text(a, b) + ", transposed" * adjoint


def pooling(draw: Draw) -> str:
    x, code = draw.image(), draw.pick("MAX_POOL_2D", "AVERAGE_POOL_2D")
    size, stride = draw.pick(draw.window(x), draw.window(x), (x[1:3], x[1:3]))
    _require_modest(x, products=10 * math.prod(x) * math.prod(size) / math.prod(stride))
    draw.model.op(code, [draw.input(x)], filter_height=size[0], filter_width=size[1], **_sliding(stride))
    return f"{code} {_text(x, size)}, stride {max(stride)}"


def resize(draw: Draw) -> str:
    x, code = draw.image(), draw.pick("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR")
    factor = draw.pick(2, 2, 4, 0.5, draw.model.rng.uniform(0.3, 8))
    size = tuple(math.ceil(side * factor) if side > 1 else 1 for side in x[1:3])
    _require_modest((x[0], *size, x[3]))
    draw.model.op(code, [draw.input(x), size], half_pixel_centers=draw.pick(False, True))
    return f"{code} {_text(x)} to {_text(size)}"


def softmax(draw: Draw) -> str:
    x = draw.shape()
    draw.model.op("SOFTMAX", [draw.input(x)], unit_output(draw.model, draw.type), beta=1.0)
    return _text(x)


def reduction(draw: Draw) -> str:
    x, code = draw.shape(), draw.pick("MEAN", "MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN")
    axes = sorted(draw.model.rng.choice(len(x), draw.size(1, len(x)), replace=False).tolist())
    draw.model.op(code, [draw.input(x), axes], keep_dims=draw.pick(False, True))
    return f"{code} {_text(x)} over {axes}"


def binary(draw: Draw) -> str:
    x, code = draw.shape(), draw.pick("ADD", "ADD", "MUL", "MUL", "SUB", "MAXIMUM", "MINIMUM")
    other = draw.pick(x, x[-1:], (), (*x[:-1], 1), tuple(draw.pick(1, size) for size in x))
    first = draw.input(x)
    draw.model.op(code, [first, draw.model.input(other, first)])
    return f"{code} {_text(x, other)}"


def unary(draw: Draw) -> str:
    x, code = draw.shape(), draw.pick("RELU6", "LOGISTIC", "HARD_SWISH", "GELU")
    draw.model.op(code, [draw.input(x)], unit_output(draw.model, draw.type) if code == "LOGISTIC" else None)
    return f"{code} {_text(x)}"


def transpose(draw: Draw) -> str:
    x = draw.shape()
    order = draw.model.rng.permutation(len(x)).tolist()
    order = order[::-1] if order == sorted(order) else order
    draw.model.op("TRANSPOSE", [draw.input(x), order])
    return f"{_text(x)} to {order}"


def pad(draw: Draw) -> str:
    x = draw.shape()
    amounts = [[0, 0], *([draw.pick(0, 1, 3), draw.pick(0, 1, 2)] for _ in x[1:])]
    _require_modest(tuple(size + sum(both) for size, both in zip(x, amounts, strict=True)))
    draw.model.op("PAD", [draw.input(x), amounts])
    return f"{_text(x)} with {amounts}"


def concat(draw: Draw) -> str:
    x = draw.shape()
    axis, first = draw.pick(len(x) - 1, *range(len(x))), draw.input(x)
    sizes = [draw.pick(x[axis], draw.size(1, x[axis])) for _ in range(draw.size(1, 4))]
    rest = [draw.model.input((*x[:axis], size, *x[axis + 1 :]), first) for size in sizes]
    draw.model.op("CONCATENATION", [first, *rest], axis=axis)
    return f"{_text(x)} and {sizes} along {axis}"


_PRODUCTS = (convolution, grouped, depthwise, transposed, dense, product)
_OTHERS = (pooling, resize, softmax, reduction, binary, unary, transpose, pad, concat)
FAMILIES: dict[str, Callable[[Draw], str]] = {family.__name__: family for family in _PRODUCTS + _OTHERS}


class RandomLayer(NamedTuple):
    model: ModelBuilder
    description: str


def random_layer(family: str, type: str, seed: int) -> RandomLayer:
    """The same for the same arguments, whatever else is drawn in the run."""
    attempt = 0
    while True:
        model = ModelBuilder([zlib.crc32(f"{family} {type}".encode()), seed, attempt])
        try:
            return RandomLayer(model, FAMILIES[family](Draw(model, type)))
        except UnsuitableError:
            attempt += 1
