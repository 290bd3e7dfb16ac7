"""The descriptors and rules of the layers that move data, and properties that hold for any shapes."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, basic_indices

import armpy as ann
from armpy.layers.catalog import KINDS
from armpy.quantization import Quantization
from armpy.rewrites.specialize import specialize_layer
from armpy.value import UNKNOWN_SHAPE, UNKNOWN_TYPE, Value

quick = settings(derandomize=True, deadline=None, database=None, max_examples=80)
shapes = array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=4)


def specialized(name, descriptor, *inputs):
    """The undeclared outputs of a layer. A tuple is the shape of a float input, and an array is a constant."""
    values = [
        Value(x, "f4") if isinstance(x, tuple) else x if isinstance(x, Value) else Value.constant(x) for x in inputs
    ]
    outputs = [Value(UNKNOWN_SHAPE, UNKNOWN_TYPE) for _ in range(KINDS[name].slot_counts(descriptor)[1])]
    return specialize_layer(KINDS[name](descriptor, values, outputs), values)[1]


def computed(name, descriptor, *arrays):
    return [output.data for output in specialized(name, descriptor, *arrays)]


def numbered(shape):
    return np.arange(1, 1 + np.prod(shape, dtype=int)).reshape(shape)


def origins(*rows):
    return ann.OriginsDescriptor(0, len(rows[0]), m_ViewOrigins=list(rows))


@quick
@given(shapes, st.data())
def test_a_strided_slice_is_a_numpy_subscript(shape, data):
    subscript = data.draw(basic_indices(shape, allow_newaxis=True))
    items = subscript if isinstance(subscript, tuple) else (subscript,)
    bounds = [item if isinstance(item, slice) else slice(item if isinstance(item, int) else 0, 0) for item in items]

    def mask(flags):
        return sum(flag << entry for entry, flag in enumerate(flags))

    descriptor = ann.StridedSliceDescriptor(
        [bound.start or 0 for bound in bounds],
        [bound.stop or 0 for bound in bounds],
        [bound.step or 1 for bound in bounds],
        m_BeginMask=mask(bound.start is None for bound in bounds),
        m_EndMask=mask(bound.stop is None for bound in bounds),
        m_ShrinkAxisMask=mask(isinstance(item, int) for item in items),
        m_EllipsisMask=mask(item is ... for item in items),
        m_NewAxisMask=mask(item is None for item in items),
    )
    x = numbered(shape)
    np.testing.assert_array_equal(computed("StridedSlice", descriptor, x)[0], x[subscript], strict=True)


@quick
@given(array_shapes(max_dims=4, max_side=4), st.sampled_from(ann.PaddingMode), st.data())
def test_padding_is_numpys(shape, mode, data):
    limits = [size - (mode is ann.PaddingMode.Reflect) for size in shape]
    amounts = [data.draw(st.tuples(st.integers(0, limit), st.integers(0, limit))) for limit in limits]
    (padded,) = computed("Pad", ann.PadDescriptor(amounts, 0, mode), numbered(shape))
    np.testing.assert_array_equal(padded, np.pad(numbered(shape), amounts, mode.name.lower()), strict=True)


@quick
@given(array_shapes(min_dims=3, max_dims=5, min_side=0, max_side=4), st.data())
def test_batch_to_space_undoes_space_to_batch(shape, data):
    block = [data.draw(st.integers(1, 5)) for _ in shape[1:-1]]
    befores = [data.draw(st.integers(0, 6)) for _ in block]
    borders = [(before, -(before + size) % step) for before, size, step in zip(befores, shape[1:], block, strict=False)]
    x = numbered(shape)
    (batches,) = computed("SpaceToBatchNd", ann.SpaceToBatchNdDescriptor(block, borders, ann.DataLayout.NHWC), x)
    (back,) = computed("BatchToSpaceNd", ann.BatchToSpaceNdDescriptor(block, borders, ann.DataLayout.NHWC), batches)
    assert batches.sum() == x.sum()
    np.testing.assert_array_equal(back, x, strict=True)


@quick
@given(shapes, st.lists(st.integers(0, 3), min_size=1, max_size=4), st.data())
def test_concat_at_a_splitters_origins_undoes_it(rest, sizes, data):
    axis = data.draw(st.integers(0, len(rest)))
    x = numbered((*rest[:axis], sum(sizes), *rest[axis:]))
    views = ann.CreateDescriptorForSplit(x.shape, sizes, axis)
    (back,) = computed("Concat", views.GetOrigins(), *computed("Splitter", views, x))
    np.testing.assert_array_equal(back, x, strict=True)


@pytest.mark.parametrize(
    ("name", "descriptor", "inputs", "cause"),
    [
        ("Concat", origins([0, 0], [1, 0]), [(2, 2), (2, 2)], "overlap"),
        ("Concat", origins([0, 0], [3, 0]), [(2, 2), (2, 2)], "gap"),
        ("Concat", origins([0, 0], [2, 0], [1, 1]), [(2, 2), (1, 1), (1, 1)], "overlap"),
        ("Concat", origins([-1], [1]), [(2,), (2,)], "an origin is negative"),
        ("Concat", ann.OriginsDescriptor(2), [(2, 2), (2, 2)], "one rank"),
        ("Splitter", ann.CreateDescriptorForSplit((6,), 2, 0), [(5,)], r"size \[3\] at \[3\] does not fit in \[5\]"),
        ("Splitter", ann.ViewsDescriptor(0, 1), [(5,)], "one view or more"),
        ("Stack", ann.StackDescriptor(0, 2, (3,)), [(2,), (2,)], r"must have shape \[3\]"),
        ("Stack", ann.StackDescriptor(2, 2), [(2,), (2,)], "axis 2 is out of range"),
        ("Permute", ann.PermuteDescriptor((0, 2)), [(2, 3)], "not a permutation"),
        ("ChannelShuffle", ann.ChannelShuffleDescriptor(), [(4,)], "into 0 groups"),
        ("ChannelShuffle", ann.ChannelShuffleDescriptor(3, 1), [(1, 4)], "4 channels do not divide into 3 groups"),
        ("Pad", ann.PadDescriptor([(1, 1)], 300), [Value((2,), "u1")], "300"),
        ("Fill", ann.FillDescriptor(1), [Value((2,), "i4")], "must declare its shape"),
        ("ScatterNd", ann.ScatterNdDescriptor(), [(4, 2), Value((3, 1), "i4"), (3,)], r"updates must be \[3, 2\]"),
        ("ScatterNd", ann.ScatterNdDescriptor(m_AxisEnabled=True), [(4,), Value((1, 1), "i4"), (1,)], "defaults"),
        ("Reshape", ann.ReshapeDescriptor((3, 2)), [Value((2, 3), "i1", Quantization([1, 2]))], "must declare its own"),
    ],
)
def test_a_descriptor_that_does_not_fit_is_refused(name, descriptor, inputs, cause):
    with pytest.raises(ann.LayerValidationException, match=cause):
        specialized(name, descriptor, *inputs)


def test_per_axis_scales_follow_their_axis():
    weights = Value((2, 3, 4), "i1", Quantization([1, 2]))
    (transposed,) = specialized("Transpose", ann.TransposeDescriptor((1, 2, 0)), weights)
    (permuted,) = specialized("Permute", ann.PermuteDescriptor((1, 2, 0)), weights)
    assert (transposed.quantization, permuted.quantization) == (
        Quantization([1, 2], axis=2),
        Quantization([1, 2], axis=1),
    )


def test_origins_can_be_read_and_reordered():
    descriptor = ann.CreateDescriptorForConcatenation([(2, 1), (2, 3), (2, 2)], -1)
    assert (descriptor.GetNumViews(), descriptor.GetNumDimensions(), descriptor.GetConcatAxis()) == (3, 2, 1)
    descriptor.ReorderOrigins([2, 0, 1])
    assert [descriptor.GetViewOrigin(view) for view in range(3)] == [[0, 4], [0, 0], [0, 1]]
    with pytest.raises(ann.InvalidArgumentException, match="not an order"):
        descriptor.ReorderOrigins([0, 0, 1])


def test_views_start_empty_and_refuse_a_stray_view_or_coordinate():
    views = ann.SplitterDescriptor(2)
    views.SetViewSize(1, 3, 7)
    assert [views.GetViewSizes(0), views.GetViewSizes(1), views.GetViewOrigin(1)] == [[0] * 4, [0, 0, 0, 7], [0] * 4]
    assert not views.HasAxis()
    views.SetAxis(-1)
    assert (views.HasAxis(), views.GetAxis()) == (True, -1)
    with pytest.raises(ann.InvalidArgumentException, match="no view 2"):
        views.SetViewSize(2, 0, 1)
    with pytest.raises(ann.InvalidArgumentException, match="no coordinate -1"):
        views.SetViewOriginCoord(0, -1, 1)


def test_a_strided_slice_descriptor_resolves_its_bounds():
    descriptor = ann.StridedSliceDescriptor([-3, 0, 2], [99, 0, 0], [1, -1, 1], 2, 2, 4)
    starts = [descriptor.GetStartForAxis((5, 6, 7), axis) for axis in range(3)]
    stops = [descriptor.GetStopForAxis((5, 6, 7), axis, start) for axis, start in enumerate(starts)]
    assert (starts, stops) == ([2, 5, 2], [5, -1, 3])
