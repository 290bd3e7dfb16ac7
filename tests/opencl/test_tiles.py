"""The tiles that large GPUs get, run on whatever device is at hand, and the choice among them."""

from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from armpy.backends.opencl import tiles
from armpy.backends.opencl.tiles import LOCAL_TILES, Capacity, Gemm
from armpy.conformance.gemm_operands import operands
from armpy.tflite import Interpreter

from ..cpu.models import convolve, edge, pick, random_window, weighted, window_options
from ..cpu.test_norms import Speller, normalized, with_oracle
from ..transformers.spellings import tensorflow_attention
from .harness import LARGE, MOBILE, Loaded, check


@pytest.fixture(params=[*LOCAL_TILES, None], ids=lambda tile: "-".join(map(str, tile or ["split"])))
def kernel(request, gpu, monkeypatch):
    """Every GEMM gets one local tile, or else has its depth split. Returns the kernel's name."""
    monkeypatch.setattr(gpu, "capacity", LARGE._replace(local_bytes=gpu.capacity.local_bytes))
    monkeypatch.setattr(tiles, "local_tile", lambda *_: request.param)
    return "tiled_gemm" if request.param and request.param.items <= gpu.largest_group else "gemm"


def check_on(kernel, model):
    check(model)
    assert kernel in Loaded(model.build()).labels(model.feeds()[0])


@pytest.mark.parametrize("scheme", ["float32", "int8_per_channel"])
def test_a_convolution_of_any_size(drawn, kernel, scheme):
    size, groups, inputs = drawn.shape(2, 1, 3), pick(drawn, 1, 1, 2), edge(drawn, 33)
    image, options = random_window(drawn, size, drawn.shape(2, 1, 2), drawn.shape(2, 1, 2), (5, 12))
    weighted(
        drawn, "CONV_2D", scheme, (2, *image, groups * inputs), (groups * edge(drawn, 33), *size, inputs), **options
    )
    check_on(kernel, drawn)


def test_a_product_of_several_tiles_and_stages_with_a_residual(model, kernel):
    x = model.input((1, 11, 12, 68))
    model.op("ADD", [x, convolve(model, x, 68, 68, 2)], fused_activation_function="RELU6")
    check_on(kernel, model)


def test_a_transposed_convolution_with_a_phase_that_has_no_taps(model, kernel):
    given = operands(model, "float32", (2, 2, 3, 9), (5, 1, 3, 9))
    tensors = [[2, 4, 6, 5], given.weights, given.x, given.bias]
    model.op("TRANSPOSE_CONV", tensors, given.output, **window_options(stride=(2, 2)))
    check_on(kernel, model)


def test_an_infinity_in_either_matrix_stays_in_its_row_or_column(model, kernel):
    x, y = model.random((2, 5, 20)), model.random((2, 20, 11))
    x[0, -1, -1] = x[1, 0, 0] = y[0, -1, -1] = y[1, 0, 0] = np.inf
    model.op("BATCH_MATMUL", [model.input(x), model.input(y)])
    check_on(kernel, model)


def test_one_row_a_depthwise_layer_and_a_softmax_on_a_large_device(drawn, gpu, monkeypatch):
    monkeypatch.setattr(gpu, "capacity", MOBILE._replace(compute_units=100))
    y = convolve(drawn, drawn.input((1, 3, 5, 9)), 9, size=pick(drawn, 2, 3, 5))
    y = drawn.op("FULLY_CONNECTED", [y, drawn.constant((128 + edge(drawn, 33), 135), low=-0.1, high=0.1), None])
    drawn.op("SOFTMAX", [y], beta=1.0)
    check(drawn)


