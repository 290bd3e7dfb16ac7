"""What an operator's function knows of its node, and how it makes tensors from nothing."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from armpy._kernels.sizes import maximum
from armpy.errors import LayerValidationException
from armpy.frontend.view import OperatorView
from armpy.layers.construction import Range, RangeDescriptor
from armpy.layers.descriptor import Descriptor
from armpy.layers.macro import Expansion
from armpy.network.graph import AnyLayer
from armpy.onnx.tensor import Tensor, added, constant

Made = TypeVar("Made")


class Attributes(dict[str, Any]):
    """A node's, with strings as `str`, tensors as arrays, types as dtypes and graphs as Subgraphs."""

    opset = 0
    """The version of the operator's domain."""
    output_count = 0

    def __missing__(self, name: str) -> Any:
        raise ValueError(f"it needs the attribute {name}")


class Node:
    """`node["axis"]` is an attribute that must be there, and `node.get("axis", 0)` one that may."""

    def __init__(self, expansion: Expansion, op: OperatorView, kept: list[Any]) -> None:
        self.expansion, self.op, self._kept = expansion, op, kept
        self.get = op.options.get

    def __getitem__(self, name: str) -> Any:
        return self.op.options[name]

    def choice(self, name: str, *allowed: Any) -> Any:
        """An attribute that has one of these values. The first is its default."""
        if (given := self.get(name, allowed[0])) not in allowed:
            raise LayerValidationException(f"{name} is {given!r}, and must be one of {', '.join(map(repr, allowed))}")
        return given

    @property
    def opset(self) -> int:
        assert isinstance(self.op.options, Attributes)
        return self.op.options.opset

    @property
    def output_count(self) -> int:
        return len(self.op.outputs)

    def output_type(self, position: int = 0) -> np.dtype[Any]:
        """As the model has it, which may be a float of 16 bits."""
        return self.op.outputs[position].value.dtype

    def once(self, make: Callable[[], Made]) -> Made:
        """What follows from the node's constants, made for its first plan and kept for the others."""
        if not self._kept:
            self._kept.append(make())
        made: Made = self._kept[0]
        return made

    def add(
        self,
        kind: type[AnyLayer],
        descriptor: Descriptor | None,
        *inputs: Tensor | None,
        dtype: DTypeLike | None = None,
    ) -> Tensor:
        """The result of a layer. Without `dtype` it has the layer's default type."""
        return added(self.expansion, kind, descriptor, inputs, [dtype])[0]

    def add_several(
        self,
        kind: type[AnyLayer],
        descriptor: Descriptor | None,
        inputs: Sequence[Tensor | None],
        dtypes: Sequence[Any],
    ) -> list[Tensor]:
        return added(self.expansion, kind, descriptor, inputs, dtypes)

    def constant(self, numbers: Any, dtype: DTypeLike | None = None) -> Tensor:
        """From an array, a number, a symbolic size or a list of those."""
        return constant(self.expansion, numbers, dtype)

    def full(self, shape: Sequence[int], number: Any, dtype: DTypeLike) -> Tensor:
        return self.constant(number, dtype).broadcast_to(shape)

    def arange(self, start: int, stop: int | None = None, step: int = 1, dtype: DTypeLike = np.int64) -> Tensor:
        """Whole numbers, as Python's range has them."""
        start, stop = (0, start) if stop is None else (start, stop)
        count = maximum(-((start - stop) // step), 0)
        return self.add(Range, RangeDescriptor(start, start + count * step, step), dtype=np.int64).cast(dtype)
