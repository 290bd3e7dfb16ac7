"""Arm NN's runtime."""

from __future__ import annotations

import itertools
from collections.abc import Iterable

from armpy._kernels.guards import MemoryClaim
from armpy.backends.registry import IDeviceSpec
from armpy.errors import InvalidArgumentException, MemoryImportException, RuntimeException
from armpy.log import LogSeverity, log
from armpy.optimizer.optimize import IOptimizedNetwork
from armpy.runtime.bindings import InputTensors, OutputTensors
from armpy.runtime.debugger import DebugCallback
from armpy.runtime.loaded import LoadedNetwork
from armpy.runtime.options import CreationOptions, INetworkProperties
from armpy.runtime.profiler import IProfiler
from armpy.tensor import MemorySource, TensorInfo


class IRuntime:
    """Holds loaded networks. Any call may come from any thread, and runs of one network go on in parallel."""

    def __init__(self, options: CreationOptions | None = None) -> None:
        if options and options.m_DynamicBackendsPath:
            from armpy.backends.dynamic import load_dynamic_backends  # pathlib is slow to import

            load_dynamic_backends(options.m_DynamicBackendsPath)
        self._device_spec = IDeviceSpec(options.m_BackendOptions if options else ())
        self._networks: dict[int, LoadedNetwork] = {}
        self._new_id = itertools.count().__next__

    @classmethod
    def Create(cls, options: CreationOptions | None = None) -> IRuntime:
        return cls(options)

    def GetDeviceSpec(self) -> IDeviceSpec:
        return self._device_spec

    def LoadNetwork(
        self, network: IOptimizedNetwork, networkProperties: INetworkProperties | None = None
    ) -> tuple[int, str]:
        """Returns the network's id, and a message that is usually empty."""
        if not isinstance(network, IOptimizedNetwork):
            raise InvalidArgumentException(f"LoadNetwork takes Optimize's first result, not {type(network).__name__}")
        folder = _new_debug_folder() if network.options.m_DebugToFile else None
        loaded = LoadedNetwork(network, folder)
        asked = networkProperties is not None and networkProperties.m_ProfilingEnabled
        loaded.profiler.EnableProfiling(asked or network.options.m_ProfilingEnabled)
        network_id = self._new_id()
        self._networks[network_id] = loaded
        log(LogSeverity.Info, f"Loaded network {network_id}, with {len(network.GetPlacement())} layers")
        return network_id, f"Layer outputs are saved in {folder}" if folder else ""

    def UnloadNetwork(self, networkId: int) -> None:
        """Runs that have begun go on to their end."""
        self._loaded(networkId)
        self._networks.pop(networkId, None)
        log(LogSeverity.Debug, f"Unloaded network {networkId}")

    def EnqueueWorkload(
        self,
        networkId: int,
        inputTensors: InputTensors,
        outputTensors: OutputTensors,
        preImportedInputIds: Iterable[int] = (),
        preImportedOutputIds: Iterable[int] = (),
    ) -> None:
        """Run on (binding id, tensor) pairs and fill the output tensors. An array serves as an input tensor."""
        loaded = self._loaded(networkId)
        plain = not (loaded.profiler.enabled or preImportedInputIds or preImportedOutputIds)
        if plain and loaded.quick and loaded.quick.run(inputTensors, outputTensors):
            return
        inputs = loaded.inputs.in_order(inputTensors, preImportedInputIds)
        outputs = loaded.outputs.in_order(outputTensors, preImportedOutputIds)
        with MemoryClaim(inputs, outputs, RuntimeException):
            loaded.run(inputs, outputs)

    def GetInputTensorInfo(self, networkId: int, layerId: int) -> TensorInfo:
        return self._loaded(networkId).inputs.info(layerId)

    def GetOutputTensorInfo(self, networkId: int, layerId: int) -> TensorInfo:
        """It has no shape if that depends on the inputs. A Tensor made from it then takes each result's."""
        return self._loaded(networkId).outputs.info(layerId)

    def ImportInputs(
        self, networkId: int, inputTensors: InputTensors, forceImportMemorySource: MemorySource = MemorySource.Malloc
    ) -> list[int]:
        """Ids for EnqueueWorkload's `preImportedInputIds`. Each run reads the tensors' memory as it is then."""
        _require_host_memory(forceImportMemorySource)
        return self._loaded(networkId).inputs.import_tensors(inputTensors)

    def ImportOutputs(
        self, networkId: int, outputTensors: OutputTensors, forceImportMemorySource: MemorySource = MemorySource.Malloc
    ) -> list[int]:
        _require_host_memory(forceImportMemorySource)
        return self._loaded(networkId).outputs.import_tensors(outputTensors)

    def ClearImportedInputs(self, networkId: int, inputIds: Iterable[int]) -> None:
        self._loaded(networkId).inputs.clear(inputIds)

    def ClearImportedOutputs(self, networkId: int, outputIds: Iterable[int]) -> None:
        self._loaded(networkId).outputs.clear(outputIds)

    def GetProfiler(self, networkId: int) -> IProfiler:
        return self._loaded(networkId).profiler

    def RegisterDebugCallback(self, networkId: int, func: DebugCallback | None) -> None:
        debugger = self._loaded(networkId).debugger
        if debugger is None:
            raise InvalidArgumentException("a debug callback needs a network that was optimized with m_Debug set")
        debugger.callback = func

    def _loaded(self, network_id: int) -> LoadedNetwork:
        try:
            return self._networks[network_id]
        except (KeyError, TypeError):
            raise InvalidArgumentException(f"no network is loaded with id {network_id!r}") from None


def _require_host_memory(source: MemorySource) -> None:
    if source not in (MemorySource.Malloc, MemorySource.Undefined):
        raise MemoryImportException(f"only Malloc memory can be imported, not {MemorySource(source).name}")


def _new_debug_folder() -> str:
    import tempfile

    return tempfile.mkdtemp(prefix="ArmNNIntermediateLayerOutputs-")
