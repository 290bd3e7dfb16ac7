"""One layer with no network around it, as `CreateWorkload` and the `Is...Supported` calls describe it."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from armpy.errors import InvalidArgumentException
from armpy.layers.base import require
from armpy.layers.boundary import Constant, ConstantDescriptor
from armpy.layers.catalog import KINDS
from armpy.layers.convolution import Convolution
from armpy.layers.descriptor import Descriptor
from armpy.layers.detection import DetectionPostProcess
from armpy.layers.lstm import AnyLstm
from armpy.layers.lstm_params import WEIGHT_NAMES
from armpy.layers.matmul import FullyConnected
from armpy.layers.normalization import BatchNormalization
from armpy.network.graph import AnyLayer, Graph
from armpy.rewrites.specialize import check_size, specialize_layer
from armpy.tensor import TensorInfo
from armpy.value import ABSENT, Array, Value

_HELD_TENSORS = {
    Constant: ("m_LayerOutput",),
    Convolution: ("m_Weight", "m_Bias"),
    FullyConnected: ("m_Weight", "m_Bias"),
    BatchNormalization: ("m_Mean", "m_Variance", "m_Beta", "m_Gamma"),
    DetectionPostProcess: ("m_Anchors",),
    AnyLstm: WEIGHT_NAMES,
}


def kind_named(layer_type: str) -> type[AnyLayer]:
    if layer_type not in KINDS:
        raise InvalidArgumentException(f"{layer_type!r} is not a LayerType")
    return KINDS[layer_type]


def held_tensors(kind: type[AnyLayer]) -> tuple[str, ...]:
    """Arm NN's names for the layer's last inputs, where it keeps them apart from the others."""
    return next((names for base, names in _HELD_TENSORS.items() if issubclass(kind, base)), ())


def operand(info: TensorInfo | None, constant: bool, data: Array | None = None) -> Value:
    """An input. Zeros stand in for a constant's data where there is none yet. An empty info is absent."""
    if info is None or info == TensorInfo():
        return ABSENT
    value = info.to_value()
    check_size(value)
    if constant:
        value.stored = np.broadcast_to(np.zeros((), value.dtype) if data is None else data, value.shape)
    return value


def single_layer(
    kind: type[AnyLayer], descriptor: Descriptor, inputs: Sequence[Value], outputs: Sequence[TensorInfo]
) -> Graph:
    """The validated, concrete graph. NCHW adds transposes, and an output that is known already is a constant."""
    if kind is Constant:
        require(any(inputs), "a Constant layer needs its tensor, m_LayerOutput")
        descriptor, inputs = ConstantDescriptor(inputs[0]), []
    layers, results = specialize_layer(kind(descriptor, inputs, [info.to_value() for info in outputs]), inputs)
    return Graph(layers, inputs, results)
