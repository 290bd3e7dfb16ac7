"""A format's ways to write layers. A layer that none accepts is taken apart until they do."""

from __future__ import annotations

import contextlib
import copy
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

from armpy.backends.compiler.lowering import need
from armpy.errors import UnimplementedException
from armpy.export.decompositions import decompositions_of
from armpy.export.decompositions.movement import copied_values
from armpy.layers.base import HostLayer
from armpy.layers.shape import Reshape, ReshapeDescriptor
from armpy.network.graph import AnyLayer, Graph
from armpy.rewrites.folding import fold
from armpy.value import Value, all_constant

Written = TypeVar("Written")
Writer = TypeVar("Writer", bound=Callable[[Any], object])
_DEEPEST = 8  # two layers may each be written with the other
_MOST_NAMED = 3


class Refusal(NamedTuple):
    layer: AnyLayer
    reason: str


class NotExpressible(UnimplementedException):
    def __init__(self, suffix: str, refusals: Sequence[Refusal]) -> None:
        names = defaultdict(list)
        for layer, reason in refusals:
            names[layer.type, reason].append(repr(layer.name))
        listed = "; ".join(f"{kind} {_few(names[kind, reason])} ({reason})" for kind, reason in names)
        super().__init__(f"these layers cannot be written as {suffix}: {listed}")
        self.refusals = refusals

    def __reduce__(self) -> tuple[Any, ...]:
        return UnimplementedException, self.args


def _few(names: Sequence[str]) -> str:
    return ", ".join(names[:_MOST_NAMED]) + f" and {len(names) - _MOST_NAMED} more" * (len(names) > _MOST_NAMED)


class Target(Generic[Written]):
    def __init__(self, suffix: str) -> None:
        self.suffix = suffix
        self._writers: dict[type, Callable[[Any], Any]] = {}

    def writes(self, *kinds: type[AnyLayer]) -> Callable[[Writer], Writer]:
        """Register what gives the format's form of these layers and their subclasses, or raises Unimplemented."""

        def register(writer: Writer) -> Writer:
            self._writers.update(dict.fromkeys(kinds, writer))
            return writer

        return register

    def written(self, layer: AnyLayer) -> list[Written]:
        writer = next(filter(None, map(self._writers.get, type(layer).__mro__)), None)
        if writer is None:
            raise UnimplementedException("the format has no such layer")
        return list(writer(layer))

    def simplified(self, graph: Graph) -> Graph:
        """With only layers that can be `written`."""
        layers, refusals = self._simplify(graph)
        if refusals:
            raise NotExpressible(self.suffix, refusals)
        return _without_idle_reshapes(Graph(layers, graph.inputs, graph.outputs))

    def refusals(self, graph: Graph) -> list[Refusal]:
        return self._simplify(graph)[1]

    def _simplify(self, graph: Graph) -> tuple[list[AnyLayer], list[Refusal]]:
        layers, refusals = [], []
        for layer in graph.layers:
            try:
                layers += self._parts(layer, _DEEPEST)
            except UnimplementedException as error:
                refusals.append(Refusal(layer, str(error)))
        return layers, refusals

    def _parts(self, layer: AnyLayer, depth: int) -> list[AnyLayer]:
        is_pure = layer.has_reference and not isinstance(layer, HostLayer)
        if is_pure and all_constant(layer.inputs) and fold(layer):
            return []
        try:
            self.written(layer)
        except UnimplementedException:
            for decompose in decompositions_of(layer) if depth else ():
                with contextlib.suppress(UnimplementedException):
                    return [part for each in decompose(layer) for part in self._parts(each, depth - 1)]
            raise
        return [layer]


def need_one_scale(layer: AnyLayer) -> None:
    """For a layer that copies stored values."""
    scalings = {value.quantization for value in copied_values(layer)}
    need(len(scalings) == 1, "it copies between different scales")


def _without_idle_reshapes(graph: Graph) -> Graph:
    """A run of reshapes becomes one, or none if it changes nothing."""
    aliases: dict[Value, Value] = {}
    sources: dict[Value, Value] = {}
    layers: list[AnyLayer] = []
    for layer in map(copy.copy, graph.layers):
        layer.inputs = [aliases.get(value, value) for value in layer.inputs]
        if isinstance(layer, Reshape):
            source, output = sources.get(layer.input, layer.input), layer.output
            if source.shape == output.shape and source.quantization == output.quantization:
                aliases[output] = source
                continue
            sources[output] = source
            layer.descriptor, layer.inputs = ReshapeDescriptor(output.shape), [source]
        layers.append(layer)
    return Graph(layers, graph.inputs, [aliases.get(value, value) for value in graph.outputs]).pruned()
