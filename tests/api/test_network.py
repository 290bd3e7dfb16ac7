"""Building, checking and showing a network."""

import io
import re

import numpy as np
import pytest

import armpy as ann
from armpy.conformance.calls import tensor


def test_slots_know_their_connections(bench):
    source, first, second = bench.input((2,)), bench.net.AddFloorLayer("a"), bench.net.AddAdditionLayer("b")
    out = source.GetOutputSlot(0)
    assert [out.Connect(first.GetInputSlot(0)), out.Connect(second.GetInputSlot(1))] == [0, 1]
    assert (len(out), out[1].GetSlotIndex(), out[1].GetOwningIConnectableLayer().GetName()) == (2, 1, "b")
    assert first.GetInputSlot(0).GetConnection().GetOwningLayerGuid() == source.GetGuid()
    assert first.GetInputSlot(0).GetTensorInfo().GetShape() == (2,)
    out.Disconnect(first.GetInputSlot(0))
    assert (list(out), first.GetInputSlot(0).GetConnection()) == ([second.GetInputSlot(1)], None)
    assert second.GetType() is ann.LayerType.Addition


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda net, layer: layer.GetInputSlot(1), "has 1 input slots, so there is no number 1"),
        (lambda net, layer: layer.GetOutputSlot(0).Connect(layer), "takes an input slot"),
        (lambda net, layer: layer.GetOutputSlot(0).Connect(layer.GetInputSlot(0)), "already connected"),
        (lambda net, layer: layer.GetOutputSlot(0).Disconnect(layer.GetInputSlot(0)), "is not connected to"),
        (lambda net, layer: net.AddSoftmaxLayer(ann.PadDescriptor()), "takes a SoftmaxDescriptor, not a PadDesc"),
        (lambda net, layer: net.AddConstantLayer(np.zeros(2)), "must be ConstTensors, not ndarray"),
        (lambda net, layer: net.AddConstantLayer(ann.ConstTensor()), "is empty"),
        (lambda net, layer: net.AddFullyConnectedLayer(ann.FullyConnectedDescriptor(True), tensor([[1.0]])), "biases"),
    ],
)
def test_a_misused_call_names_the_cause(bench, misuse, message):
    layer = bench.feed(bench.net.AddFloorLayer(), bench.input((2,)))
    with pytest.raises(ann.InvalidArgumentException, match=message):
        misuse(bench.net, layer)


def test_an_unconnected_slot_is_named(bench):
    bench.output(bench.feed(bench.net.AddAdditionLayer("sum"), bench.input((2,))))
    with pytest.raises(ann.GraphValidationException, match="input slot 1 of Addition layer 'sum' is not connected"):
        bench.optimize()


def test_a_cycle_is_named(bench):
    loop = bench.net.AddAdditionLayer("loop")
    bench.output(bench.feed(loop, bench.input((2,)), loop))
    with pytest.raises(ann.GraphValidationException, match="cycle through Addition layer 'loop'"):
        bench.optimize()


def test_a_network_needs_an_output_and_distinct_binding_ids(bench):
    source = bench.input((2,))
    with pytest.raises(ann.GraphValidationException, match="no output"):
        bench.optimize()
    bench.output(source)
    bench.feed(bench.net.AddOutputLayer(0), source)
    with pytest.raises(ann.GraphValidationException, match="share binding id 0"):
        bench.optimize()


def test_a_declared_shape_is_validated_unless_expanded_dimensions_are_allowed(bench, x):
    dense, _ = bench.dense()
    dense.GetOutputSlot(0).SetTensorInfo(ann.TensorInfo((1, 2, 3)))
    with pytest.raises(ann.LayerValidationException, match=r"'dense'.*\[1, 2, 3\], and comes out as \[2, 3\]"):
        bench.optimize()
    np.testing.assert_array_equal(bench.load(m_AllowExpandedDims=True).run(x)[0], bench.expected(x))


def test_later_changes_to_arrays_and_descriptors_do_not_reach_the_network(bench, x):
    weights, offsets, target = bench.WEIGHTS.copy(), np.ones(3, np.float32), ann.TensorShape((3, 2))
    dense = bench.net.AddFullyConnectedLayer(ann.FullyConnectedDescriptor(), tensor(weights), "dense")
    constant = bench.net.AddConstantLayer(tensor(offsets))
    reshape = bench.net.AddReshapeLayer(ann.ReshapeDescriptor(target))
    total = bench.feed(bench.net.AddAdditionLayer(), bench.feed(dense, bench.input((2, 3))), constant)
    bench.output(bench.feed(reshape, total))
    weights[:], offsets[:], target[0] = 0, 0, 1
    reshape.GetParameters().m_TargetShape[0] = 1
    np.testing.assert_array_equal(bench.load().run(x)[0], (x @ bench.WEIGHTS + 1).reshape(3, 2))
    assert dense.GetName() == "dense"


