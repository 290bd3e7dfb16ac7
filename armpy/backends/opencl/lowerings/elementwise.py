"""Functions, arithmetic, comparisons and conversions on real numbers, as chains; and functions of bytes, as tables."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from armpy.backends.compiler.lowering import need
from armpy.backends.compiler.strided import merge_axes
from armpy.backends.opencl.abi import OP, Link, packed
from armpy.backends.opencl.chains import LINKS, MOST_TENSORS, Chain, is_number, links_of
from armpy.backends.opencl.lowering import Lowered, element_strides, is_float, is_integer, is_wide, lowers, need_real
from armpy.backends.opencl.lowerings.integers import lower_integers
from armpy.backends.opencl.lowerings.movement import emit_identity
from armpy.backends.opencl.schedule import Builder, Tensor
from armpy.layers.activation import Activation
from armpy.layers.conversion import Cast, Dequantize, Quantize
from armpy.layers.elementwise import Comparison, ElementwiseBinary, ElementwiseUnary
from armpy.layers.operands import BOOLEAN, INTEGER, kind_of
from armpy.network.graph import AnyLayer
from armpy.rewrites.fused import Lookup, Swish
from armpy.rewrites.tables import EVERY_BYTE, clamp_of
from armpy.value import Array, Shape, Value, divide_up, is_bytes

_HEAVY = {OP[name] for name in ("Log", "Erf", "Sin", "Cos", "Elu", "SoftReLu")}
_HEAVY |= {OP[name] for name in ("Power", "Atan2", "FloorDiv", "FloorMod")}
_NOT_BELOW_ZERO = {OP[name] for name in ("Log", "Rsqrt", "Sqrt")}
_APPROXIMATED_BY_LITERT = _NOT_BELOW_ZERO | {OP[name] for name in ("Gelu", "GeluTanh", "Exp")}


def emit_chain(
    builder: Builder, shape: Shape, target: Tensor, sources: Sequence[tuple[Tensor, Shape]], links: Sequence[Link]
) -> None:
    """Each source comes with its strides in elements."""
    padded = [*sources, *[(Tensor(), (0,) * len(shape))] * (MOST_TENSORS - len(sources))]
    extents, strides = merge_axes(shape, [steps for _, steps in padded])
    length, rows = math.prod(extents[-1:]), math.prod(extents[:-1])
    program = builder.table(np.frombuffer(b"".join(map(packed, links)), np.int32)), len(links)
    walk = builder.walk(extents[:-1], [steps[:-1] for steps in strides])
    along = tuple(sum(steps[-1:]) for steps in strides)
    tensors = [target, *(tensor for tensor, _ in padded)]
    heavy = any(link.op in _HEAVY for link in links)
    builder.launch("chain", [rows * divide_up(length, 4)], *tensors, *program, *walk, along, rows, length, HEAVY=heavy)


def convert(builder: Builder, target: Tensor, source: Tensor, size: int) -> None:
    emit_chain(builder, (size,), target, [(source, (1,))], [Link(OP["Operand"], operand=0)])


def activation_link(layer: Activation | Swish) -> Link:
    if isinstance(layer, Swish):
        return Link(OP["Swish"])
    if bounds := layer.bounds:
        return _clamp(*bounds)
    return Link(OP[layer.function.name], layer.descriptor.m_A, layer.descriptor.m_B)


def _clamp(low: float, high: float) -> Link:
    return Link(OP["BoundedReLu"], high, low)


class _Links:
    """A chain's layers as the kernel's links. It refuses those that the kernel cannot hold to the contract."""

    def __init__(self, parts: Sequence[Any]) -> None:
        self._parts = parts
        self._tensors = [result := parts[0].input]
        self._links = [Link(OP["Operand"], operand=0)]
        for part in parts:
            self._links += self._links_of(part, result)
            result = part.output

    def _links_of(self, part: AnyLayer, result: Value) -> Iterator[Link]:
        source, target = part.input, part.output
        if isinstance(part, Cast):
            need(all(is_float(v) or is_integer(v) for v in (source, target)), f"it cannot cast {source} to {target}")
            if not is_float(target):
                yield Link(OP["NotEqual" if target.dtype == np.bool_ else "Truncate"])
            return
        need_real(*part.inputs, *([] if isinstance(part, Comparison) else [target]))
        approximates = getattr(part.descriptor, "m_AsLiteRt", False) and not is_float(source)
        if isinstance(part, Lookup):
            bounds = clamp_of(part)
            need(bounds and source.quantization == target.quantization, "only a clamp can follow arithmetic on bytes")
            yield _clamp(*target.decode(np.array(bounds)))
        elif isinstance(part, (Activation, Swish, ElementwiseUnary)):
            link = Link(OP[part.operation.name]) if isinstance(part, ElementwiseUnary) else activation_link(part)
            need(not approximates or link.op not in _APPROXIMATED_BY_LITERT, "LiteRT approximates it in 16 bits")
            if isinstance(part, ElementwiseUnary) and link.op in _NOT_BELOW_ZERO and not is_float(source):
                yield _clamp(0, math.inf)
            yield link
        elif isinstance(part, (ElementwiseBinary, Comparison)):
            need(not (isinstance(part, Comparison) and part.rounds_first), "LiteRT rounds bytes before it compares")
            need(isinstance(part, Comparison) or not part.can_fail, "a quantized division has to check for zeros")
            yield self._binary(part, result)

    def _binary(self, part: ElementwiseBinary | Comparison, result: Value) -> Link:
        op, swapped = OP[part.operation.name], part.input is not result
        other = part.inputs[not swapped]
        if other is result and part is not self._parts[0]:
            need(op == OP["Mul"], "both operands are the chain's own result")
            return Link(OP["Square"])
        if is_number(other):
            return Link(op, other.decode(other.data).item(), swapped=swapped)
        if other not in self._tensors:
            self._tensors.append(other)
        need(len(self._tensors) <= MOST_TENSORS, "the chain reads too many tensors")
        return Link(op, operand=self._tensors.index(other), swapped=swapped)

    def emit(self, builder: Builder) -> None:
        """A Cast reads and writes stored values."""
        first, last = self._parts[0], self._parts[-1]
        shape, target = last.output.shape, (builder.raw if isinstance(last, Cast) else builder.real)(last.output)
        tensors = [builder.real(value) for value in self._tensors]
        if isinstance(first, Cast):
            tensors[0] = builder.raw(first.input)
        strides = [element_strides(value, shape) for value in self._tensors]
        emit_chain(builder, shape, target, list(zip(tensors, strides, strict=True)), self._links)


@lowers(Chain, *LINKS)
def lower_elementwise(layer: AnyLayer) -> Lowered:
    parts = links_of(layer)
    source, target = parts[0].input, layer.output
    if isinstance(layer, Cast):
        if source.dtype == target.dtype:
            return functools.partial(emit_identity, source=source, target=target)
        if (source.dtype.kind in "iub" and target.dtype.kind in "iub") or is_wide(source) or is_wide(target):
            return lower_integers(layer)
    elif kind_of(source) in (INTEGER, BOOLEAN) and not isinstance(parts[0], (Cast, Quantize, Dequantize)):
        need(len(parts) == 1, "integers take no epilogue")
        return lower_integers(layer)
    elif isinstance(layer, (Activation, ElementwiseUnary)) and is_bytes(source) and is_bytes(target):
        return lambda builder: _emit_table(builder, layer, layer.compute([EVERY_BYTE.view(source.dtype)])[0])
    return _Links(parts).emit


@lowers(Lookup)
def lower_lookup(layer: Lookup) -> Lowered:
    return functools.partial(_emit_table, layer=layer, table=layer.table)


def _emit_table(builder: Builder, layer: AnyLayer, table: Array) -> None:
    source, target = layer.input, layer.output
    if table.tobytes() == EVERY_BYTE.tobytes():
        emit_identity(builder, source, target)
    else:
        operands = builder.raw(target), builder.raw(source), builder.table(table.view(np.uint8), np.uint8)
        builder.launch("lookup", [divide_up(target.size, 4)], *operands, target.size)
