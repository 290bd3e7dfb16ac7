"""The names that PyArmNN's and Arm NN's users expect."""

import logging
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import armpy as ann
from armpy.conformance.calls import layer_cases

DATA = Path(ann.__file__).parent / "cli" / "data"
OPAQUE = {"Fused", "Precompiled", "StandIn"}
BINDINGS = {"Input", "Output"}
CALLS = """
    Activation Addition ArgMinMax BatchMatMul BatchNormalization BatchToSpaceNd BroadcastTo Cast ChannelShuffle
    Comparison Concat Constant Convolution2d Convolution3d DepthToSpace DepthwiseConvolution2d Dequantize
    DetectionPostProcess Division ElementwiseBinary ElementwiseUnary Fill Floor FullyConnected Fused Gather GatherNd
    Input InstanceNormalization L2Normalization LogicalBinary LogSoftmax Lstm Maximum Mean Merge Minimum Multiplication
    Normalization Output Pad Permute Pooling2d Pooling3d Precompiled Prelu QLstm Quantize QuantizedLstm Rank Reduce
    Reshape Resize ReverseV2 ScatterNd Shape Slice Softmax SpaceToBatchNd SpaceToDepth Splitter Stack StandIn
    StridedSlice Subtraction Switch Tile Transpose TransposeConvolution2d UnidirectionalSequenceLstm
"""


def test_each_of_the_70_builder_calls_exists_and_has_a_case_with_an_oracle():
    """Every case goes through an input or an output layer. test_backends.py holds the opaque layers."""
    names = set(CALLS.split())
    assert len(names) == 70
    assert {name for name in dir(ann.INetwork) if name.startswith("Add")} == {f"Add{n}Layer" for n in [*names, ""]}
    assert {case.call().method for case in layer_cases()} == {f"Add{n}Layer" for n in names - OPAQUE - BINDINGS}


def test_each_builder_call_has_a_layer_type_a_queue_descriptor_and_a_support_call():
    support = ann.GetILayerSupportByBackendId("CpuRef")
    for name in CALLS.replace("Precompiled", "PreCompiled").split():
        assert ann.LayerType[name] == name
        assert issubclass(getattr(ann, f"{name}QueueDescriptor"), ann.QueueDescriptor)
        assert f"Is{name}Supported" in dir(support)


@pytest.mark.parametrize(
    ("name", "number"),
    [
        ("DataType_Float32", 1),
        ("DataType_QAsymmS8", 7),
        ("DataLayout_NHWC", 2),
        ("ActivationFunction_ReLu", 3),
        ("PoolingAlgorithm_L2", 2),
        ("ShapeInferenceMethod_InferAndValidate", 1),
        ("MemorySource_DmaBufProtected", 4),
        ("NormalizationAlgorithmChannel_Within", 1),
        ("ProfilingDetailsMethod_DetailsOnly", 2),
    ],
)
def test_flat_enum_names_have_arm_nns_values(name, number):
    assert getattr(ann, name) == number
    assert name in ann.__all__


@pytest.mark.parametrize("name", ["DataType_Float33", "INetwork_Create", "NothingQueueDescriptor", "nothing"])
def test_an_unknown_name_is_an_attribute_error(name):
    assert not hasattr(ann, name)


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=False)


def test_the_stub_shows_editors_every_name():
    result = python(Path(__file__).parents[2] / "tools" / "write_stub.py", "--check")
    assert result.returncode == 0, result.stderr


def test_the_builder_and_runtime_import_no_loader_backend_or_slow_library():
    result = python("-c", "import armpy, sys; armpy.INetwork, armpy.Optimize, armpy.IRuntime; print(*sys.modules)")
    loaded = set(result.stdout.split())
    assert "armpy.runtime.runtime" in loaded
    assert not loaded & {"armpy.tflite", "armpy.backends.cpu", "click", "logging", "importlib.metadata", "dataclasses"}


def test_the_versions_agree():
    project = (Path(__file__).parents[2] / "pyproject.toml").read_text()
    assert f'version = "{ann.__version__}"' in project
    assert ann.GetVersion().startswith(f"{ann.GetMajorVersion()}.{ann.GetMinorVersion()}.")


@pytest.mark.parametrize(
    ("value", "dtype", "stored"),
    [(3.3, "uint8", 9), (0.25, "int8", 3), (-0.25, "int8", 1), (1e9, "int16", 32767), (-1e30, "int32", -(2**31))],
)
def test_quantize_rounds_half_away_from_zero_and_saturates(value, dtype, stored):
    assert ann.quantize(value, 0.5, 2, dtype) == stored


