"""Affine quantization: real = scale * (stored - zero point)."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray


class Quantization:
    """Scales and zero points for a whole tensor, along one axis, or for blocks of the last axis.

    With `block_size`, `scales` has the tensor's shape with the last axis divided by that size.
    `scale` and `zero_point` are the first of each, which is all of them when `per_tensor` holds.
    """

    def __init__(self, scales: ArrayLike, zero_points: ArrayLike = 0, axis: int = 0, block_size: int = 0) -> None:
        self.scales: NDArray[np.float32] = np.array(scales, np.float32, ndmin=1)
        self.zero_points: NDArray[np.int64] = np.array(zero_points, np.int64, ndmin=1)
        self.axis = axis
        self.block_size = block_size
        self.per_tensor = self.scales.size == 1
        self.scale: float = self.scales.item(0)
        self.zero_point: int = self.zero_points.item(0)
        self._largest: float | None = None

    @property
    def largest_scale(self) -> float:
        if self._largest is None:
            self._largest = self.scales.item(self.scales.argmax())
        return self._largest

    def __reduce__(self) -> tuple[Any, ...]:
        return Quantization, (self.scales, self.zero_points, self.axis, self.block_size)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Quantization) or (self.scale, self.zero_point) != (other.scale, other.zero_point):
            return False
        return (self.per_tensor and other.per_tensor) or (
            (self.axis, self.block_size) == (other.axis, other.block_size)
            and np.array_equal(self.scales, other.scales)
            and bool(np.all(self.zero_points == other.zero_points))
        )

    def __hash__(self) -> int:
        return hash((self.scale, self.zero_point))

    def __repr__(self) -> str:
        if self.per_tensor:
            return f"scale {self.scale:g}, zero point {self.zero_point}"
        spread = f"blocks of {self.block_size}" if self.block_size else f"axis {self.axis}"
        return f"{self.scales.size} scales on {spread}"

    def broadcast(self, rank: int) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
        """The scales and zero points, shaped to broadcast against a tensor of this rank."""
        return self._spread(self.scales, rank), self._spread(self.zero_points, rank)

    def _spread(self, values: NDArray[Any], rank: int) -> NDArray[Any]:
        if values.size == 1:
            return values.reshape(())
        if self.block_size:
            return np.repeat(values, self.block_size, axis=-1)
        return values.reshape([-1 if axis == self.axis else 1 for axis in range(rank)])

    def dequantize(self, stored: NDArray[Any]) -> NDArray[np.float32]:
        scales, zero_points = self.broadcast(stored.ndim)
        return np.asarray((stored.astype(np.float32) - zero_points.astype(np.float32)) * scales)

    def quantize(self, real: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
        """Round half away from zero and saturate, as LiteRT does. NaN becomes the zero point."""
        scales, zero_points = self.broadcast(np.ndim(real))
        with np.errstate(all="ignore"):
            steps = round_half_away(np.asarray(real / scales, np.float64))
        return saturate(np.where(np.isnan(steps), 0, steps) + zero_points, dtype)


def round_half_away(values: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(np.trunc(values + np.copysign(0.5, values)))


def saturate(values: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Clip whole numbers to an integer type's range and convert them."""
    lowest, highest = _limits(dtype)
    return np.asarray(np.minimum(np.maximum(values, lowest), highest)).astype(dtype)


@functools.cache
def _limits(dtype: np.dtype[Any]) -> tuple[int, int]:
    limits = np.iinfo(dtype)
    return limits.min, min(limits.max, (1 << 63) - 1)  # NumPy refuses a bound that the values' own type cannot hold
