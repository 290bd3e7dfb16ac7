"""Random sizes, and the operators that several test modules need."""

import math

import numpy as np

from armpy.conformance.gemm_operands import ACTIVATIONS, operands

# One less, the same and one more than the lanes, bytes and panels of 16-, 32- and 64-byte vectors.
_EDGES = sorted({*range(1, 10), *(n + d for n in (12, 16, 24, 32, 48, 64, 96, 128, 192, 256) for d in (-1, 0, 1))})
SPECIAL = np.float32([np.nan, np.inf, -np.inf, 0, -0.0, 3e38, -3e38, 1e-30, -1e-30, 88, -88, 200, -200, 1, -1])


def pick(model, *choices):
    return choices[model.rng.integers(len(choices))]


def edge(model, most=257):
    return pick(model, *[size for size in _EDGES if size <= most])


def edge_shape(model, rank, elements=6000):
    """One or two long axes, anywhere among short ones."""
    shape = list(model.shape(rank, 1, 4))
    for axis in model.rng.permutation(rank)[:2]:
        shape[axis] = 1
        shape[axis] = edge(model, elements // math.prod(shape))
    return tuple(shape)


def any_zero_point(model, type, shape=()):
    """A tensor for about -2 to 2, or for a range that lies to one side of zero."""
    low, high = pick(model, (-2, 2), (0, 4), (-4, 0), (-1, 3))
    return model.tensor(type, shape, low=low, high=high)


def window_options(padding="SAME", stride=(1, 1), dilation=None, activation="NONE"):
    options = {"padding": padding, "stride_h": stride[0], "stride_w": stride[1]}
    if dilation:
        options |= {"dilation_h_factor": dilation[0], "dilation_w_factor": dilation[1]}
    return options | {"fused_activation_function": activation}


def random_window(model, size, stride, dilation, spare=(6, 20)):
    """An image that the window fits or is padded for, and the options."""
    padding = pick(model, "SAME", "VALID")
    least = [(k - 1) * d * (padding == "VALID") for k, d in zip(size, dilation, strict=True)]
    image = [n + model.shape(1, 1, more)[0] for n, more in zip(least, spare, strict=True)]
    return image, window_options(padding, stride, dilation, pick(model, *ACTIVATIONS))


def weighted(model, code, scheme, x_shape, weights_shape, **options):
    """A convolution or a fully connected operator on a new input. Returns its operands, which may still be edited."""
    given = operands(model, scheme, x_shape, weights_shape, 3 if code == "DEPTHWISE_CONV_2D" else 0)
    if given.x.quantization:
        shift_zero_point(model, given.x)
        if scheme == "uint8":
            shift_zero_point(model, given.weights)
    model.op(code, given[:3], given.output, **options)
    return given


def after_relu(model, given):
    product = model.operators.pop()
    product.inputs[0] = model.op("RELU", [given.x])
    model.operators.append(product)


def shift_zero_point(model, tensor):
    """Now and then, move the zero point to an end of the range or anywhere in it."""
    if model.rng.random() < 0.3:
        limits = np.iinfo(tensor.dtype)
        zero_point = pick(model, limits.min, limits.max, int(model.rng.integers(limits.min, limits.max)))
        tensor.quantization = model.tensor(tensor.type, scale=tensor.scale, zero_point=zero_point).quantization


def convolve(model, x, inputs, outputs=None, size=1, reach=2, **options):
    """A convolution of a tensor in use, with results of about the size of its inputs. It is depthwise by default."""
    shape = (outputs, size, size, inputs) if outputs else (1, size, size, inputs)
    bound = 1.5 / math.sqrt(size * size * (inputs if outputs else 1))
    weights = model.constant(shape, x.type, low=-bound, high=bound, symmetric=x.type == "qint8")
    bias, output = model.bias(x, weights, outputs or inputs), model.tensor(x.type, low=-reach, high=reach)
    code = "CONV_2D" if outputs else "DEPTHWISE_CONV_2D"
    return model.op(code, [x, weights, bias], output, **window_options(**options))


def with_special_values(model, shape, values=SPECIAL, share=0.3):
    """A float input with some of these among its elements."""
    return model.input(np.where(model.rng.random(shape) < share, model.rng.choice(values, shape), model.random(shape)))
