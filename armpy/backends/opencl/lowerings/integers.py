"""Elementwise layers on plain integers and booleans."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from armpy.backends.compiler.lowering import need
from armpy.backends.opencl.abi import OP, TYPES, Type
from armpy.backends.opencl.lowering import Lowered, element_strides, lowers
from armpy.backends.opencl.schedule import Builder, Fault, Tensor
from armpy.layers.activation import Activation
from armpy.layers.conversion import Cast
from armpy.layers.elementwise import ElementwiseBinary, Select
from armpy.value import Shape, Value

_ON_BOOLEANS = {"Add": "LogicalOr", "Mul": "LogicalAnd"}
_AS_INTEGERS = {1: Type.UInt8, 2: Type.Int16, 4: Type.Int32, 8: Type.Int64}


def emit_integers(
    builder: Builder, op: str, target: Value, sources: Sequence[Value], fault: str = "", shapes: Sequence[Shape] = ()
) -> None:
    """`shapes` replaces those with which the sources broadcast. Select takes any type, as its bits."""

    def bits(value: Value) -> Tensor:
        tensor, itemsize = builder.raw(value), builder.stored(value).dtype.itemsize
        return tensor._replace(type=_AS_INTEGERS[itemsize]) if op == "Select" else tensor

    shaped = map(Value.like, sources, shapes) if shapes else sources
    walk = builder.walk(target.shape, [element_strides(value, target.shape) for value in shaped])
    tensors = [*map(bits, [target, *sources]), *[Tensor()] * (3 - len(sources))]
    wide = any(tensor.type == Type.Int64 for tensor in tensors)
    builder.launch("integers", [target.size], *tensors, OP[op], *walk, target.size, Fault(fault), WIDE=wide)


def lower_integers(layer: Any) -> Lowered:
    """An activation, a unary or binary operation, a comparison or a cast."""
    source, target, sources, fault = layer.input, layer.output, layer.inputs, ""
    for value in (source, target):
        need(value.dtype.name in TYPES, f"there is no kernel for {value.dtype}")
    if isinstance(layer, Cast):
        op = "NotEqual" if target.dtype == np.bool_ else "Identity"
    elif isinstance(layer, Activation):
        assert layer.bounds
        op, limits = "BoundedReLu", np.iinfo(source.dtype)
        bounds = [int(min(limits.max, max(limits.min, bound))) for bound in layer.bounds]
        sources = [source, *(Value.constant(np.array(bound, source.dtype)) for bound in bounds)]
    else:
        op = layer.operation.name
        op = _ON_BOOLEANS.get(op, op) if source.dtype == np.bool_ else op
        need(op in OP and op != "Power", f"there is no kernel for {op} on {source.dtype}")
        fault = "integer division by zero" if isinstance(layer, ElementwiseBinary) and layer.can_fail else ""
    return functools.partial(emit_integers, op=op, target=target, sources=sources, fault=fault)


@lowers(Select)
def lower_select(layer: Select) -> Lowered:
    need(layer.output.dtype.itemsize in _AS_INTEGERS, "the elements are wider than 64 bits")
    shapes = [layer.condition_shape, *(value.shape for value in layer.inputs[1:])]
    return functools.partial(emit_integers, op="Select", target=layer.output, sources=layer.inputs, shapes=shapes)
