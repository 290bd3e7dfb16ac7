"""Chains, signedness, dead channels and global features fire where they pay, and not where they would be wrong."""

from unittest import mock

import numpy as np
import pytest

from armpy.backends.cpu.machine import chosen_variant
from armpy.backends.cpu.table import COSTS
from armpy.rewrites.fusion import fuse

from .harness import Loaded, assert_same_bits, check
from .models import convolve, edge, pick, weighted, window_options

pytestmark = pytest.mark.kernels
types = pytest.mark.parametrize("type", ["float32", "qint8", "quint8"])


def events(model):
    loaded = Loaded(model.build())
    loaded.labels(model.feeds()[0])
    return [step.events[0] for step in loaded.runtime.GetProfiler(loaded.id).steps()]


@pytest.fixture
def tiny_cache():
    """So that small tensors count as large, and tiles are a few rows tall."""
    costs = {"cache_gain": 1e9, "large_tensor": 0, "tile_memory": 40_000 / chosen_variant().l2_bytes}
    with mock.patch.dict(COSTS, costs, fewest_tile_pixels=1):
        yield


def inverted_residual(model, type):
    narrow, wide, size = edge(model, 9), 15 + edge(model, 25), pick(model, 3, 5)
    x = model.input((1, *model.shape(1, 9, 40), *model.shape(1, 9, 20), narrow), type)
    window = pick(model, {}, {"stride": (2, 2)}, {"stride": (3, 1)}, {"dilation": (2, 2)}, {"padding": "VALID"})
    expanded = convolve(model, x, narrow, wide, activation="RELU6")
    filtered = convolve(model, expanded, wide, None, size, **window)
    projected = convolve(model, filtered, wide, narrow)
    if not window:
        model.op("ADD", [x, projected], model.tensor(type, low=-4, high=4))
    model.steps = 3
    return expanded, filtered


@types
def test_an_inverted_residual_runs_depth_first(drawn, tiny_cache, type):
    inverted_residual(drawn, type)
    assert len(check(drawn)) == 1


def test_dynamic_range_layers_run_depth_first_with_the_same_bits(drawn, request):
    x, channels = drawn.input(image := drawn.random((1, *drawn.shape(2, 9, 20), 32))), 32
    for outputs in (47 + edge(drawn, 25), None, 32):
        if outputs:
            weights = drawn.constant((outputs, 1, 1, channels), "qint8", axis=0, symmetric=True)
            x, channels = drawn.op("CONV_2D", [x, weights, drawn.constant((outputs,))], **window_options()), outputs
        else:
            x = convolve(drawn, x, channels, None, 3, stride=pick(drawn, (1, 1), (2, 2)))
    apart = Loaded(drawn.build()).run([image])
    request.getfixturevalue("tiny_cache")
    assert check(drawn, expected=apart) == ["quantize"]
    assert_same_bits(Loaded(drawn.build()).run([image]), apart)


@pytest.mark.parametrize("threads, steps", [(1, 3), (2, 1)])
def test_small_steps_are_chained_only_to_spare_threads_their_meetings(model, threads, steps):
    convolve(model, convolve(model, convolve(model, model.input((1, 24, 6, 16)), 16, 16), 16, None, 3), 16, 16)
    assert len(Loaded(model.build(), threads=threads).labels(model.feeds()[0])) == steps


@pytest.mark.parametrize("type, wanted", [("qint8", np.uint8), ("quint8", np.int8)])
@pytest.mark.parametrize("use", [None, "output", "pool"])
def test_inner_bytes_change_their_sign_unless_something_needs_it(model, type, wanted, use):
    inner = convolve(model, model.input((1, 4, 4, 8), type), 8, 8)
    convolve(model, inner, 8, 8)
    if use == "pool":
        inner = model.op("MAX_POOL_2D", [inner], filter_height=2, filter_width=2, **window_options())
    if use:
        model.output(*dict.fromkeys([*model.outputs, inner]))
    model.steps, fused = 2, []
    with mock.patch("armpy.backends.cpu.fuse", lambda graph, _: fused.append(fuse(graph, wanted)) or fused[-1]):
        check(model)
    assert (fused[0].layers[0].output.dtype == wanted) == (use is None)


@types
@pytest.mark.parametrize("use", ["output", "second consumer"])
def test_a_chain_breaks_at_a_tensor_that_is_needed(drawn, tiny_cache, type, use):
    needed = pick(drawn, *inverted_residual(drawn, type))
    drawn.output(*drawn.outputs, needed if use == "output" else drawn.op("REVERSE_V2", [needed, [1]]))
    assert len(check(drawn)) == 2 + (use != "output")