@pytest.mark.parametrize("device", [None, LARGE, MOBILE], ids=["at hand", "large", "mobile"])
def test_a_stream_of_shapes_builds_no_program_after_the_first(model, gpu, monkeypatch, device):
    from armpy.backends.opencl import programs

    if device:
        monkeypatch.setattr(gpu, "capacity", device._replace(local_bytes=gpu.capacity.local_bytes))
    y = convolve(model, convolve(model, model.input((1, 2, 2, 32)), 32, size=3), 32, 64, activation="RELU")
    y = model.op("RESHAPE", [y, [1, -1, 2, 32]])
    y = model.op("L2_NORMALIZATION", [tensorflow_attention(model, y, y, y, None, 32)])
    model.op("FULLY_CONNECTED", [y, model.constant((128, 64), low=-0.1, high=0.1), None])
    with mock.patch.object(programs, "program", side_effect=programs.program) as program:
        interpreter, counts = Interpreter(model_content=model.build(), backends=["GpuAcc"]), []
        for height, width in [(2, 2), (1, 1), (1, 7), (5, 9), (16, 16), (31, 33), (64, 64)]:
            interpreter.resize_tensor_input(0, (1, height, width, 32))
            interpreter.allocate_tensors()
            interpreter.placement()
            counts.append((len({call.args for call in program.call_args_list}), program.call_count))
    built, asked = zip(*counts, strict=True)
    assert len(set(built)) == 1
    assert len(set(asked)) == len(asked)


@pytest.mark.parametrize("rows, length", [(2, 5000), (1, 70_000)])
def test_a_long_norm_gets_large_work_groups_and_then_several_launches(model, gpu, monkeypatch, rows, length):
    monkeypatch.setattr(gpu, "capacity", MOBILE)
    gamma = model.random((length,))
    model.op("RELU", [Speller(model).norm(model.input((rows, length)), (rows, length), [1], True, gamma)])
    with_oracle(model, lambda x: np.maximum(normalized(x, 1) * gamma, 0))
    assert set(check(model)) == ({"normalize"} if rows == 2 else {"reduce", "chain"})


def work_items(device, gemm):
    if tile := tiles.local_tile(device, gemm):
        return gemm.slices * tile.groups(gemm) * tile.items
    tile = tiles.direct_tile(device, gemm, 256)
    return gemm.slices * -(-gemm.pixels // tile.rows) * gemm.vec4s // 2 * tile.lanes


@pytest.mark.parametrize("device", [LARGE, MOBILE])
@pytest.mark.parametrize("gemm", [Gemm(1, 49, 1152, 128), Gemm(1, 196, 576, 64), Gemm(1, 128, 384, 96)])
def test_a_small_deep_product_gives_every_compute_unit_work(device, gemm):
    assert work_items(device, gemm) >= 128 * device.compute_units


@settings(derandomize=True, deadline=None)
@given(
    st.builds(Capacity, st.integers(1, 300), st.booleans(), st.sampled_from([16384, 32768, 65536]), st.booleans()),
    st.builds(
        Gemm, st.integers(1, 9), st.integers(1, 10**5), st.integers(0, 2000), st.integers(1, 99).map(lambda n: 2 * n)
    ),
    st.integers(1, 256),
)
def test_a_tile_is_within_the_limits_of_its_device(device, gemm, largest_group):
    if tile := tiles.local_tile(device, gemm):
        assert device.has_local_memory
        assert tile.local_bytes <= device.local_bytes
    rows, width, height, lanes = tiles.direct_tile(device, gemm, largest_group)
    if lanes > 1:
        assert width * height * lanes <= min(largest_group, tiles.most_split_items(device, rows))
        assert 32 * rows * tiles.most_split_items(device, rows) < device.local_bytes


@settings(derandomize=True, deadline=None)
@given(st.integers(1024, 65536), st.integers(1, 10**4), st.integers(1, 10**5), st.integers(1, 200), st.integers(1, 256))
def test_attention_is_within_the_limits_of_its_device(local_bytes, count, keys, vec4s, largest_group):
    tile = tiles.attention_tile(LARGE._replace(local_bytes=local_bytes), count, keys, vec4s, largest_group)
    assert 0 < tile.lanes * tile.splits * tile.tiles <= largest_group
    assert tile.local_bytes < local_bytes
