"""`Optimize`, and the network that it returns."""

from __future__ import annotations

import copy
from collections.abc import Iterable

from armpy.backends.registry import DEFAULT_BACKENDS, IDeviceSpec
from armpy.errors import GraphValidationException, InvalidArgumentException
from armpy.log import LogSeverity, log
from armpy.network.network import INetwork
from armpy.network.slots import IConnectableLayer, new_guid
from armpy.network.views import LayerList
from armpy.optimizer.drawing import Drawing
from armpy.optimizer.options import OptimizerOptions
from armpy.optimizer.placement import Placement, Preferences
from armpy.optimizer.program import Program
from armpy.optimizer.saved import preferences_for
from armpy.options import merged
from armpy.value import is_concrete


class IOptimizedNetwork(LayerList):
    """Later changes to the network or the options do not reach it. It may be loaded any number of times."""

    def __init__(self, network: INetwork, preferences: Preferences, options: OptimizerOptions) -> None:
        if options.m_AllowExpandedDims:
            network = copy.copy(network)
            network.declared_shapes_bind = False
        self.options = options.replace()
        self.program = Program(network, preferences, separate_layers=options.m_Debug or options.m_DebugToFile)
        if not self.program.output_ids:
            raise GraphValidationException("the network has no output; add one with AddOutputLayer")
        inferred = self.program.prepare_outputs([value.shape for value in self.program.inputs])
        pairs = zip(inferred, self.program.outputs, strict=True)
        self.outputs = [value if is_concrete(value.shape) else declared for value, declared in pairs]
        self.input_signatures = dict(network.input_signatures)
        self._guid = new_guid()

    def GetPlacement(self) -> list[Placement]:
        """A record for each layer that runs: its `name`, `type` and `backend`, and the other backends' `refusals`."""
        return self.program.placement()

    def GetGuid(self) -> int:
        return self._guid

    def GetNumInputs(self) -> int:
        return len(self.program.inputs)

    def GetNumOutputs(self) -> int:
        return len(self.program.outputs)

    @property
    def layers(self) -> list[IConnectableLayer]:  # type: ignore[override]
        """The layers as last planned and placed, before each backend fuses its own."""
        return Drawing(self.program).network.layers


def Optimize(
    inNetwork: INetwork,
    backendPreferences: Iterable[str] = DEFAULT_BACKENDS,
    deviceSpec: IDeviceSpec | None = None,
    options: OptimizerOptions | None = None,
    messages: list[str] | None = None,
) -> tuple[IOptimizedNetwork, tuple[str, ...]]:
    """Validate the network and give each layer to the first backend that accepts it.

    The messages, which are also appended to `messages`, tell of unavailable backends and refused layers.
    """
    if not isinstance(inNetwork, INetwork):
        raise InvalidArgumentException(f"Optimize takes an INetwork, not {type(inNetwork).__name__}")
    options = options or OptimizerOptions()
    backend_ids = [backendPreferences] if isinstance(backendPreferences, str) else list(backendPreferences)
    reduced = {name: {"ReduceFp32ToFp16": True} for name in backend_ids if options.m_ReduceFp32ToFp16}
    by_backend = merged(deviceSpec.options if deviceSpec else (), reduced, options.m_ModelOptions)
    preferences = preferences_for(backend_ids, by_backend)
    optimized = IOptimizedNetwork(inNetwork, preferences, options)
    warnings = [f"WARNING: {name} is unavailable: {reason}" for name, reason in preferences.unavailable.items()]
    warnings += [
        f"WARNING: {name} refused {record.type} layer {record.name!r}, which runs on {record.backend}: {reason}"
        for record in optimized.GetPlacement()
        for name, reason in record.refusals.items()
        if name not in preferences.unavailable
    ]
    for warning in warnings:
        log(LogSeverity.Warning, warning.removeprefix("WARNING: "))
    if messages is not None:
        messages += warnings
    return optimized, tuple(warnings)
