"""New shapes, through every interface."""

import itertools

import numpy as np
import pytest

import armpy as ann
from armpy.conformance.builder import ModelBuilder
from armpy.conformance.compare import open_in_armpy, open_in_litert, run
from armpy.conformance.delegate import delegate_runs
from armpy.conformance.operators import recurrent, resources

from ..cpu.harness import assert_same_bits
from ..cpu.models import convolve
from .interfaces import INTERFACES, built, python_calls
from .models import STREAMS, any_size, attention, dense, sentence

each_interface = pytest.mark.parametrize("interface", INTERFACES.values(), ids=INTERFACES)
each_stream = pytest.mark.parametrize(("build", "draw"), STREAMS.values(), ids=STREAMS)


@each_interface
@each_stream
@pytest.mark.parametrize("threads", [1, 2])
def test_a_few_plans_serve_a_stream_and_history_changes_no_bit(model, plans, interface, build, draw, threads):
    build(model)
    content, feeds = built(model), [[draw(model.rng)] for _ in range(60)]
    call, litert = interface(content, threads), open_in_litert(content, "builtin")
    results = list(map(call, feeds))
    assert len(plans) <= 8
    for feed, result in zip(feeds, results, strict=True):
        np.testing.assert_allclose(result, run(litert, feed), atol=1e-4)
    for feed, result in list(zip(feeds, results, strict=True))[9::25]:
        assert_same_bits(interface(content)(feed), result)


@each_interface
def test_the_python_of_a_new_shape_does_not_grow_with_the_layers(interface):
    def cost(blocks):
        model = ModelBuilder()
        attention(model, blocks)
        call = interface(built(model))
        feeds = [[model.random((1, length, 32))] for length in (9, 30, 17, 18, 19, 20)]
        return max([python_calls(call, feed) for feed in feeds][3:])

    assert cost(6) == cost(1)


def test_the_delegate_stays_native_at_new_shapes(model):
    attention(model)
    call = INTERFACES["delegate"](model.build())
    for _ in range(10):
        with delegate_runs(natively=True):
            call([sentence(model.rng)])


def test_a_built_network_with_unknown_dimensions_needs_few_plans(model, plans):
    network, runtime, weights = ann.INetwork(), ann.IRuntime(), model.random((3, 5))
    source = network.AddInputLayer(0).GetOutputSlot(0)
    source.SetTensorInfo(info := ann.TensorInfo((-1, 3)))
    layer = network.AddFullyConnectedLayer(
        ann.FullyConnectedDescriptor(), ann.ConstTensor(ann.TensorInfo((3, 5)), weights)
    )
    source.Connect(layer.GetInputSlot(0))
    layer.GetOutputSlot(0).Connect(network.AddOutputLayer(0).GetInputSlot(0))
    loaded, _ = runtime.LoadNetwork(ann.Optimize(network, ["CpuAcc"], runtime.GetDeviceSpec())[0])
    outputs = ann.make_output_tensors([(0, runtime.GetOutputTensorInfo(loaded, 0))])
    for rows in model.rng.permutation(50) + 1:
        x = model.random((rows, 3))
        runtime.EnqueueWorkload(loaded, ann.make_input_tensors([(0, info)], [x]), outputs)
        np.testing.assert_allclose(ann.workload_tensors_to_ndarray(outputs)[0], x @ weights, atol=1e-5)
    assert len(plans) <= 3


@pytest.mark.parametrize("type", ["float32", "qint8"])
def test_one_plan_serves_a_small_product_and_an_unpadded_pooling(model, plans, type):
    x = convolve(model, model.input((1, 2, 2, 4), type), 4, 32)
    model.op("MAX_POOL_2D", [x], padding="VALID", stride_h=2, stride_w=2, filter_height=2, filter_width=2)
    call = INTERFACES["interpreter"](model.build())
    for side in range(4, 40):
        call([model.inputs[0].like((1, side, side + 1, 4)).random()])
    assert len(plans) == 2  # with that for the recorded shape


def pair(model):
    model.op("TANH", [model.op("ADD", [any_size(model, (2, 3), 2), any_size(model, (2, 3), 2)], "float32")])
    return built(model)


def check_pair(model, call, *shapes):
    x, y = map(model.random, shapes)
    np.testing.assert_allclose(call([x, y])[0], np.tanh(x + y), atol=1e-5, strict=True)


@each_interface
def test_a_misfit_gets_the_error_that_it_gets_first_and_the_next_call_works(model, interface):
    content = pair(model)
    call, misfit = interface(content), [model.random((4, 5)), model.random((4, 6))]
    with pytest.raises((RuntimeError, ValueError)) as first:
        interface(content)(misfit)
    for shape in ((3, 4), (5, 7), (4, 5), (4, 6)):
        check_pair(model, call, shape, shape)
        with pytest.raises(first.type) as later:
            call(misfit)
        assert str(later.value).startswith(str(first.value))  # LiteRT may repeat a delegate's


