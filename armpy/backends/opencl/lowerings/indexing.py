"""Layers that read or write a table where a tensor of indices says."""

from __future__ import annotations

import functools
import math

import numpy as np

from armpy.backends.compiler.decompositions import gather_geometry, in_float32
from armpy.backends.compiler.embeddings import dequantized_rows_in_parts, embedding_in_parts, takes_dequantized_rows
from armpy.backends.compiler.lowering import need
from armpy.backends.compiler.strided import View, dense_strides, merged_copy
from armpy.backends.opencl.abi import ALIGNMENT, OP
from armpy.backends.opencl.lowering import Lowered, is_float, is_integer, is_wide, lowers
from armpy.backends.opencl.lowerings.integers import emit_integers
from armpy.backends.opencl.lowerings.movement import emit_identity, emit_move, emit_zeros
from armpy.backends.opencl.schedule import Builder, Fault
from armpy.layers.gather import EmbeddingLookup, Gather, GatherNd
from armpy.layers.scatter import DynamicUpdateSlice, ScatterNd
from armpy.value import Shape, Value

_SCATTERS = ("Operand", "Add", "Sub", "Maximum", "Minimum", "Mul")  # in the order of ScatterNdFunction
_SCATTERING_ITEMS = 1024


def _check_indices(indices: Value) -> None:
    need(is_integer(indices) or is_wide(indices), f"the kernel does not take indices of {indices.dtype}")


def _out_of_range(bounds: Shape) -> Fault:
    return Fault(f"an index is out of range for {list(bounds)}")


@lowers(Gather, GatherNd)
def lower_gather(layer: Gather | GatherNd) -> Lowered:
    (table, indices), target = layer.inputs, layer.output
    _check_indices(indices)
    batches, outer, picks, bounds = gather_geometry(layer)

    def emit(builder: Builder) -> None:
        if slices := batches * outer * picks:
            slice_bytes = builder.stored(target).nbytes // slices
            unit = math.gcd(slice_bytes, ALIGNMENT) if slice_bytes else 0
            width = slice_bytes // unit if unit else 1
            result = builder.raw(target)
            tensors = result, builder.raw(table)._replace(nbytes=result.nbytes), builder.raw(indices)
            sizes = len(bounds), math.prod(bounds), outer, picks, width, unit, slices * width
            builder.launch("gather", [slices * width], *tensors, builder.table(bounds), *sizes, _out_of_range(bounds))

    return emit


lowers(Gather, when=takes_dequantized_rows)(dequantized_rows_in_parts)
lowers(EmbeddingLookup)(embedding_in_parts)


@lowers(DynamicUpdateSlice, when=lambda layer: not layer.inputs[2].is_constant and layer.input.rank)
def lower_update(layer: DynamicUpdateSlice) -> Lowered:
    (source, update, corner), target, size = layer.inputs, layer.output, layer.output.dtype.itemsize
    _check_indices(corner)

    def emit(builder: Builder) -> None:
        emit_identity(builder, source, target, may_share=False)
        views = [View(value, 0, dense_strides(value.shape, size)) for value in (target, update)]
        axes = zip(target.shape, update.shape, dense_strides(target.shape, 1), strict=True)
        shifts = [(whole - part, stride) for whole, part, stride in axes]
        emit_move(builder, merged_copy(update.shape, *views), corner=corner, shifts=shifts)

    return emit


@lowers(ScatterNd)
def lower_scatter(layer: ScatterNd) -> Lowered:
    d, (first, indices, updates), target = layer.descriptor, layer.inputs, layer.output
    _check_indices(indices)
    if not d.m_OnStoredValues and (updates.quantization or target.quantization):
        return in_float32(layer, (0, 2) if d.m_InputEnabled else (2,))
    op = _SCATTERS[d.m_Function]
    in_halves = target.dtype == np.int64 and op in ("Operand", "Add")
    need(is_float(target) or is_integer(target) or in_halves, f"there is no such kernel for {target.dtype}")
    need(d.m_InputEnabled or first.is_constant or is_integer(first), "a shape that is computed must be int32")
    if target.dtype == np.bool_:
        need(op != "Sub", "booleans cannot be subtracted")
        op = "Maximum" if op == "Add" else op
    return functools.partial(_emit_scatter, layer=layer, op=op)


def _emit_scatter(builder: Builder, layer: ScatterNd, op: str) -> None:
    (first, indices, updates), target = layer.inputs, layer.output
    if layer.descriptor.m_InputEnabled:
        emit_identity(builder, first, target, may_share=False)
    else:
        if not first.is_constant:
            cause = f"the shape differs from the output's, {list(target.shape)}"
            expected = Value.constant(np.array(target.shape, np.int32))
            emit_integers(builder, "Expect", first.like(), [first, expected], cause)
        emit_zeros(builder, target)
    bounds, rows = target.shape[: indices.shape[-1]], math.prod(indices.shape[:-1])
    width = updates.size // rows
    shares = max(min(_SCATTERING_ITEMS // width, rows), 1)
    tensors = [builder.raw(value) for value in (target, updates, indices)]
    sizes = len(bounds), OP[op], rows, width, shares
    builder.launch("scatter", [width * shares], *tensors, builder.table(bounds), *sizes, _out_of_range(bounds))
