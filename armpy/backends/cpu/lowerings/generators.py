"""Layers whose results follow from sizes, and those that find sizes in data."""

from __future__ import annotations

import numpy as np

from armpy._kernels.signatures.elementwise import MOST_LISTED, Listing, Progression
from armpy._kernels.signatures.rare import ShapeBroadcast
from armpy._kernels.signatures.reductions import NonZero
from armpy.backends.cpu.builder import Builder, Fault
from armpy.backends.cpu.lowering import Lowered, lowers, need
from armpy.backends.cpu.lowerings.indexing import wide_indices
from armpy.backends.cpu.recipe import Recipe
from armpy.layers.construction import Range, SizeList
from armpy.layers.search import CountNonZero, Where
from armpy.layers.shape import BroadcastArgs, BroadcastTo, BroadcastToDescriptor, Fill, ZerosLike
from armpy.value import is_float32


@lowers(SizeList)
def lower_size_list(layer: SizeList) -> Lowered:
    sizes, itemsize = layer.descriptor.m_Sizes, layer.output.dtype.itemsize
    need(itemsize != 2, "the kernel does not store int16")

    def emit(builder: Builder) -> None:
        for start in range(0, len(sizes), MOST_LISTED):
            numbers, target = sizes[start : start + MOST_LISTED], builder.place(layer.output).moved(start * itemsize)
            builder.add("list sizes", Listing(target=target, count=len(numbers), itemsize=itemsize, numbers=numbers))

    return emit


@lowers(Range)
def lower_range(layer: Range) -> Lowered:
    d, target = layer.descriptor, layer.output
    need(target.dtype.char in "filq", f"there is no kernel for a range of {target.dtype}")
    kernel = Progression(target=target, count=target.size, itemsize=target.dtype.itemsize, real=is_float32(target))
    if kernel.real:
        kernel.real_start, kernel.real_delta = d.m_Start, d.m_Delta
    else:
        kernel.start, kernel.delta = layer.whole_numbers[::2]
    return Recipe(layer).step("range", kernel)


@lowers(Fill, ZerosLike)
def lower_fill(layer: Fill | ZerosLike) -> Lowered:
    target = layer.output
    need(not target.quantization or target.quantization.per_tensor, "it takes one scale")
    stored = (
        target.encode(np.array(layer.descriptor.m_Value))
        if isinstance(layer, Fill)
        else np.array(target.zero_point, target.dtype)
    )
    return [BroadcastTo(BroadcastToDescriptor(target.shape), [target.like((), stored)], [target], layer.name)]


@lowers(CountNonZero, Where)
def lower_nonzero(layer: CountNonZero | Where) -> Lowered:
    recipe, shape = Recipe(layer), layer.input.shape
    source = layer.input if layer.input.dtype.itemsize == 1 else recipe.cast(layer.input, np.bool_)
    rank, found = (len(shape), layer.output.shape[0]) if isinstance(layer, Where) else (0, 0)
    kernel = NonZero(target=layer.output, source=source, count=source.size, rank=rank, shape=shape, found=found)
    return recipe.step("where" if rank else "count", kernel)


@lowers(BroadcastArgs)
def lower_broadcast_shapes(layer: BroadcastArgs) -> Lowered:
    recipe, target = Recipe(layer), layer.output
    shorter, longer = (wide_indices(recipe, value) for value in sorted(layer.inputs, key=lambda value: value.size))
    result = longer.like()
    kernel = ShapeBroadcast(
        target=result,
        source=longer,
        shorter=shorter,
        rank=longer.size,
        shorter_rank=shorter.size,
        itemsize=result.dtype.itemsize,
    )
    recipe.step("broadcast shapes", kernel, Fault("the shapes do not broadcast"))
    return recipe.finish(recipe.cast(result, target.dtype), target)
