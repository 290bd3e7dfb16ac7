"""Give each layer to the first backend that accepts it."""

from __future__ import annotations

import weakref
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from armpy.backends.interface import IBackendInternal
from armpy.backends.registry import create_backend
from armpy.errors import BackendUnavailableException, InvalidArgumentException
from armpy.network.graph import AnyLayer

_LISTED_REFUSALS = 10


class Placement(NamedTuple):
    """Where a layer runs, and why not on each backend that was preferred.

    `backend` is None until the first run for a layer whose shapes depend on data.
    """

    name: str
    type: str
    backend: str | None
    refusals: dict[str, str]


class NeedsConcreteShapes(Exception):
    """A layer with symbolic sizes has come to a backend that does not take those."""


class Preferences:
    """The backends that one network may use, in order. `options` maps a backend id to its options."""

    saved: Any = None
    """The `SavedPlans` that the options name, which `saved.preferences_for` adds."""

    def __init__(self, backend_ids: Iterable[object], options: Mapping[str, Mapping[str, Any]]) -> None:
        self.order = list(dict.fromkeys(map(str, backend_ids)))
        self.backends: dict[str, IBackendInternal] = {}
        self.unavailable: dict[str, str] = {}
        for backend_id in self.order:
            try:
                backend = create_backend(backend_id)
                backend.Configure(options.get(backend_id, {}))
                self.backends[backend_id] = backend
            except BackendUnavailableException as error:
                self.unavailable[backend_id] = str(error)
        if not self.backends:
            reasons = _list_reasons(self.unavailable) or "the list is empty"
            raise BackendUnavailableException(f"none of the preferred backends is available: {reasons}")
        self.prefers_native = next(iter(self.backends.values())).runs_natively
        self._supports = {backend_id: backend.GetLayerSupport() for backend_id, backend in self.backends.items()}

    def hold_memory_for(self, owner: object) -> None:
        """Acquire each backend's memory manager, until `owner` is gone."""
        for backend in self.backends.values():
            manager = backend.CreateMemoryManager()
            manager.Acquire()
            weakref.finalize(owner, manager.Release)

    def pass_over(self, backend_id: str, error: BackendUnavailableException) -> None:
        """Give no more layers to a backend that has turned out not to work. With no other left, raise its error."""
        others = {other: support for other, support in self._supports.items() if other != backend_id}
        if not others:
            raise error
        self.unavailable[backend_id] = str(error)
        self._supports = others

    def place(self, layer: AnyLayer, symbolic: bool = False) -> Placement:
        refusals, supports = {}, self._supports
        for backend_id in self._candidates(layer):
            if backend_id not in supports:
                refusals[backend_id] = self.unavailable.get(backend_id, "it is not among the preferred backends")
            elif symbolic and not self.backends[backend_id].takes_symbolic_sizes:
                raise NeedsConcreteShapes
            elif support := supports[backend_id].IsLayerSupported(layer):
                return Placement(layer.name, layer.type, backend_id, refusals)
            else:
                refusals[backend_id] = support.reason
        return Placement(layer.name, layer.type, None, refusals)

    def place_all(self, layers: Sequence[AnyLayer], symbolic: bool = False) -> list[Placement]:
        placements = [self.place(layer, symbolic) for layer in layers]
        refused = [
            f"{layer} ({_list_reasons(placement.refusals)})"
            for layer, placement in zip(layers, placements, strict=True)
            if placement.backend is None
        ]
        if refused:
            more = f"; and {len(refused) - _LISTED_REFUSALS} more" if len(refused) > _LISTED_REFUSALS else ""
            advice = "" if "CpuRef" in self.order else ". Add CpuRef to the preferences as a fallback"
            listed = "; ".join(refused[:_LISTED_REFUSALS])
            raise InvalidArgumentException(f"no preferred backend supports {listed}{more}{advice}")
        return placements

    def _candidates(self, layer: AnyLayer) -> Iterable[str]:
        if layer.backend_promise:
            return [layer.backend_promise]
        return dict.fromkeys([layer.backend_hint, *self.order]) if layer.backend_hint else self.order


def _list_reasons(reasons: Mapping[str, str]) -> str:
    return "; ".join(f"{backend_id}: {reason}" for backend_id, reason in reasons.items())
