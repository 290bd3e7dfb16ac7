"""Transposes cancel across the layers that do not care about layout, and integer layers replace float ones."""

from unittest import mock

import numpy as np
import pytest

import armpy as ann
from armpy.rewrites.fusion import fuse
from armpy.tflite import Interpreter

from .harness import Loaded, check
from .models import convolve, pick, window_options

pytestmark = pytest.mark.kernels


def transposed(model, x, order):
    return model.op("TRANSPOSE", [x, np.int32(order)])


def grow(model, tensors):
    """Add a random operator. Each tensor comes with its float64 contents."""
    (x, a), rng = pick(model, *tensors[-3:]), model.rng
    axis, order = int(rng.integers(a.ndim)), rng.permutation(a.ndim)
    kind = pick(model, *["transpose"] * 4, "reshape", "function", "constant", "pair", "join", "cut", "pad", "reduce")
    if kind == "transpose":
        return transposed(model, x, order), a.transpose(order)
    if kind == "reshape":
        sizes = list(pick(model, a.shape, a.shape[::-1]))
        sizes[axis : axis + 2] = pick(model, [-1], [1, -1], [2, -1] if sizes[axis] % 2 == 0 else [-1])
        result = a.reshape(sizes if len(sizes) < 6 else [-1])
        return model.op("RESHAPE", [x, np.int32(result.shape)]), result
    if kind == "function":
        if rng.random() < 0.3:
            return model.op("SOFTMAX", [x], beta=1.0), np.exp(a) / np.exp(a).sum(-1, keepdims=True)
        return model.op("TANH", [x]), np.tanh(a)
    if kind == "constant":
        constant = model.random(tuple(pick(model, 1, size) for size in a.shape[axis:]))
        return model.op("SUB", [constant, x], x), constant - a
    if kind == "pair":
        fitting = [(y, b) for y, b in tensors if all(m in (1, n) for m, n in zip(b.shape[::-1], a.shape[::-1]))]  # noqa: B905
        y, b = pick(model, *fitting)
        return model.op("MAXIMUM", [x, y]), np.maximum(a, b)
    if kind == "join":
        y, b = pick(model, *[(y, b) for y, b in tensors if b.shape == a.shape])
        return model.op("CONCATENATION", [x, y], axis=axis), np.concatenate([a, b], axis)
    if kind == "cut":
        if a.shape[axis] % 2 == 0:
            return model.op("SPLIT", [np.int32(axis), x], [x, x], num_splits=2)[1], np.split(a, 2, axis)[1]
        begin = rng.integers(a.shape)
        return model.op("SLICE", [x, np.int32(begin), np.int32([-1] * a.ndim)]), a[tuple(slice(n, None) for n in begin)]
    if kind == "pad":
        margins = rng.integers(2, size=(a.ndim, 2))
        return model.op("PAD", [x, np.int32(margins)]), np.pad(a, margins)
    keeps, (code, function) = a.ndim < 3 or rng.random() < 0.5, pick(model, ("MEAN", np.mean), ("REDUCE_MAX", np.max))
    axes = tuple(order[: pick(model, 1, 2)].tolist())
    return model.op(code, [x, np.int32(axes)], keep_dims=keeps), function(a, axes, keepdims=keeps)


@pytest.mark.parametrize("draw", range(25))
def test_a_random_graph_with_transposes_keeps_its_results(drawn, draw):
    data = drawn.random(tuple(pick(drawn, 1, 2, 3, 4, 4, 6) for _ in range(pick(drawn, 3, 4))))
    tensors = [(drawn.input(data), data.astype(np.float64))]
    for _ in range(14):
        tensors.append(grow(drawn, tensors))
    wanted = [each for each in tensors[1:-1] if drawn.rng.random() < 0.15] + tensors[-1:]
    drawn.output(*[tensor for tensor, _ in wanted])
    results = Loaded(drawn.build()).run([data])
    for result, (_, expected) in zip(results, wanted, strict=True):
        np.testing.assert_allclose(result, expected.astype(np.float32), atol=1e-5, strict=True)