def test_a_constant_layer_goes_by_its_slots_info(bench):
    constant = bench.net.AddConstantLayer(tensor(np.uint8([2, 4]), 1.0))
    bench.output(bench.feed(bench.net.AddDequantizeLayer(), constant))
    constant.GetOutputSlot(0).SetTensorInfo(ann.TensorInfo((1, 2), ann.DataType.QAsymmU8, 0.5))
    assert bench.load().run()[0].tolist() == [[1, 2]]
    constant.GetOutputSlot(0).SetTensorInfo(ann.TensorInfo((3,), ann.DataType.QAsymmU8, 0.5))
    with pytest.raises(ann.LayerValidationException, match=r"holds uint8\[2\]"):
        bench.optimize()


def test_an_input_slot_can_see_its_tensor_in_another_shape(bench, x):
    total = bench.feed(bench.net.AddAdditionLayer(), bench.input((2, 3)), bench.input((2,)))
    total.GetInputSlot(1).SetTensorInfo(ann.TensorInfo((2, 1)))
    bench.output(total)
    assert total.GetInputSlot(1).IsTensorInfoOverridden()
    np.testing.assert_array_equal(bench.load().run(x, np.float32([10, 20]))[0], x + [[10], [20]])  # noqa: RUF005


def depthwise(bench, image, weights, output_shape=None):
    layer = bench.net.AddDepthwiseConvolution2dLayer(ann.DepthwiseConvolution2dDescriptor(), tensor(weights))
    if output_shape:
        layer.GetOutputSlot(0).SetTensorInfo(ann.TensorInfo(output_shape))
    bench.output(bench.feed(layer, bench.input(image.shape)))
    return bench.load().run(image)[0]


def test_depthwise_weights_that_fit_both_layouts_are_an_error_that_names_them(bench):
    with pytest.raises(ann.LayerValidationException, match=r"\[1, H, W, I \* M\] and as \[M, I, H, W\]"):
        depthwise(bench, np.ones((1, 2, 3, 3), np.float32), np.arange(4, dtype=np.float32).reshape(1, 2, 1, 2))


@pytest.mark.parametrize(("shape", "sums"), [((1, 2, 3, 2), [0 + 1, 2 + 3]), ((1, 2, 2, 3), [0 + 2, 1 + 3])])
def test_the_output_shape_decides_between_depthwise_layouts(bench, shape, sums):
    weights = np.arange(4, dtype=np.float32).reshape(1, 2, 1, 2)
    result = depthwise(bench, np.ones((1, 2, 3, 3), np.float32), weights, shape)
    assert result[0, :, 0, 0].tolist() == sums


def test_output_shapes_are_inferred_before_a_layer_is_connected(bench):
    net = bench.net
    assert net.AddGatherLayer(ann.GatherDescriptor(1)).InferOutputShapes([(4, 5, 6), (2,)]) == [(4, 2, 6)]
    assert net.AddDequantizeLayer().InferOutputShapes([(4,)]) == [(4,)]
    convolution = net.AddConvolution2dLayer(ann.Convolution2dDescriptor(m_StrideX=2), "convolution")
    assert convolution.InferOutputShapes([(1, 3, 9, 9), (8, 3, 3, 3)]) == [(1, 8, 7, 4)]
    with pytest.raises(ann.LayerValidationException, match="has 3 channels"):
        convolution.InferOutputShapes([(1, 3, 9, 9), (8, 2, 3, 3)])


def test_a_strategy_visits_every_layer_with_its_descriptor_and_constants(bench):
    seen = []

    class Strategy:
        def ExecuteStrategy(self, layer, descriptor, constants, name, id):
            seen.append((layer.GetType(), name, [constant.GetShape() for constant in constants]))

        def FinishStrategy(self):
            seen.append("done")

    bench.dense()
    bench.net.ExecuteStrategy(Strategy())
    assert seen[:2] == [("FullyConnected", "dense", [(3, 3)]), ("Activation", "relu", [])]
    assert seen[2:] == [("Input", "x0", []), ("Output", "", []), "done"]
    seen.clear()
    bench.optimize().ExecuteStrategy(Strategy())
    assert [visit[0] for visit in seen[:-1]] == ["Input", "Constant", "FullyConnected", "Activation", "Output"]


HOSTILE = 'a"]; evil\\\n\x1b[31m'


def test_dot_shows_parameters_backends_and_shapes_and_names_stay_text(bench, tmp_path):
    bench.dense(name=HOSTILE)
    bench.optimize().SerializeToDot(str(tmp_path / "graph.dot"))
    text = (tmp_path / "graph.dot").read_text()
    statements = text.splitlines()[2:-1]
    assert len(statements) == 5 + 4
    assert all(re.fullmatch(r'  \d+( -> \d+)? \[label="([^"\\\x1b]|\\.)*"\];', line) for line in statements)
    assert all(part in text for part in ("Function: ReLu", "CpuRef", "float32[2, 3]"))
    stream = io.StringIO()
    bench.optimized.SerializeToDot(stream)
    assert stream.getvalue() == text
    with pytest.raises(ann.FileNotFoundException, match="cannot write"):
        bench.optimized.SerializeToDot(tmp_path / "missing" / "graph.dot")


def test_print_graph_gives_a_line_for_each_layer(bench, capsys):
    bench.dense(name=HOSTILE)
    bench.optimize().PrintGraph()
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) == 5
    assert all(line.isprintable() for line in lines)
    assert re.fullmatch(r"#\d+ Activation 'relu' \(#\d+\) -> float32\[2, 3\] on CpuRef", lines[3])
