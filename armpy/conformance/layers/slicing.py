"""Layers that take part of a tensor, or read it backwards."""

import armpy as ann
from armpy.conformance.calls import Call, Rng, layer_case, sample, tensor
from armpy.conformance.layers.shape import TYPES, Exact, built, copies


@copies(type=TYPES)
def plain_slice(rng: Rng, type: str) -> Call:
    x = sample(rng, (3, 4, 5), type, -50, 50)
    y = built(x, (2, 1, 3), lambda a, b, c: x.array[a + 1, b, c + 2])
    return Exact("AddSliceLayer", ann.SliceDescriptor([1, 0, 2], [2, 1, 3]), inputs=[x], expected=[y])


@copies(type=TYPES, layout=["NCHW", "NHWC"])
def strided_slice_with_masked_bounds(rng: Rng, type: str, layout: str) -> Call:
    x = sample(rng, (3, 4, 5, 6), type, -50, 50)
    bounds = [2, -1, 1, 4], [2, 0, 2, 4], [1, -2, 2, -3]
    descriptor = ann.StridedSliceDescriptor(*bounds, m_BeginMask=1, m_EndMask=12, m_DataLayout=ann.DataLayout[layout])
    y = built(x, (2, 2, 2, 2), lambda a, b, c, d: x.array[a, 3 - 2 * b, 1 + 2 * c, 4 - 3 * d])
    return Exact("AddStridedSliceLayer", descriptor, inputs=[x], expected=[y])


@copies()
def strided_slice_that_adds_skips_and_drops_axes(rng: Rng) -> Call:
    x = sample(rng, (3, 4, 5))
    descriptor = ann.StridedSliceDescriptor([0, 0, -2], [0, 0, 0], [1, 1, 1])
    descriptor.m_NewAxisMask, descriptor.m_EllipsisMask, descriptor.m_ShrinkAxisMask = 1, 2, 4
    y = built(x, (1, 3, 4), lambda _, a, b: x.array[a, b, 3])
    return Exact("AddStridedSliceLayer", descriptor, inputs=[x], expected=[y])


@copies(type=TYPES, constant=[True])
@layer_case(type=["float32", "uint8"], constant=[False])
def reverse(rng: Rng, type: str, constant: bool) -> Call:
    x = sample(rng, (2, 3, 4), type, -50, 50)
    y = built(x, (2, 3, 4), lambda a, b, c: x.array[1 - a, b, 3 - c])
    return Exact("AddReverseV2Layer", inputs=[x, tensor([-1, 0], constant=constant)], expected=[y])