def residual_network(layout, data, weights):
    """Eight convolutions with ReLU, every second with a skip connection. Returns its result and its steps."""
    network, runtime = ann.INetwork(), ann.IRuntime()
    info = ann.TensorInfo(data.shape, ann.DataType.Float32)

    def add(layer, *sources, info=info):
        for index, source in enumerate(sources):
            source.Connect(layer.GetInputSlot(index))
        layer.GetOutputSlot(0).SetTensorInfo(info)
        return layer.GetOutputSlot(0)

    margins = dict.fromkeys(("m_PadLeft", "m_PadRight", "m_PadTop", "m_PadBottom", "m_StrideX", "m_StrideY"), 1)
    x = skip = add(network.AddInputLayer(0))
    for index, filters in enumerate(weights):
        constant = ann.TensorInfo(filters.shape, ann.DataType.Float32, 0, 0, True)
        filters = add(network.AddConstantLayer(ann.ConstTensor(constant, filters)), info=constant)
        x = add(network.AddConvolution2dLayer(ann.Convolution2dDescriptor(**margins, m_DataLayout=layout)), x, filters)
        if index % 2:
            x = add(network.AddAdditionLayer(), x, skip)
        x = add(network.AddActivationLayer(ann.ActivationDescriptor(ann.ActivationFunction.ReLu)), x)
        skip = x if index % 2 else skip
    x.Connect(network.AddOutputLayer(0).GetInputSlot(0))
    identifier, _ = runtime.LoadNetwork(ann.Optimize(network, ["CpuAcc"], runtime.GetDeviceSpec())[0])
    runtime.GetProfiler(identifier).EnableProfiling(True)
    output = ann.Tensor(info)
    runtime.EnqueueWorkload(identifier, [(0, data)], [(0, output)])
    return output.array, [step.events[0].kernel.split()[0] for step in runtime.GetProfiler(identifier).steps()]


def test_a_channels_first_network_has_one_transpose_at_each_end(model):
    data, weights = model.random((1, 6, 7, 8)), model.random((8, 8, 3, 3, 8)) / 8
    expected, steps = residual_network(ann.DataLayout.NHWC, data, weights)
    first = data.transpose(0, 3, 1, 2).copy(), weights.transpose(0, 1, 4, 2, 3).copy()
    result, with_transposes = residual_network(ann.DataLayout.NCHW, *first)
    np.testing.assert_array_equal(result.transpose(0, 2, 3, 1), expected)
    assert with_transposes == ["copy", *steps, "copy"]


@pytest.mark.parametrize("type", ["float32", "qint8"])
def test_a_channel_shuffle_is_one_copy(model, type):
    shuffled(model, model.input((1, 5, 6, 48), type), (1, 5, 6, 48), 2)
    assert len(check(model)) == 1


def shuffled(model, x, shape, groups):
    """As PyTorch exports it."""
    images, height, width, channels = shape
    x = model.op("RESHAPE", [transposed(model, x, [0, 3, 1, 2]), [images, groups, -1, height, width]])
    x = model.op("RESHAPE", [transposed(model, x, [0, 2, 1, 3, 4]), [images, channels, height, width]])
    return transposed(model, x, [0, 2, 3, 1])


@pytest.mark.parametrize("type", ["float32", "qint8"])
@pytest.mark.parametrize("end", ["convolution", "depthwise", "output"])
def test_shuffles_fold_into_the_convolutions_that_read_them(drawn, type, end):
    half, groups = pick(drawn, 6, 12, 18), pick(drawn, 2, 3)
    shape = (*drawn.shape(3, 2, 4), 2 * half)
    x = source = drawn.input(shape, type)
    for _ in range(3):
        kept, x = drawn.op("SPLIT", [np.int32(3), x], [x, x], num_splits=2)
        x = convolve(drawn, x, half, half)
        x.quantization = source.quantization
        x = shuffled(drawn, drawn.op("CONCATENATION", [kept, x], axis=3), shape, groups)
    if end != "output":
        convolve(drawn, convolve(drawn, x, 2 * half, None, 3) if end == "depthwise" else x, 2 * half, 8)
    drawn.steps, fused = 5, []
    with mock.patch("armpy.backends.cpu.fuse", lambda *given: fused.append(fuse(*given)) or fused[-1]):
        check(drawn)
    assert any(layer.type == "Transpose" for layer in fused[0].layers) == (end == "output")


