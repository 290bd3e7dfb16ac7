"""What the layers that move data share: checked integers, and views of parts of an array."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from armpy._kernels.sizes import as_integers, maximum, minimum
from armpy.errors import InvalidArgumentException, LayerValidationException
from armpy.layers.base import require
from armpy.quantization import round_half_away, saturate
from armpy.value import Array, Shape, Value, is_concrete

Moves: TypeAlias = Iterable[tuple[Array, Array]]


def integers(values: Iterable[Any], what: str) -> Shape:
    try:
        return as_integers(values)
    except TypeError:
        raise LayerValidationException(f"{what} must be a list of integers, not {values}") from None


def margins(pairs: Sequence[Sequence[int]], count: int, what: str) -> list[Shape]:
    """Checked (before, after) amounts for `count` axes."""
    checked = [integers(pair, f"each pair of {what}") for pair in pairs]
    if len(checked) != count or any(len(pair) != 2 or not is_concrete(pair) for pair in checked):
        raise LayerValidationException(f"{what} must be {count} pairs of amounts that are not negative, not {checked}")
    return checked


class Progression(NamedTuple):
    """Positions along an axis. Unlike a range's, its numbers may be symbolic."""

    start: int
    stop: int
    step: int

    @classmethod
    def of(cls, part: slice, size: int) -> Progression:
        """What NumPy's slice takes from an axis of this size."""
        step = 1 if part.step is None else part.step
        low, high = (0, size) if step > 0 else (-1, size - 1)
        start, stop = (
            default if end is None else minimum(maximum(end + size if end < 0 else end, low), high)
            for end, default in zip((part.start, part.stop), (low, high) if step > 0 else (high, low), strict=True)
        )
        return cls(start, stop, step)

    @property
    def length(self) -> int:
        return maximum(-((self.start - self.stop) // self.step), 0)


def view(array: Array, subscript: Iterable[slice | int | None]) -> Array:
    """Index the first axes. The result is an array even when it is one element."""
    items: tuple[Any, ...] = (*subscript, ...)
    return array[items]


def region(array: Array, origin: Iterable[int], shape: Iterable[int]) -> Array:
    """A view of a box. It is whole along the axes after those given."""
    return view(array, [slice(start, start + size) for start, size in zip(origin, shape, strict=True)])


def require_inside(origin: Sequence[int], shape: Sequence[int], whole: Shape) -> None:
    if not len(origin) == len(shape) == len(whole) or not all(
        0 <= start <= start + size <= limit for start, size, limit in zip(origin, shape, whole, strict=True)
    ):
        raise LayerValidationException(f"a box of size {list(shape)} at {list(origin)} does not fit in {list(whole)}")


def stored_scalar(number: float, dtype: np.dtype[Any]) -> Array:
    """A 0-d array. A float is rounded and saturated for an integer type, and an int never passes through float."""
    if dtype.kind in "iu" and not isinstance(number, (int, np.integer)):
        return saturate(round_half_away(np.asarray(number, np.float64)), dtype)
    return np.array(number, dtype)


def require_indices(value: Value, what: str = "indices") -> None:
    if value.dtype.kind not in "iu":
        raise LayerValidationException(f"the {what} must be integers, not {value.dtype}")


def listed_shape(dimensions: Value, output: Value) -> Shape:
    """The shape that a vector lists. Where that is not constant, Arm NN relies on the one that the output declares."""
    require_indices(dimensions, "dimensions")
    require(dimensions.rank == 1, "the dimensions must be a vector")
    if dimensions.is_constant:
        return tuple(dimensions.numbers.tolist())
    require(is_concrete(output.shape), "the dimensions are not constant, so the output must declare its shape")
    require(output.rank == dimensions.size, f"the output is declared with rank {output.rank}")
    return output.shape


def check_range(indices: Array, size: int, what: str = "index") -> None:
    """Refuse, at run time, an index outside an axis of this size."""
    if indices.size and not 0 <= indices.min() <= indices.max() < size:
        stray = indices[(indices < 0) | (indices >= size)].flat[0]
        raise InvalidArgumentException(f"{what} {stray} is out of range for an axis of size {size}")


def flat_positions(coordinates: Array, shape: Shape) -> Array:
    """Where each row of coordinates, checked, lies in a flattened array of this shape."""
    positions = np.zeros(coordinates.shape[:-1], np.intp)
    for axis, size in enumerate(shape):
        check_range(coordinates[..., axis], size)
        positions = positions * size + coordinates[..., axis].astype(np.intp)
    return np.asarray(positions)