@each_interface
def test_empty_tensors_and_broadcasts_come_and_go(model, interface):
    call = interface(pair(model))
    for shapes in ([(3, 4)] * 2, [(0, 4)] * 2, [(5, 2)] * 2, [(5, 1), (1, 6)], [(2, 0), (2, 1)], [(6, 6)] * 2):
        check_pair(model, call, *shapes)


@pytest.mark.parametrize("interface", ["interpreter", "signature", "delegate"])
def test_ranks_come_and_go(model, interface):
    call = INTERFACES[interface](pair(model))
    for shape in ((3, 4), (5, 2), (7,), (2, 3, 4), (9,), (1, 2, 3, 4, 2), (4, 4), (3, 2, 5)):
        check_pair(model, call, shape, shape[-1:])


def test_views_and_results_that_are_held_outlive_a_resize(model):
    dense(model, model.input((1, 8)), 8, 64)
    interpreter = open_in_armpy(model.build(), "CpuAcc")
    (source,), (target,) = interpreter.get_input_details(), interpreter.get_output_details()
    getters, held = [interpreter.tensor(detail["index"]) for detail in (source, target)], []
    for rows in (2, 3, 3000, 5, 4, 9000, 2):
        x = model.random((rows, 8))
        (y,) = run(interpreter, [x])
        assert_same_bits([get() for get in getters], [x, y])
        held.append((y, y.copy(), [get() for get in getters]))
        for _, _, views in held[:-1]:
            for view in views:
                view[...] = np.nan
        assert_same_bits(run(interpreter, [x]), [y])
    del interpreter, getters
    for y, copy, views in held:
        assert_same_bits([y], [copy])
        assert [view.copy().shape for view in views] == [(len(y), 8), y.shape]


@pytest.mark.parametrize("interface", ["interpreter", "signature", "delegate"])
def test_an_lstm_treats_its_state_as_litert_does_across_lengths(model, plans, interface):
    sizes = recurrent.Sizes(3, 2, 7, 9, 9)
    recurrent.add_lstm(model, model.input(sizes.sequence("batch-major")), sizes, "batch-major", "plain")
    content = built(model)
    call, litert = INTERFACES[interface](content), open_in_litert(content, "builtin")
    for steps in np.repeat(model.rng.permutation(20) + 1, 2):
        feed = [model.random((2, steps, 7))]
        np.testing.assert_allclose(call(feed), run(litert, feed), atol=1e-4)
    assert len(plans) <= 4


@pytest.mark.parametrize("interface", ["interpreter", "signature", "network"])
def test_a_variable_keeps_its_contents_across_lengths(model, plans, interface):
    x, like = any_size(model, (2, 4), 1), model.tensor("float32", (4,))
    initializer = resources.call_once(model)
    resources.assign(initializer, resources.handle(initializer, "total"), np.zeros(4, np.float32))
    variable = resources.handle(model, "total")
    total = model.op("ADD", [resources.read(model, variable, like), model.op("SUM", [x, [0]])])
    resources.assign(model, variable, total)
    model.output(model.op("ADD", [x, total]))
    call, expected = INTERFACES[interface](built(model)), np.zeros(4)
    for rows in model.rng.permutation(30) + 1:
        array = model.random((rows, 4))
        expected += array.sum(axis=0)
        np.testing.assert_allclose(call([array])[0], array + expected, atol=1e-4)
    assert len(plans) <= 12


def floor_of(shape):
    network, info = ann.INetwork(), ann.TensorInfo(ann.TensorShape(shape), ann.DataType_Float32)
    layers = network.AddInputLayer(0), network.AddFloorLayer(), network.AddOutputLayer(0)
    for maker, reader in itertools.pairwise(layers):
        maker.GetOutputSlot(0).SetTensorInfo(info)
        maker.GetOutputSlot(0).Connect(reader.GetInputSlot(0))
    runtime = ann.IRuntime()
    return runtime, runtime.LoadNetwork(ann.Optimize(network, ["CpuAcc"], runtime.GetDeviceSpec())[0])[0], info


@pytest.mark.parametrize("shape", [(1, 1 << 63), (0, 1 << 64), (1 << 62, 2)], ids=str)
def test_a_dimension_past_any_limit_is_refused(shape):
    with pytest.raises(ann.ArmnnException, match="past the limit"):
        floor_of(shape)


def test_a_bare_input_takes_no_more_python_than_a_tensor():
    (runtime, number, info), x = floor_of((2, 3)), np.linspace(-2, 3, 12, dtype=np.float32).reshape(2, 6)
    outputs, counts = ann.make_output_tensors([(0, info)]), []
    for array, given in [(dense := x[:, :3].copy(), ann.ConstTensor(info, dense)), (dense, dense), (x[:, ::2],) * 2]:
        runtime.EnqueueWorkload(number, [(0, given)], outputs)
        counts.append(python_calls(runtime.EnqueueWorkload, number, [(0, given)], outputs))
        np.testing.assert_array_equal(ann.workload_tensors_to_ndarray(outputs)[0], np.floor(array))
    assert counts[0] == counts[1] < counts[2]
