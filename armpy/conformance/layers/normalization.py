"""The four normalizations, against their formulas for one element at a time."""

import math
import statistics
from collections.abc import Callable
from typing import Any

import numpy as np

import armpy as ann
from armpy.conformance.calls import ARMNN_TYPES, Call, Rng, encoded, fitted, layer_case, real, sample
from armpy.value import Array

_LAYOUTS = ["NCHW", "NHWC"]
_CHANNELS = 5


def _call(rng: Rng, type: str, formula: Callable[[Array, int, int, int], float], method: str, *arguments: Any) -> Call:
    """`formula` gets one image as [C, H, W] and an element's place in it. The descriptor gives the layout."""
    x = sample(rng, (2, _CHANNELS, 4, 3), type)
    y = np.empty(x.array.shape)
    for n, image in enumerate(real(x)):
        for c, h, w in np.ndindex(image.shape):
            y[n, c, h, w] = formula(image, c, h, w)
    order = (0, 2, 3, 1) if arguments[0].m_DataLayout == ann.DataLayout.NHWC else (0, 1, 2, 3)
    given, expected = encoded(real(x).transpose(order), x), fitted(y.transpose(order), type)
    return Call(method, *arguments, inputs=[given], expected=[expected])


@layer_case(type=ARMNN_TYPES, layout=_LAYOUTS, accelerated="CpuAcc")
def batch_normalization(rng: Rng, type: str, layout: str) -> Call:
    tensors = [sample(rng, (_CHANNELS,), type, low, constant=True) for low in (-2, 0, -2, -2)]
    mean, variance, beta, gamma = map(real, tensors)

    def formula(image: Array, c: int, h: int, w: int) -> float:
        return float(gamma[c] * (image[c, h, w] - mean[c]) / math.sqrt(variance[c] + 0.25) + beta[c])

    descriptor = ann.BatchNormalizationDescriptor(0.25, ann.DataLayout[layout])
    return _call(rng, type, formula, "AddBatchNormalizationLayer", descriptor, *tensors)


@layer_case(type=ARMNN_TYPES, layout=_LAYOUTS, accelerated="CpuAcc")
def instance_normalization(rng: Rng, type: str, layout: str) -> Call:
    def formula(image: Array, c: int, h: int, w: int) -> float:
        plane = image[c].ravel().tolist()
        return float(
            1.5 * (image[c, h, w] - statistics.fmean(plane)) / math.sqrt(statistics.pvariance(plane) + 0.1) - 2
        )

    descriptor = ann.InstanceNormalizationDescriptor(1.5, -2, 0.1, ann.DataLayout[layout])
    return _call(rng, type, formula, "AddInstanceNormalizationLayer", descriptor)


@layer_case(type=ARMNN_TYPES, layout=_LAYOUTS, eps=[1e-12, 6.0])
def l2_normalization(rng: Rng, type: str, layout: str, eps: float) -> Call:
    def formula(image: Array, c: int, h: int, w: int) -> float:
        return float(image[c, h, w] / max(math.hypot(*image[:, h, w]), math.sqrt(eps)))

    descriptor = ann.L2NormalizationDescriptor(eps, ann.DataLayout[layout])
    return _call(rng, type, formula, "AddL2NormalizationLayer", descriptor)


@layer_case(type=["float32", "int8"], layout=_LAYOUTS, shape=[(4,), (2, 2), (2, 1, 2)], accelerated=True)
def l2_normalization_below_rank_four(rng: Rng, type: str, layout: str, shape: tuple[int, ...]) -> Call:
    """Arm NN puts axes of 1 in front, so in NCHW there is a single channel below rank 3."""
    x = fitted(np.reshape([3, -6, 4, 8], shape), type)
    lengths = np.linalg.norm(real(x).reshape((1,) * (4 - len(shape)) + shape), axis=layout.index("C"), keepdims=True)
    descriptor = ann.L2NormalizationDescriptor(m_DataLayout=ann.DataLayout[layout])
    y = fitted((real(x) / lengths).reshape(shape), type)
    return Call("AddL2NormalizationLayer", descriptor, inputs=[x], expected=[y])


@layer_case(type=ARMNN_TYPES, layout=_LAYOUTS, channel=["Across", "Within"], size=[3], accelerated="CpuAcc")
@layer_case(type=["float32"], layout=["NHWC"], channel=["Across", "Within"], size=[1, 4, 15], accelerated="CpuAcc")
def local_response_normalization(rng: Rng, type: str, layout: str, channel: str, size: int) -> Call:
    def near(position: int) -> slice:
        return slice(max(position - size // 2, 0), position + size // 2 + 1)

    def formula(image: Array, c: int, h: int, w: int) -> float:
        window = image[near(c), h, w] if channel == "Across" else image[c, near(h), near(w)]
        return float(image[c, h, w] / (2 + 0.3 * math.hypot(*window.flat) ** 2) ** 0.75)

    descriptor = ann.NormalizationDescriptor(
        ann.NormalizationAlgorithmChannel[channel],
        ann.NormalizationAlgorithmMethod.LocalBrightness,
        m_NormSize=size,
        m_Alpha=0.3,
        m_Beta=0.75,
        m_K=2,
        m_DataLayout=ann.DataLayout[layout],
    )
    return _call(rng, type, formula, "AddNormalizationLayer", descriptor)
