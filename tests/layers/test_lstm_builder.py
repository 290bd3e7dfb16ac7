"""What the four LSTM calls refuse."""

import numpy as np
import pytest

import armpy as ann
from armpy.conformance.calls import tensor
from armpy.conformance.layers import recurrent as cases
from armpy.conformance.routes import build


def float_call(variant="plain"):
    return cases.lstm(np.random.default_rng(0), variant, 4, "float32")


def optimize(call):
    return ann.Optimize(build(call)[0], ["CpuRef"], ann.IRuntime().GetDeviceSpec())


def test_descriptors_have_arm_nn_s_defaults():
    for descriptor in (ann.LstmDescriptor(), ann.QLstmDescriptor()):
        assert {name for name, value in descriptor.fields().items() if value} - {"m_ActivationFunc"} == {
            "m_CifgEnabled"
        }
    assert ann.UnidirectionalSequenceLstmDescriptor().m_ActivationFunc == 1


@pytest.mark.parametrize(
    ("variant", "field"),
    [
        ("plain", "m_InputGateBias"),
        ("Cifg", "m_RecurrentToCellWeights"),
        ("Peephole", "m_CellToInputWeights"),
        ("Projection", "m_ProjectionWeights"),
        ("LayerNorm", "m_CellLayerNormWeights"),
    ],
)
def test_a_missing_tensor_is_named_when_the_layer_is_added(variant, field):
    descriptor, params = float_call(variant).arguments
    with pytest.raises(ann.InvalidArgumentException, match=f"needs {field} in its parameters"):
        ann.INetwork().AddLstmLayer(descriptor, params.replace(**{field: None}))


def test_a_descriptor_of_another_layer_is_refused():
    with pytest.raises(ann.InvalidArgumentException, match="takes a QLstmDescriptor"):
        ann.INetwork().AddQLstmLayer(*float_call().arguments)


def test_outputs_narrower_than_the_cells_need_a_projection():
    call = float_call("Projection")
    call.arguments[0].m_ProjectionEnabled = False
    with pytest.raises(ann.LayerValidationException, match="7 cells cannot give 4 outputs"):
        optimize(call)


def test_a_one_step_layer_refuses_a_sequence():
    call = float_call()
    call.inputs[0] = tensor(call.inputs[0].array[None])
    with pytest.raises(ann.LayerValidationException, match="UnidirectionalSequenceLstm takes sequences"):
        optimize(call)


def test_qlstm_refuses_floats():
    call = float_call()
    call.method, call.arguments = "AddQLstmLayer", (ann.QLstmDescriptor(), call.arguments[1])
    del call.expected[0]
    with pytest.raises(ann.LayerValidationException, match="the input must be int8"):
        optimize(call)


def test_integer_weights_must_be_symmetric():
    call = cases.qlstm(np.random.default_rng(0), "plain")
    params = call.arguments[1]
    params.m_InputToCellWeights = tensor(params.m_InputToCellWeights.array, 0.01, 3)
    with pytest.raises(ann.LayerValidationException, match="m_InputToCellWeights must have zero point 0"):
        optimize(call)
