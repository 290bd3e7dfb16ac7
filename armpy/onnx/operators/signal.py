"""Fourier transforms, all made of the one for real numbers, and the mel filters. Windows come from their functions."""

import numpy as np

from armpy.layers.base import require, wrap_axis
from armpy.layers.shape import Bitcast
from armpy.layers.signal import Rfft2d, Rfft2dDescriptor
from armpy.limits import MAX_TENSOR_BYTES
from armpy.onnx.datatypes import dtype_of
from armpy.onnx.node import Node
from armpy.onnx.registry import operator
from armpy.onnx.tensor import Tensor, concat, stack
from armpy.value import Array

_CONJUGATE = np.array([1, -1])
_TRACE = 2.0**-48, 2.0**-72


def _half_spectrum(real: Tensor, length: int) -> Tensor:
    """Of the last axis, with a new one for the real and the imaginary part."""
    spectrum = real.unsqueeze(-2).through(Rfft2d, Rfft2dDescriptor(1, length)).squeeze(-2)
    return spectrum.through(Bitcast, None, dtype=real.dtype)


def _mirrored(half: Tensor, length: int) -> Tensor:
    """The whole spectrum of a real signal."""
    return concat([half, half[..., 1 : (length + 1) // 2, :][..., ::-1, :] * _CONJUGATE], -2)


def _spectrum(x: Tensor, length: int, onesided: bool) -> Tensor:
    """From [..., samples, 1 or 2] to [..., bins, 2]."""
    require(x.shape[-1] in (1, 2), "the last axis must hold a real number, or a real and an imaginary part")
    halves = [_half_spectrum(x[..., part], length) for part in range(x.shape[-1])]
    first, *others = halves if onesided else [_mirrored(half, length) for half in halves]
    return first + stack([-others[0][..., 1], others[0][..., 0]], -1) if others else first


@operator("DFT", reads=[1, 2])
def dft(node: Node, x: Tensor, length: Array | None = None, axis: Array | None = None) -> Tensor:
    along = wrap_axis(node.get("axis", 1 if node.opset < 20 else -2) if axis is None else axis.item(), x.rank)
    require(along < x.rank - 1, "the last axis holds the parts of a number, and cannot be transformed")
    signal, onesided, inverse = x.moveaxis(along, -2), bool(node.get("onesided")), bool(node.get("inverse"))
    usual = 2 * (signal.shape[-2] - 1) if onesided and inverse else signal.shape[-2]
    count = int(usual if length is None else length.item())
    if not inverse:
        return _spectrum(signal, count, onesided).moveaxis(-2, along)
    if onesided:
        require(signal.shape[-1] == 2, "the inverse of a one-sided transform takes complex numbers")
        margins = [(0, 0)] * (x.rank - 2) + [(0, max(count // 2 + 1 - signal.shape[-2], 0)), (0, 0)]
        signal = _mirrored(signal.pad(margins)[..., : count // 2 + 1, :], count)
    result = _spectrum(signal * _CONJUGATE[: signal.shape[-1]], count, False) * (_CONJUGATE / count)
    return (result[..., :1] if onesided else result).moveaxis(-2, along)


@operator("STFT", reads=[1, 3])
def stft(node: Node, x: Tensor, step: Array, window: Tensor | None = None, length: Array | None = None) -> Tensor:
    signal, stride = x.unsqueeze(2) if x.rank == 2 else x, step.item()
    count = int(length.item() if length is not None else window.size if window else x.shape[1])
    require(signal.rank == 3 and stride > 0 and 0 < count <= x.shape[1], "it needs a positive step, and a whole frame")
    require(not window or window.shape == (count,), f"the window must have {count} elements")
    starts = node.arange(0, x.shape[1] - count + 1, stride, np.int32)
    frames = signal.take(starts.unsqueeze(1) + node.arange(count, dtype=np.int32), 1)
    frames = frames * window.unsqueeze(1) if window else frames
    spectrum = _spectrum(frames, count, bool(node.get("onesided", 1)))
    if count.bit_count() == 1:
        return spectrum
    # At other lengths, ONNX Runtime's rounding leaves no part of a sound's bin at exactly 0. Exported models count on
    # that: their phase is atan(imaginary / real), with pi added only where imaginary > 0. A trace far below float32's
    # precision gives them the true phase: 0 for an empty bin and not NaN, and pi for a negative one and not -pi.
    return spectrum + abs(frames).max((2, 3), keepdims=True) * _TRACE


@operator("MelWeightMatrix", gives=lambda op: dtype_of(op.options.get("output_datatype", 1)), reads=range(5))
def mel_weight_matrix(node: Node, *parameters: Array) -> Tensor:
    """Triangles whose corners are whole bins, about evenly spaced on the mel scale."""
    filters, length, rate = (int(each.item()) for each in parameters[:3])
    low, high = (np.log1p(each.item() / 700) for each in parameters[3:] if each.item() >= 0)
    require(min(filters, length, rate) > 0 and 8 * filters * length <= MAX_TENSOR_BYTES, "the sizes are out of range")
    corners = (length + 1) * 700 * np.expm1(low + np.arange(filters + 2) * (high - low) / (filters + 2)) // rate
    bins, (left, peak, right) = np.arange(length // 2 + 1)[:, np.newaxis], (corners[n : n + filters] for n in range(3))
    require(corners.max() <= length // 2, "an edge is above half of the sample rate")
    slopes = np.where(
        bins < peak, (bins - left) / np.maximum(peak - left, 1), (right - bins) / np.maximum(right - peak, 1)
    )
    return node.constant(np.where(bins == peak, 1, np.maximum(slopes, 0)))
