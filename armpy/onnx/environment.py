"""ONNX Runtime's functions that concern no one session."""

from __future__ import annotations

__version__ = "1.32.0"
"""That of the ONNX Runtime whose interface this is, since scripts test it. armpy's own is `armpy.__version__`."""

CPU_PROVIDER = "CPUExecutionProvider"


def get_version_string() -> str:
    return __version__


def get_available_providers() -> list[str]:
    """A session takes any list of providers. Its `backends` say where it runs."""
    return [CPU_PROVIDER]


def get_device() -> str:
    """Where inputs and outputs lie."""
    return "CPU"


def _without_effect(*arguments: object, **keywords: object) -> None:
    """armpy sends no telemetry and needs no CUDA libraries, and `armpy.ConfigureLogging` sets its log."""


get_all_providers = get_available_providers
disable_telemetry_events = enable_telemetry_events = preload_dlls = _without_effect
set_default_logger_severity = set_default_logger_verbosity = _without_effect
