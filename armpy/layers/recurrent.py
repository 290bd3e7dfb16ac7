"""What recurrent layers share. They are pure: state comes in as inputs and goes out as outputs."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from enum import IntEnum

import numpy as np

from armpy.errors import LayerValidationException
from armpy.layers.base import D, Layer, require
from armpy.layers.operands import FLOAT, QUANTIZED, kind_of, require_kind
from armpy.value import Array, Shape, Value


class CellActivation(IntEnum):
    """TFLite's numbers, which Arm NN's `m_ActivationFunc` takes too."""

    Identity = 0
    ReLu = 1
    ReLuMinus1To1 = 2
    ReLu6 = 3
    TanH = 4
    SignBit = 5
    Sigmoid = 6


ACTIVATIONS: dict[int, Callable[[Array], Array]] = {
    CellActivation.Identity: lambda x: x,
    CellActivation.ReLu: lambda x: np.maximum(x, 0),
    CellActivation.ReLuMinus1To1: lambda x: np.clip(x, -1, 1),
    CellActivation.ReLu6: lambda x: np.clip(x, 0, 6),
    CellActivation.TanH: np.tanh,
    CellActivation.SignBit: lambda x: np.signbit(x).astype(x.dtype),
    CellActivation.Sigmoid: lambda x: 1 / (1 + np.exp(-x)),
}


class Recurrent(Layer[D]):
    """Runs a cell along a sequence of rank 3, or for one step on an input of shape [batch, features]."""

    @property
    def time_major(self) -> bool:
        """Whether a sequence is [time, batch, features] rather than [batch, time, features]."""
        raise NotImplementedError

    @property
    def backwards(self) -> bool:
        """Whether the last step runs first. Each output still lies at the place of its input."""
        raise NotImplementedError

    @property
    def steps(self) -> int:
        return 1 if self.input.rank == 2 else self.input.shape[0 if self.time_major else 1]

    @property
    def batch(self) -> int:
        return self.input.shape[1 if self.input.rank == 3 and self.time_major else 0]

    @property
    def features(self) -> int:
        return self.input.shape[-1]

    def require_sequence(self) -> None:
        require(self.input.rank in (2, 3), "the input must be one step of rank 2 or a sequence of rank 3")

    def require_state(self, name: str, state: Value, size: int) -> None:
        """As in LiteRT, only the number of elements matters."""
        require(state.size == self.batch * size, f"the {name} is {state}, and must be [{self.batch}, {size}]")

    def sequence_shape(self, size: int) -> Shape:
        return (*self.input.shape[:-1], size)

    def each_step(self, sequence: Array) -> Iterator[Array]:
        """Views of shape [batch, size], in the order that the steps run."""
        if sequence.ndim == 2:
            return iter([sequence])
        by_time = sequence if self.time_major else sequence.swapaxes(0, 1)
        return iter(by_time[::-1] if self.backwards else by_time)


def require_activation(number: int) -> None:
    if number not in ACTIVATIONS:
        known = ", ".join(f"{member.value} ({member.name})" for member in CellActivation)
        raise LayerValidationException(f"activation {number} is none of {known}")


def require_shape(name: str, value: Value, shape: Shape) -> None:
    if not value or value.shape != shape:
        raise LayerValidationException(f"{name} must have shape {list(shape)}, and is {value}")


def require_real(name: str, value: Value) -> None:
    """Refuse weights that do not stand for real numbers."""
    if not (quantization := value.quantization):
        require(kind_of(value) == FLOAT, f"{name} must be float or have a scale, and is {value}")
    elif not quantization.per_tensor:
        count = value.shape[quantization.axis] if 0 <= quantization.axis < value.rank else -1
        fits = not quantization.block_size and quantization.scales.shape == (count,)
        require(fits and quantization.zero_points.size in (1, count), f"{name} is {value}, with {quantization}")


def require_integer(name: str, value: Value, dtype: str, *, symmetric: bool = False) -> None:
    """Refuse a tensor that integer arithmetic cannot take. Only an int32 bias needs no scale."""
    require(value.dtype == dtype, f"{name} must be {dtype}, and is {value}")
    if dtype != "int32":
        require_kind([value], [QUANTIZED])
        reach = 1 << (8 * value.dtype.itemsize)
        lowest = 0 if value.dtype.kind == "u" else -reach // 2
        require(0 <= value.zero_point - lowest < reach, f"{name} has zero point {value.zero_point}, outside {dtype}")
        require(not (symmetric and value.zero_point), f"{name} must have zero point 0, and has {value.zero_point}")


def real_weights(value: Value) -> Array:
    """A constant as real numbers. Dynamic-range weights are widened; activations are never quantized to meet them."""
    return value.decode(value.data)


def integer_product(x: Array, zero_point: int, weights: Array) -> Array:
    """(x - zero point) times the transposed weights, which are float64: exact, and faster than NumPy's integers."""
    return ((x.astype(np.float64) - zero_point) @ weights.T).astype(np.int64)
