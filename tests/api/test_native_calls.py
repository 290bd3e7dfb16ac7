"""The shortest way from IRuntime and Interpreter to the kernels gives what the general way gives."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import armpy as ann
from armpy.conformance.builder import ModelBuilder
from armpy.tflite import Interpreter

X = np.arange(6, dtype=np.float32).reshape(2, 3)
INFO = ann.TensorInfo((2, 3), ann.DataType.Float32)


@pytest.fixture
def content():
    """Gives (x reversed - y, -x)."""
    model = ModelBuilder()
    x, y = model.input((2, 3)), model.input((2, 3))
    negated = model.op("NEG", [x])
    model.output(model.op("SUB", [model.op("REVERSE_V2", [x, [1]]), y]), negated)
    return model.build()


@pytest.fixture
def enqueue(content):
    runtime, network = ann.IRuntime(), ann.ITfLiteParser().CreateNetworkFromBinary(content)
    network_id, _ = runtime.LoadNetwork(ann.Optimize(network, ["CpuAcc"], runtime.GetDeviceSpec())[0])

    def run(x, y, into=(None, None), order=1):
        inputs = [(0, ann.ConstTensor(ann.TensorInfo(x.shape, ann.DataType.of(x.dtype)), x)), (1, ann.Tensor(INFO, y))]
        outputs = [(number, ann.Tensor(INFO, array)) for number, array in enumerate(into)]
        runtime.EnqueueWorkload(network_id, inputs[::order], outputs[::order])
        return [tensor.array for _, tensor in outputs]

    return run


@pytest.mark.parametrize("order", [1, -1])
def test_tensors_are_matched_by_id(enqueue, order):
    np.testing.assert_array_equal(enqueue(X, 2 * X, order=order), [X[:, ::-1] - 2 * X, -X])


def test_an_output_may_share_an_inputs_memory(enqueue):
    y = 2 * X
    np.testing.assert_array_equal(enqueue(X, y, into=(None, y)), [X[:, ::-1] - 2 * X, -X])


@pytest.mark.parametrize("wrong", [X.astype(np.int32), X.reshape(3, 2)])
def test_a_tensor_of_the_right_size_is_still_checked(enqueue, wrong):
    with pytest.raises(ann.InvalidArgumentException, match="was given"):
        enqueue(wrong, X.copy())


def test_concurrent_calls_keep_their_own_tensors(enqueue):
    with ThreadPoolExecutor(4) as pool:
        for number, (_, negated) in enumerate(pool.map(lambda n: enqueue(X + n, X.copy()), range(400))):
            np.testing.assert_array_equal(negated, -X - number)


def test_an_interpreter_follows_its_inputs_through_resizing(content):
    interpreter = Interpreter(model_content=content)
    inputs, outputs = interpreter.get_input_details(), interpreter.get_output_details()
    for rows in (2, 5, 2, 2, 5):
        x = np.random.default_rng(rows).random((rows, 3), np.float32)
        for detail in inputs:
            interpreter.resize_tensor_input(detail["index"], x.shape)
        interpreter.allocate_tensors()
        for detail, array in zip(inputs, (x, 3 * x), strict=True):
            interpreter.set_tensor(detail["index"], array)
        interpreter.invoke()
        np.testing.assert_array_equal([interpreter.get_tensor(d["index"]) for d in outputs], [x[:, ::-1] - 3 * x, -x])
