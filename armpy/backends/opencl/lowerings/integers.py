"""Elementwise layers on plain integers and booleans."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from armpy.backends.compiler.lowering import need
from armpy.backends.opencl.abi import OP, TYPES, Type
from armpy.backends.opencl.lowering import Lowered, element_strides, is_integer, lowers
from armpy.backends.opencl.schedule import Builder, Fault, Tensor
from armpy.layers.activation import Activation
from armpy.layers.conversion import Cast
from armpy.layers.elementwise import ElementwiseBinary, Select
from armpy.value import Shape, Value

_ON_BOOLEANS = {"Add": "LogicalOr", "Mul": "LogicalAnd"}
_AS_INTEGERS = {1: Type.UInt8, 2: Type.Int16, 4: Type.Int32}


def emit_integers(
    builder: Builder, op: str, target: Value, sources: Sequence[Value], fault: str = "", shapes: Sequence[Shape] = ()
) -> None:
    """`shapes` replaces those with which the sources broadcast. Floats go through as their bits."""

    def bits(value: Value) -> Tensor:
        tensor, itemsize = builder.raw(value), builder.stored(value).dtype.itemsize
        return tensor if tensor.type >= Type.Int8 else tensor._replace(type=_AS_INTEGERS[itemsize])

    shaped = map(Value.like, sources, shapes) if shapes else sources
    walk = builder.walk(target.shape, [element_strides(value, target.shape) for value in shaped])
    tensors = [*map(bits, [target, *sources]), *[Tensor()] * (3 - len(sources))]
    builder.launch("integers", [target.size], *tensors, OP[op], *walk, target.size, Fault(fault))


def lower_integers(layer: Any) -> Lowered:
    """An activation, a unary or binary operation, a comparison or a cast."""
    source, target, sources, fault = layer.input, layer.output, layer.inputs, ""
    low_half_serves = isinstance(layer, Cast) and source.dtype == np.int64 and target.dtype != np.bool_
    need(is_integer(source) or low_half_serves, f"there is no kernel for {source.dtype}")
    need(target.dtype.name in TYPES, f"there is no kernel for {target.dtype}")
    if isinstance(layer, Cast):
        op = "NotEqual" if target.dtype == np.bool_ else "Identity"
    elif isinstance(layer, Activation):
        assert layer.bounds
        op, limits = "BoundedReLu", np.iinfo(source.dtype)
        bounds = np.clip(layer.bounds, limits.min, limits.max).astype(source.dtype)
        sources = [source, *(Value.constant(np.array(bound)) for bound in bounds)]
    else:
        op = layer.operation.name
        op = _ON_BOOLEANS.get(op, op) if source.dtype == np.bool_ else op
        need(op in OP and op != "Power", f"there is no kernel for {op} on {source.dtype}")
        fault = "integer division by zero" if isinstance(layer, ElementwiseBinary) and layer.can_fail else ""
    return functools.partial(emit_integers, op=op, target=target, sources=sources, fault=fault)


@lowers(Select)
def lower_select(layer: Select) -> Lowered:
    need(layer.output.dtype.itemsize in _AS_INTEGERS, "the elements are wider than 32 bits")
    shapes = [layer.condition_shape, *(value.shape for value in layer.inputs[1:])]
    return functools.partial(emit_integers, op="Select", target=layer.output, sources=layer.inputs, shapes=shapes)
