"""Backend ids, and the options that are addressed to one."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple, TypeAlias


class BackendId(str):
    """A plain string serves in its place."""

    def __new__(cls, id: object = "") -> BackendId:
        return super().__new__(cls, id)

    def Get(self) -> str:
        return str(self)

    def IsCpuRef(self) -> bool:
        return self == "CpuRef"


class BackendOption(NamedTuple):
    name: str
    value: Any

    def GetName(self) -> str:
        return self.name

    def GetValue(self) -> Any:
        return self.value


class BackendOptions:
    def __init__(
        self, backend: str | BackendOptions, options: Mapping[str, Any] | Iterable[tuple[str, Any]] = ()
    ) -> None:
        if isinstance(backend, BackendOptions):
            options, backend = list(backend), backend.GetBackendId()
        self._backend = BackendId(backend)
        self._options = [BackendOption(*pair) for pair in dict(options).items()]

    def AddOption(self, option: BackendOption) -> None:
        self._options.append(BackendOption(*option))

    def GetBackendId(self) -> BackendId:
        return self._backend

    def __len__(self) -> int:
        return len(self._options)

    def __getitem__(self, index: int) -> BackendOption:
        return self._options[index]

    def __iter__(self) -> Iterator[BackendOption]:
        return iter(self._options)

    GetOptionCount = __len__
    GetOption = __getitem__

    def __repr__(self) -> str:
        return f"BackendOptions({self._backend!r}, {dict(self._options)})"


OptionsByBackend: TypeAlias = Iterable[BackendOptions] | Mapping[str, Mapping[str, Any]]
"""A list of BackendOptions, or the same as a dictionary: `{"CpuAcc": {"NumberOfThreads": 2}}`."""


def listed(options: OptionsByBackend) -> list[BackendOptions]:
    if hasattr(options, "items"):
        return [BackendOptions(*pair) for pair in options.items()]
    return [BackendOptions(group) for group in options]


def merged(*sources: OptionsByBackend) -> dict[str, dict[str, Any]]:
    """The options of each backend. Of two with the same name, the later wins."""
    result: dict[str, dict[str, Any]] = {}
    for source in sources:
        for group in listed(source):
            result.setdefault(group.GetBackendId(), {}).update(group)
    return result
