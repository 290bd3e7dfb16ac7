"""Apply rules to a concrete graph in one pass."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar, overload

from armpy.network.graph import AnyLayer, Graph
from armpy.value import Value

L = TypeVar("L", bound=AnyLayer)
Replacement: TypeAlias = Sequence[AnyLayer] | None


class Rule(NamedTuple):
    """`apply` sees the last layer of a pattern, and returns layers that make the same output values, or None."""

    kinds: tuple[type[AnyLayer], ...]
    apply: Callable[[Any, Uses], Replacement]


@overload
def rule(kind: type[L], /) -> Callable[[Callable[[L, Uses], Replacement]], Rule]: ...
@overload
def rule(
    first: type[AnyLayer], second: type[AnyLayer], /, *more: type[AnyLayer]
) -> Callable[[Callable[[Any, Uses], Replacement]], Rule]: ...
def rule(*kinds: type[AnyLayer]) -> Callable[[Callable[[Any, Uses], Replacement]], Rule]:
    return lambda apply: Rule(kinds, apply)


class Uses:
    """Who makes each value, and how often it is read. Being an output of the graph counts as a read."""

    def __init__(self, graph: Graph) -> None:
        self.counts = Counter([*graph.outputs, *(value for layer in graph.layers for value in layer.inputs)])
        self.makers: dict[Value, AnyLayer] = {}

    def maker(self, value: Value, kind: type[L] | tuple[type[L], ...]) -> L | None:
        """The layer that makes the value, if it is of this kind."""
        layer = self.makers.get(value)
        return layer if isinstance(layer, kind) else None

    def private_maker(self, value: Value, kind: type[L] | tuple[type[L], ...]) -> L | None:
        """The same, but only if the value has a single reader, so that fusing the two removes it."""
        return self.maker(value, kind) if self.counts[value] == 1 else None

    def replace(self, old: AnyLayer, new: Sequence[AnyLayer]) -> None:
        for layer in new:
            for value in layer.inputs:
                self.counts[value] += 1
        released = list(old.inputs)
        while released:
            value = released.pop()
            self.counts[value] -= 1
            maker = None if self.counts[value] else self.makers.get(value)
            if maker is not None and not any(self.counts[output] for output in maker.outputs):
                released += maker.inputs
                for output in maker.outputs:
                    del self.makers[output]


def rewrite(graph: Graph, rules: Sequence[Rule]) -> Graph:
    """Offer each layer, and each replacement in its turn, to the rules in order. The given graph is not changed."""
    uses = Uses(graph)
    rules_for: dict[type[AnyLayer], list[Callable[[Any, Uses], Replacement]]] = {}
    pending, done, has_changed = graph.layers[::-1], [], False
    while pending:
        layer = pending.pop()
        if (offers := rules_for.get(type(layer))) is None:
            offers = rules_for[type(layer)] = [apply for kinds, apply in rules if isinstance(layer, kinds)]
        for apply in offers:
            if (replacement := apply(layer, uses)) is not None:
                has_changed = True
                uses.replace(layer, replacement)
                pending += reversed(replacement)
                break
        else:
            for output in layer.outputs:
                uses.makers[output] = layer
            done.append(layer)
    return Graph(done, graph.inputs, graph.outputs).pruned() if has_changed else graph
