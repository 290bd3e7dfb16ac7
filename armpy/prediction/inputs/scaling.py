"""Which normalization a picture input takes, where no option and no metadata says."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from armpy.layers.conversion import Cast, Dequantize, Quantize
from armpy.layers.convolution import Convolution2d
from armpy.layers.elementwise import BinaryOperation, ElementwiseBinary
from armpy.layers.padding import Pad
from armpy.layers.permutation import Transpose
from armpy.layers.resize import Resize
from armpy.layers.shape import Reshape
from armpy.layers.slicing import ReverseV2, StridedSlice
from armpy.network.graph import AnyLayer, Graph
from armpy.prediction.normalization import NORMALIZATIONS, Normalization, usual_normalizations
from armpy.value import Value

_LOOSEST_FIT = 0.25
_CLOSE_FIT = 0.05
_KEEP_VALUES = (Cast, Dequantize, Quantize, Pad, Transpose, Reshape, Resize, ReverseV2, StridedSlice)
_ARITHMETIC = {
    BinaryOperation.Add: np.add,
    BinaryOperation.Sub: np.subtract,
    BinaryOperation.Mul: np.multiply,
    BinaryOperation.Div: np.divide,
}
# What a model's own rescaling makes: the usual ones, a centred unit range, and Caffe's bytes less their mean.
_TARGETS = (*NORMALIZATIONS.values(), Normalization.spanning(-0.5, 0.5), Normalization.spanning(-123.7, 151.1))
# With a batch norm folded in, a first layer's filters have norms near 1 over its input's spread: about 0.02 for bytes.
_FILTER_NORM_FOR_BYTES = 0.1


class Scaling(NamedTuple):
    """`source` says how it is known. It is None for a guess."""

    normalization: Normalization
    source: str | None


def scaling_by_type(value: Value, channels: int) -> Scaling:
    """A quantized input's range tells what the model was calibrated on. A float input tells nothing."""
    if value.dtype.kind == "f":
        return Scaling(NORMALIZATIONS["imagenet" if channels == 3 else "unit"], None)
    if not value.quantization:
        return Scaling(NORMALIZATIONS["raw"], "the input's type")
    limits = np.iinfo(value.dtype)
    low, high = value.decode(np.array([limits.min, limits.max])).tolist()
    best = min(usual_normalizations(channels), key=lambda each: each.misfit(low, high))
    fits = best.misfit(low, high) < _LOOSEST_FIT or not low < high
    return Scaling(best if fits else Normalization.spanning(low, high), "the input's range")


def scaling_by_graph(value: Value, channels: int, start: tuple[Graph, Value] | None) -> Scaling:
    """`start` is the graph that reads the input, and the input's value there."""
    if value.dtype == np.int8 and not value.quantization:
        return Scaling(Normalization.spanning(-128, 127), "the input's type")
    fallback = scaling_by_type(value, channels)
    if fallback.source or not start:
        return fallback
    layers = list(_first_layers(*start))
    if layers and isinstance(layers[0], Quantize) and layers[0].output.quantization:
        return scaling_by_type(layers[0].output, channels)._replace(source="the range that the model quantizes to")
    steps = [layer for layer in layers if isinstance(layer, ElementwiseBinary) and _is_rescaling(layer)]
    for count in range(len(steps), 0, -1):
        for candidate in usual_normalizations(channels):
            if _makes_a_usual_range(candidate, steps[:count], channels):
                return Scaling(candidate, "the model's own rescaling")
    if layers and not steps and isinstance(last := layers[-1], Convolution2d) and last.inputs[1].is_constant:
        filters = last.inputs[1].decode(last.inputs[1].data)
        norms = np.linalg.norm(filters.reshape(len(filters), -1), axis=1)
        if 0 < np.sort(norms)[3 * len(norms) // 4] < _FILTER_NORM_FOR_BYTES:
            return Scaling(NORMALIZATIONS["raw"], None)
    return fallback


def _first_layers(graph: Graph, value: Value) -> Iterator[AnyLayer]:
    """Those that the picture goes through, up to the first that does more than move or rescale it."""
    for layer in graph.layers:
        if value in layer.inputs and layer.reads_data:
            yield layer
            if not (isinstance(layer, _KEEP_VALUES) or _is_rescaling(layer)):
                return
            value = layer.output


def _is_rescaling(layer: AnyLayer) -> bool:
    arithmetic = isinstance(layer, ElementwiseBinary) and layer.operation in _ARITHMETIC
    constants = [value for value in layer.inputs if value.is_constant and 0 < value.size <= 4]
    return arithmetic and len(constants) == 1


def _makes_a_usual_range(candidate: Normalization, steps: list[ElementwiseBinary], channels: int) -> bool:
    ends = candidate.ends(channels)
    with np.errstate(all="ignore"):
        for layer in steps:
            operands = [value.decode(value.data).ravel() if value.is_constant else ends for value in layer.inputs]
            if any(operand.shape[-1] not in (1, channels) for operand in operands):
                return False
            ends = _ARITHMETIC[layer.operation](*operands)
        low, high = ends.min(), ends.max()
        changed = candidate.misfit(low, high) > _CLOSE_FIT
        return changed and any(target.misfit(low, high) < _CLOSE_FIT for target in _TARGETS)
