"""Layers that read or write a table where a tensor of indices says."""

from __future__ import annotations

import math

import numpy as np

from armpy._kernels.signatures import movement as kernels
from armpy.backends.compiler.decompositions import gather_geometry
from armpy.backends.compiler.strided import StridedCopy, View
from armpy.backends.cpu.builder import Builder, Fault
from armpy.backends.cpu.lowering import Lowered, emit, lowers, need
from armpy.backends.cpu.lowerings.movement import emit_copy
from armpy.layers.construction import SizeList, SizeListDescriptor
from armpy.layers.conversion import NO_SATURATION, Cast
from armpy.layers.elementwise import ElementwiseBinaryDescriptor, Subtraction
from armpy.layers.gather import Gather, GatherNd
from armpy.layers.scatter import ScatterNd, ScatterNdFunction
from armpy.value import Shape, Value


def _out_of_range(bounds: Shape) -> Fault:
    return Fault("an index is out of range for {}", bounds)


def _check_indices(indices: Value) -> None:
    need(indices.dtype in (np.int16, np.int32, np.int64), "the indices must be int16, int32 or int64")


@lowers(Gather, GatherNd)
def lower_gather(layer: Gather | GatherNd) -> Lowered:
    (table, indices), target = layer.inputs, layer.output
    _check_indices(indices)
    batches, outer, picks, bounds = gather_geometry(layer)
    slices = batches * outer * picks

    def emit_gather(builder: Builder) -> None:
        if slices:
            kernel = kernels.Gather(
                target=target,
                source=table,
                indices=indices,
                batches=batches,
                outer=outer,
                picks=picks,
                depth=len(bounds),
                bounds=bounds,
                slice_bytes=target.nbytes // slices,
                index_bytes=indices.dtype.itemsize,
            )
            builder.add("gather", kernel, fault=_out_of_range(bounds))

    return emit_gather


def _check_shape(builder: Builder, given: Value, shape: Shape) -> None:
    """Fail unless a tensor holds this shape: the differences must be indices into a table of one element."""
    differences, expected = given.like(), given.like()
    emit(builder, SizeList(SizeListDescriptor(shape, given.shape), [], [expected]))
    emit(builder, Subtraction(ElementwiseBinaryDescriptor(), [given, expected], [differences]))
    kernel = kernels.Gather(
        indices=differences, picks=given.size, depth=1, bounds=[1], slice_bytes=0, index_bytes=given.dtype.itemsize
    )
    builder.add("check", kernel, fault=Fault("the shape differs from the output's, {}", shape))


@lowers(ScatterNd)
def lower_scatter(layer: ScatterNd) -> Lowered:
    d, (first, indices, updates), target = layer.descriptor, layer.inputs, layer.output
    _check_indices(indices)
    adds = d.m_Function == ScatterNdFunction.Add
    need(adds or d.m_Function == ScatterNdFunction.Update, "the kernel only updates or adds")
    need(d.m_OnStoredValues or not (updates.quantization or target.quantization), "the kernel does not rescale")
    need(not adds or target.dtype.char in "f?bBiIlL", f"the kernel does not add {target.dtype}")
    bounds, picks, size = target.shape[: indices.shape[-1]], math.prod(indices.shape[:-1]), target.dtype.itemsize

    def emit_scatter(builder: Builder) -> None:
        if not (d.m_InputEnabled or first.is_constant):
            _check_shape(builder, first, target.shape)
        counts = adds and target.dtype == np.bool_
        table, added = (Value(target.shape, np.int32), Value(updates.shape, np.int32)) if counts else (target, updates)
        start = (
            View(first, 0, (size,)) if d.m_InputEnabled else View(Value.constant(np.zeros((), table.dtype)), 0, (0,))
        )
        if counts:
            emit(builder, Cast(NO_SATURATION, [updates], [added]))
        emit_copy(builder, StridedCopy((table.size,), View(table, 0, (table.dtype.itemsize,)), start))
        kernel = kernels.Scatter(
            target=table,
            source=added,
            indices=indices,
            picks=picks,
            depth=len(bounds),
            bounds=bounds,
            slice_bytes=added.nbytes // picks,
            index_bytes=indices.dtype.itemsize,
            element_bytes=table.dtype.itemsize * adds,
            real=table.dtype.kind == "f",
        )
        builder.add("scatter", kernel, fault=_out_of_range(bounds))
        if counts:
            emit(builder, Cast(NO_SATURATION, [table], [target]))

    need(not (adds and d.m_InputEnabled and target.dtype == np.bool_), "booleans are added only to a blank tensor")
    return emit_scatter
