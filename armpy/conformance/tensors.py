"""The tensors of a test model: their types, quantization and seeded random contents."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from armpy.conformance.patterns import patterned
from armpy.quantization import Quantization
from armpy.tflite.storage import PACKED_BITS, dtype_of, encoded
from armpy.value import Array, Shape, Value


class Tensor:
    """`type` is a schema type in lower case, such as "float32", "string" or "int4". With a "q" before it ("qint8",
    "quint8", "qint16") it gets a plausible scale and zero point, unless they are given.

    low, high: the range of real values, for random contents and for the scale. By default it is about -2 to 2,
        and -100 to 100 for plain integers.
    scale, zero_point: a number, or a list along `axis`.
    axis: quantize along this axis, symmetrically. block_size: quantize blocks of the last axis.
    symmetric: a zero point of 0, and no element at the type's minimum, as converters make weights.
    signature: the shape with -1 for its unknown dimensions.
    """

    def __init__(
        self,
        rng: np.random.Generator,
        type: str,
        shape: Sequence[int] = (),
        *,
        low: float | None = None,
        high: float | None = None,
        scale: Any = None,
        zero_point: Any = None,
        axis: int | None = None,
        block_size: int = 0,
        symmetric: bool = False,
        signature: Sequence[int] | None = None,
        name: str = "",
    ) -> None:
        self.type = type
        self.type_name = type.removeprefix("q").upper()
        self.dtype = dtype_of(self.type_name)
        self.shape: Shape = tuple(map(int, shape))
        self.signature, self.name = signature, name
        self.low, self.high = low, high
        self.symmetric = symmetric or axis is not None or bool(block_size) or self.type_name not in ("INT8", "UINT8")
        self.quantization: Quantization | None = None
        self.data: Array | None = None
        self.samples: list[Array] = []
        self.is_variable = self.is_written = self.is_sparse = False
        self._rng = rng
        if type.startswith("q") or scale is not None:
            self.quantization = self._plausible_quantization(scale, zero_point, axis, block_size)

    @property
    def value(self) -> Value:
        return Value(self.shape, self.dtype, self.quantization)

    @property
    def scale(self) -> float:
        return self.value.scale

    @property
    def zero_point(self) -> int:
        return self.value.zero_point

    def like(self, shape: Sequence[int] = ()) -> Tensor:
        """A new tensor of the same type and quantization."""
        twin = Tensor(self._rng, self.type_name.lower(), shape)
        twin.type, twin.quantization = self.type, self.quantization
        return twin

    def random(self) -> Array:
        """New contents, as stored."""
        rng, shape = self._rng, self.shape
        if self.type_name == "BOOL":
            return np.asarray(rng.random(shape) < 0.5)
        if self.type_name == "STRING":
            words = [bytes(rng.choice(list(b"abc"), rng.integers(4)).tolist()) for _ in range(self.value.size)]
            return np.array(words, object).reshape(shape)
        if self.dtype.kind in "iu":
            return np.asarray(rng.integers(*self._stored_range(), shape, self.dtype, endpoint=True))
        real, imaginary = rng.uniform(*self._real_range(2), (2, *shape))
        return np.asarray(real + 1j * imaginary if self.dtype.kind == "c" else real).astype(self.dtype)

    def structured(self, pattern: str) -> Array:
        """New contents, as stored. Only real numbers take a pattern: the others are indices, counts and flags."""
        if self.quantization and self.dtype.kind in "iu":
            zero, (least, most) = self.zero_point, self._stored_range()
            return np.asarray(patterned(pattern, self.shape, least - zero, most - zero).round() + zero, self.dtype)
        if self.dtype.kind in "iubO":
            return self.random()
        return patterned(pattern, self.shape, *self._real_range(2)).astype(self.dtype)

    def encoded(self) -> bytes:
        """A constant's buffer."""
        assert self.data is not None
        return encoded(self.data, self.type_name)

    def _limits(self) -> tuple[int, int]:
        bits = PACKED_BITS.get(self.type_name, 8 * self.dtype.itemsize)
        return (0, 2**bits - 1) if self.dtype.kind == "u" else (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)

    def _real_range(self, reach: float) -> tuple[float, float]:
        return -reach if self.low is None else self.low, reach if self.high is None else self.high

    def _stored_range(self) -> tuple[int, int]:
        least, most = self._limits()
        if not self.quantization:
            low, high = self._real_range(100)
        else:
            least += self.symmetric and self.type_name == "INT8"
            low, high = (bound / self.scale + self.zero_point for bound in self._real_range(np.inf))
        return int(np.ceil(low)) if isinstance(low, float) and low > least else int(max(low, least)), int(
            min(high, most)
        )

    def _plausible_quantization(self, scale: Any, zero_point: Any, axis: int | None, block_size: int) -> Quantization:
        (least, most), (low, high) = self._limits(), self._real_range(2)
        low, high = (bound * self._rng.uniform(1, 1.25) for bound in (min(low, 0), max(high, 0)))
        if self.symmetric:
            step, middle = max(-low, high) / max(1, (most - least) // 2), (least + most + 1) // 2
        else:
            step = (high - low) / (most - least)
            middle = round(least - low / step)
        if scale is None and block_size:
            blocks = (*self.shape[:-1], self.shape[-1] // block_size)
            scale = (step * self._rng.uniform(0.5, 1, blocks)).astype(np.float16)
        elif scale is None:
            scale = step if axis is None else step * self._rng.uniform(0.5, 1, self.shape[axis])
        return Quantization(scale, middle if zero_point is None else zero_point, axis or 0, block_size)
