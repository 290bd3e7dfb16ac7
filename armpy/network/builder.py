"""What INetwork's Add...Layer calls are made from."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeVar, cast

from armpy.errors import InvalidArgumentException
from armpy.layers.base import D
from armpy.layers.descriptor import Descriptor, LateDescriptor
from armpy.network.graph import AnyLayer
from armpy.network.slots import IConnectableLayer
from armpy.tensor import ConstTensor
from armpy.value import ABSENT, Value

Taken = TypeVar("Taken", bound=Descriptor, contravariant=True)
Method = TypeVar("Method", bound=Callable[..., IConnectableLayer])


class Builder:
    def __init__(self) -> None:
        self.layers: list[IConnectableLayer] = []

    def AddLayer(
        self,
        kind: type[AnyLayer],
        descriptor: Descriptor | LateDescriptor | None = None,
        name: str | None = None,
        slot_counts: tuple[int, int] | None = None,
    ) -> IConnectableLayer:
        """Add a layer of any kind. A late descriptor needs `slot_counts`: the numbers of inputs and outputs."""
        if not isinstance(descriptor, LateDescriptor):
            descriptor = Descriptor() if descriptor is None else descriptor.replace()
        layer = IConnectableLayer(kind, descriptor, name or "", *(slot_counts or kind.slot_counts(descriptor)))
        self.layers.append(layer)
        return layer

    def add_with_constants(
        self, kind: type[AnyLayer], descriptor: Descriptor, tensors: Sequence[ConstTensor | None], name: str | None
    ) -> IConnectableLayer:
        """Add a layer whose last inputs are copies of these tensors, and which has slots only for the others."""
        inputs, outputs = kind.slot_counts(descriptor)
        constants = [ABSENT if tensor is None else constant_of(tensor, name) for tensor in tensors]
        layer = self.AddLayer(kind, descriptor, name, (inputs - len(constants), outputs))
        layer.constants = constants
        return layer


def constant_of(tensor: ConstTensor, name: str | None) -> Value:
    if not isinstance(tensor, ConstTensor):
        raise InvalidArgumentException(f"a layer's tensors must be ConstTensors, not {type(tensor).__name__}")
    return tensor.to_value(name or "")


def checked(descriptor: D, wanted: type[D]) -> D:
    if not isinstance(descriptor, wanted):
        raise InvalidArgumentException(f"the layer takes a {wanted.__name__}, not a {type(descriptor).__name__}")
    return descriptor


class PlainCall(Protocol):
    def __call__(self, name: str | None = None) -> IConnectableLayer: ...


class DescribedCall(Protocol[Taken]):
    def __call__(self, descriptor: Taken = ..., name: str | None = None, **by_keyword: Taken) -> IConnectableLayer: ...


def plain(kind: type[AnyLayer]) -> PlainCall:
    """The method that adds a layer which has no descriptor."""

    def add(self: Builder, name: str | None = None) -> IConnectableLayer:
        return self.AddLayer(kind, None, name)

    return _method(add, kind)


def described(kind: type[AnyLayer], wanted: type[D], keyword: str = "") -> DescribedCall[D]:
    """The method that adds a layer from its descriptor. Arm NN's `keyword` for that is usually as in padDescriptor."""

    def add(self: Builder, descriptor: D, name: str | None = None) -> IConnectableLayer:
        return self.AddLayer(kind, checked(descriptor, wanted), name)

    keyword = keyword or f"{kind.__name__[0].lower()}{kind.__name__[1:]}Descriptor"
    return descriptor_keyword(keyword)(_method(add, kind))


def descriptor_keyword(keyword: str) -> Callable[[Method], Method]:
    """Lets a method's `descriptor` also be given by Arm NN's name for it."""

    def decorate(method: Method) -> Method:
        @functools.wraps(method)
        def call(*arguments: Any, **keywords: Any) -> IConnectableLayer:
            if keyword in keywords and "descriptor" not in keywords:
                keywords["descriptor"] = keywords.pop(keyword)
            return method(*arguments, **keywords)

        return cast(Method, call)

    return decorate


def _method(function: Any, kind: type[AnyLayer]) -> Any:
    function.__name__ = function.__qualname__ = f"Add{kind.__name__}Layer"
    function.__doc__ = kind.__doc__
    return function
