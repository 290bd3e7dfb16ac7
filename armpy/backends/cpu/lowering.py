"""From layers to steps. A layer is supported exactly when it has a lowering that accepts it.

A lowering checks its layer, cheaply, and returns either a function that adds the steps or simpler layers that do
the same. It raises UnimplementedException with the reason for a refusal.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias, TypeVar

from armpy.backends.cpu.table import Builder
from armpy.errors import UnimplementedException
from armpy.layers.base import Movement
from armpy.layers.gather import Gather, GatherNd
from armpy.network.graph import AnyLayer
from armpy.rewrites.fused import Composite, WithEpilogue

Emitter: TypeAlias = Callable[[Builder], None]
Lowered: TypeAlias = Emitter | Sequence[AnyLayer]
F = TypeVar("F", bound=Callable[[Any], Lowered])

_LOWERINGS: dict[type, Callable[[Any], Lowered]] = {}
_LARGEST_TENSOR_BYTES = 1 << 30  # offsets inside a block are 32-bit


def lowers(*kinds: type[AnyLayer]) -> Callable[[F], F]:
    """Register the lowering of these layers and their subclasses. It also gets a WithEpilogue whose core is one."""

    def register(lowering: F) -> F:
        _LOWERINGS.update(dict.fromkeys(kinds, lowering))
        return lowering

    return register


def need(condition: object, reason: str) -> None:
    if not condition:
        raise UnimplementedException(reason)


def emitters(layer: AnyLayer) -> Iterator[Emitter]:
    try:
        lowered = _lower(layer)
    except UnimplementedException:
        if not isinstance(layer, Composite):
            raise
        lowered = layer.shortened() if isinstance(layer, WithEpilogue) else layer.parts
    if callable(lowered):
        yield lowered
    else:
        for part in lowered:
            yield from emitters(part)


def emit(builder: Builder, *layers: AnyLayer) -> None:
    for layer in layers:
        for emitter in emitters(layer):
            emitter(builder)


def _lower(layer: AnyLayer) -> Lowered:
    kind = type(layer.core if isinstance(layer, WithEpilogue) else layer)
    lowering = next((_LOWERINGS[base] for base in kind.__mro__ if base in _LOWERINGS), None)
    need(lowering and not layer.dynamic, f"there is no kernel for {layer.type}")
    assert lowering
    if not any(value.size for value in layer.outputs) and not isinstance(
        layer, (Gather, GatherNd)
    ):  # they check indices
        return []
    for value in (*layer.inputs, *layer.outputs):
        need(value.dtype.kind != "O", "there are no kernels for strings")
        need(value.nbytes <= _LARGEST_TENSOR_BYTES, "a tensor is larger than 1 GiB")
        need(value.size or not value or isinstance(layer, (Movement, Gather, GatherNd)), "an input is empty")
    return lowering(layer)