def test_dequantize_checks_its_type_and_range():
    assert ann.dequantize(np.uint8(1), 0.5, 2, "uint8") == -0.5
    with pytest.raises(ValueError, match="outside the range of uint8"):
        ann.dequantize(256, 0.5, 2, "uint8")
    with pytest.raises(ValueError, match="not a quantized type"):
        ann.dequantize(1, 0.5, 2, "float32")


def test_backend_options_act_as_a_list():
    options = ann.BackendOptions(ann.BackendId("CpuAcc"))
    options.AddOption(ann.BackendOption("NumberOfThreads", 2))
    twin = ann.BackendOptions(options)
    twin.AddOption(ann.BackendOption("FastMathEnabled", True))
    assert (len(options), twin.GetOptionCount(), twin.GetBackendId().Get()) == (1, 2, "CpuAcc")
    assert [option.GetName() for option in twin] == ["NumberOfThreads", twin[1].GetName()]


def test_optimizer_options_take_pyarmnns_positional_arguments():
    options = ann.OptimizerOptions(True, False, False, ann.ShapeInferenceMethod_InferAndValidate, True, [])
    assert (options.m_ReduceFp32ToFp16, options.m_Debug, options.m_shapeInferenceMethod) == (True, False, 1)
    opaque = ann.OptimizerOptionsOpaque()
    opaque.SetDebugEnabled(True)
    opaque.AddModelOption(ann.BackendOptions("CpuAcc"))
    assert opaque.m_Debug
    assert opaque.GetDebugEnabled()
    assert len(opaque.GetModelOptions()) == 1
    assert not ann.OptimizerOptionsOpaque().GetModelOptions()


def test_network_properties_take_both_of_pyarmnns_forms():
    old = ann.INetworkProperties(True, False)
    new = ann.INetworkProperties(True, ann.MemorySource_Undefined, ann.MemorySource_Malloc, True)
    assert (old.m_AsyncEnabled, old.m_ImportEnabled, old.m_ExportEnabled) == (False, True, False)
    assert (new.m_AsyncEnabled, new.m_ImportEnabled, new.m_ExportEnabled) == (True, False, True)


def test_creation_options_share_nothing():
    ann.CreationOptions().m_ProfilingOptions.m_EnableProfiling = True
    assert not ann.CreationOptions().m_ProfilingOptions.m_EnableProfiling


def test_configure_logging_prints_from_its_severity_up_and_only_once(bench, capsys):
    bench.dense()
    try:
        ann.ConfigureLogging(True, False, ann.LogSeverity.Trace)
        ann.ConfigureLogging(True, False, ann.LogSeverity.Warning)
        bench.load(["Missing", "CpuRef"])
    finally:
        ann.ConfigureLogging(False, False, ann.LogSeverity.Warning)
        logging.getLogger("armpy").setLevel(logging.NOTSET)
    (line,) = capsys.readouterr().out.splitlines()
    assert line.startswith("WARNING: Missing is unavailable")


def test_pyarmnns_usual_sequence_reads_a_digit(backend):
    from PIL import Image

    parser = ann.ITfLiteParser()
    network = parser.CreateNetworkFromBinaryFile(str(DATA / "digits.tflite"))
    graph = parser.GetSubgraphCount() - 1
    given = parser.GetNetworkInputBindingInfo(graph, parser.GetSubgraphInputTensorNames(graph)[0])
    wanted = parser.GetNetworkOutputBindingInfo(graph, parser.GetSubgraphOutputTensorNames(graph)[0])
    runtime = ann.IRuntime(ann.CreationOptions())
    preferences = [ann.BackendId(backend), ann.BackendId("CpuRef")]
    optimized, messages = ann.Optimize(network, preferences, runtime.GetDeviceSpec(), ann.OptimizerOptions())
    network_id, message = runtime.LoadNetwork(optimized)
    picture = (np.asarray(Image.open(DATA / "seven.png"), np.int16) - 128).astype(np.int8)
    outputs = ann.make_output_tensors([wanted])
    runtime.EnqueueWorkload(network_id, ann.make_input_tensors([given], [picture]), outputs)
    (scores,) = ann.workload_tensors_to_ndarray(outputs)
    assert (scores.shape, scores.argmax(), messages, message) == ((1, 10), 7, (), "")
