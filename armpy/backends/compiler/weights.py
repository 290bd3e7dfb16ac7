"""Constant weights in the forms that kernels take, made once for all plans."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Hashable
from typing import Any, TypeAlias

import numpy as np

from armpy.backends.compiler.memory import temporary
from armpy.layers.convolution import Convolution
from armpy.layers.matmul import FullyConnected
from armpy.value import Array

Filtered: TypeAlias = Convolution | FullyConnected
"""The layers that have `filters`."""


class Shared:
    """Something made from a constant, which it keeps alive so that the constant's identity stays a valid key."""

    def __init__(self, source: Array, made: Any) -> None:
        self.source, self.made = source, made


class SharedConstants:
    """What a backend has made from constants. An entry lasts while a plan holds it."""

    def __init__(self) -> None:
        self._entries: weakref.WeakValueDictionary[Hashable, Shared] = weakref.WeakValueDictionary()

    def shared(self, source: Array, key: Hashable, make: Callable[[], Any]) -> Shared:
        key = id(source), key
        return self._entries.get(key) or self._entries.setdefault(key, Shared(source, make()))

    def has(self, source: Array | None, key: Hashable) -> bool:
        return (id(source), key) in self._entries


def real_filters(layer: Filtered) -> Array:
    """The layer's `filters` as floats, which stay float16 if they are stored so."""
    if not layer.weights.quantization:
        return np.asarray(layer.filters)
    decoded = layer.weights.decode(layer.weights.data)
    return np.asarray(decoded.transpose(getattr(layer, "weight_axes", (layer.output_axis, 1 - layer.output_axis))))


def centered_filters(layer: Filtered) -> Array:
    """The layer's `filters` less their zero points: int8 where that needs no work, else int16."""
    filters: Array = layer.filters
    zero_points = layer.weight_quantization.zero_points
    if filters.dtype.char == "b" and not np.count_nonzero(zero_points):
        return filters
    centered = temporary(filters.shape, np.int16)
    centered[...] = filters
    centered -= zero_points.astype(np.int16).reshape(-1, *[1] * (filters.ndim - 1))
    return centered
