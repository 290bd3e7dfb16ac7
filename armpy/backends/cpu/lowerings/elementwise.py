"""Single functions, arithmetic and conversions, of floats and quantized types. The rest are formulas."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import cast

import numpy as np

from armpy._kernels.signatures import elementwise as kernels
from armpy._kernels.signatures.codes import Operation
from armpy._kernels.signatures.common import Walk
from armpy._kernels.signatures.fields import Kernel
from armpy._kernels.sizes import holds, is_fixed, same
from armpy.backends.compiler.decompositions import in_float32
from armpy.backends.cpu import formats
from armpy.backends.cpu.builder import Builder
from armpy.backends.cpu.epilogue import Epilogue, activation_function, bilinear, byte_table, function
from armpy.backends.cpu.formats import broadcast_walk
from armpy.backends.cpu.formulas import Formula
from armpy.backends.cpu.geometry import aligned_rows
from armpy.backends.cpu.lowering import Emitter, Lowered, lowers, need
from armpy.backends.cpu.lowerings.formulas import emit_formula, lower_formula
from armpy.backends.cpu.lowerings.movement import emit_identity
from armpy.backends.cpu.recipe import Recipe
from armpy.backends.cpu.terms import FUNCTIONS, PLAIN_ARITHMETIC, Term, picks_stored_value
from armpy.layers.activation import Activation
from armpy.layers.conversion import Cast, Dequantize, Quantize
from armpy.layers.elementwise import (
    BinaryOperation,
    ElementwiseBinary,
    ElementwiseUnary,
)
from armpy.layers.operands import QUANTIZED, kind_of
from armpy.network.graph import AnyLayer
from armpy.rewrites.fused import Lookup, Swish
from armpy.rewrites.tables import EVERY_BYTE
from armpy.value import Array, Value, is_bytes, is_float32, is_scaled

_B = BinaryOperation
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
    # A change of sign or a negation is one instruction, where a table takes AVX2 over thirty.
    first = Value.constant(np.array(table[0]))
    for operation, results in (Operation.XOR, table[0] ^ EVERY_BYTE), (Operation.SUBTRACT, table[0] - EVERY_BYTE):
        if table.tobytes() == results.tobytes():
            term = Term(operation, layer.output, (first, layer.input), {}, "")
            return functools.partial(emit_formula, label=operation.name.lower(), terms=[term])
    return functools.partial(_emit_lookup, source=layer.input, target=layer.output, results=table)


def _emit_lookup(builder: Builder, source: Value, target: Value, results: Array) -> None:
    kernel = kernels.Lookup(target=target, source=source, count=target.size, table=byte_table(results, builder.variant))
    _each_element("table", kernel, target, source)(builder)


@lowers(Activation, Swish, ElementwiseUnary)
def lower_function(layer: Activation | Swish | ElementwiseUnary) -> Lowered:
    if kind_of(layer.input) == QUANTIZED:
        if is_bytes(layer.input):
            return lambda builder: _emit_as_table(builder, layer)
        return [Formula(in_float32(layer))]
    if not is_float32(layer.input) or (isinstance(layer, ElementwiseUnary) and layer.operation not in FUNCTIONS):
        return lower_formula(layer)
    if isinstance(layer, ElementwiseUnary):
        parameters = function(FUNCTIONS[layer.operation])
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
    takes_epilogue = layer is fused if operation in (_B.Maximum, _B.Minimum) else epilogue.only_clamps
    if is_float32(target) and not (takes_epilogue and operation in PLAIN_ARITHMETIC):
        return lower_formula(fused)
    need(epilogue.only_clamps, "arithmetic takes only a clamp")
    if is_float32(target):
        kernel = functools.partial(
            kernels.Binary, operation=PLAIN_ARITHMETIC[operation], low=epilogue.low, high=epilogue.high
        )
        return _broadcasting(label, target, layer.inputs, kernel)
    squares = is_scaled(layer.input) and is_bytes(target) and _is_squared_deviation(layer)
    if squares or (is_scaled(layer.input) and is_bytes(target) and operation in (_B.Add, _B.Sub, _B.Mul)):
        form = bilinear(layer, layer.input, layer.inputs[1], epilogue.encoding)
        on_bytes = functools.partial(kernels.ByteBinary, form=form, squares=squares)
        return _broadcasting(label, target, layer.inputs, on_bytes)
    need(layer is fused, "only floats and bytes take a clamp")
    if is_bytes(target) and picks_stored_value(layer):
        flip = (128 if target.dtype == np.uint8 else 0) ^ (255 if operation == _B.Minimum else 0)
        return _broadcasting(label, target, layer.inputs, functools.partial(kernels.ByteExtreme, flip=flip))
    if is_scaled(layer.input) and not picks_stored_value(layer):
        return [*_zero_check(layer), Formula(in_float32(layer, (0, 1)))]
    return lower_formula(layer)


def _is_squared_deviation(layer: ElementwiseBinary) -> bool:
    """From a computed number for each row, as in a layer norm, with results that stay within int32."""
    x, mean = layer.inputs
    if layer.operation != _B.SqDiff or mean.is_constant or not (x.rank and holds(x.shape[-1] > 1)):
        return False
    return bool(same(mean.shape, (*x.shape[:-1], 1))) and (x.scale + mean.scale) ** 2 < 4096 * layer.output.scale


def _zero_check(layer: ElementwiseBinary) -> list[AnyLayer]:
    """For a quantized division: an integer one that fails for the same divisors."""
    recipe, y = Recipe(layer), layer.inputs[1]
    if not layer.can_fail or (y.is_constant and (y.data != y.zero_point).all()):
        return []
    steps = recipe.binary(_B.Sub, recipe.cast(y, np.int32), Value.constant(np.array(y.zero_point, np.int32)))
    recipe.binary(_B.Div, steps, steps)
    return [Formula(cast("list[AnyLayer]", recipe))]


@lowers(Quantize, Dequantize)
def lower_conversion(layer: AnyLayer) -> Lowered:
    source, target = layer.input, layer.output
    if isinstance(layer, Dequantize) and not source.quantization:
        return lower_cast(layer)
    if source.dtype == np.int32 and source.quantization and source.quantization.per_tensor:
        need(abs(source.zero_point) < 1 << 23, "the zero point has more digits than float32")
    else:
        need(is_float32(source) or is_scaled(source), "it takes float32 and one scale")
    need(is_float32(target) or is_scaled(target), "it takes float32 and one scale")
    kernel = kernels.Conversion(
        target=target,
        source=source,
        count=target.size,
        element=formats.element(source),
        zero=source.zero_point,
        affine=formats.affine(target, source.scale),
    )
    return _each_element("convert", kernel, target, source)


@lowers(Cast)
def lower_cast(layer: AnyLayer) -> Lowered:
    if layer.input.dtype == layer.output.dtype:
        return functools.partial(emit_identity, source=layer.input, target=layer.output)
    return lower_formula(layer)
