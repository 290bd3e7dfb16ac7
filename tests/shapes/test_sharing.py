"""Weights are packed once for the process, and each caller has one arena."""

import gc
import weakref
from unittest import mock

import numpy as np
import pytest

from armpy.backends.compiler import memory
from armpy.conformance.builder import ModelBuilder
from armpy.conformance.compare import open_in_litert, run
from armpy.conformance.delegate import open_with_delegate
from armpy.tflite import Interpreter

from ..cpu.harness import assert_same_bits
from ..cpu.models import convolve
from ..litert_schema import pack, unpacked
from .interfaces import INTERFACES, built
from .models import any_size, dense

WIDTH = 192


@pytest.fixture
def packed():
    """The size of each block that has been taken for packed weights."""
    sizes, take = [], memory.WeightAllocator.take
    with mock.patch.object(memory.WeightAllocator, "take", lambda self, size: sizes.append(size) or take(self, size)):
        yield sizes


@pytest.fixture
def blocks():
    """The memory behind each arena and each chunk of packed weights, held weakly."""
    made, allocate = [], memory.allocate

    def noted(size):
        array = allocate(size)
        made.append(weakref.ref(array.base))
        return array

    with mock.patch.object(memory, "allocate", noted):
        yield made


def held_bytes(blocks):
    gc.collect()
    return sum(block().nbytes for block in blocks if block() is not None)


def perceptron(model):
    dense(model, model.op("TANH", [dense(model, any_size(model, (8, WIDTH), 1), WIDTH, WIDTH)]), WIDTH, WIDTH)
    return built(model)


def opened(path):
    interpreter = Interpreter(model_path=path)
    interpreter.allocate_tensors()
    return interpreter


def assert_right(model, interpreter, content):
    for rows in (8, 11, 30):
        feed = [model.random((rows, WIDTH))]
        np.testing.assert_allclose(run(interpreter, feed), run(open_in_litert(content), feed), atol=1e-4)


@pytest.mark.parametrize("interfaces", [["interpreter", "signature", "network"], ["delegate"]], ids=" ".join)
def test_shapes_and_interfaces_share_packed_weights(model, packed, interfaces):
    content, calls = perceptron(model), []
    for interface in interfaces:
        calls.append(INTERFACES[interface](content))
        for rows in (8, 20, 3, 77, 1):
            calls[-1]([model.random((rows, WIDTH))])
    assert sum(packed) == pytest.approx(2 * 4 * WIDTH**2, rel=0.05)


@pytest.mark.parametrize("type", ["float32", "qint8"])
@pytest.mark.parametrize(("size", "stride"), [(1, 1), (3, 1), (3, 2), (7, 2)])
def test_a_second_interpreter_packs_no_convolution(model, packed, type, size, stride):
    x = model.input((1, 12, 12, 96), type)
    convolve(model, convolve(model, x, 96, 96, size, stride=(stride, stride), activation="RELU"), 96, 96, size)
    content, feeds = model.build(), [[x.like((1, side, side + 1, 96)).random()] for side in (12, 3, 30, 7)]
    first = INTERFACES["interpreter"](content)
    results = [first(feed)[0] for feed in feeds]
    assert packed
    packed.clear()
    second = INTERFACES["interpreter"](bytes(bytearray(content)))
    assert_same_bits([second(feed)[0] for feed in feeds], results)
    assert not packed


def test_signatures_share_packed_weights(model, packed):
    weights = model.random((WIDTH, WIDTH))
    for graph, key, rows in ((model, "prefill", 20), (model.subgraph(), "decode", 1)):
        graph.op("FULLY_CONNECTED", [graph.input((rows, WIDTH)), weights, None])
        graph.signature_key = key
    file = unpacked(model.subgraphs)
    prefill, decode = (graph.tensors[graph.operators[0].inputs[1]] for graph in file.subgraphs)
    decode.buffer = prefill.buffer
    interpreter = Interpreter(model_content=pack(file))
    for key, rows in (("prefill", 20), ("decode", 1), ("prefill", 9)):
        x = model.random((rows, WIDTH))
        np.testing.assert_allclose(interpreter.get_signature_runner(key)(x0=x)["y0"], x @ weights.T, atol=1e-3)
    assert sum(packed) == pytest.approx(weights.nbytes, rel=0.05)


