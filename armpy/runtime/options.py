"""What a runtime is told. Most of Arm NN's fields are accepted and change nothing; docs/api.md lists them."""

from __future__ import annotations

from enum import IntEnum
from typing import Any

from armpy.layers.descriptor import Descriptor
from armpy.options import OptionsByBackend
from armpy.tensor import MemorySource


class ProfilingDetailsMethod(IntEnum):
    Undefined = 0
    DetailsWithEvents = 1
    DetailsOnly = 2


class ExternalProfilingOptions(Descriptor):
    m_EnableProfiling: bool = False
    m_TimelineEnabled: bool = False
    m_OutgoingCaptureFile: str = ""
    m_IncomingCaptureFile: str = ""
    m_FileOnly: bool = False
    m_CapturePeriod: int = 10000
    m_FileFormat: str = "binary"
    m_LocalPacketHandlers: list[Any] = []


class CreationOptions(Descriptor):
    m_GpuAccTunedParameters: Any = None
    m_EnableGpuProfiling: bool = False
    m_DynamicBackendsPath: str = ""
    m_ProtectedMode: bool = False
    m_CustomAllocatorMap: Any = None
    m_MemoryOptimizerStrategyMap: Any = None
    m_ProfilingOptions: ExternalProfilingOptions = ExternalProfilingOptions()
    m_BackendOptions: OptionsByBackend = []
    """Defaults for the backends of each network that is optimized with this runtime's device spec."""

    def __init__(self, **fields: Any) -> None:
        own = {"m_ProfilingOptions": ExternalProfilingOptions(), "m_CustomAllocatorMap": {}}
        super().__init__(**own | {"m_MemoryOptimizerStrategyMap": {}} | fields)


class INetworkProperties:
    """PyArmNN 20.08's `(importEnabled, exportEnabled)` works too. Only `profilingEnabled` has an effect."""

    def __init__(
        self,
        asyncEnabled: bool = False,
        inputSource: MemorySource | bool = MemorySource.Undefined,
        outputSource: MemorySource = MemorySource.Undefined,
        profilingEnabled: bool = False,
        detailsMethod: ProfilingDetailsMethod = ProfilingDetailsMethod.Undefined,
        externalMemoryManagementEnabled: bool = False,
        *,
        importEnabled: bool = False,
        exportEnabled: bool = False,
    ) -> None:
        if isinstance(inputSource, bool):
            asyncEnabled, importEnabled, exportEnabled, inputSource = False, asyncEnabled, inputSource, False
        self.m_AsyncEnabled = asyncEnabled
        self.m_InputSource = MemorySource(inputSource or importEnabled)
        self.m_OutputSource = MemorySource(outputSource or exportEnabled)
        self.m_ImportEnabled = bool(self.m_InputSource)
        self.m_ExportEnabled = bool(self.m_OutputSource)
        self.m_ProfilingEnabled = profilingEnabled
        self.m_OutputNetworkDetailsMethod = detailsMethod
        self.m_ExternalMemoryManagementEnabled = externalMemoryManagementEnabled
