"""The options of LiteRT's CompiledModel. Those that tune LiteRT's own kernels or name its files have no effect."""

from __future__ import annotations

import enum
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

from armpy.options import OptionsByBackend, merged


class HardwareAccelerator(enum.IntFlag):
    CPU = 1
    GPU = 2
    NPU = 4


class CpuKernelMode(enum.IntEnum):
    """REFERENCE means CpuRef, and any other CpuAcc."""

    DELEGATE = 0
    XNNPACK = 0
    REFERENCE = 1
    BUILTIN = 2


@dataclass
class CpuOptions:
    num_threads: int = 0
    """With 0, one for each core."""
    kernel_mode: CpuKernelMode | None = None
    enable_ynnpack: bool = False
    xnnpack_flags: int | None = None
    xnnpack_weight_cache_path: str = ""
    _: KW_ONLY
    fast_math: bool = False
    """CpuAcc's FastMathEnabled. LiteRT has no such option."""


@dataclass
class GpuOptions:
    """GpuAcc computes in float32, whatever these say."""

    enforce_f32: bool = False
    constant_tensor_sharing: bool = False
    infinite_float_capping: bool = False
    benchmark_mode: bool = False
    allow_src_quantized_fc_conv_ops: bool = False
    hint_waiting_for_completion: bool = False


class Options:
    def __init__(
        self,
        hardware_accelerators: HardwareAccelerator = HardwareAccelerator.CPU,
        cpu_options: CpuOptions | None = None,
        gpu_options: GpuOptions | None = None,
        qualcomm_options: object = None,
        intel_openvino_options: object = None,
        *,
        backend_options: OptionsByBackend = (),
    ) -> None:
        self.backend_options = merged(backend_options)
        self.hardware_accelerators = hardware_accelerators
        self.cpu_options = cpu_options or CpuOptions()
        self.gpu_options = gpu_options or GpuOptions()

    @classmethod
    def create(cls) -> Self:
        return cls()

    @property
    def backends(self) -> list[str]:
        """In order of preference. Without the CPU's flag, nothing falls back on it."""
        wanted = HardwareAccelerator(self.hardware_accelerators)
        cpu = ["CpuRef"] if self.cpu_options.kernel_mode == CpuKernelMode.REFERENCE else ["CpuAcc", "CpuRef"]
        return ["GpuAcc"] * (HardwareAccelerator.GPU in wanted) + cpu * (HardwareAccelerator.CPU in wanted)


@dataclass(frozen=True)
class EnvironmentOptions:
    runtime_path: str | None = None
    compiler_plugin_path: str = ""
    dispatch_library_path: str = ""
    compiler_cache_dir: str = ""


class Environment:
    """Where LiteRT finds its libraries. armpy needs none."""

    def __init__(self, options: EnvironmentOptions) -> None:
        self.options = options

    @classmethod
    def create(cls, options: EnvironmentOptions | str | None = None, **paths: Any) -> Self:
        if not isinstance(options, EnvironmentOptions):
            return cls(EnvironmentOptions(**paths) if options is None else EnvironmentOptions(options, **paths))
        if any(paths.values()):
            raise ValueError("Pass either options or environment path shortcuts.")
        return cls(options)

    def close(self) -> None:
        """There is nothing to release."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()
