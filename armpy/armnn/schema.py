"""The tables of Arm NN 23.08's schema. A field of a descriptor, or an LSTM's tensor, has the builder's name for it."""

from __future__ import annotations

import enum
from typing import NamedTuple

from armpy.layers import activation, descriptor, elementwise, normalization, padding, pooling, reduction, resize
from armpy.layers.catalog import KINDS
from armpy.layers.lstm_params import WEIGHT_NAMES
from armpy.network.graph import AnyLayer
from armpy.tensor import DataType

IDENTIFIER = b"ARMN"

GRAPH = "layers:[t] input_ids:[i] output_ids:[i] versions:t"
VERSIONS = "binding_ids:I weights_layout:I constants_as_inputs:I"
ANY_LAYER = "tag:B layer:t"
BINDABLE = "base:t m_BindingId:i"
BASE = "index:I name:s type:I inputs:[t] outputs:[t]"
INPUT_SLOT = "index:I connection:Q=-1 is_overridden:? info:t"
"""The connection is a struct: its low half is the source's index, and its high half that of the output slot."""
OUTPUT_SLOT = "index:I info:t"
TENSOR_INFO = (
    "dimensions:[I] type:b scale:f=1 offset:i scales:<f> axis:I dimensionality:I=1 specified:[?] is_constant:?"
)
NOT_SPECIFIED, SPECIFIED, SCALAR = range(3)
CONST_TENSOR = "info:t tag:B data:t"
ELEMENTS = {1: "data:<B>", 2: "data:<H>", 3: "data:<I>", 4: "data:<Q>"}
"""By tag. A constant's elements are held as integers of their size."""
ORIGINS = "m_ConcatAxis:I views:I m_NumDimensions:I m_ViewOrigins:[t]"
VIEWS = "origins:t m_ViewSizes:[t] has_axis:? m_Axis:i"
ROW = "data:[I]"

_TYPE_NAMES = "Float16 Float32 QAsymmU8 Signed32 Boolean QSymmS16 QAsymmU8 QSymmS16 QAsymmS8 QSymmS8 Signed64"
DATA_TYPES = {code: DataType[name] for code, name in enumerate(_TYPE_NAMES.split())} | {127: DataType.BFloat16}
"""By code. Of a type's two codes, the first is deprecated. The schema lacks the last, and Arm NN refuses its code."""

_MEMBERS = {
    activation.ActivationFunction: "Sigmoid TanH Linear ReLu BoundedReLu SoftReLu LeakyReLu Abs Sqrt Square Elu "
    "HardSwish",
    descriptor.DataLayout: "NHWC NCHW NDHWC NCDHW",
    elementwise.BinaryOperation: "Add Div Maximum Minimum Mul Sub SqDiff Power",
    elementwise.ComparisonOperation: "Equal Greater GreaterOrEqual Less LessOrEqual NotEqual",
    elementwise.LogicalBinaryOperation: "LogicalAnd LogicalOr",
    elementwise.UnaryOperation: "Abs Rsqrt Sqrt Exp Neg LogicalNot Log Sin Ceil",
    normalization.NormalizationAlgorithmChannel: "Across Within",
    normalization.NormalizationAlgorithmMethod: "LocalBrightness LocalContrast",
    padding.PaddingMode: "Constant Reflect Symmetric",
    pooling.OutputShapeRounding: "Floor Ceiling",
    pooling.PaddingMethod: "IgnoreValue Exclude",
    pooling.PoolingAlgorithm: "Max Average L2",
    reduction.ArgMinMaxFunction: "Min Max",
    reduction.ReduceOperation: "Sum Max Mean Min Prod",
    resize.ResizeMethod: "NearestNeighbor Bilinear",
}
ENUMS: dict[type, list[enum.IntEnum]] = {
    kind: [kind[name] for name in names.split()] for kind, names in _MEMBERS.items()
}
"""The members that the schema has, each at its code."""

PAIRED_FIELDS = ("m_PadList", "m_Crops")
"""The lists of pairs, which a file holds flat."""

