"""From layers to a backend's steps. A layer is supported exactly when it has a lowering that accepts it.

A lowering checks its layer, cheaply, and returns either a function that adds the steps to a builder or simpler
layers that do the same, among which there may be such functions.
It raises UnimplementedException with the reason for a refusal.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar, Generic, TypeAlias, TypeVar, overload

from armpy.backends.handles import ITensorHandle
from armpy.backends.interface import IBackendInternal, ILayerSupport, IWorkloadFactory, OptimizationViews, Support
from armpy.backends.workloads import IWorkload
from armpy.errors import UnimplementedException
from armpy.layers.base import Movement
from armpy.layers.gather import Gather, GatherNd
from armpy.layers.opaque import PreCompiled
from armpy.network.graph import AnyLayer, Graph
from armpy.rewrites.fused import Composite, WithEpilogue
from armpy.value import Value, all_hold_numbers

Builder = TypeVar("Builder")
Compiled = TypeVar("Compiled")
L = TypeVar("L", bound=AnyLayer)
F = TypeVar("F", bound=Callable[[Any], object])
_Lowering: TypeAlias = Callable[[Any], Any]
_SpecialCases: TypeAlias = list[tuple[Callable[[Any], object], _Lowering]]
_SUPPORTED = Support(True)


def need(condition: object, reason: str) -> None:
    if not condition:
        raise UnimplementedException(reason)


def need_type(is_taken: object, value: Value) -> None:
    """It names the type only on a refusal, since NumPy is slow to."""
    if not is_taken:
        raise UnimplementedException(f"the kernel does not take {value.dtype}")


class Lowerings(Generic[Builder]):
    """One backend's lowerings. A fused layer that none accepts is taken apart."""

    def __init__(self, most_gibibytes: int | None = 1, takes_strings: Callable[[AnyLayer], bool] | None = None) -> None:
        """The size of the largest tensor is for kernels that have 32-bit offsets."""
        self._most_gibibytes, self._takes_strings = most_gibibytes, takes_strings
        self._by_kind: dict[type, _Lowering] = {}
        self._special_cases: dict[type, _SpecialCases] = {}
        self._choices: dict[type, tuple[_SpecialCases, _Lowering | None]] = {}

    @overload
    def lowers(
        self, kind: type[L], /, *, when: Callable[[L], object] | None = None
    ) -> Callable[[Callable[[L], object]], Callable[[Any], Any]]: ...
    @overload
    def lowers(
        self,
        first: type[AnyLayer],
        second: type[AnyLayer],
        /,
        *more: type[AnyLayer],
        when: Callable[[Any], object] | None = None,
    ) -> Callable[[F], F]: ...
    def lowers(self, *kinds: type[AnyLayer], when: Callable[[Any], object] | None = None) -> Callable[[F], F]:
        """Register the lowering of these layers and their subclasses. It also gets a WithEpilogue whose core is one.

        With `when` it is a special case, which comes first for the layers, or cores, of which that holds.
        """

        def register(lowering: F) -> F:
            self._choices.clear()
            for kind in kinds:
                if when:
                    self._special_cases.setdefault(kind, []).append((when, lowering))
                else:
                    self._by_kind[kind] = lowering
            return lowering

        return register

    @property
    def kinds(self) -> set[type]:
        """The layers that have a lowering."""
        return {*self._by_kind, *self._special_cases}

    def emitters(self, layer: AnyLayer) -> Iterator[Callable[[Builder], None]]:
        try:
            lowered = self._lower(layer)
        except UnimplementedException:
            if not isinstance(layer, Composite):
                raise
            lowered = layer.shortened() if isinstance(layer, WithEpilogue) else layer.parts
        if callable(lowered):
            yield lowered
        else:
            for part in lowered:
                yield from [part] if callable(part) else self.emitters(part)

    def emit(self, builder: Builder, *layers: AnyLayer) -> None:
        for layer in layers:
            for emitter in self.emitters(layer):
                emitter(builder)

    def _lowering_of(self, core: AnyLayer) -> _Lowering | None:
        kind = type(core)
        if kind not in self._choices:
            special = [case for base in kind.__mro__ for case in self._special_cases.get(base, ())]
            self._choices[kind] = special, next(filter(None, map(self._by_kind.get, kind.__mro__)), None)
        special, usual = self._choices[kind]
        for applies, lowering in special:
            if applies(core):
                return lowering
        return usual

    def _lower(self, layer: AnyLayer) -> Any:
        lowering = self._lowering_of(layer.core if isinstance(layer, WithEpilogue) else layer)
        if lowering is None or layer.dynamic:
            raise UnimplementedException(f"there is no kernel for {layer.type}")
        values = layer.inputs + layer.outputs
        if not (layer.outputs and all_hold_numbers(values)):
            checks_indices = isinstance(layer, (Gather, GatherNd))
            if not checks_indices and all(0 in value.shape for value in layer.outputs):
                return []
            if any(value.dtype.hasobject for value in values):
                need(self._takes_strings and self._takes_strings(layer), "there is no kernel for strings")
            for value in filter(None, values):
                need(0 not in value.shape or checks_indices or isinstance(layer, Movement), "an input is empty")
        if most := self._most_gibibytes:
            need(all(value.nbytes <= most << 30 for value in values), f"a tensor is larger than {most} GiB")
        return lowering(layer)


class CompilingBackend(IBackendInternal, ILayerSupport, IWorkloadFactory, Generic[Compiled]):
    """A backend that takes the layers which it can lower, and compiles each run of them into one workload."""

    lowerings: ClassVar[Lowerings[Any]]

    @abstractmethod
    def compile(self, graph: Graph) -> Compiled: ...

    @abstractmethod
    def bind(
        self, compiled: Compiled, inputs: Sequence[ITensorHandle], outputs: Sequence[ITensorHandle]
    ) -> IWorkload: ...

    def GetLayerSupport(self) -> ILayerSupport:
        return self

    def CreateWorkloadFactory(self) -> IWorkloadFactory:
        return self

    def IsLayerSupported(self, layer: AnyLayer) -> Support:
        try:
            list(self.lowerings.emitters(layer))
        except UnimplementedException as refusal:
            return Support(False, str(refusal))
        return _SUPPORTED

    def OptimizeSubgraphView(self, subgraph: Graph) -> OptimizationViews:
        return OptimizationViews.precompiled(subgraph, self.compile(subgraph), self.GetId())

    def CreateLayerWorkload(
        self, layer: AnyLayer, inputs: Sequence[ITensorHandle], outputs: Sequence[ITensorHandle]
    ) -> IWorkload:
        if isinstance(layer, PreCompiled):
            return self.bind(layer.descriptor.m_Compiled, inputs, outputs)
        fed = {value: handle for value, handle in zip(layer.inputs, inputs, strict=True) if not value.is_constant}
        return self.bind(self.compile(Graph([layer], list(fed), layer.outputs)), list(fed.values()), outputs)