@pytest.mark.parametrize("fate", ["overwritten", "truncated", "deleted"])
def test_an_interpreter_does_not_need_its_file(model, tmp_path, fate):
    content, path = perceptron(model), tmp_path / "model.tflite"
    path.write_bytes(content)
    interpreter = Interpreter(model_path=path)
    if fate == "deleted":
        path.unlink()
    else:
        path.write_bytes(bytes(len(content) * (fate == "overwritten")))
    interpreter.allocate_tensors()
    assert_right(model, interpreter, content)


def test_another_model_at_the_same_path_has_its_own_weights(model, tmp_path):
    path, contents, interpreters = tmp_path / "model.tflite", [], []
    for seed in range(3):
        contents.append(perceptron(ModelBuilder(seed)))
        path.write_bytes(contents[-1])
        interpreters.append(opened(path))
    for interpreter, content in zip(interpreters, contents, strict=True):
        assert_right(model, interpreter, content)


@pytest.mark.parametrize("changed", ["one weight", "bias", "weight scale", "input zero point", "output scale"])
def test_models_that_differ_in_one_number_do_not_share_what_it_affects(changed):
    calls = []
    for differs in (None, changed):
        model = ModelBuilder()
        x = model.input((1, 9, 9, 64), "qint8", scale=0.02, zero_point=40 if differs == "input zero point" else -3)
        weights = model.constant(
            (64, 3, 3, 64), "qint8", scale=0.002 if differs == "weight scale" else 0.001, symmetric=True
        )
        weights.data[5, 1, 1, 7] = 127 if differs == "one weight" else -127
        bias = model.bias(x, weights, 64)
        bias.data[3] += 50_000 * (differs == "bias")
        output = model.tensor("qint8", scale=0.05 if differs == "output scale" else 0.1, zero_point=0)
        model.op("CONV_2D", [x, weights, bias], output, padding="SAME", stride_h=1, stride_w=1)
        calls.append(INTERFACES["interpreter"](content := model.build()))
        feed = [x.random()]
        np.testing.assert_allclose(np.int32(calls[-1](feed)), run(open_in_litert(content), feed), atol=1)


@pytest.mark.parametrize("interface", INTERFACES.values(), ids=INTERFACES)
def test_memory_is_freed_with_the_last_user(model, blocks, interface):
    content = perceptron(model)
    calls = [interface(content), interface(content)]
    for rows in (8, 20, 3):
        assert_same_bits(*[call(feed) for feed in [[model.random((rows, WIDTH))]] for call in calls])
    del calls[0]
    assert held_bytes(blocks) >= 2 * 4 * WIDTH**2
    del calls[0]
    assert held_bytes(blocks) == 0


@pytest.mark.parametrize("interface", INTERFACES.values(), ids=INTERFACES)
def test_smaller_shapes_run_in_the_arena_of_the_largest(model, blocks, interface):
    call = interface(perceptron(model))
    for rows in (9, 700):
        call([model.random((rows, WIDTH))])
    count = len(blocks)
    for rows in range(10, 700, 23):
        call([model.random((rows, WIDTH))])
    assert len(blocks) == count


def test_the_delegate_packs_a_constant_once_for_all_signatures(model, packed):
    weights = model.constant((WIDTH, WIDTH))
    for graph, rows in ((model, 1), (model.subgraph(), 9)):
        graph.signature_key = f"rows_{rows}"
        graph.op("FULLY_CONNECTED", [graph.input((rows, WIDTH)), weights, None])
    tree = unpacked(model.subgraphs)
    first, second = ([t for t in graph.tensors if list(t.shape) == [WIDTH, WIDTH]] for graph in tree.subgraphs)
    second[0].buffer = first[0].buffer
    interpreter = open_with_delegate(pack(tree), {})
    for rows in (1, 9):
        x = model.random((rows, WIDTH))
        result = interpreter.get_signature_runner(f"rows_{rows}")(x0=x)["y0"]
        np.testing.assert_allclose(result, x @ weights.data.T, atol=1e-3)
    assert len(packed) == 1
