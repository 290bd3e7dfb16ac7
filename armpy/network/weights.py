"""The Add...Layer calls that take tensors as arguments."""

from __future__ import annotations

from typing import Any

import numpy as np

from armpy.errors import InvalidArgumentException, LayerValidationException
from armpy.layers import convolution, detection, matmul, normalization
from armpy.layers.descriptor import DataLayout
from armpy.network.builder import Builder, checked, descriptor_keyword
from armpy.network.graph import AnyLayer
from armpy.network.inference import accepts
from armpy.network.slots import IConnectableLayer
from armpy.quantization import Quantization
from armpy.tensor import ConstTensor
from armpy.value import Value


class WeightCalls(Builder):
    """Without `weights`, a convolution or fully connected layer takes them through slot 1, and its bias through 2."""

    @descriptor_keyword("convolution2dDescriptor")
    def AddConvolution2dLayer(
        self,
        descriptor: convolution.Convolution2dDescriptor,
        weights: ConstTensor | str | None = None,
        biases: ConstTensor | str | None = None,
        name: str | None = None,
    ) -> IConnectableLayer:
        """Weights are [O, H, W, I] in NHWC and [O, I, H, W] in NCHW."""
        checked(descriptor, convolution.Convolution2dDescriptor)
        return self._add_weighted(convolution.Convolution2d, descriptor, weights, biases, name)

    @descriptor_keyword("convolution3dDescriptor")
    def AddConvolution3dLayer(
        self,
        descriptor: convolution.Convolution3dDescriptor,
        weights: ConstTensor | str | None = None,
        biases: ConstTensor | str | None = None,
        name: str | None = None,
    ) -> IConnectableLayer:
        """Weights are [D, H, W, I, O]."""
        checked(descriptor, convolution.Convolution3dDescriptor)
        return self._add_weighted(convolution.Convolution3d, descriptor, weights, biases, name)

    @descriptor_keyword("convolution2dDescriptor")
    def AddDepthwiseConvolution2dLayer(
        self,
        descriptor: convolution.DepthwiseConvolution2dDescriptor,
        weights: ConstTensor | str | None = None,
        biases: ConstTensor | str | None = None,
        name: str | None = None,
    ) -> IConnectableLayer:
        """Weights are [1, H, W, I * M]. As an argument they may also be PyArmNN 20.08's [M, I, H, W]."""
        checked(descriptor, convolution.DepthwiseConvolution2dDescriptor)
        layer = self._add_weighted(convolution.DepthwiseConvolution2d, descriptor, weights, biases, name)
        if layer.constants and layer.constants[0].rank == 4:
            layer.adapt = _DepthwiseLayouts(layer.constants[0]).choose
        return layer

    def AddTransposeConvolution2dLayer(
        self,
        descriptor: convolution.TransposeConvolution2dDescriptor,
        weights: ConstTensor | str | None = None,
        biases: ConstTensor | str | None = None,
        name: str | None = None,
    ) -> IConnectableLayer:
        """Weights are [O, H, W, I] in NHWC and [O, I, H, W] in NCHW."""
        checked(descriptor, convolution.TransposeConvolution2dDescriptor)
        return self._add_weighted(convolution.TransposeConvolution2d, descriptor, weights, biases, name)

    @descriptor_keyword("fullyConnectedDescriptor")
    def AddFullyConnectedLayer(
        self,
        descriptor: matmul.FullyConnectedDescriptor,
        weights: ConstTensor | str | None = None,
        biases: ConstTensor | str | None = None,
        name: str | None = None,
    ) -> IConnectableLayer:
        """Weights are [inputs, outputs], or the reverse with `m_TransposeWeightMatrix`."""
        checked(descriptor, matmul.FullyConnectedDescriptor)
        return self._add_weighted(matmul.FullyConnected, descriptor, weights, biases, name)

    @descriptor_keyword("desc")
    def AddBatchNormalizationLayer(
        self,
        descriptor: normalization.BatchNormalizationDescriptor,
        mean: ConstTensor,
        variance: ConstTensor,
        beta: ConstTensor,
        gamma: ConstTensor,
        name: str | None = None,
    ) -> IConnectableLayer:
        checked(descriptor, normalization.BatchNormalizationDescriptor)
        tensors = [mean, variance, beta, gamma]
        return self.add_with_constants(normalization.BatchNormalization, descriptor, tensors, name)

    def AddDetectionPostProcessLayer(
        self, descriptor: detection.DetectionPostProcessDescriptor, anchors: ConstTensor, name: str | None = None
    ) -> IConnectableLayer:
        checked(descriptor, detection.DetectionPostProcessDescriptor)
        return self.add_with_constants(detection.DetectionPostProcess, descriptor, [anchors], name)

    def _add_weighted(
        self, kind: type[AnyLayer], descriptor: Any, weights: Any, biases: Any, name: str | None
    ) -> IConnectableLayer:
        # In Arm NN's overloads the name follows the last tensor that is given.
        if isinstance(weights, str):
            weights, name = None, weights
        if isinstance(biases, str):
            biases, name = None, biases
        if weights is None and biases is None:
            return self.AddLayer(kind, descriptor, name)
        if weights is None or (descriptor.m_BiasEnabled and biases is None):
            raise InvalidArgumentException("give the weights, and with m_BiasEnabled the biases too, or give neither")
        tensors = [weights, biases] if descriptor.m_BiasEnabled else [weights]
        if any(isinstance(tensor, ConstTensor) and not tensor.has_shape for tensor in tensors):
            layer = self.add_with_constants(kind, descriptor, [None] * len(tensors), name)
            layer.adapt = _refuse_empty_tensors  # PyArmNN adds such a layer, so the error waits for Optimize
            return layer
        return self.add_with_constants(kind, descriptor, tensors, name)


def _refuse_empty_tensors(layer: AnyLayer) -> None:
    raise LayerValidationException(f"{layer} was given an empty ConstTensor; make it from a TensorInfo and an array")


def from_multiplier_first(weights: Value) -> Value:
    """Depthwise weights from Arm NN's first layout, [M, I, H, W], to [1, H, W, I * M]."""
    multiplier, channels, height, width = weights.shape
    moved = weights.data.transpose(2, 3, 1, 0).reshape(1, height, width, channels * multiplier)
    converted = weights.like(moved.shape, np.ascontiguousarray(moved))
    if (old := weights.quantization) and not old.per_tensor:
        scales = np.tile(old.scales, channels) if old.scales.size == multiplier else old.scales
        converted.quantization = Quantization(scales, old.zero_points, 3)
    return converted


class _DepthwiseLayouts:
    """Reads depthwise weights in whichever layout fits the layer's input and output."""

    def __init__(self, weights: Value) -> None:
        self._given, self._converted, self._channels = weights, from_multiplier_first(weights), weights.shape[1]

    def choose(self, layer: AnyLayer) -> None:
        channel_axis = 1 if layer.descriptor.m_DataLayout == DataLayout.NCHW else 3
        if layer.input.rank != 4 or layer.input.shape[channel_axis] != self._channels:
            return
        if self._given.shape[0] != 1 or not _fits(layer, self._given):
            layer.inputs[1] = self._converted
        elif _fits(layer, self._converted) and not np.array_equal(self._given.data, self._converted.data):
            raise LayerValidationException(
                "the weights fit both as [1, H, W, I * M] and as [M, I, H, W], with different results; "
                "set the output's tensor info, or connect [1, H, W, I * M] weights to input slot 1"
            )


def _fits(layer: AnyLayer, weights: Value) -> bool:
    return accepts(layer, [layer.input.like(), weights, *layer.inputs[2:]])
