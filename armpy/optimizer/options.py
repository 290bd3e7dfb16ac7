"""What `Optimize` is told."""

from __future__ import annotations

from collections.abc import Callable
from enum import IntEnum
from typing import Any

from armpy.layers.descriptor import Descriptor
from armpy.options import BackendOptions, OptionsByBackend, listed


class ShapeInferenceMethod(IntEnum):
    """Both do the same here: an output's info is inferred if it is left out, and validated if it is given."""

    ValidateOnly = 0
    InferAndValidate = 1


class OptimizerOptions(Descriptor):
    m_ReduceFp32ToFp16: bool = False
    """Lets a backend keep float32 tensors as float16, as GpuAcc then does."""
    m_Debug: bool = False
    """Runs each layer alone and shows its outputs to the debug callback, or else prints them."""
    m_ReduceFp32ToBf16: bool = False
    m_shapeInferenceMethod: ShapeInferenceMethod = ShapeInferenceMethod.ValidateOnly
    m_ImportEnabled: bool = False
    m_ModelOptions: OptionsByBackend = []
    m_ExportEnabled: bool = False
    m_DebugToFile: bool = False
    """Like m_Debug, but saves .npy files in a new temporary folder, which `LoadNetwork` names in its message."""
    m_ProfilingEnabled: bool = False
    m_AllowExpandedDims: bool = False
    """Replaces the shapes declared for outputs by the inferred ones."""

    def __init__(self, *values: Any, **fields: Any) -> None:
        if len(values) == 4 and isinstance(values[3], bool):  # PyArmNN 20.08 has importEnabled in fourth place
            values = (*values[:3], ShapeInferenceMethod.ValidateOnly, values[3])
        super().__init__(*values, **fields)


def _accessors(field: str) -> tuple[Callable[[OptimizerOptions], Any], Callable[[OptimizerOptions, Any], None]]:
    return (lambda self: getattr(self, field)), (lambda self, value: setattr(self, field, value))


class OptimizerOptionsOpaque(OptimizerOptions):
    GetReduceFp32ToFp16, SetReduceFp32ToFp16 = _accessors("m_ReduceFp32ToFp16")
    GetReduceFp32ToBf16, SetReduceFp32ToBf16 = _accessors("m_ReduceFp32ToBf16")
    GetDebugEnabled, SetDebugEnabled = _accessors("m_Debug")
    GetDebugToFileEnabled, SetDebugToFileEnabled = _accessors("m_DebugToFile")
    GetShapeInferenceMethod, SetShapeInferenceMethod = _accessors("m_shapeInferenceMethod")
    GetImportEnabled, SetImportEnabled = _accessors("m_ImportEnabled")
    GetExportEnabled, SetExportEnabled = _accessors("m_ExportEnabled")
    GetProfilingEnabled, SetProfilingEnabled = _accessors("m_ProfilingEnabled")
    GetAllowExpandedDims, SetAllowExpandedDims = _accessors("m_AllowExpandedDims")

    def GetModelOptions(self) -> list[BackendOptions]:
        return listed(self.m_ModelOptions)

    def AddModelOption(self, options: BackendOptions) -> None:
        self.m_ModelOptions = [*self.GetModelOptions(), options]

    def ToString(self) -> str:
        return repr(self)
