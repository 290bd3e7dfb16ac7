"""A view visits the elements that its layers would have copied, in their order."""

import math

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from armpy.backends.compiler.parts import Parts, floats
from armpy.layers.elementwise import BinaryOperation
from armpy.layers.shape import Reshape, ReshapeDescriptor, Tile, TileDescriptor
from armpy.layers.slicing import Slice, SliceDescriptor
from armpy.network.graph import Graph
from armpy.rewrites.views import ViewLinks, view_of
from armpy.value import Value


def one_more_layer(draw, parts, x):
    kind = draw(st.sampled_from(["reshape", "transpose", "slice", "tile", "scale"]))
    if kind == "reshape":
        shape = []
        for _ in range(draw(st.integers(0, 3))):
            left = x.size // math.prod(shape)
            shape.append(draw(st.sampled_from([size for size in range(1, min(left, 24) + 1) if left % size == 0])))
        return parts.viewed(x, (*shape, x.size // math.prod(shape)))
    if kind == "transpose":
        return parts.transposed(x, draw(st.permutations(range(x.rank))))
    if kind == "slice":
        sizes = [draw(st.sampled_from([extent, max(extent // 2, 1), 1])) for extent in x.shape]
        starts = [draw(st.integers(0, extent - size)) for extent, size in zip(x.shape, sizes, strict=True)]
        return parts.add(Slice, SliceDescriptor(starts, sizes), x)
    if kind == "tile":
        return parts.add(Tile, TileDescriptor([draw(st.sampled_from([1, 1, 2])) for _ in x.shape]), x)
    return parts.binary(draw(st.sampled_from([BinaryOperation.Mul, BinaryOperation.Div])), x, floats(4))


@settings(max_examples=200, deadline=None, derandomize=True)
@given(st.data())
def test_any_chain_of_layers(data):
    x = source = Value((2, 6, 12), np.float32)
    parts = Parts(Reshape(ReshapeDescriptor(), [], []))
    for _ in range(data.draw(st.integers(1, 6))):
        x = one_more_layer(data.draw, parts, x)
    arrays = {source: np.arange(1, 145, dtype=np.float32).reshape(source.shape)}
    for layer in parts:
        (arrays[layer.output],) = layer.compute([v.data if v.is_constant else arrays[v] for v in layer.inputs])

    view = view_of(x, ViewLinks(Graph(parts, [source], [x])))
    assert view.base is not x or isinstance(parts[-1], Slice | Tile) or parts[-1].type == "Transpose"
    places = np.array(view.offset)
    for extent, stride in view.runs:
        places = places[..., None] + stride * np.arange(extent)
    np.testing.assert_array_equal(arrays[view.base].ravel()[places.ravel()] * view.scale, arrays[x].ravel())
