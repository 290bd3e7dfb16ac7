"""The operators that a layer becomes. The modules beside this one fill the registry."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from armpy.backends.compiler.lowering import need
from armpy.export.target import Target
from armpy.layers.operands import QUANTIZED, kind_of
from armpy.network.graph import AnyLayer
from armpy.value import Shape, Value


class Record(NamedTuple):
    """What a file says of a tensor, beyond its Value."""

    type_name: str
    is_variable: bool = False
    signature: Shape = ()


class Operator(NamedTuple):
    """An absent input is ABSENT."""

    code: str
    inputs: Sequence[Value]
    outputs: Sequence[Value]
    options: Mapping[str, Any]
    intermediates: Sequence[Value] = ()
    records: Mapping[Value, Record] = {}


TFLITE = Target[Operator](".tflite")

QUANTIZED_TYPES = "qint8 quint8 qint16"


def operator(layer: AnyLayer, code: str, *inputs: Any, **options: Any) -> list[Operator]:
    """Without `inputs` it takes the layer's. One that is no Value holds the numbers of an int32 constant."""
    operands = [x if isinstance(x, Value) else Value.constant(np.array(x, np.int32)) for x in inputs]
    return [Operator(code, operands or layer.inputs, layer.outputs, options)]


def type_of(value: Value) -> str:
    """Its name, after a "q" if it is quantized as LiteRT's kernels need: with one scale, and in 16 bits around 0."""
    if kind_of(value) != QUANTIZED:
        return value.dtype.name
    assert value.quantization
    is_usable = value.quantization.per_tensor and not (value.dtype.itemsize == 2 and value.zero_point)
    return f"q{value.dtype.name}" if is_usable else f"{value.dtype.name} with {value.quantization}"


def need_types(values: Collection[Value], types: str) -> None:
    for value in values:
        need(type_of(value) in types.split(), f"the operator does not take {type_of(value)}")


def need_rank(values: Collection[Value], most: int, least: int = 0) -> None:
    need(all(least <= value.rank <= most for value in values), f"the operator takes ranks from {least} to {most}")


def has_scale(value: Value, scale: float, zero_point: int) -> bool:
    return (value.scale, value.zero_point) == (scale, zero_point)
