"""Functions, arithmetic, comparisons and conversions."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np

from armpy._kernels.signatures import elementwise as kernels
from armpy._kernels.signatures.codes import Function, Operation
from armpy._kernels.signatures.common import Affine, Walk
from armpy._kernels.signatures.fields import Kernel
from armpy._kernels.sizes import holds, is_fixed
from armpy.backends.compiler.decompositions import in_float32
from armpy.backends.cpu import formats
from armpy.backends.cpu.builder import Builder, Fault
from armpy.backends.cpu.epilogue import Epilogue, activation_function, bilinear, function
from armpy.backends.cpu.formats import broadcast_walk
from armpy.backends.cpu.geometry import aligned_rows
from armpy.backends.cpu.lowering import Emitter, Lowered, lowers, need
from armpy.backends.cpu.lowerings.movement import emit_identity
from armpy.layers.activation import Activation
from armpy.layers.conversion import Cast, Dequantize, Quantize
from armpy.layers.elementwise import (
    BinaryOperation,
    Comparison,
    ComparisonOperation,
    ElementwiseBinary,
    ElementwiseUnary,
    Select,
    UnaryOperation,
)
from armpy.network.graph import AnyLayer
from armpy.rewrites.fused import Lookup, Swish
from armpy.rewrites.tables import EVERY_BYTE
from armpy.value import Value, is_bytes, is_float32, is_scaled

_U, _B, _C = UnaryOperation, BinaryOperation, ComparisonOperation
_FUNCTIONS = {
    _U.Abs: Function.ABS,
    _U.Exp: Function.EXP,
    _U.Sqrt: Function.SQRT,
    _U.Rsqrt: Function.RSQRT,
    _U.Log: Function.LOG,
    _U.Sin: Function.SIN,
    _U.Cos: Function.COS,
    _U.Ceil: Function.CEIL,
    _U.Floor: Function.FLOOR,
    _U.Square: Function.SQUARE,
    _U.Neg: Function.NEGATE,
}
_ARITHMETIC = {
    _B.Add: Operation.ADD,
    _B.Sub: Operation.SUBTRACT,
    _B.Mul: Operation.MULTIPLY,
    _B.Div: Operation.DIVIDE,
    _B.Maximum: Operation.MAXIMUM,
    _B.Minimum: Operation.MINIMUM,
}
_ON_FLOATS = _ARITHMETIC | {_B.SqDiff: Operation.SQUARED_DIFFERENCE, _B.Prelu: Operation.PRELU}
_ON_BITS = {_B.LogicalAnd: Operation.AND, _B.LogicalOr: Operation.OR, _B.BitwiseAnd: Operation.AND}
_ON_BITS[_B.BitwiseXor] = Operation.XOR
_ON_INTEGERS = _ARITHMETIC | _ON_BITS | {_B.FloorDiv: Operation.FLOOR_DIVIDE, _B.FloorMod: Operation.FLOOR_MODULO}
# Each comparison's operation, and whether it swaps its operands.
_COMPARISONS = {
    _C.Equal: (Operation.EQUAL, False),
    _C.NotEqual: (Operation.NOT_EQUAL, False),
    _C.Less: (Operation.LESS, False),
    _C.LessOrEqual: (Operation.LESS_OR_EQUAL, False),
    _C.Greater: (Operation.LESS, True),
    _C.GreaterOrEqual: (Operation.LESS_OR_EQUAL, True),
}
_DIVISIONS = (Operation.DIVIDE, Operation.FLOOR_DIVIDE, Operation.FLOOR_MODULO)
_SHORT_ROW_BYTES = 256
_LARGEST_REPEATED_CONSTANT = 1 << 16


def _each_element(label: str, kernel: Kernel, target: Value, *sources: Value) -> Emitter:
    """The sources are the kernel's next operands after the target."""

    def emit(builder: Builder) -> None:
        whole = {number: value for number, value in enumerate(sources, 1) if holds(value.size == target.size)}
        rows = aligned_rows(target, whole[min(whole)], sum(1 << number for number in whole)) if whole else None
        builder.add(label, kernel, rows=rows)

    return emit