@pytest.mark.parametrize("order", [(0, 1), (1, 0, 1)])
def test_a_concat_runs_depth_first_with_its_neighbours(drawn, tiny_cache, order):
    x = drawn.input((1, *drawn.shape(2, 20, 30), 16))
    parts = x, convolve(drawn, x, 16, size=3)
    joined = drawn.op("CONCATENATION", [parts[index] for index in order], axis=3)
    convolve(drawn, joined, 16 * len(order), size=3, stride=(2, 2))
    assert check(drawn) == ["depthwise"]


def test_elementwise_layers_and_a_pool_run_depth_first(drawn, tiny_cache):
    shape = (1, *drawn.shape(2, 6, 20), edge(drawn, 17))
    y = drawn.op("SUB", [drawn.op("NEG", [drawn.input(shape)]), drawn.input(shape[2:])])
    y = drawn.op("MUL", [y, y])
    drawn.op("MAX_POOL_2D", [y], filter_height=3, filter_width=2, **window_options(stride=(2, 2)))
    assert len(check(drawn)) == 1


def with_dead_channels(model, type):
    x = model.input((1, 5, 6, 8), type)
    made = convolve(model, x, 8, 48, activation="RELU")
    filtered = convolve(model, made, 48, None, 3)
    weights = model.constant((8, 1, 1, 48), type, low=-0.3, high=0.3, symmetric=type == "qint8")
    weights.data[..., model.rng.permutation(48)[:35]] = weights.zero_point if weights.quantization else 0
    operands = [filtered, weights, model.bias(filtered, weights, 8)]
    model.op("CONV_2D", operands, model.tensor(type, low=-2, high=2), **window_options())
    model.steps = 2
    return made, filtered


@types
def test_dead_channels_are_not_computed(drawn, type):
    with_dead_channels(drawn, type)
    check(drawn)
    assert sum(event.multiply_adds for event in events(drawn)) == 5 * 6 * 16 * (8 + 9 + 8)


@types
@pytest.mark.parametrize("needed", [0, 1])
def test_dead_channels_stay_in_a_tensor_that_is_needed(model, type, needed):
    tensors = with_dead_channels(model, type)
    model.output(*model.outputs, tensors[needed])
    check(model)
    assert sum(event.multiply_adds for event in events(model)) == 5 * 6 * 48 * (8 + 9 + 8)


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("joined_is_needed", [False, True])
def test_global_features_are_convolved_once(model, order, joined_is_needed):
    stretched = model.op("RESIZE_BILINEAR", [model.input((2, 1, 1, 5)), np.int32([6, 7])])
    joined = model.op("CONCATENATION", [stretched, model.input((2, 6, 7, 9))][::order], axis=3)
    result = convolve(model, joined, 14, 11, activation="RELU")
    model.output(result, *[joined] * joined_is_needed)
    check(model)
    per_output = 6 * 7 * 14 if joined_is_needed else 6 * 7 * 9 + 5
    assert sum(event.multiply_adds for event in events(model)) == 2 * 11 * per_output