def test_preserved_tensors_keep_their_layout(model):
    data = model.random((2, 3, 4))
    transposed(model, model.op("NEG", [transposed(model, model.input(data), [2, 0, 1])]), [1, 2, 0])
    interpreter = Interpreter(model_content=model.build(), experimental_preserve_all_tensors=True)
    interpreter.allocate_tensors()
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], data)
    interpreter.invoke()
    tensors = [interpreter.get_tensor(each["index"]) for each in interpreter.get_tensor_details()]
    assert any(np.array_equal(tensor, -data.transpose(2, 0, 1)) for tensor in tensors)


@pytest.mark.parametrize("after", ["GELU", "swish", "ADD"])
def test_a_reshape_does_not_keep_an_epilogue_from_its_product(model, after):
    x = model.op("FULLY_CONNECTED", [model.input((6, 8)), model.random((20, 8)), None])
    x = model.op("RESHAPE", [x, [2, 3, 20]])
    if after == "swish":
        model.op("MUL", [x, model.op("LOGISTIC", [x])])
    else:
        model.op(after, [x, model.input((2, 3, 20))] if after == "ADD" else [x])
    assert len(check(model)) == 1


def test_a_product_takes_in_a_transpose_from_before_a_reshape(model):
    keys = model.op("RESHAPE", [transposed(model, model.input((2, 3, 7, 16)), [0, 1, 3, 2]), [6, 16, 7]])
    model.op("BATCH_MATMUL", [model.input((6, 5, 16)), keys])
    assert "copy" not in check(model)


def dequantized(model, tensor):
    return model.op("DEQUANTIZE", [tensor], "float32")


@pytest.mark.parametrize("type", ["qint8", "quint8"])
@pytest.mark.parametrize("code", ["CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "ADD", "MUL", "MAX_POOL_2D"])
def test_a_layer_between_conversions_runs_in_integers(drawn, code, type):
    source = drawn.input((1, 6, 5, 16), type)
    x, output = dequantized(drawn, source), drawn.tensor(type, low=-3, high=4)
    if code in ("ADD", "MUL"):
        y = drawn.op(code, [x, dequantized(drawn, drawn.input((1, 6, 5, 16), type))], fused_activation_function="RELU")
    elif code == "MAX_POOL_2D":
        y, output = drawn.op(code, [x], filter_height=2, filter_width=2, **window_options()), source
    else:
        shape = {"CONV_2D": (16, 3, 3, 16), "DEPTHWISE_CONV_2D": (1, 3, 3, 16), "FULLY_CONNECTED": (16, 16)}[code]
        traits = {"symmetric": True, "axis": 3 * (shape[0] == 1)} if type == "qint8" else {}
        weights = dequantized(drawn, drawn.constant(shape, type, low=-0.2, high=0.2, **traits))
        options = window_options(activation=pick(drawn, "NONE", "RELU6")) if len(shape) == 4 else {}
        y = drawn.op(code, [x, weights, drawn.random((16,))], **options)
    drawn.op("QUANTIZE", [y], output)
    assert len(check(drawn)) == 1


def test_a_float_result_that_is_read_stays_float(model):
    x = convolve(model, dequantized(model, model.input((1, 4, 4, 8), "qint8")), 8, 8)
    model.output(x, model.op("QUANTIZE", [x], model.tensor("qint8")))
    assert len(check(model)) == 3


def test_a_bias_that_integers_cannot_hold_stays_float(model):
    x = dequantized(model, model.input((4, 8), "qint8", low=-1e-4, high=1e-4))
    weights = dequantized(model, model.constant((8, 8), "qint8", low=-1e-4, high=1e-4, symmetric=True))
    model.op("QUANTIZE", [model.op("FULLY_CONNECTED", [x, weights, model.random((8,))])], model.tensor("qint8"))
    assert len(check(model)) == 3