_PADS = "m_PadLeft:I m_PadRight:I m_PadTop:I m_PadBottom:I"
_CONVOLUTION = f"{_PADS} m_StrideX:I m_StrideY:I m_DilationX:I=1 m_DilationY:I=1 m_BiasEnabled:? m_DataLayout:b=1"
_POOL_END = "m_OutputShapeRounding:b m_PaddingMethod:b m_DataLayout:b"
_LSTM_PARTS = "m_CifgEnabled:?=1 m_PeepholeEnabled:? m_ProjectionEnabled:? m_LayerNormEnabled:?"
_LSTM = f"m_ActivationFunc:I m_ClippingThresCell:f m_ClippingThresProj:f {_LSTM_PARTS}"
_RESIZE_END = "m_DataLayout:b m_AlignCorners:? m_HalfPixelCenters:?"
_DESCRIPTORS = {
    "Activation": "m_Function:b m_A:f m_B:f",
    "ArgMinMax": "m_Function:b m_Axis:i",
    "BatchMatMul": "m_TransposeX:? m_TransposeY:? m_AdjointX:? m_AdjointY:? m_DataLayoutX:b=1 m_DataLayoutY:b=1",
    "BatchNormalization": "m_Eps:f m_DataLayout:b",
    "BatchToSpaceNd": "m_BlockShape:[I] m_Crops:[I] m_DataLayout:b",
    "ChannelShuffle": "m_Axis:I m_NumGroups:I",
    "Comparison ElementwiseBinary ElementwiseUnary LogicalBinary": "m_Operation:b",
    "Concat Merger": ORIGINS,
    "Convolution2d DepthwiseConvolution2d": _CONVOLUTION,
    "Convolution3d":
        f"{_PADS} m_PadFront:I m_PadBack:I m_StrideX:I m_StrideY:I m_StrideZ:I m_DilationX:I=1 m_DilationY:I=1 "
        "m_DilationZ:I=1 m_BiasEnabled:? m_DataLayout:b=2",
    "DepthToSpace SpaceToDepth": "m_BlockSize:I m_DataLayout:b",
    "DetectionPostProcess":
        "m_MaxDetections:I m_MaxClassesPerDetection:I m_DetectionsPerClass:I m_NmsScoreThreshold:f "
        "m_NmsIouThreshold:f m_NumClasses:I m_UseRegularNms:? m_ScaleX:f m_ScaleY:f m_ScaleW:f m_ScaleH:f",
    "Fill": "m_Value:f",
    "FullyConnected": "m_BiasEnabled:? m_TransposeWeightMatrix:? m_ConstantWeights:?=1",
    "Gather": "m_Axis:i",
    "InstanceNormalization": "m_Gamma:f m_Beta:f m_Eps:f m_DataLayout:b",
    "L2Normalization": "m_DataLayout:b=1 m_Eps:f=1e-12",
    "LogSoftmax": "m_Beta:f=1 m_Axis:i=-1",
    "Lstm": _LSTM,
    "Mean": "m_Axis:[I] m_KeepDims:?",
    "Normalization": "m_NormChannelType:b m_NormMethodType:b m_NormSize:I m_Alpha:f m_Beta:f m_K:f m_DataLayout:b=1",
    "Pad": "m_PadList:[I] m_PadValue:f m_PaddingMode:b",
    "Permute Transpose": "m_DimMappings:[I]",
    "Pooling2d": f"m_PoolType:b {_PADS} m_PoolWidth:I m_PoolHeight:I m_StrideX:I m_StrideY:I {_POOL_END}",
    "Pooling3d":
        f"m_PoolType:b {_PADS} m_PadFront:I m_PadBack:I m_PoolWidth:I m_PoolHeight:I m_PoolDepth:I m_StrideX:I "
        f"m_StrideY:I m_StrideZ:I {_POOL_END}",
    "QLstm":
        f"{_LSTM_PARTS} m_CellClip:f m_ProjectionClip:f m_InputIntermediateScale:f m_ForgetIntermediateScale:f "
        "m_CellIntermediateScale:f m_OutputIntermediateScale:f m_HiddenStateZeroPoint:i m_HiddenStateScale:f",
    "Reduce": "m_KeepDims:? m_vAxis:[I] m_ReduceOperation:b",
    "Reshape": "m_TargetShape:[i]",  # unsigned in the schema, and Arm NN reads the bits of -1 as that
    "Resize": f"m_TargetHeight:I m_TargetWidth:I m_Method:b {_RESIZE_END}",
    "ResizeBilinear": f"m_TargetWidth:I m_TargetHeight:I {_RESIZE_END}",
    "Slice": "m_Begin:[I] m_Size:[I]",
    "Softmax": "m_Beta:f m_Axis:i=-1",
    "SpaceToBatchNd": "m_BlockShape:[I] m_PadList:[I] m_DataLayout:b",
    "Splitter": VIEWS,
    "Stack": "m_Axis:I m_NumInputs:I m_InputShape:[I]",
    "StandIn": "m_NumInputs:I m_NumOutputs:I",
    "StridedSlice":
        "m_Begin:[i] m_End:[i] m_Stride:[i] m_BeginMask:i m_EndMask:i m_ShrinkAxisMask:i m_EllipsisMask:i "
        "m_NewAxisMask:i m_DataLayout:b",
    "Tile": "m_Multiples:[I]",
    "TransposeConvolution2d": f"{_PADS} m_StrideX:I m_StrideY:I m_BiasEnabled:? m_DataLayout:b=1",
    "UnidirectionalSequenceLstm": f"{_LSTM} m_TimeMajor:?",
}  # fmt: skip

WEIGHTS_MAY_BE_INPUTS = ("Convolution2d", "DepthwiseConvolution2d", "FullyConnected")
"""They hold their weights and biases unless the file's `constants_as_inputs` is set."""
_TENSORS = {
    **dict.fromkeys((*WEIGHTS_MAY_BE_INPUTS, "TransposeConvolution2d"), ("weights", "biases")),
    "BatchNormalization": ("mean", "variance", "beta", "gamma"),
    "Constant": ("input",),
    "DetectionPostProcess": ("anchors",),
}

