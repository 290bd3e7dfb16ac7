"""A decomposition takes a concrete layer, and gives layers that make its outputs or raises UnimplementedException."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar

from armpy.backends.compiler.lowering import need
from armpy.network.graph import AnyLayer
from armpy.value import is_float32

Decomposition: TypeAlias = Callable[[Any], Sequence[AnyLayer]]
Function = TypeVar("Function", bound=Decomposition)

_BY_KIND: defaultdict[type, list[Decomposition]] = defaultdict(list)


def decomposes(*kinds: type[AnyLayer]) -> Callable[[Function], Function]:
    def register(decomposition: Function) -> Function:
        for kind in kinds:
            _BY_KIND[kind].append(decomposition)
        return decomposition

    return register


def decompositions_of(layer: AnyLayer) -> list[Decomposition]:
    """In the order to try them: those of the layer's own kind come before those of its bases."""
    return [decomposition for kind in type(layer).__mro__ for decomposition in _BY_KIND.get(kind, ())]


def need_floats(layer: AnyLayer) -> None:
    """Any other layer is tried again between conversions."""
    need(is_float32(layer.input, layer.output), "it is written out only in float32")
