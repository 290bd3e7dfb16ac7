import numpy as np
import pytest

import armpy as ann
from armpy.errors import InvalidArgumentException, LayerValidationException, ParseException
from armpy.tensor import DataType, TensorInfo
from armpy.tflite import ITfLiteParser, TfLiteParserOptions


def optimized(network, backend="CpuRef"):
    device = ann.IRuntime(ann.CreationOptions()).GetDeviceSpec()
    return ann.Optimize(network, [backend, "CpuRef"], device, ann.OptimizerOptions())[0]


def results(parser, network, arrays, backend, subgraph=0):
    """PyArmNN's usual sequence."""
    runtime = ann.IRuntime(ann.CreationOptions())
    network_id, _ = runtime.LoadNetwork(optimized(network, backend))
    sources = [parser.GetNetworkInputBindingInfo(subgraph, n) for n in parser.GetSubgraphInputTensorNames(subgraph)]
    sinks = [parser.GetNetworkOutputBindingInfo(subgraph, n) for n in parser.GetSubgraphOutputTensorNames(subgraph)]
    outputs = ann.make_output_tensors(sinks)
    runtime.EnqueueWorkload(network_id, ann.make_input_tensors(sources, arrays), outputs)
    return ann.workload_tensors_to_ndarray(outputs)


def test_binding_infos_have_the_inferred_shapes(m, tmp_path, backend):
    x, unused = m.input((2, 3), "qint8", scale=0.5, zero_point=3, name="x"), m.input((1,), name="unused")
    m.output(m.op("TRANSPOSE", [x, [1, 0]], m.tensor("int8", (9,), scale=0.5, zero_point=3, name="y")), unused)
    path, parser = tmp_path / "model.tflite", ITfLiteParser()
    path.write_bytes(m.build())
    network = parser.CreateNetworkFromBinaryFile(path)
    assert parser.GetSubgraphCount() == 1
    assert parser.GetSubgraphInputTensorNames(0) == ("x", "unused")
    assert parser.GetSubgraphOutputTensorNames(0) == ("y", "unused")
    assert parser.GetNetworkInputBindingInfo(0, "unused") == (1, TensorInfo((1,)))
    y_id, y_info = parser.GetNetworkOutputBindingInfo(0, "y")
    assert (y_id, y_info) == (0, TensorInfo((3, 2), DataType.QAsymmS8, 0.5, 3))
    (feed,) = m.feeds()
    np.testing.assert_array_equal(results(parser, network, feed, backend)[0], feed[0].T)


def test_every_slot_reports_its_shape_and_only_its_own_connections(m):
    m.op("FULLY_CONNECTED", [m.input((2, 3)), m.constant((4, 3)), None], fused_activation_function="RELU")
    network = ITfLiteParser().CreateNetworkFromBinary(m.build())
    slots = [slot for layer in network.layers for slot in layer.output_slots]
    assert [slot.GetTensorInfo().GetShape() for slot in slots] == [(2, 3), (4, 3), (2, 4), (2, 4)]
    assert [len(slot.connections) for slot in slots] == [1, 1, 1, 1]


def test_any_subgraph_can_be_described_and_built(m, backend):
    other = m.subgraph()
    m.op("NEG", [m.input((1,))])
    other.op("SHAPE", [other.input((4, 5))], other.tensor("int32", name="shape"), out_type="int32")
    parser = ITfLiteParser()
    parser.CreateNetworkFromBinary(m.build())
    assert parser.GetNetworkOutputBindingInfo(1, "shape")[1] == TensorInfo((2,), DataType.Signed32)
    network = parser.CreateNetworkFromBinary(m.build(), 1)
    assert results(parser, network, [np.zeros((4, 5), np.float32)], backend, 1)[0].tolist() == [4, 5]


def test_a_constant_among_the_inputs_is_an_input(m, backend):
    x, order = m.input((2, 2)), m.constant([1, 0])
    m.inputs.append(order)
    m.op("TRANSPOSE", [x, order], x.like((2, 2)))
    parser, square = ITfLiteParser(), x.random()
    for axes in np.int32([[1, 0], [0, 1]]):
        (result,) = results(parser, parser.CreateNetworkFromBinary(m.build()), [square, axes], backend)
        np.testing.assert_array_equal(result, square.transpose(axes))


def test_a_wrong_question_names_the_right_ones(m):
    m.op("NEG", [m.input((1,), name="x")])
    parser = ITfLiteParser()
    with pytest.raises(ParseException, match="no model has been parsed"):
        parser.GetSubgraphCount()
    parser.CreateNetworkFromBinary(m.build())
    with pytest.raises(ParseException, match=r"no input named 'y'; it has \['x'\]"):
        parser.GetNetworkInputBindingInfo(0, "y")
    with pytest.raises(ParseException, match="no subgraph 1; the model has 1"):
        parser.GetSubgraphOutputTensorNames(1)


def test_an_invalid_layer_is_refused_when_parsing_only_on_request(m):
    m.op("ADD", [m.input((2,)), m.input((3,))])
    network = ITfLiteParser().CreateNetworkFromBinary(m.build())
    with pytest.raises(LayerValidationException, match="ADD #0"):
        optimized(network)
    with pytest.raises(ParseException, match="ADD #0"):
        ITfLiteParser(TfLiteParserOptions(m_InferAndValidate=True)).CreateNetworkFromBinary(m.build())


def test_an_unsupported_operator_becomes_a_stand_in_on_request(m):
    m.op("NEG", [m.op("Mine", [m.input((2,)), None], m.tensor("float32", (5,)))], m.tensor("float32", (5,), name="y"))
    parser = ITfLiteParser(TfLiteParserOptions(m_StandInLayerForUnsupported=True, m_InferAndValidate=True))
    network = parser.CreateNetworkFromBinary(m.build())
    assert parser.GetNetworkOutputBindingInfo(0, "y")[1] == TensorInfo((5,))
    with pytest.raises(InvalidArgumentException, match="no preferred backend supports StandIn layer 'Mine #0'"):
        optimized(network)