@lowers(Lookup)
def lower_lookup(layer: Lookup) -> Lowered:
    table = layer.table.view(np.uint8)
    if table.tobytes() == EVERY_BYTE.tobytes():
        return functools.partial(emit_identity, source=layer.input, target=layer.output)
    kernel = kernels.Lookup(target=layer.output, source=layer.input, count=layer.output.size, table=table)
    return _each_element("table", kernel, layer.output, layer.input)


@lowers(Activation, Swish, ElementwiseUnary)
def lower_function(layer: Activation | Swish | ElementwiseUnary) -> Lowered:
    if not is_float32(layer.input):
        if is_bytes(layer.input):
            return lambda builder: _emit_as_table(builder, layer)
        return in_float32(layer)
    if isinstance(layer, ElementwiseUnary):
        need(layer.operation in _FUNCTIONS, f"there is no kernel for {layer.operation.name}")
        parameters = function(_FUNCTIONS[layer.operation])
    else:
        parameters = activation_function(layer)
    kernel = kernels.Unary(target=layer.output, source=layer.input, count=layer.output.size, activation=parameters)
    return _each_element(parameters.function.name.lower(), kernel, layer.output, layer.input)


def _emit_as_table(builder: Builder, layer: AnyLayer) -> None:
    (table,) = layer.compute([EVERY_BYTE.view(layer.input.dtype)])
    emitter = lower_lookup(Lookup(table, layer.input, layer.output, layer.name))
    assert callable(emitter)
    emitter(builder)


