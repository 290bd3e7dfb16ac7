"""What convolutions and matrix products share: their type rules, and sums of products in each type."""

from __future__ import annotations

from typing import Any

import numpy as np

from armpy.fixed_point import rescale, rescale_int64
from armpy.layers.base import D, Layer, require
from armpy.layers.operands import require_same_type
from armpy.layers.real_types import INTEGER_RANGES, check_float_or_quantized, is_float
from armpy.quantization import Quantization, round_half_away, saturate
from armpy.value import Array, ValueAt

LONGEST_FLOAT32_SUM = (1 << 24) // (255 * 255)
LONGEST_EXACT_SUM = (1 << 31) // (255 * 255)
"""How many products of bytes fit in 32 bits."""


class Weighted(Layer[D]):
    """Each output channel is a sum of `depth` products of inputs and weights, plus a bias.

    A float input takes float or quantized weights, and a float bias. A quantized input takes quantized weights and
    an integer bias, whose scale is taken to be the input's times the weights'. Float64 goes only with float64.
    """

    required_inputs = 2
    optional_inputs = 1
    converts = True

    @classmethod
    def slot_counts(cls, descriptor: Any) -> tuple[int, int]:
        return 2 + bool(getattr(descriptor, "m_BiasEnabled", False)), 1

    weights = ValueAt("inputs", 1)
    bias = ValueAt("inputs", 2, optional=True)

    @property
    def output_axis(self) -> int:
        """The axis of the weights that counts output channels."""
        return 0

    @property
    def output_channels(self) -> int:
        return self.inputs[1].shape[self.output_axis]

    @property
    def depth(self) -> int:
        return self.weights.size // max(self.output_channels, 1)

    @property
    def is_quantized(self) -> bool:
        """Whether the sums are integers. They are not where only the weights are quantized."""
        return self.inputs[0].dtype.kind in "iu"

    @property
    def weight_quantization(self) -> Quantization:
        """Only for quantized weights."""
        quantization = self.inputs[1].quantization
        assert quantization is not None
        return quantization

    @property
    def weight_scales(self) -> Array:
        """One for each output channel. Blockwise weights have more: see their `quantization`."""
        quantization = self.weights.quantization
        return self._for_each_channel(quantization.scales if quantization else np.ones(1, np.float32))

    @property
    def weight_zero_points(self) -> Array:
        quantization = self.weights.quantization
        return self._for_each_channel(quantization.zero_points if quantization else np.zeros(1, np.int64))

    def _for_each_channel(self, values: Array) -> Array:
        return values.repeat(self.output_channels) if values.size == 1 else values

    @property
    def real_bias(self) -> Array:
        """A constant bias as floats, or zeros where there is none."""
        return self.bias.decode(self.bias.data).ravel() if self.bias else np.zeros(self.output_channels, np.float32)

    @property
    def multipliers(self) -> Array:
        """For each output channel, the output steps that one step of the integer sum is worth, in float64."""
        multipliers = self.weight_scales.astype(np.float64)
        multipliers *= self.input.scale
        multipliers /= self.output.scale
        return multipliers

    def check_types(self) -> None:
        """Call it once the weights' rank is known to be right."""
        if self.input.dtype.char == "d":
            require_same_type(*filter(None, self.inputs), self.output)
            require(not self.bias or self.bias.size == self.output_channels, "it needs a bias for each output channel")
            return
        check_float_or_quantized(self.input, "input")
        check_float_or_quantized(self.output, "output")
        require(is_float(self.output) != self.is_quantized, "the input and output must both be float or both quantized")
        if self.is_quantized or not is_float(self.weights):
            self._check_quantized_weights()
        if self.slot_counts(self.descriptor)[0] == 3:
            require(self.bias, "m_BiasEnabled is set, and there is no bias")
            channels = self.output_channels
            if self.bias.size != channels:
                require(False, f"the bias needs {channels} elements, one for each output channel")
            if self.is_quantized:
                require(self.bias.dtype.char in "ilq", "a quantized input needs an int32 or int64 bias")
            else:
                require(is_float(self.bias), "a float input needs a float bias")

    def _check_quantized_weights(self) -> None:
        weights, quantization = self.weights, self.weights.quantization
        require(weights.dtype in INTEGER_RANGES and quantization, "the weights must be quantized int8, uint8 or int16")
        assert quantization is not None
        scales, zero_points = quantization.scales, quantization.zero_points
        require(zero_points.size in (1, scales.size), "the weights need one zero point, or one for each scale")
        if np.count_nonzero(zero_points):
            usable = all(int(end) in INTEGER_RANGES[weights.dtype] for end in (zero_points.min(), zero_points.max()))
            require(usable, "a zero point of the weights is outside their type's range")
        if block := quantization.block_size:
            require(not self.is_quantized, "blockwise weights need a float input")
            blocks = (*weights.shape[:-1], weights.shape[-1] / block)
            require(
                scales.shape == blocks, f"{list(scales.shape)} scales do not cover the weights in blocks of {block}"
            )
        elif not quantization.per_tensor and (quantization.axis, scales.shape) != (
            self.output_axis,
            (self.output_channels,),
        ):
            expected = f"one, or {self.output_channels} on axis {self.output_axis}"
            require(False, f"the weights have {quantization}, and need {expected}")

    def factors(self, x: Array, weights: Array) -> tuple[Array, Array]:
        """The arrays to multiply: real numbers, or steps from the zero point in a float type that sums them exactly."""
        if not self.is_quantized:
            return self.input.decode(x), self.weights.decode(weights)
        assert self.weights.quantization is not None
        narrow = x.itemsize == weights.itemsize == 1 and self.depth <= LONGEST_FLOAT32_SUM
        exact = np.float32 if narrow else np.float64
        _, zero_points = self.weights.quantization.broadcast(weights.ndim)
        return np.subtract(x, self.input.zero_point, dtype=exact), np.subtract(weights, zero_points, dtype=exact)

    def finish(self, sums: Array, bias: Array | None) -> Array:
        """From sums of products of `factors`, with channels last, to the output."""
        if not self.is_quantized:
            return sums if bias is None else sums + self.bias.decode(bias).ravel()
        sums = sums.astype(np.int64)
        if bias is not None:
            sums += bias.ravel()
        return saturate(self.rescaled(sums) + self.output.zero_point, self.output.dtype)

    def rescaled(self, sums: Array) -> Array:
        """Integer sums in output steps, rounded as LiteRT's reference kernel for these types rounds them."""
        bias_type = self.bias.dtype if self.bias else None
        if self.input.dtype == np.int16 and bias_type != np.int32:
            return rescale_int64(sums, self.multipliers)
        narrow = self.input.dtype.itemsize == self.weights.dtype.itemsize == 1 and bias_type != np.int64
        if narrow and self.depth <= LONGEST_EXACT_SUM:
            return rescale(sums, self._fixed_point_multipliers())
        return round_half_away(sums * self.multipliers)

    def _fixed_point_multipliers(self) -> Array:
        if self.input.dtype != np.uint8:
            return self.multipliers
        # LiteRT's uint8 kernels round the product of the two scales to float32.
        return (self.weight_scales * np.float32(self.input.scale)).astype(np.float64) / self.output.scale
