"""Softmax, and layer, RMS, group, instance, batch and L2 norms."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, cast

from armpy.backends.compiler.lowering import need
from armpy.backends.compiler.norms import batch_normalization_in_parts, with_affine_apart, written_out
from armpy.backends.compiler.parts import floats
from armpy.backends.compiler.strided import dense_strides
from armpy.backends.opencl.abi import OP, Normalizing
from armpy.backends.opencl.chains import with_chains
from armpy.backends.opencl.lowering import Emitter, Lowered, element_strides, emit, lowers, need_real
from armpy.backends.opencl.schedule import Builder
from armpy.backends.opencl.tiles import leaves_device_idle, row_lanes
from armpy.layers.activation import Activation
from armpy.layers.normalization import BatchNormalization, InstanceNormalization, L2Normalization
from armpy.layers.softmax import LogSoftmax, Softmax
from armpy.network.graph import Graph
from armpy.rewrites.fused import MaskedSoftmax, Standardization, WithEpilogue
from armpy.value import ABSENT, Value

lowers(BatchNormalization)(batch_normalization_in_parts)


def _normalizing(
    how: Normalizing,
    source: Value,
    target: Value,
    block: Sequence[int],
    mask: Value = ABSENT,
    affine: Sequence[Value] = (),
) -> Emitter:
    """Each block of the source is a row. `affine` is gamma and beta, which have one shape."""
    need_real(source, target)
    shape, (gamma, beta), count = source.shape, affine or (ABSENT, ABSENT), math.prod(block)

    def emit_rows(builder: Builder) -> None:
        strides = [dense_strides(shape, 1), element_strides(mask or gamma or source, shape)]
        blocks, rows = [size // part for size, part in zip(shape, block, strict=True)], source.size // count
        jumps = [tuple(stride * part for stride, part in zip(each, block, strict=True)) for each in strides]
        tensors = [builder.real(value) for value in (target, source, mask, gamma, beta)]
        walks = *builder.walk(blocks, jumps), *builder.walk(block, strides)
        lanes = row_lanes(builder.device.capacity, rows, count)
        builder.launch("normalize_rows", (None, rows), *tensors, *walks, how, count, rows, width=lanes)

    return emit_rows


def _along(axis: int, value: Value) -> list[int]:
    block = [1] * value.rank
    block[axis] = value.shape[axis]
    return block


@lowers(Softmax, LogSoftmax)
def lower_softmax(layer: Softmax | LogSoftmax) -> Lowered:
    d, source = layer.descriptor, layer.input
    approximates = d.m_AsLiteRt and source.dtype.char == "h" and isinstance(layer, Softmax)
    need(not approximates, "LiteRT approximates it in 16 bits")
    how = Normalizing(OP[layer.type], abs(d.m_Beta), math.copysign(1, d.m_Beta))
    return _normalizing(how, source, layer.output, _along(layer.axis, source))


@lowers(MaskedSoftmax)
def lower_masked_softmax(layer: MaskedSoftmax) -> Lowered:
    beta = layer.softmax.descriptor.m_Beta
    need(beta > 0, "beta must be positive")
    how = Normalizing(OP["Softmax"], beta, layer.scale)
    return _normalizing(how, layer.source, layer.output, _along(-1, layer.source), layer.mask)


@lowers(L2Normalization)
def lower_l2_normalization(layer: L2Normalization) -> Lowered:
    how = Normalizing(OP[layer.type], layer.descriptor.m_Eps)
    return _normalizing(how, layer.input, layer.output, _along(-1, layer.input))


@lowers(InstanceNormalization)
def lower_instance_normalization(layer: InstanceNormalization) -> Lowered:
    d, source = layer.descriptor, layer.input
    how, block = Normalizing(OP["Standardization"], d.m_Eps), [1, *source.shape[1:-1], 1]
    return _normalizing(how, source, layer.output, block, affine=(floats(d.m_Gamma), floats(d.m_Beta)))


@lowers(Standardization)
def lower_standardization(fused: Standardization | WithEpilogue) -> Lowered:
    """One launch, unless a few work-groups would be left alone with a large tensor."""
    layer: Any
    layer, last = (fused.core, fused.parts[-1]) if isinstance(fused, WithEpilogue) else (fused, None)
    bounds = last.bounds if isinstance(last, Activation) else None
    need(bounds or not last, "only a clamp can follow it")
    d, source, affine, count = layer.descriptor, layer.input, layer.inputs[1:], math.prod(layer.descriptor.m_Block)
    how = Normalizing(OP["Standardization" if d.m_Centers else "RmsNormalization"], d.m_Eps, 1.0, *bounds or ())
    in_one_launch = _normalizing(how, source, fused.output, d.m_Block, affine=affine)

    def emit_norm(builder: Builder) -> None:
        if not leaves_device_idle(builder.device.capacity, source.size // count, count):
            in_one_launch(builder)
            return
        plain, *later = with_affine_apart(layer) if affine else [layer]
        parts = [*written_out(cast("Standardization", plain)), *later, *([last] if last else [])]
        emit(builder, *with_chains(Graph(parts, fused.inputs, fused.outputs)).layers)

    return emit_norm
