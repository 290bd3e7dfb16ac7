"""Fold the arithmetic that exporters do on symbolic sizes in floats, as in floor(float(height) * 0.5).

It is done in fractions, and only where floats give the same: for small numbers, and denominators that are powers of 2.
Any other quotient may only be rounded next.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from armpy._kernels.sizes import Size, is_fixed, select
from armpy.layers.conversion import Cast
from armpy.layers.elementwise import ElementwiseBinary, ElementwiseUnary
from armpy.network.graph import AnyLayer
from armpy.rewrites.size_arithmetic import is_short, moved_sizes
from armpy.value import object_array

_LARGEST = 1 << 24
_FINEST = 1 << 10


class _Inexact(Exception):
    pass


class _Fraction:
    """Its numerator may be symbolic. `float()` pins that."""

    def __init__(self, above: int, below: int) -> None:
        self.above, self.below = above, below

    def __float__(self) -> float:
        return int(self.above) / self.below


def _parts(number: Any, is_rounded_next: bool = False) -> tuple[int, int]:
    if isinstance(number, (Size, int)):
        return number, 1
    if not isinstance(number, _Fraction):
        above, below = number.as_integer_ratio() if abs(number) < _LARGEST else (0, 0)
        if not 0 < below <= _FINEST:
            raise _Inexact
        return above, below
    if number.below & (number.below - 1) and not is_rounded_next:
        raise _Inexact
    return number.above, number.below


def _number(above: int, below: int) -> Any:
    if not (is_fixed(below) and 0 < below < _LARGEST and (above > -_LARGEST) & (above < _LARGEST)):
        raise _Inexact
    return above if below == 1 else _Fraction(above, int(below))


_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "Add": lambda a, b, c, d: _number(a * d + c * b, b * d),
    "Sub": lambda a, b, c, d: _number(a * d - c * b, b * d),
    "Mul": lambda a, b, c, d: _number(a * c, b * d),
    "Div": lambda a, b, c, d: _number(a * d, b * c),
}
_ROUNDINGS: dict[str, Callable[[int, int], int]] = {
    "Floor": lambda above, below: above // below,
    "Ceil": lambda above, below: -(-above // below),
    "Cast": lambda above, below: above if below == 1 else select(above < 0, -(-above // below), above // below),
}


def fold_real_sizes(layer: AnyLayer) -> bool:
    """Turn the outputs into constants, if no size has to be pinned for that."""
    values = (*layer.inputs, *layer.outputs)
    if not all(value.dtype.char in "fdilq" and not value.quantization and is_short(value) for value in values):
        return False
    arrays = [np.asarray(value.numbers, object) for value in layer.inputs]
    try:
        if (results := moved_sizes(layer, arrays)) is None:
            flat = [np.broadcast_to(array, layer.output.shape).ravel().tolist() for array in arrays]
            results = [object_array(list(map(_function(layer), *flat)))]
    except _Inexact:
        return False
    for result, output in zip(results, layer.outputs, strict=True):
        stored = np.asarray(result, object).reshape(output.shape)
        is_known = is_fixed([number.above if type(number) is _Fraction else number for number in stored.flat])
        output.stored = stored.astype(output.dtype) if is_known else stored
    return True


def _function(layer: AnyLayer) -> Callable[..., Any]:
    name = layer.operation.name if isinstance(layer, (ElementwiseUnary, ElementwiseBinary)) else ""
    if isinstance(layer, Cast) and layer.output.dtype.kind == "f":
        return lambda x: _number(*_parts(x))
    if isinstance(layer, Cast) or name in _ROUNDINGS:
        return lambda x: _ROUNDINGS[name or "Cast"](*_parts(x, is_rounded_next=True))
    if name in _ARITHMETIC and layer.output.dtype.kind == "f":
        return lambda x, y: _ARITHMETIC[name](*_parts(x), *_parts(y))
    raise _Inexact
