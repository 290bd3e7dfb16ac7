"""The base of all descriptors, and the enums that several families share."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import Any, ClassVar, NamedTuple, Self, dataclass_transform

import numpy as np

from armpy.tensor import TensorShape
from armpy.value import Value

_SHAPE_FIELDS = ("m_TargetShape", "m_InputShape", "m_BroadcastToShape")  # those that Arm NN declares as TensorShape


class DataLayout(IntEnum):
    NCHW = 1
    NHWC = 2
    NDHWC = 3
    NCDHW = 4


@dataclass_transform()
class Descriptor:
    """A layer's parameters: annotated `m_` fields with defaults, given by keyword, in order, or set later.

    As in PyArmNN, a field that holds a list or a shape takes a copy of any list or tuple.

    It does a dataclass's job without generating code, which would add half a millisecond to import for each class.
    """

    _defaults: ClassVar[dict[str, Any]] = {}
    _list_types: ClassVar[dict[str, type[list[Any]]]] = {}

    def __init_subclass__(cls) -> None:
        own = {name: getattr(cls, name) for name in cls.__annotations__ if name.startswith("m_")}
        cls._defaults = cls._defaults | own
        cls._list_types = {name: list for name, default in cls._defaults.items() if isinstance(default, list)}
        cls._list_types |= {name: TensorShape for name in _SHAPE_FIELDS if name in cls._defaults}

    def __init__(self, *values: Any, **fields: Any) -> None:
        if len(values) > len(self._defaults):
            raise TypeError(f"{type(self).__name__} has only {len(self._defaults)} fields")
        for name, list_type in self._list_types.items():
            self.__dict__[name] = list_type(self._defaults[name])
        if values:
            self._update(dict(zip(self._defaults, values, strict=False)))
        if fields:
            self._update(fields)

    def _update(self, fields: dict[str, Any]) -> None:
        if not fields.keys() <= self._defaults.keys():
            name = next(name for name in fields if name not in self._defaults)
            raise AttributeError(f"{type(self).__name__} has no field {name}; it has {', '.join(self._defaults)}")
        self.__dict__.update(fields)
        for name, list_type in self._list_types.items():
            if isinstance(given := fields.get(name), (list, tuple)):
                self.__dict__[name] = held = list_type()
                held.extend(given)  # as they are: the layer checks them, and names itself in the error

    def __setattr__(self, name: str, value: Any) -> None:
        self._update({name: value})

    def fields(self) -> dict[str, Any]:
        return self._defaults | self.__dict__

    def replace(self, **fields: Any) -> Self:
        """A copy, with some fields changed. Lists and arrays are copied too."""
        changed = object.__new__(type(self))
        for name, value in self.__dict__.items():
            changed.__dict__[name] = copy.deepcopy(value) if isinstance(value, (list, np.ndarray)) else value
        if fields:
            changed._update(fields)
        return changed

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self.fields() == other.fields()

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in self.fields().items())})"


class LateDescriptor(NamedTuple):
    """Stands in for a descriptor that follows from shapes, or from tensors that hold parameters.

    `describe` gets all of the layer's inputs once their shapes are known. The last `reads` of them are then
    constants, and the described layer no longer has them.
    """

    describe: Callable[[Sequence[Value]], Descriptor]
    reads: int = 0
