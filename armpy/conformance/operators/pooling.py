"""Pooling."""

from typing import Any

import numpy as np
from flatbuffers import flexbuffers

from armpy.conformance.builder import ModelBuilder
from armpy.conformance.cases import case
from armpy.conformance.gemm_operands import ACTIVATIONS
from armpy.conformance.tensors import Tensor
from armpy.value import Array, Shape, divide_up

_CODES = ("MAX_POOL_2D", "AVERAGE_POOL_2D")
_TYPES = ("float32", "qint8", "quint8", "qint16")
_PADDINGS = ("SAME", "VALID")


def _pool(
    model: ModelBuilder,
    code: str,
    x: Tensor,
    size: Shape,
    stride: Shape,
    padding: str = "SAME",
    output: Tensor | None = None,
    activation: str = "NONE",
) -> Tensor:
    window: dict[str, Any] = {
        "filter_height": size[0],
        "filter_width": size[1],
        "stride_h": stride[0],
        "stride_w": stride[1],
    }
    return model.op(code, [x], output, padding=padding, fused_activation_function=activation, **window)


@case(code=_CODES, type=_TYPES, padding=_PADDINGS, seeds=3, accelerated=True)
@case(code=["L2_POOL_2D"], type=["float32"], padding=_PADDINGS, seeds=3, accelerated=True)
def pool_2d(model: ModelBuilder, code: str, type: str, padding: str) -> None:
    x = model.input((*model.shape(1, 1, 2), *model.shape(2, 4, 12), *model.shape(1, 1, 70)), type)
    activation = str(model.rng.choice(ACTIVATIONS))
    _pool(model, code, x, model.shape(2, 1, 4), model.shape(2, 1, 3), padding, activation=activation)


@case(code=_CODES, type=_TYPES, extent=((7, 7), (25, 5), (33, 40)), accelerated=True)
def whole_image(model: ModelBuilder, code: str, type: str, extent: Shape) -> None:
    _pool(model, code, model.input((2, *extent, 19), type), extent, extent, "VALID")


@case(code=_CODES, type=_TYPES, accelerated=True)
def window_larger_than_the_image(model: ModelBuilder, code: str, type: str) -> None:
    _pool(model, code, model.input((1, 3, 2, 5), type), (8, 5), (1, 1))


@case(type=_TYPES, accelerated=True)
def padding_never_wins_a_maximum(model: ModelBuilder, type: str) -> None:
    _pool(model, "MAX_POOL_2D", model.input((1, 4, 5, 3), model.tensor(type), low=-1.9, high=-1), (3, 3), (1, 1))


@case(code=_CODES, accelerated=True)
def same_padding_follows_a_resized_input(model: ModelBuilder, code: str) -> None:
    _pool(model, code, model.input((1, 8, 8, 3), later=[(2, 5, 7, 3), (0, 5, 7, 3)]), (3, 3), (2, 2))


@case(code=_CODES, accelerated=True)
def another_output_scale_only_relabels(model: ModelBuilder, code: str) -> None:
    x, output = model.input((1, 6, 6, 3), "qint8"), model.tensor("qint8", low=-1, high=9)
    _pool(model, code, x, (2, 2), (2, 2), output=output, activation="RELU6")


@case(
    code=("MaxPool3D", "AveragePool3D"),
    type=("float32", "qint8", "qint16"),
    padding=_PADDINGS,
    seeds=2,
    accelerated="CpuAcc",
)
def pool_3d(model: ModelBuilder, code: str, type: str, padding: str) -> None:
    """LiteRT's wheel does not register these operators."""
    size, stride, image = model.shape(3, 1, 3), model.shape(3, 1, 3), model.shape(3, 3, 6)
    same = padding == "SAME"
    counts = [divide_up(n if same else n - k + 1, s) for n, k, s in zip(image, size, stride, strict=True)]
    before = [max((c - 1) * s + k - n, 0) // 2 for c, s, k, n in zip(counts, stride, size, image, strict=True)]

    def oracle(x: Array) -> Array:
        result = np.empty((2, *counts, 5))
        for position in np.ndindex(*counts):
            starts = np.multiply(position, stride) - before
            box = x[:, *[slice(max(start, 0), start + k) for start, k in zip(starts, size, strict=True)]]
            result[:, *position] = box.max((1, 2, 3)) if code == "MaxPool3D" else box.mean((1, 2, 3))
        return (result if type == "float32" else result.round()).astype(x.dtype)

    options = flexbuffers.Builder()
    with options.Map():
        options.String("data_format", "NDHWC")
        options.String("padding", padding)
        options.TypedVectorFromElements("ksize", [1, *size, 1])
        options.TypedVectorFromElements("strides", [1, *stride, 1])
    model.oracle = oracle
    model.op(code, [model.input((2, *image, 5), type)], custom_options=options.Finish())