def branch(model, x, code, size, stride=1, padding="SAME", groups=1):
    weights = (16, *size, 16 // groups) if code == "CONV_2D" else (1, *size, 16)
    return model.op(code, [x, model.random(weights), model.random((16,))], **window_options(padding, (stride, stride)))


@pytest.mark.parametrize("code, groups", [("CONV_2D", 1), ("CONV_2D", 2), ("DEPTHWISE_CONV_2D", 16)])
@pytest.mark.parametrize("stride", [1, 2])
def test_added_branches_of_one_input_become_one_convolution(drawn, code, groups, stride):
    x = drawn.input((2, 9, 11, 16))
    terms = [branch(drawn, x, code, size, stride, groups=groups) for size in [(3, 3), (1, 1), (3, 3)]]
    if stride == 1:
        terms.append(drawn.op("ADD", [drawn.op("MUL", [drawn.random((16,)), x]), drawn.random((1, 1, 1, 16))]))
    total, *rest = (terms[index] for index in drawn.rng.permutation(len(terms)))
    for term in rest:
        total = drawn.op("ADD", [total, term][:: pick(drawn, 1, -1)])
    check(drawn)
    assert [event.multiply_adds for event in events(drawn)] == [2 * (99 if stride == 1 else 30) * 9 * 256 // groups]


def normalized(model, x):
    centered = model.op("SUB", [x, model.random((1, 1, 1, 16))])
    return model.op("ADD", [model.op("MUL", [centered, model.random((16,))]), model.random(())])


@pytest.mark.parametrize("code", ["CONV_2D", "DEPTHWISE_CONV_2D"])
@pytest.mark.parametrize("order", [1, -1])
def test_a_shared_batch_norm_is_added_and_subtracted_in_the_weights(drawn, code, order):
    x = drawn.input((2, 9, 11, 16))
    norm = normalized(drawn, x)
    mixed = drawn.op("ADD", [branch(drawn, x, code, (3, 3)), drawn.op("ADD", [norm, branch(drawn, x, code, (1, 1))])])
    drawn.op("ADD", [x, drawn.op("MUL", [drawn.op("SUB", [mixed, norm][::order]), drawn.random(())])])
    assert len(check(drawn)) == 1


def test_depthwise_branches_with_int8_weights_become_one(drawn):
    given = weighted(
        drawn, "DEPTHWISE_CONV_2D", "dynamic_per_channel", (1, 9, 11, 16), (1, 3, 3, 16), **window_options()
    )
    wide = drawn.operators[-1].outputs[0]
    drawn.op("ADD", [drawn.op("ADD", [branch(drawn, given.x, "DEPTHWISE_CONV_2D", (1, 1)), wide]), given.x])
    drawn.tolerance = "type"
    assert len(check(drawn)) == 1


@pytest.mark.parametrize("shape", [(16, 1), (9, 16, 16)], ids=str)
def test_a_constant_that_is_not_one_for_each_channel_stays_out_of_the_weights(model, shape):
    x = model.input((1, 9, 16, 16))
    model.op("ADD", [branch(model, x, "DEPTHWISE_CONV_2D", (3, 3)), model.op("MUL", [x, model.random(shape)])])
    check(model)


@pytest.mark.parametrize("sizes", [[(3, 1), (1, 3)], [(2, 2), (3, 3)], [(4, 4), (3, 3)], [(2, 2), (1, 1)]], ids=str)
@pytest.mark.parametrize("stride, side", [(1, 9), (2, 9), (2, 10)])
def test_branches_with_other_windows_keep_their_places(model, sizes, stride, side):
    x = model.input((1, side, side, 16))
    model.op("ADD", [branch(model, x, "CONV_2D", size, stride) for size in sizes])
    check(model)


@pytest.mark.parametrize("scheme", ["float32", "int8_per_channel", "uint8"])
@pytest.mark.parametrize("code", ["CONV_2D", "DEPTHWISE_CONV_2D"])
@pytest.mark.parametrize(
    "size, dilation, taps", [(3, (6, 7), 1), (3, (5, 7), 3), (3, (5, 6), 9), (5, (3, 9), 3), (4, (7, 7), 4)], ids=str
)
def test_taps_that_read_only_padding_are_dropped(model, scheme, code, size, dilation, taps):
    weights = (8 if code == "CONV_2D" else 1, size, size, 8)
    weighted(model, code, scheme, (1, 6, 7, 8), weights, **window_options("SAME", dilation=dilation))
    check(model)
    assert sum(event.multiply_adds for event in events(model)) == 6 * 7 * 8 * weights[0] * taps


@pytest.mark.parametrize("channels_first", [False, True])
@pytest.mark.parametrize("images", [2, 1])
def test_global_features_of_a_point_cloud_are_convolved_once(model, channels_first, images):
    """Unless the convolution takes the clouds as one image, whose points then have different features."""
    if channels_first:
        stretched = model.op("TILE", [model.input((2, 5, 1)), np.int32([1, 1, 40])])
        stretched = model.op("TRANSPOSE", [stretched, np.int32([0, 2, 1])])
    else:
        stretched = model.op("TILE", [model.input((2, 1, 5)), np.int32([1, 40, 1])])
    joined = model.op("CONCATENATION", [model.input((2, 40, 9)), stretched], axis=2)
    convolve(model, model.op("RESHAPE", [joined, np.int32([images, 1, -1, 14])]), 14, 11)
    check(model)
    assert sum(event.multiply_adds for event in events(model)) == 2 * 11 * (40 * 9 + 5 if images == 2 else 40 * 14)


@pytest.mark.parametrize("place", [0, 1, 3])
@pytest.mark.parametrize("code, sizes", [("TILE", [1, 6, 7, 1]), ("BROADCAST_TO", [2, 6, 7, 5])])
def test_global_features_are_found_among_several_branches(model, place, code, sizes):
    branches = [model.input((2, 6, 7, channels)) for channels in (2, 3, 4)]
    branches.insert(place, model.op(code, [model.input((2, 1, 1, 5)), np.int32(sizes)]))
    convolve(model, model.op("CONCATENATION", branches, axis=3), 14, 11)
    check(model)
    assert sum(event.multiply_adds for event in events(model)) == 2 * 11 * (6 * 7 * 9 + 5)
