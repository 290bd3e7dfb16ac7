"""Operators that combine the elements of a window or an axis."""

from typing import Any

import numpy as np

from armpy.conformance.operators.activation import unit_output
from armpy.conformance.operators.stablehlo import combining_body
from armpy.conformance.operators.xnnpack import VALID, pool_options
from operator_models.recipes import Sample, recipe


@recipe("AVERAGE_POOL_2D L2_POOL_2D MAX_POOL_2D")
def pool(s: Sample) -> None:
    s.op([s.input()], padding="SAME", filter_height=3, filter_width=3, stride_h=2, stride_w=2)


@recipe("MaxPoolingWithArgmax2D MaxUnpooling2D")
def pool_with_indices(s: Sample) -> None:
    """Unpooling is timed with the pooling that gives its indices."""
    s.model.kernels, options = "xnnpack", pool_options(VALID, 2, 2)
    pooled = [s.model.tensor(s.type, (1, s.side // 2, s.side // 2, s.channels)) for _ in range(2)]
    s.model.op("MaxPoolingWithArgmax2D", [s.input()], pooled, custom_options=options)
    if s.code == "MaxUnpooling2D":
        s.op(pooled, s.model.tensor(s.type, s.image), custom_options=options)


@recipe("REDUCE_WINDOW")
def reduce_window(s: Sample) -> None:
    geometry = np.array([[1, 3, 3, 1], [1, 2, 2, 1], [1, 1, 1, 1]], np.int64)
    function = "ANY" if s.type == "bool" else "MAXIMUM"
    s.op([s.input(), s.model.constant(0, s.type), *geometry], reduce_function=function)


@recipe("STABLEHLO_REDUCE_WINDOW")
def padded_reduce_window(s: Sample) -> None:
    body = combining_body(s.model, "LOGICAL_OR" if s.type == "bool" else "STABLEHLO_MAXIMUM", s.type)
    geometry: dict[str, Any] = {"window_dimensions": [1, 3, 3, 1], "window_strides": [1, 2, 2, 1]}
    s.op(
        [s.input(), s.model.constant(0, s.type)], padding=[0, 0, 1, 1, 1, 1, 0, 0], body_subgraph_index=body, **geometry
    )


@recipe("RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR")
def resize(s: Sample) -> None:
    s.model.steps = 16 if s.type == "qint16" else None
    s.op([s.input(), [2 * s.side] * 2], half_pixel_centers=True)


@recipe("MEAN REDUCE_ALL REDUCE_ANY REDUCE_MAX REDUCE_MIN")
def over_pixels(s: Sample) -> None:
    s.op([s.input(), [1, 2]])


@recipe("SUM")
def total(s: Sample) -> None:
    s.op([s.input(), [3]], s.model.tensor(s.type, low=-s.side, high=s.side))


@recipe("REDUCE_PROD")
def product(s: Sample) -> None:
    s.op([s.input((s.rows * s.channels // 4, 4), low=-2, high=2), [1]], s.model.tensor(s.type, low=-16, high=16))


@recipe("CUMSUM")
def cumulative_sum(s: Sample) -> None:
    s.op([s.input(), 3])


@recipe("SOFTMAX")
def softmax(s: Sample) -> None:
    s.op([s.input(low=-6, high=6)], unit_output(s.model, s.type), beta=1.0)


@recipe("LOG_SOFTMAX")
def log_softmax(s: Sample) -> None:
    traits: dict[str, Any] = {"scale": 1 / 16, "zero_point": np.iinfo(s.type[1:]).max} if s.type[0] == "q" else {}
    s.op([s.input(low=-6, high=6)], s.model.tensor(s.type, **traits))


@recipe("L2_NORMALIZATION")
def l2_normalization(s: Sample) -> None:
    s.op([s.input()], unit_output(s.model, s.type, signed=True))


@recipe("LOCAL_RESPONSE_NORMALIZATION")
def local_response(s: Sample) -> None:
    s.model.kernels = "builtin"  # the reference's window is one channel short
    s.op([s.input()], radius=2, bias=1.0, alpha=1e-2, beta=0.75)


@recipe("RFFT2D")
def fourier(s: Sample) -> None:
    s.op([s.input((s.side, 1, 8 * s.channels)), [1, 8 * s.channels]], "complex64")


@recipe("AudioSpectrogram")
def spectrogram(s: Sample) -> None:
    s.op([s.input((16 * s.rows, 1))], window_size=8 * s.channels, stride=4 * s.channels, magnitude_squared=True)


@recipe("Mfcc")
def cepstrum(s: Sample) -> None:
    band: dict[str, Any] = {"lower_frequency_limit": 20, "upper_frequency_limit": 4000}
    inputs = [s.input((1, s.side, 4 * s.channels + 1), low=0), [16000]]
    s.op(inputs, filterbank_channel_count=s.side, dct_coefficient_count=s.side // 2, **band)


@recipe("aeq.hadamard_rotation")
def hadamard(s: Sample) -> None:
    signs = s.model.rng.choice([-1, 1], s.channels).tolist()
    s.op([s.input(s.matrix)], s.model.tensor(s.type, s.matrix), hadamard_size=s.channels, random_binary_vector=signs)
