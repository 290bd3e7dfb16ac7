"""Arm NN's API, as PyArmNN spells it.

A name's module is imported when the name is first used, so that `armpy.tflite` pays for none of them.
Editors and type checkers read `__init__.pyi`, which `tools/write_stub.py` writes from this table.
"""

import importlib
from enum import IntEnum
from typing import Any

_NAMES_BY_MODULE = {
    "errors": """ArmnnException BackendUnavailableException ClRuntimeUnavailableException FileNotFoundException
        GraphValidationException InvalidArgumentException LayerValidationException MemoryExportException
        MemoryImportException OutOfMemoryException ParseException RuntimeException UnimplementedException""",
    "log": "ConfigureLogging LogSeverity",
    "options": "BackendId BackendOption BackendOptions",
    "version": "ARMNN_VERSION GetMajorVersion GetMinorVersion GetVersion __arm_ml_version__ __version__",
    "quantization": "Quantization",
    "value": "Value",
    "tensor": "ConstTensor DataType MemorySource Tensor TensorInfo TensorShape",
    "layers.activation": "ActivationDescriptor ActivationFunction",
    "layers.base": "Layer",
    "layers.blocks": """BatchToSpaceNdDescriptor ChannelShuffleDescriptor DepthToSpaceDescriptor
        SpaceToBatchNdDescriptor SpaceToDepthDescriptor""",
    "layers.catalog": "LayerType",
    "layers.conversion": "FakeQuantizationDescriptor",
    "layers.convolution": """Convolution2dDescriptor Convolution3dDescriptor DepthwiseConvolution2dDescriptor
        TransposeConvolution2dDescriptor""",
    "layers.descriptor": "DataLayout",
    "layers.detection": "DetectionPostProcessDescriptor",
    "layers.elementwise": """BinaryOperation ComparisonDescriptor ComparisonOperation ElementwiseBinaryDescriptor
        ElementwiseUnaryDescriptor LogicalBinaryDescriptor LogicalBinaryOperation UnaryOperation""",
    "layers.gather": "GatherDescriptor",
    "layers.joining": """ConcatDescriptor CreateDescriptorForConcatenation CreateDescriptorForSplit OriginsDescriptor
        SplitterDescriptor StackDescriptor ViewsDescriptor""",
    "layers.lstm_params": """LstmDescriptor LstmInputParams QLstmDescriptor QuantizedLstmInputParams
        UnidirectionalSequenceLstmDescriptor""",
    "layers.matmul": "BatchMatMulDescriptor FullyConnectedDescriptor",
    "layers.normalization": """BatchNormalizationDescriptor InstanceNormalizationDescriptor L2NormalizationDescriptor
        NormalizationAlgorithmChannel NormalizationAlgorithmMethod NormalizationDescriptor""",
    "layers.opaque": "FusedDescriptor FusedKernelType PreCompiled PreCompiledDescriptor StandInDescriptor",
    "layers.padding": "PadDescriptor PaddingMode",
    "layers.permutation": "PermutationVector PermuteDescriptor TransposeDescriptor",
    "layers.pooling": "OutputShapeRounding PaddingMethod Pooling2dDescriptor Pooling3dDescriptor PoolingAlgorithm",
    "layers.reduction": "ArgMinMaxDescriptor ArgMinMaxFunction MeanDescriptor ReduceDescriptor ReduceOperation",
    "layers.resize": "ResizeDescriptor ResizeMethod",
    "layers.scatter": "ScatterNdDescriptor ScatterNdFunction",
    "layers.shape": "BroadcastToDescriptor FillDescriptor ReshapeDescriptor TileDescriptor",
    "layers.slicing": "SliceDescriptor StridedSliceDescriptor",
    "layers.softmax": "LogSoftmaxDescriptor SoftmaxDescriptor",
    "network.graph": "Graph",
    "network.network": "INetwork",
    "network.slots": "IConnectableLayer IInputSlot IOutputSlot IStrategy",
    "backends.handles": "IMemoryManager ITensorHandle ITensorHandleFactory ScopedTensorHandle",
    "backends.queries": """GetCapability GetILayerSupportByBackendId GetNumberOfCacheFiles HasCapability
        HasMatchingCapability LayerSupportHandle LstmInputParamsInfo QuantizedLstmInputParamsInfo""",
    "backends.interface": "IBackendInternal ILayerSupport IWorkloadFactory OptimizationViews Support",
    "backends.single_layer.queue": "QueueDescriptor WorkloadInfo",
    "backends.registry": "BackendRegistry BackendRegistryInstance IDeviceSpec",
    "backends.workloads": "Event IWorkload",
    "optimizer.optimize": "IOptimizedNetwork Optimize",
    "optimizer.placement": "Placement",
    "optimizer.options": "OptimizerOptions OptimizerOptionsOpaque ShapeInferenceMethod",
    "runtime.helpers": "dequantize make_input_tensors make_output_tensors quantize workload_tensors_to_ndarray",
    "runtime.options": "CreationOptions ExternalProfilingOptions INetworkProperties ProfilingDetailsMethod",
    "runtime.profiler": "IProfiler ProfilerData get_profiling_data",
    "runtime.runtime": "IRuntime",
    "armnn.deserializer": "IDeserializer",
    "armnn.serializer": "ISerializer",
    "onnx.parser": "IOnnxParser",
    "tflite.parser": "ITfLiteParser TfLiteParserOptions",
}
_MODULES = {name: f"armpy.{module}" for module, names in _NAMES_BY_MODULE.items() for name in names.split()}


def __getattr__(name: str) -> Any:
    enum, _, member = name.partition("_")
    layer_type = name.removesuffix("QueueDescriptor")
    if name in _MODULES:
        found = getattr(importlib.import_module(_MODULES[name]), name)
    elif enum in _MODULES and member in getattr(__getattr__(enum), "__members__", ()):
        found = __getattr__(enum)[member]
    elif layer_type != name and layer_type in __getattr__("LayerType").__members__:
        found = importlib.import_module("armpy.backends.single_layer.queue").queue_descriptor_class(layer_type)
    elif name == "tflite":
        found = importlib.import_module("armpy.tflite")
    elif name == "__all__":
        found = [public for public in __dir__() if not public.startswith("_")]
    else:
        raise AttributeError(f"module 'armpy' has no attribute {name!r}")
    globals()[name] = found
    return found


def __dir__() -> list[str]:
    """The table's names, a flat name for each member of an enum, and a queue descriptor for each builder call."""
    import importlib.util

    # Without the extra, the ONNX parser is left out, or `import *` would fail.
    names = [name for name in _MODULES if name != "IOnnxParser" or importlib.util.find_spec("onnx")]
    enums = [found for found in map(__getattr__, names) if isinstance(found, type) and issubclass(found, IntEnum)]
    flat = [f"{enum.__name__}_{member}" for enum in enums for member in enum.__members__]
    calls = {name.lower() for name in dir(__getattr__("INetwork"))}
    queues = [f"{kind}QueueDescriptor" for kind in __getattr__("LayerType") if f"add{kind.lower()}layer" in calls]
    return [*names, *flat, *queues]
