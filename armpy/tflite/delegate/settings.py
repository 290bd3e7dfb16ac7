"""The options of Arm NN's delegate."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from armpy._kernels.engine import THREAD_LIMIT
from armpy.backends.dynamic import load_dynamic_backends
from armpy.backends.registry import BackendRegistryInstance
from armpy.errors import BackendUnavailableException
from armpy.log import ConfigureLogging, LogSeverity, log
from armpy.optimizer.placement import Preferences
from armpy.optimizer.saved import preferences_for

_CPU_BACKENDS = {"CpuAcc", "CpuRef"}
_FLAGS = {"1": True, "true": True, "yes": True, "on": True, "0": False, "false": False, "no": False, "off": False}
_SEVERITIES = {severity.name.lower(): severity for severity in LogSeverity}


class Settings(NamedTuple):
    backends: tuple[str, ...]
    threads: int | None
    fallback: bool
    dot_path: str
    debug: bool
    profiling: bool
    backend_options: tuple[tuple[str, Any], ...]

    def preferences(self, interpreter_threads: int) -> Preferences:
        """A node that was taken cannot go back to LiteRT, so CpuRef serves where a backend refuses a later shape."""
        threads = min(max(interpreter_threads, 1), THREAD_LIMIT) if self.threads is None else self.threads
        order = [*self.backends, "CpuRef"] if self.fallback else self.backends
        return preferences_for(order, {name: dict(self.backend_options, NumberOfThreads=threads) for name in order})


def _one_of(choices: Mapping[str, Any]) -> Callable[[str], Any]:
    def parse(text: str) -> Any:
        if text.lower() not in choices:
            raise ValueError(f"it must be one of {', '.join(choices)}")
        return choices[text.lower()]

    return parse


def _number_to(most: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.isdecimal() or int(text) > most:
            raise ValueError(f"it must be a whole number from 0 to {most}")
        return int(text)

    return parse


def _backends(text: str) -> tuple[str, ...]:
    names, registry = tuple(name.strip() for name in text.split(",")), BackendRegistryInstance()
    for name in names:
        if not registry.IsBackendRegistered(name):
            raise ValueError(f"there is no backend {name!r}; choose from {registry.GetBackendIdsAsString()}")
    try:
        unavailable = Preferences(names, {}).unavailable
    except BackendUnavailableException as error:
        raise ValueError(error) from error
    for name, reason in unavailable.items():
        log(LogSeverity.Warning, f"{name} is unavailable: {reason}")
    return names


def _emptied_file(text: str) -> str:
    if text:
        Path(text).write_text("")
    return text and os.path.abspath(text)


_flag = _one_of(_FLAGS)

_WORKING: dict[str, Callable[[str], Any]] = {
    "logging-severity": _one_of(_SEVERITIES),
    "dynamic-backends-path": load_dynamic_backends,
    "backends": _backends,
    "number-of-threads": _number_to(THREAD_LIMIT),
    "disable-tflite-runtime-fallback": _flag,
    "debug-data": _flag,
    "enable-internal-profiling": _flag,
    # armpy always does what these three ask for.
    "infer-output-shape": _flag,
    "allow-expanded-dims": _flag,
    "memory-import": _flag,
}
_PASSED_ON: dict[str, tuple[Callable[[str], Any], str, set[str]]] = {
    "reduce-fp32-to-fp16": (_flag, "ReduceFp32ToFp16", _CPU_BACKENDS),
    "gpu-tuning-level": (_number_to(3), "TuningLevel", _CPU_BACKENDS),
    "gpu-tuning-file": (str, "TuningFile", _CPU_BACKENDS),
    "enable-fast-math": (_flag, "FastMathEnabled", {"CpuRef", "GpuAcc"}),
    "save-cached-network": (_flag, "SaveCachedNetwork", {"CpuRef", "GpuAcc"}),
    "cached-network-filepath": (str, "CachedNetworkFilePath", {"CpuRef", "GpuAcc"}),
}
"""For each key: its parser, its name among a backend's options, and the backends that are known to ignore it."""
_IGNORED: dict[str, Callable[[str], Any]] = {
    "gpu-mlgo-tuning-file": str,
    "gpu-enable-profiling": _flag,
    "gpu-kernel-profiling-enabled": _flag,
    "internal-profiling-detail": _number_to(2),
    "enable-external-profiling": _flag,
    "timeline-profiling": _flag,
    "outgoing-capture-file": str,
    "incoming-capture-file": str,
    "file-only-external-profiling": _flag,
    "counter-capture-period": _number_to(2**32 - 1),
    "profiling-file-format": str,
}
OPTIONS = _WORKING | {key: entry[0] for key, entry in _PASSED_ON.items()} | _IGNORED
"""The parser of each key, in the order that they are applied."""
OPTIONS["serialize-to-dot"] = _emptied_file  # last, so that the file is kept if another option is bad


def apply_options(options: Mapping[str, str]) -> Settings:
    """Check what `load_delegate` was given, and set up the logging that it asks for."""
    if unknown := sorted(options.keys() - OPTIONS.keys()):
        raise ValueError(f"unknown option {', '.join(map(repr, unknown))}; the options are {', '.join(OPTIONS)}")
    given = {"backends": "CpuAcc", **options}
    parsed: dict[str, Any] = {}
    for key in filter(given.__contains__, OPTIONS):
        try:
            parsed[key] = OPTIONS[key](given[key])
        except (ValueError, OSError) as error:
            raise ValueError(f"the option {key} cannot be {given[key]!r}: {error}") from error
        if key == "logging-severity":
            ConfigureLogging(False, True, parsed[key])
        elif key in _IGNORED or (key in _PASSED_ON and _PASSED_ON[key][2].issuperset(parsed["backends"])):
            warnings.warn(f"the delegate option {key} has no effect on {', '.join(parsed['backends'])}", stacklevel=4)
    return Settings(
        backends=parsed["backends"],
        threads=parsed.get("number-of-threads"),
        fallback=not parsed.get("disable-tflite-runtime-fallback"),
        dot_path=parsed.get("serialize-to-dot", ""),
        debug=parsed.get("debug-data", False),
        profiling=parsed.get("enable-internal-profiling", False),
        backend_options=tuple((name, parsed[key]) for key, (_, name, _) in _PASSED_ON.items() if key in parsed),
    )
