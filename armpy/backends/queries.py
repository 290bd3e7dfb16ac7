"""Ask a backend about itself, or about one layer."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from armpy.backends.interface import IBackendInternal, Support
from armpy.backends.registry import BackendRegistryInstance, why_unavailable
from armpy.backends.single_layer.graph import held_tensors, kind_named, operand, single_layer
from armpy.errors import LayerValidationException
from armpy.layers.boundary import Constant, Input, Output
from armpy.layers.catalog import KINDS, default_descriptor
from armpy.layers.descriptor import Descriptor
from armpy.layers.detection import DetectionPostProcess
from armpy.layers.lstm_params import LstmInputParams, QuantizedLstmInputParams
from armpy.options import BackendOption
from armpy.tensor import TensorInfo

_CALLS = {f"Is{name}Supported": name for name in KINDS}

LstmInputParamsInfo: Any = LstmInputParams
"""The same fields, holding a TensorInfo for each weight."""
QuantizedLstmInputParamsInfo: Any = QuantizedLstmInputParams


class LayerSupportHandle:
    """Has an `Is<Layer>Supported` call for each LayerType. Its answer is true or false, and has a `reason`.

    As in Arm NN, a call takes the inputs' infos, then the outputs', then those of the layer's weights, which count as
    constants. The descriptor may stand anywhere among them.
    """

    def __init__(self, backend_id: str) -> None:
        self._backend_id = backend_id
        self._unavailable = why_unavailable(backend_id)
        self._support = None if self._unavailable else _backend(backend_id).GetLayerSupport()

    def IsBackendRegistered(self) -> bool:
        return BackendRegistryInstance().IsBackendRegistered(self._backend_id)

    def IsLayerSupported(
        self,
        type: str,
        inputs: Sequence[TensorInfo | None],
        outputs: Sequence[TensorInfo],
        descriptor: Descriptor | None = None,
    ) -> Support:
        """The general form, with an info for each input slot. Weights are constant if their infos say so."""
        kind = kind_named(type)
        if self._support is None:
            return Support(False, f"{self._backend_id} is unavailable: {self._unavailable}")
        if kind in (Input, Output, Constant):
            return Support(True)
        try:
            values = [operand(info, bool(index and info and info.IsConstant())) for index, info in enumerate(inputs)]
            graph = single_layer(kind, descriptor or default_descriptor(kind), values, outputs)
        except LayerValidationException as error:
            return Support(False, str(error))
        answers = map(self._support.IsLayerSupported, graph.layers)
        return next((answer for answer in answers if not answer), Support(True))

    def _ask(self, layer_type: str, *arguments: Any) -> Support:
        kind = kind_named(layer_type)
        descriptor = default_descriptor(kind)
        infos: list[Any] = []
        weights: list[Any] = []
        for argument in arguments:
            if isinstance(argument, QuantizedLstmInputParams):
                weights = list(argument.fields().values())
            elif isinstance(argument, Descriptor):
                descriptor = argument
            else:
                infos += argument if isinstance(argument, (list, tuple)) else [argument]
        held, output_count = held_tensors(kind), kind.slot_counts(descriptor)[1]
        if held and not weights and kind is not DetectionPostProcess:
            infos, weights = infos[:2], infos[2:]
        inputs, outputs = infos[: len(infos) - output_count], infos[len(infos) - output_count :]
        if kind is DetectionPostProcess:  # its anchors come before its outputs
            inputs, weights = inputs[:2], inputs[2:]
        if getattr(descriptor, "m_ConstantWeights", True):
            weights = list(map(_constant, weights))
        return self.IsLayerSupported(layer_type, [*inputs, *weights], outputs, descriptor)

    def __getattr__(self, name: str) -> Callable[..., Support]:
        if name not in _CALLS:
            raise AttributeError(f"LayerSupportHandle has no {name}")
        return functools.partial(self._ask, _CALLS[name])

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *_CALLS]


def _constant(info: TensorInfo | None) -> TensorInfo | None:
    if info is None or info == TensorInfo():
        return None
    info = TensorInfo(info)
    info.SetConstant()
    return info


def _backend(backend_id: str) -> IBackendInternal:
    return BackendRegistryInstance().GetFactory(backend_id)()


def GetILayerSupportByBackendId(backend: str) -> LayerSupportHandle:
    return LayerSupportHandle(backend)


def GetCapability(name: str, backend: str) -> BackendOption | None:
    capabilities = () if why_unavailable(backend) else _backend(backend).GetCapabilities()
    return next((option for option in capabilities if option.name == name), None)


def HasCapability(name: str, backend: str) -> bool:
    """Whether the backend states this capability, with any value."""
    return GetCapability(name, backend) is not None


def HasMatchingCapability(capability: BackendOption, backend: str) -> bool:
    return GetCapability(capability.name, backend) == capability


def GetNumberOfCacheFiles(backend: str) -> int:
    return 0 if why_unavailable(backend) else _backend(backend).GetNumberOfCacheFiles()