def _long_walk(target: Value, sources: Sequence[Value]) -> tuple[list[Value], Walk]:
    """The operands and their walk. A constant is repeated where that makes short rows longer."""
    plain = broadcast_walk(target.shape, [target, *sources])
    extents, strides = plain.extents, plain.strides
    values, itemsize = [target, *sources], target.dtype.itemsize
    for index in (1, 2) if is_fixed(extents[-2:]) else ():
        constant, other = values[index], strides[3 - index]
        short = extents[-1] * itemsize < _SHORT_ROW_BYTES and extents[-2] > 1
        if not (
            short and constant.is_constant and holds(other[-2] == other[-1] * extents[-1]) and is_fixed(strides[index])
        ):
            continue
        rows = extents[-2] if strides[index][-2] else max(n for n in range(1, 129) if extents[-2] % n == 0)
        split = (*extents[:-2], extents[-2] // rows, rows, extents[-1])
        split_strides = [(*s[:-2], s[-2] * rows, *s[-2:]) for s in strides]
        shape = (*[n if s else 1 for n, s in zip(split[:-2], split_strides[index], strict=False)], *split[-2:])
        if math.prod(shape) <= _LARGEST_REPEATED_CONSTANT:
            repeated = np.lib.stride_tricks.as_strided(
                np.ascontiguousarray(constant.data), shape, split_strides[index]
            ).copy()
            values[index] = constant.like(shape, repeated)
            split_strides[index] = formats.broadcast_strides(values[index], split)
            return values, formats.walk(*formats.merge_axes(split, split_strides))
    return values, plain


def _broadcasting(label: str, target: Value, sources: Sequence[Value], kernel: Callable[..., Kernel]) -> Emitter:
    def emit(builder: Builder) -> None:
        (_, left, right), walk = _long_walk(target, sources)
        _each_element(label, kernel(target=target, left=left, right=right, walk=walk), target, left, right)(builder)

    return emit


@lowers(ElementwiseBinary)
def lower_binary(fused: AnyLayer) -> Lowered:
    epilogue: Epilogue[ElementwiseBinary] = Epilogue(fused)
    layer, target = epilogue.core, epilogue.output
    operation, label = layer.operation, layer.operation.name.lower()
    need(epilogue.only_clamps, "arithmetic takes only a clamp")
    if is_float32(target):
        need(operation in _ON_FLOATS, f"there is no float kernel for {operation.name}")
        kernel = functools.partial(
            kernels.Binary, operation=_ON_FLOATS[operation], low=epilogue.low, high=epilogue.high
        )
        return _broadcasting(label, target, layer.inputs, kernel)
    if is_scaled(layer.input) and is_bytes(target) and operation in (_B.Add, _B.Sub, _B.Mul):
        form = bilinear(layer, layer.input, layer.inputs[1], epilogue.encoding)
        return _broadcasting(label, target, layer.inputs, functools.partial(kernels.ByteBinary, form=form))
    need(layer is fused, "only floats and bytes take a clamp")
    same_quantization = all(value.quantization == target.quantization for value in layer.inputs)
    if target.dtype.char in "bB" and same_quantization and operation in (_B.Maximum, _B.Minimum):
        flip = (128 if target.dtype == np.uint8 else 0) ^ (255 if operation == _B.Minimum else 0)
        return _broadcasting(label, target, layer.inputs, functools.partial(kernels.ByteExtreme, flip=flip))
    if is_scaled(layer.input):
        need(not layer.can_fail, "a quantized division has to check for zeros")
        return in_float32(layer, (0, 1))
    known = _ON_BITS if target.dtype == np.bool_ else _ON_INTEGERS if _is_plain_integer(target) else {}
    need(operation in known, f"there is no kernel for {operation.name} on {target.dtype}")
    return _on_integers(label, known[operation], target, layer.inputs)


def _is_plain_integer(value: Value) -> bool:
    return value.dtype.kind in "iub" and value.dtype != np.uint64


def _on_integers(label: str, operation: Operation, target: Value, sources: Sequence[Value]) -> Emitter:
    def emit(builder: Builder) -> None:
        (left, right, *condition), dtype = sources, sources[0].dtype
        kernel = kernels.IntegerBinary(
            target=target,
            left=left,
            right=right,
            condition=condition[0] if condition else None,
            walk=broadcast_walk(target.shape, [target, *sources]),
            operation=operation,
            source_type=kernels.IntegerType(size=dtype.itemsize, is_signed=dtype.kind in "if", real=dtype.kind == "f"),
            target_size=target.dtype.itemsize,
        )
        builder.add(label, kernel, fault=Fault("integer division by zero") if operation in _DIVISIONS else None)

    return emit


@lowers(Comparison)
def lower_comparison(layer: Comparison) -> Lowered:
    first, second = layer.inputs
    need(_is_plain_integer(first) or is_float32(first), f"there is no kernel that compares {first.dtype}")
    need(first.quantization == second.quantization, "the inputs' scales differ")
    need(not (layer.descriptor.m_AsLiteRt and first.scale < 1 / 256), "LiteRT takes differences this small for equal")
    operation, swaps = _COMPARISONS[layer.operation]
    return _on_integers("compare", operation, layer.output, layer.inputs[::-1] if swaps else layer.inputs)


@lowers(Select)
def lower_select(layer: Select) -> Lowered:
    need(layer.output.dtype.itemsize <= 8, "the elements are wider than 64 bits")
    need(layer.condition_shape == layer.input.shape, "the condition selects whole rows")
    return _on_integers("select", Operation.SELECT, layer.output, [*layer.inputs[1:], layer.input])


def _conversion(source: Value, target: Value, zero: float, affine: Affine) -> Emitter:
    kernel = kernels.Conversion(
        target=target, source=source, count=target.size, element=formats.element(source), zero=zero, affine=affine
    )
    return _each_element("convert", kernel, target, source)


@lowers(Quantize, Dequantize)
def lower_conversion(layer: AnyLayer) -> Lowered:
    source, target = layer.input, layer.output
    need(all(is_float32(value) or is_scaled(value) for value in (source, target)), "it takes float32 and one scale")
    return _conversion(source, target, source.zero_point, formats.affine(target, source.scale))


@lowers(Cast)
def lower_cast(layer: Cast) -> Lowered:
    source, target = layer.input, layer.output
    if source.dtype == target.dtype:
        return functools.partial(emit_identity, source=source, target=target)
    if is_float32(target):
        return _conversion(source, target, 0, formats.affine(target))
    need(
        _is_plain_integer(source) and target.dtype.kind in "iub",
        f"there is no kernel from {source.dtype} to {target.dtype}",
    )
    operation = Operation.NOT_EQUAL if target.dtype == np.bool_ else Operation.FIRST
    return _on_integers("cast", operation, target, [source, Value.constant(np.zeros((), source.dtype))])
