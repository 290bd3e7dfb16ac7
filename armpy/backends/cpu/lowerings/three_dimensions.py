"""Convolution and pooling in three dimensions, through their two-dimensional forms."""

from __future__ import annotations

import functools
import math

from armpy.backends.compiler.decompositions import in_float32
from armpy.backends.compiler.strided import View, dense_strides, merged_copy
from armpy.backends.cpu.lowering import Lowered, lowers, need
from armpy.backends.cpu.lowerings import weighted
from armpy.backends.cpu.lowerings.movement import emit_move
from armpy.backends.cpu.recipe import Recipe, core_of
from armpy.layers.convolution import Convolution2d, Convolution2dDescriptor, Convolution3d
from armpy.layers.descriptor import DataLayout
from armpy.layers.padding import Pad, PadDescriptor
from armpy.layers.pooling import Pooling2d, Pooling2dDescriptor, Pooling3d, PoolingAlgorithm
from armpy.network.graph import AnyLayer
from armpy.quantization import Quantization
from armpy.value import Value, is_float32


def _planes_as_channels(recipe: Recipe, layer: Convolution3d) -> Value:
    """An image for each output plane, with the channels of all the planes that it reads: [group][plane][channel]."""
    source, window, groups = layer.input, layer.window, layer.groups
    if window.before[0] or window.after[0]:
        margins = [(0, 0), (window.before[0], window.after[0]), (0, 0), (0, 0), (0, 0)]
        source = recipe.add(Pad, PadDescriptor(margins, source.zero_point), source)
    batch, _, height, width, channels = source.shape
    planes, taps, itemsize = layer.output.shape[1], window.size[0], source.dtype.itemsize
    images = source.like((batch * planes, height, width, taps * channels))
    extents = batch, planes, height * width, groups, taps, channels // groups
    image, plane, _, pixel, _ = dense_strides(source.shape, itemsize)
    strides = image, plane * window.stride[0], pixel, pixel // groups, plane * window.dilation[0], itemsize
    move = merged_copy(extents, View(images, 0, dense_strides(extents, itemsize)), View(source, 0, strides))
    recipe.append(functools.partial(emit_move, move=move))
    return images


@lowers(Convolution3d)
def lower_convolution_3d(fused: AnyLayer) -> Lowered:
    layer: Convolution3d = core_of(fused)
    recipe = Recipe(fused)
    need(layer.weights.is_constant, "the weights must be constant")
    weighted.check_window(layer)
    outputs, taps, size_y, size_x, inputs = layer.filter_shape
    if scaling := layer.weights.quantization:
        need(not scaling.block_size, "the weights are blockwise")
        scaling = Quantization(scaling.scales, scaling.zero_points)
    like = type(layer.weights)((outputs, size_y, size_x, taps * inputs), layer.weights.dtype, scaling)
    weights = recipe.derived(
        layer.weights, "planar", like, lambda: layer.filters.transpose(0, 2, 3, 1, 4).reshape(like.shape)
    )
    fields = {name: getattr(layer.descriptor, name) for name in Convolution2dDescriptor().fields()}
    descriptor = Convolution2dDescriptor(**fields).replace(m_DataLayout=DataLayout.NHWC)
    images = _planes_as_channels(recipe, layer)
    recipe.add(Convolution2d, descriptor, images, weights, *layer.inputs[2:], like=layer.output)
    return recipe.finish(recipe.take_epilogue(fused), fused.output)


@lowers(Pooling3d)
def lower_pool_3d(layer: Pooling3d) -> Lowered:
    """Each plane first, and then across the planes: maxima, divisors and means of squares all factor."""
    d, window, recipe = layer.descriptor, layer.window, Recipe(layer)
    if d.m_PoolType != PoolingAlgorithm.Max and not is_float32(layer.input):
        return in_float32(layer)
    fields = {name: getattr(d, name) for name in Pooling2dDescriptor().fields()}
    fields.update(zip(("m_PoolHeight", "m_PoolWidth"), window.size[1:], strict=True), m_DataLayout=DataLayout.NHWC)
    fields.update(zip(("m_StrideY", "m_StrideX"), window.stride[1:], strict=True))
    within = Pooling2dDescriptor(**fields)
    across = within.replace(m_PoolHeight=window.size[0], m_StrideY=window.stride[0], m_PoolWidth=1, m_StrideX=1)
    across = across.replace(m_PadTop=window.before[0], m_PadBottom=layer.described.after[0], m_PadLeft=0, m_PadRight=0)
    batch, planes, *image = layer.input.shape
    pooled = recipe.add(Pooling2d, within, recipe.viewed(layer.input, (batch * planes, *image)))
    stacked = recipe.viewed(pooled, (batch, planes, 1, math.prod(pooled.shape[1:])))
    return recipe.finish(recipe.add(Pooling2d, across, stacked, like=layer.output), layer.output)