_REQUIRED = """InputToForgetWeights InputToCellWeights InputToOutputWeights RecurrentToForgetWeights
    RecurrentToCellWeights RecurrentToOutputWeights ForgetGateBias CellBias OutputGateBias InputToInputWeights
    RecurrentToInputWeights"""
_NORMS = "InputLayerNormWeights ForgetLayerNormWeights CellLayerNormWeights OutputLayerNormWeights"
_LSTM_TENSORS = {
    "Lstm UnidirectionalSequenceLstm": f"{_REQUIRED} CellToInputWeights InputGateBias ProjectionWeights ProjectionBias "
    f"CellToForgetWeights CellToOutputWeights {_NORMS}",
    "QLstm": f"{_REQUIRED} InputGateBias ProjectionWeights ProjectionBias CellToInputWeights CellToForgetWeights "
    f"CellToOutputWeights {_NORMS}",
    "QuantizedLstm": " ".join(name.removeprefix("m_") for name in WEIGHT_NAMES[:12]),
}

_UNION = """Activation Addition BatchToSpaceNd BatchNormalization Constant Convolution2d DepthwiseConvolution2d
    FullyConnected Input Multiplication Output Permute Pooling2d Reshape Softmax SpaceToBatchNd Division Minimum Equal
    Maximum Normalization Pad Rsqrt Floor Greater ResizeBilinear Subtraction StridedSlice Gather Mean Merger
    L2Normalization Splitter DetectionPostProcess Lstm QuantizedLstm Quantize Dequantize Merge Switch Concat
    SpaceToDepth Prelu TransposeConvolution2d Resize Stack Abs"""
_LAYER_TYPES = """Addition Input Multiplication Output Pooling2d Reshape Softmax Convolution2d DepthwiseConvolution2d
    Activation Permute FullyConnected Constant SpaceToBatchNd BatchToSpaceNd Division Minimum Equal Maximum
    Normalization Pad Rsqrt Floor BatchNormalization Greater ResizeBilinear Subtraction StridedSlice Gather Mean Merger
    L2Normalization Splitter DetectionPostProcess Lstm Quantize Dequantize Merge Switch Concat SpaceToDepth Prelu
    TransposeConvolution2d Resize Stack QuantizedLstm Abs"""
_END_OF_BOTH = """ArgMinMax Slice DepthToSpace InstanceNormalization LogSoftmax Comparison StandIn ElementwiseUnary
    Transpose QLstm Fill Rank LogicalBinary Reduce Cast Shape UnidirectionalSequenceLstm ChannelShuffle Convolution3d
    Pooling3d GatherNd BatchMatMul ElementwiseBinary ReverseV2 Tile"""

_DEPRECATED: dict[str, tuple[str, dict[str, enum.IntEnum]]] = {
    "Abs": ("ElementwiseUnary", {"m_Operation": elementwise.UnaryOperation.Abs}),
    "Rsqrt": ("ElementwiseUnary", {"m_Operation": elementwise.UnaryOperation.Rsqrt}),
    "Equal": ("Comparison", {"m_Operation": elementwise.ComparisonOperation.Equal}),
    "Greater": ("Comparison", {"m_Operation": elementwise.ComparisonOperation.Greater}),
    "Merger": ("Concat", {}),
    "ResizeBilinear": ("Resize", {"m_Method": resize.ResizeMethod.Bilinear}),
}


class LayerTable(NamedTuple):
    name: str
    tag: int
    layer_type: int
    kind: type[AnyLayer]
    implied: dict[str, enum.IntEnum]
    """The descriptor's fields that a deprecated layer's name gives."""
    descriptor: str
    tensors: tuple[str, ...]
    """The fields that hold the layer's last inputs."""
    params: str
    """The fields of the table in which an LSTM holds them."""

    @property
    def fields(self) -> str:
        parts = ["base", *["descriptor"] * bool(self.descriptor), *self.tensors, *["params"] * bool(self.params)]
        return " ".join(f"{part}:t" for part in parts)


def _by_name(table: dict[str, str], name: str) -> str:
    return next((entry for names, entry in table.items() if name in names.split()), "")


def _layer_table(tag: int, name: str) -> LayerTable:
    kind, implied = _DEPRECATED.get(name, (name, {}))
    params = " ".join(f"m_{tensor}:t" for tensor in _by_name(_LSTM_TENSORS, name).split())
    layer_type = f"{_LAYER_TYPES} {_END_OF_BOTH}".split().index(name)
    fields = _by_name(_DESCRIPTORS, name)
    return LayerTable(name, tag, layer_type, KINDS[kind], implied, fields, _TENSORS.get(name, ()), params)


BY_TAG = {tag: _layer_table(tag, name) for tag, name in enumerate(f"{_UNION} {_END_OF_BOTH}".split(), 1)}
BY_KIND = {table.kind: table for table in BY_TAG.values() if table.name not in _DEPRECATED}
