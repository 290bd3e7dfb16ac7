"""A network under construction."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

from armpy.layers import (
    activation,
    blocks,
    boundary,
    control_flow,
    conversion,
    elementwise,
    gather,
    joining,
    matmul,
    normalization,
    opaque,
    padding,
    permutation,
    pooling,
    reduction,
    resize,
    scatter,
    shape,
    slicing,
    softmax,
)
from armpy.network.builder import checked, constant_of, described, plain
from armpy.network.recurrent import LstmCalls
from armpy.network.slots import IConnectableLayer
from armpy.network.views import LayerList
from armpy.network.weights import WeightCalls
from armpy.options import OptionsByBackend, merged
from armpy.tensor import ConstTensor
from armpy.value import Shape

Source: TypeAlias = Callable[[], Iterable[Any]]
"""Gives all that a parser read: the bytes of a model, and whatever else decides its layers."""


class INetwork(WeightCalls, LstmCalls, LayerList):
    """Add layers, connect their slots, and give the result to `Optimize`."""

    origin: tuple[Source, int] | None = None
    """A parsed network's model and subgraph. They key its saved plans, since late descriptors are functions."""

    def __init__(self, networkOptions: OptionsByBackend = ()) -> None:
        super().__init__()
        self.declared_shapes_bind = not merged(networkOptions).get("AllowExpandedDims", {}).get("AllowExpandedDims")
        """False for a parsed model too, whose recorded shapes LiteRT ignores."""
        self.sizes_vary = False
        """Whether each size that no input declares is a symbol from the first plan on, not once it has changed."""
        self.input_signatures: dict[int, Shape] = {}
        """By binding id, a shape with -1 where a parsed model's input may differ from the shape that it records."""

    @classmethod
    def Create(cls, networkOptions: OptionsByBackend = ()) -> INetwork:
        return cls(networkOptions)

    def AddInputLayer(self, id: int, name: str | None = None) -> IConnectableLayer:
        return self.AddLayer(boundary.Input, boundary.BindingDescriptor(id), name)

    def AddOutputLayer(self, id: int, name: str | None = None) -> IConnectableLayer:
        return self.AddLayer(boundary.Output, boundary.BindingDescriptor(id), name)

    def AddConstantLayer(self, input: ConstTensor, name: str | None = None) -> IConnectableLayer:
        value = constant_of(input, name)
        layer = self.AddLayer(boundary.Constant, boundary.ConstantDescriptor(value), name)
        layer.output_slots[0].declared = value
        return layer

    def AddCastLayer(self, name: str | None = None) -> IConnectableLayer:
        """Convert stored values, whatever their scales. One that the output's type cannot hold saturates."""
        return self.AddLayer(conversion.Cast, conversion.CastDescriptor(), name)

    def AddPrecompiledLayer(
        self, descriptor: opaque.PreCompiledDescriptor, blob: Any, backend: str | None = None, name: str | None = None
    ) -> IConnectableLayer:
        """`blob` reaches the backend as the descriptor's `m_Compiled`."""
        descriptor = checked(descriptor, opaque.PreCompiledDescriptor).replace(m_Compiled=blob)
        layer = self.AddLayer(opaque.PreCompiled, descriptor, name)
        if backend is not None:
            layer.SetBackendId(backend)
        return layer

    AddFusedLayer = described(opaque.Fused, opaque.FusedDescriptor)
    AddStandInLayer = described(opaque.StandIn, opaque.StandInDescriptor)
    AddMergeLayer = plain(control_flow.Merge)
    AddSwitchLayer = plain(control_flow.Switch)

    AddBatchMatMulLayer = described(matmul.BatchMatMul, matmul.BatchMatMulDescriptor)
    AddPooling2dLayer = described(pooling.Pooling2d, pooling.Pooling2dDescriptor)
    AddPooling3dLayer = described(pooling.Pooling3d, pooling.Pooling3dDescriptor)
    AddResizeLayer = described(resize.Resize, resize.ResizeDescriptor)

    AddBatchToSpaceNdLayer = described(blocks.BatchToSpaceNd, blocks.BatchToSpaceNdDescriptor)
    AddBroadcastToLayer = described(shape.BroadcastTo, shape.BroadcastToDescriptor)
    AddChannelShuffleLayer = described(blocks.ChannelShuffle, blocks.ChannelShuffleDescriptor)
    AddConcatLayer = described(joining.Concat, joining.OriginsDescriptor)
    AddDepthToSpaceLayer = described(blocks.DepthToSpace, blocks.DepthToSpaceDescriptor)
    AddFillLayer = described(shape.Fill, shape.FillDescriptor)
    AddGatherLayer = described(gather.Gather, gather.GatherDescriptor)
    AddGatherNdLayer = plain(gather.GatherNd)
    AddPadLayer = described(padding.Pad, padding.PadDescriptor)
    AddPermuteLayer = described(permutation.Permute, permutation.PermuteDescriptor)
    AddRankLayer = plain(shape.Rank)
    AddReshapeLayer = described(shape.Reshape, shape.ReshapeDescriptor)
    AddReverseV2Layer = plain(slicing.ReverseV2)
    AddScatterNdLayer = described(scatter.ScatterNd, scatter.ScatterNdDescriptor)
    AddShapeLayer = plain(shape.Shape)
    AddSliceLayer = described(slicing.Slice, slicing.SliceDescriptor)
    AddSpaceToBatchNdLayer = described(blocks.SpaceToBatchNd, blocks.SpaceToBatchNdDescriptor)
    AddSpaceToDepthLayer = described(blocks.SpaceToDepth, blocks.SpaceToDepthDescriptor)
    AddSplitterLayer = described(joining.Splitter, joining.ViewsDescriptor)
    AddStackLayer = described(joining.Stack, joining.StackDescriptor)
    AddStridedSliceLayer = described(slicing.StridedSlice, slicing.StridedSliceDescriptor)
    AddTileLayer = described(shape.Tile, shape.TileDescriptor)
    AddTransposeLayer = described(permutation.Transpose, permutation.TransposeDescriptor)

    AddActivationLayer = described(activation.Activation, activation.ActivationDescriptor)
    AddArgMinMaxLayer = described(reduction.ArgMinMax, reduction.ArgMinMaxDescriptor, "desc")
    AddComparisonLayer = described(elementwise.Comparison, elementwise.ComparisonDescriptor)
    AddDequantizeLayer = plain(conversion.Dequantize)
    AddElementwiseBinaryLayer = described(elementwise.ElementwiseBinary, elementwise.ElementwiseBinaryDescriptor)
    AddElementwiseUnaryLayer = described(elementwise.ElementwiseUnary, elementwise.ElementwiseUnaryDescriptor)
    AddFloorLayer = plain(elementwise.Floor)
    AddInstanceNormalizationLayer = described(
        normalization.InstanceNormalization, normalization.InstanceNormalizationDescriptor, "desc"
    )
    AddL2NormalizationLayer = described(normalization.L2Normalization, normalization.L2NormalizationDescriptor, "desc")
    AddLogicalBinaryLayer = described(elementwise.LogicalBinary, elementwise.LogicalBinaryDescriptor)
    AddLogSoftmaxLayer = described(softmax.LogSoftmax, softmax.LogSoftmaxDescriptor)
    AddMeanLayer = described(reduction.Mean, reduction.MeanDescriptor)
    AddNormalizationLayer = described(normalization.Normalization, normalization.NormalizationDescriptor)
    AddPreluLayer = plain(activation.Prelu)
    AddQuantizeLayer = plain(conversion.Quantize)
    AddReduceLayer = described(reduction.Reduce, reduction.ReduceDescriptor)
    AddSoftmaxLayer = described(softmax.Softmax, softmax.SoftmaxDescriptor)

    # Arm NN deprecates these in favour of AddElementwiseBinaryLayer.
    AddAdditionLayer = plain(elementwise.Addition)
    AddDivisionLayer = plain(elementwise.Division)
    AddMaximumLayer = plain(elementwise.Maximum)
    AddMinimumLayer = plain(elementwise.Minimum)
    AddMultiplicationLayer = plain(elementwise.Multiplication)
    AddSubtractionLayer = plain(elementwise.Subtraction)
