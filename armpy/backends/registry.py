"""Backends by id."""

from __future__ import annotations

import pkgutil
from collections.abc import Callable

from armpy.backends.interface import IBackendInternal
from armpy.errors import BackendUnavailableException

DEFAULT_BACKENDS = ("CpuAcc", "CpuRef")
_BUILT_IN = {"CpuRef": "armpy.backends.ref:RefBackend"}


class BackendRegistry:
    def __init__(self) -> None:
        self._factories: dict[str, Callable[[], IBackendInternal] | str] = dict(_BUILT_IN)

    def Register(self, backend_id: str, factory: Callable[[], IBackendInternal]) -> None:
        self._factories[str(backend_id)] = factory

    def GetFactory(self, backend_id: str) -> Callable[[], IBackendInternal]:
        if backend_id not in self._factories:
            raise BackendUnavailableException(f"there is no such backend; choose from {', '.join(self._factories)}")
        factory = self._factories[backend_id]
        return pkgutil.resolve_name(factory) if isinstance(factory, str) else factory


_REGISTRY = BackendRegistry()


def BackendRegistryInstance() -> BackendRegistry:
    return _REGISTRY
