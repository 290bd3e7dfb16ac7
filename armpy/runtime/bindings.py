"""Check a caller's tensors against a network's inputs and outputs."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar, Generic, TypeAlias, TypeVar

import numpy as np

from armpy.errors import InvalidArgumentException, WrongSizeException, WrongTypeException
from armpy.tensor import BaseTensor, Tensor, TensorInfo
from armpy.value import UNKNOWN_TYPE, Array, Shape, Value, fits, is_concrete

InputTensors: TypeAlias = Iterable[tuple[int, BaseTensor | Array]]
OutputTensors: TypeAlias = Iterable[tuple[int, Tensor]]
Checked = TypeVar("Checked")


class Bindings(Generic[Checked]):
    """A network's inputs or outputs by binding id, and the tensors that were imported for them.

    `accepted` has the shapes that a binding takes, where those are more than its value's shape stands for.
    """

    side: ClassVar[str]

    def __init__(self, ids: Sequence[int], values: Sequence[Value], accepted: dict[int, Shape]) -> None:
        self.values = dict(zip(ids, values, strict=True))
        self._accepted = accepted
        self._imported: dict[int, tuple[int, Any]] = {}
        self._new_id = itertools.count().__next__

    def info(self, binding_id: int) -> TensorInfo:
        value = self._value(binding_id)
        return TensorInfo() if value.dtype == UNKNOWN_TYPE else TensorInfo.from_value(value.like())

    def import_tensors(self, tensors: Iterable[tuple[int, Any]]) -> list[int]:
        imported = {self._new_id(): pair for pair in tensors}
        for binding_id, tensor in imported.values():
            self._checked(binding_id, self._value(binding_id), tensor)
        self._imported.update(imported)
        return list(imported)

    def clear(self, imported_ids: Iterable[int]) -> None:
        for imported_id in imported_ids:
            self._find_imported(imported_id)
            del self._imported[imported_id]

    def in_order(self, tensors: Iterable[tuple[int, Any]], imported_ids: Iterable[int]) -> list[Checked]:
        """One for each binding."""
        pairs = [*tensors, *map(self._find_imported, imported_ids)] if imported_ids else list(tensors)
        if not all(isinstance(pair, (tuple, list)) and len(pair) == 2 for pair in pairs):
            raise WrongTypeException(f"the {self.side}s must be (binding id, tensor) pairs")
        given = dict(pairs)
        if len(given) != len(pairs) or given.keys() != self.values.keys():
            raise InvalidArgumentException(
                f"the network has {self.side}s {list(self.values)}, and was given {[pair[0] for pair in pairs]}"
            )
        return [self._checked(binding_id, value, given[binding_id]) for binding_id, value in self.values.items()]

    def _checked(self, binding_id: int, value: Value, tensor: Any) -> Checked:
        raise NotImplementedError

    def _fitted(self, binding_id: int, value: Value, array: Array) -> Array:
        """The array, or a view in the binding's shape if it is flat or differs only by axes of size 1."""
        right_type = value.dtype in (array.dtype, UNKNOWN_TYPE)
        if right_type and (
            array.shape == value.shape or fits(array.shape, self._accepted.get(binding_id, value.shape))
        ):
            return array
        if right_type and is_concrete(value.shape) and _squeezed(array.shape) in (_squeezed(value.shape), [value.size]):
            return array.reshape(value.shape)
        problem = f"{self._named(binding_id)} is {value}, and was given {array.dtype}{list(array.shape)}"
        raise (WrongSizeException if right_type else WrongTypeException)(problem)

    def _not_a_tensor(self, binding_id: int, given: object) -> WrongTypeException:
        problem = f"must be a tensor from make_{self.side}_tensors, not {type(given).__name__}"
        return WrongTypeException(f"{self._named(binding_id)} {problem}")

    def _value(self, binding_id: int) -> Value:
        if binding_id not in self.values:
            raise InvalidArgumentException(f"there is no {self.side} {binding_id}; the ids are {list(self.values)}")
        return self.values[binding_id]

    def _find_imported(self, imported_id: int) -> tuple[int, BaseTensor]:
        if imported_id not in self._imported:
            raise InvalidArgumentException(f"no {self.side} was imported with id {imported_id}")
        return self._imported[imported_id]

    def _named(self, binding_id: int) -> str:
        return f"{self.side} {binding_id} ({self.values[binding_id].name!r})"


class InputBindings(Bindings[Array]):
    """Gives aligned, C-contiguous arrays."""

    side = "input"

    def _checked(self, binding_id: int, value: Value, tensor: Any) -> Array:
        if isinstance(tensor, BaseTensor):
            return self._fitted(binding_id, value, tensor.array)
        if not isinstance(tensor, (np.ndarray, np.generic)):
            raise self._not_a_tensor(binding_id, tensor)
        array = np.asarray(tensor, order="C")
        return self._fitted(binding_id, value, array if array.flags.aligned else array.copy())


class OutputBindings(Bindings[Tensor]):
    side = "output"

    def _checked(self, binding_id: int, value: Value, tensor: Any) -> Tensor:
        if not isinstance(tensor, Tensor):
            raise self._not_a_tensor(binding_id, tensor)
        if not tensor.has_shape or self._fitted(binding_id, value, tensor.array) is tensor.array:
            return tensor
        return Tensor(self.info(binding_id), tensor.array)


def _squeezed(shape: Sequence[int]) -> list[int]:
    return [size for size in shape if size != 1]
