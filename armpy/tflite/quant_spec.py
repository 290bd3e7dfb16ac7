"""FULLY_CONNECTED's `quant_spec`, which names a quantization scheme of its own.

LiteRT has two. In both, each block of 32 inputs is rounded to 4 bits with a scale that is a power of two (E8M0), and
the weights have 2 bits. In the centered one a weight stands for its stored value plus a half.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from armpy.errors import ParseException
from armpy.flatbuffer.reader import FlatBuffer
from armpy.frontend.translation import Source, Translator
from armpy.frontend.view import OperatorView, TensorView
from armpy.layers.activation import Activation, ActivationDescriptor, ActivationFunction
from armpy.layers.base import require
from armpy.layers.descriptor import Descriptor, LateDescriptor
from armpy.layers.elementwise import (
    BinaryOperation,
    ElementwiseBinary,
    ElementwiseBinaryDescriptor,
    ElementwiseUnary,
    ElementwiseUnaryDescriptor,
    UnaryOperation,
)
from armpy.layers.reduction import Reduce, ReduceDescriptor, ReduceOperation
from armpy.layers.shape import Bitcast, Reshape, ReshapeDescriptor
from armpy.network.graph import AnyLayer
from armpy.network.slots import IOutputSlot
from armpy.quantization import Quantization
from armpy.value import UNKNOWN_SHAPE, Value

_IS_CENTERED = {"cint2_fp32_int4_e8m0_drq": True, "int2_fp32_int4_e8m0_drq": False}
_BLOCK = 32
_LOWEST_STEP, _HIGHEST_STEP = -8, 7
_FRACTION_BITS = (1 << 23) - 1


def specified_operands(net: Translator, op: OperatorView) -> tuple[IOutputSlot, Value]:
    """The input and the weights whose product in floats is the operator's."""
    name, dilation = _parsed(op.options["quant_spec"])
    x, weights, *_ = op.inputs
    if not (x and x.value.dtype == np.float32 and weights and weights.type_name == "INT2"):
        raise ParseException(f"its quant_spec {name} needs a float32 input and int2 weights")
    real_weights = _weights(weights.value, _IS_CENTERED[name])
    return _rounded(net, x, real_weights.shape[1], bool(op.options["keep_num_dims"]), dilation), real_weights


def _parsed(spec: bytes) -> tuple[str, float]:
    fields = FlatBuffer(memoryview(spec)).flexbuffer_map(spec)
    name, dilation = fields.get("spec"), fields.get("act_dilation")
    if not isinstance(name, str) or name not in _IS_CENTERED:
        raise ParseException(f"its quant_spec {name!r} is not one of {', '.join(_IS_CENTERED)}")
    if isinstance(dilation, bool) or not isinstance(dilation, (int, float)) or not 0 <= dilation < math.inf:
        raise ParseException(f"its quant_spec needs a finite act_dilation of 0 or more, and has {dilation!r}")
    return name, dilation


def _weights(stored: Value, centered: bool) -> Value:
    """In half steps, as int16: with 8-bit weights a backend may round the input a second time."""
    scaling = stored.quantization
    if not (stored.is_constant and stored.rank == 2 and stored.size and stored.shape[1] % _BLOCK == 0):
        raise ParseException(f"its quant_spec needs a constant matrix of weights, in rows of a multiple of {_BLOCK}")
    if not scaling or scaling.block_size or scaling.zero_points.any():
        raise ParseException("its quant_spec needs weights with a scale for each output, and no zero point")
    halves = np.multiply(stored.data, 2, dtype=np.int16)
    halves += centered
    return Value.constant(halves, Quantization(scaling.scales / 2, 0, scaling.axis), stored.name)


def _rounded(net: Translator, x: TensorView, depth: int, keep_dims: bool, dilation: float) -> IOutputSlot:
    """A block's scale is its largest magnitude over 7 + `dilation`, rounded up to a power of two."""

    def add(
        kind: type[AnyLayer], descriptor: Descriptor | LateDescriptor, *inputs: Source, dtype: str = "f4"
    ) -> IOutputSlot:
        return net.add(kind, descriptor, inputs, [Value(UNKNOWN_SHAPE, dtype)])[0]

    def binary(
        operation: BinaryOperation, first: IOutputSlot, second: IOutputSlot | float, dtype: str = "f4"
    ) -> IOutputSlot:
        operand = second if isinstance(second, IOutputSlot) else Value.constant(np.array(second, dtype))
        return add(ElementwiseBinary, ElementwiseBinaryDescriptor(operation), first, operand, dtype=dtype)

    def in_blocks(inputs: Sequence[Value]) -> ReshapeDescriptor:
        (source,) = inputs
        fits = source.shape[-1:] == (depth,) if keep_dims else source.size % depth == 0
        require(fits, f"the input does not divide into rows of {depth}")
        rows = source.shape[:-1] if keep_dims else (source.size // depth,)
        return ReshapeDescriptor((*rows, depth // _BLOCK, _BLOCK))

    blocks = add(Reshape, LateDescriptor(in_blocks), x)
    magnitudes = add(ElementwiseUnary, ElementwiseUnaryDescriptor(UnaryOperation.Abs), blocks)
    largest = add(Reduce, ReduceDescriptor(True, [-1], ReduceOperation.Max), magnitudes)
    needed = binary(BinaryOperation.Div, largest, _HIGHEST_STEP + dilation)
    needed = binary(BinaryOperation.Maximum, needed, float(np.finfo(np.float32).tiny))
    # Any fraction carries into the exponent, and is then cleared.
    bits = binary(BinaryOperation.Add, add(Bitcast, Descriptor(), needed, dtype="i4"), _FRACTION_BITS, "i4")
    scales = add(Bitcast, Descriptor(), binary(BinaryOperation.BitwiseAnd, bits, ~_FRACTION_BITS, "i4"))
    clamp = ActivationDescriptor(ActivationFunction.BoundedReLu, _HIGHEST_STEP, _LOWEST_STEP)
    steps = add(Activation, clamp, binary(BinaryOperation.Div, blocks, scales))
    steps = add(ElementwiseUnary, ElementwiseUnaryDescriptor(UnaryOperation.Round), steps)
    in_rows = LateDescriptor(lambda inputs: ReshapeDescriptor((*inputs[0].shape[:-2], depth)))
    return add(Reshape, in_rows, binary(BinaryOperation.Mul, steps, scales))
