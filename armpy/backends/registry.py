"""Backends by id."""

from __future__ import annotations

import contextlib
import importlib
import operator
from collections.abc import Callable, Iterator

from armpy.backends.interface import IBackendInternal
from armpy.errors import ArmnnException, BackendUnavailableException, InvalidArgumentException
from armpy.options import BackendId, OptionsByBackend, listed

DEFAULT_BACKENDS = ("CpuAcc", "CpuRef")
_BUILT_IN = {
    "CpuAcc": "armpy.backends.cpu:CpuBackend",
    "CpuRef": "armpy.backends.ref:RefBackend",
    "GpuAcc": "armpy.backends.opencl:create_backend",
}


PLUG_IN_FAILURES = (Exception, SystemExit)
"""Others' code may fail in any way, and a missing driver often ends in `sys.exit`."""


def failure_text(error: BaseException) -> str:
    return str(error) if isinstance(error, ArmnnException) else f"{type(error).__name__}: {error}"


def is_built_in(backend_id: str) -> bool:
    return backend_id in _BUILT_IN


class BackendRegistry:
    """The built-in backends, those given to `Register`, and those in the `armpy.backends` entry-point group."""

    def __init__(self) -> None:
        self._factories: dict[str, Callable[[], IBackendInternal] | str] = dict(_BUILT_IN)
        self._scanned = False

    def Register(self, backend_id: str, factory: Callable[[], IBackendInternal]) -> None:
        if backend_id in self._factories:
            raise InvalidArgumentException(f"{backend_id} is already registered; deregister it first")
        self._factories[str(backend_id)] = factory

    def register_once(self, backend_id: str, factory: Callable[[], IBackendInternal]) -> None:
        if self._factories.get(backend_id) is not factory:
            self.Register(backend_id, factory)

    @contextlib.contextmanager
    def replaced(self, backend_id: str, factory: Callable[[], IBackendInternal]) -> Iterator[None]:
        """Registered for a while, in place of any other backend of this id."""
        previous, self._factories[backend_id] = self._factories.get(backend_id), factory
        try:
            yield
        finally:
            del self._factories[backend_id]
            if previous:
                self._factories[backend_id] = previous

    def Deregister(self, backend_id: str) -> None:
        if self.IsBackendRegistered(backend_id):
            del self._factories[backend_id]

    def IsBackendRegistered(self, backend_id: str) -> bool:
        return backend_id in self._factories or backend_id in self.GetBackendIds()

    def GetFactory(self, backend_id: str) -> Callable[[], IBackendInternal]:
        if not self.IsBackendRegistered(backend_id):
            raise BackendUnavailableException(f"there is no such backend; choose from {self.GetBackendIdsAsString()}")
        factory = self._factories[backend_id]
        if not isinstance(factory, str):
            return factory
        module, _, name = factory.partition(":")  # pkgutil.resolve_name takes a millisecond to compile its pattern
        try:
            found: Callable[[], IBackendInternal] = operator.attrgetter(name)(importlib.import_module(module))
            return found
        except PLUG_IN_FAILURES as error:
            raise BackendUnavailableException(f"it cannot be imported: {failure_text(error)}") from error

    def GetBackendIds(self) -> list[BackendId]:
        if not self._scanned:
            from importlib.metadata import entry_points  # slow to import and to scan, so only when it is needed

            for point in entry_points(group="armpy.backends"):
                self._factories.setdefault(point.name, point.value)
            self._scanned = True
        return list(map(BackendId, self._factories))

    def GetBackendIdsAsString(self) -> str:
        return ", ".join(self.GetBackendIds())

    def Size(self) -> int:
        return len(self.GetBackendIds())


_REGISTRY = BackendRegistry()


def BackendRegistryInstance() -> BackendRegistry:
    return _REGISTRY


def create_backend(backend_id: str) -> IBackendInternal:
    """A new instance. A plug-in that fails to make one is unavailable, so that the other backends go on working."""
    factory = _REGISTRY.GetFactory(backend_id)
    try:
        backend = factory()
    except PLUG_IN_FAILURES as error:
        if is_built_in(backend_id) or isinstance(error, BackendUnavailableException):
            raise
        raise BackendUnavailableException(f"it cannot be created: {failure_text(error)}") from error
    if not isinstance(backend, IBackendInternal):
        raise BackendUnavailableException(f"its factory gives {type(backend).__name__}, not an IBackendInternal")
    return backend


def why_unavailable(backend_id: str) -> str | None:
    """None if the backend works on this machine."""
    try:
        create_backend(backend_id)
    except BackendUnavailableException as error:
        return str(error)
    return None


class BackendIds(set[BackendId]):
    """A set that can also be indexed, as PyArmNN's tuple can. Its order is alphabetical."""

    def __iter__(self) -> Iterator[BackendId]:
        return iter(sorted(super().__iter__()))

    def __getitem__(self, position: int | slice) -> BackendId | tuple[BackendId, ...]:
        return tuple(self)[position]


class IDeviceSpec:
    """The backends of this machine, and the options that a runtime gives to them."""

    def __init__(self, options: OptionsByBackend = ()) -> None:
        self.options = listed(options)

    def GetSupportedBackends(self) -> BackendIds:
        return BackendIds(each for each in _REGISTRY.GetBackendIds() if why_unavailable(each) is None)

    def __repr__(self) -> str:
        return f"IDeviceSpec {{ supportedBackends: [{', '.join(self.GetSupportedBackends())}]}}"
