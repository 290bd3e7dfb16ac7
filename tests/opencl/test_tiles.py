"""The tiles that large GPUs get, run on whatever device is at hand, and the choice among them."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from armpy.backends.opencl import tiles
from armpy.backends.opencl.tiles import LOCAL_TILES, Capacity, Gemm
from armpy.conformance.gemm_operands import operands

from ..cpu.models import convolve, edge, pick, random_window, weighted, window_options
from .harness import Loaded, check

LARGE = Capacity(compute_units=100, is_gpu=True, local_bytes=48 << 10, has_local_memory=True)
MOBILE = Capacity(compute_units=10, is_gpu=True, local_bytes=32 << 10, has_local_memory=False)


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
