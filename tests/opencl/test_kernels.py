"""What only GpuAcc's kernels have: chains, phases, views and float16 storage."""

import numpy as np
import pytest

from armpy.conformance.gemm_operands import operands

from ..cpu.models import convolve, edge, pick, weighted, window_options
from ..transformers.spellings import rotary_in_halves, tensorflow_attention
from .harness import Loaded, check, reference

pytestmark = pytest.mark.usefixtures("gpu")


def test_a_chain_with_broadcasts_and_conversions_is_one_launch(drawn):
    shape = (2, 3, edge(drawn, 33))
    y = drawn.op("DEQUANTIZE", [drawn.input(shape, "qint8")], "float32")
    y = drawn.op("SUB", [drawn.input((3, 1)), y], fused_activation_function="RELU6")
    y = drawn.op("TANH", [drawn.op("MUL", [y, drawn.constant(shape[-1:])])])
    y = drawn.op("DIV", [drawn.constant(0.7), drawn.op("ADD", [drawn.op("MUL", [y, y]), drawn.constant(1.0)])])
    drawn.op("QUANTIZE", [drawn.op("MAXIMUM", [y, drawn.input((2, 1, 1))])], "quint8")
    assert check(drawn) == ["chain"]


def test_a_chain_ends_at_a_fifth_tensor(model):
    y = model.input((5, 7))
    for _ in range(5):
        y = model.op("SUB", [model.input((5, 7)), y])
    assert check(model) == ["chain", "chain"]


@pytest.mark.parametrize("code", ["ADD", "SUB", "MAXIMUM"])
def test_a_result_may_be_both_operands_of_the_next_link(model, code):
    y = model.op("EXP", [model.input((3, 9))])
    model.op(code, [y, y])
    check(model)


def test_a_cast_in_a_chain_reads_stored_values(model):
    y = model.op("CAST", [model.input((3, 9), "qint8")], "float32")
    model.op("CAST", [model.op("MUL", [y, model.constant(2.5)])], "int32")
    assert check(model) == ["chain"]


def test_floor_division_goes_by_the_exact_quotient(model):
    x = np.float32([1, 6, -1, 0.3, 7, -7, 0, 5, np.inf, 1])
    y = np.float32([0.1, 0.2, 0.1, 0.1, -2, 2, -3, 0, 2, np.inf])
    model.tolerance = "exact"
    for code in ("FLOOR_DIV", "FLOOR_MOD"):
        model.op(code, [model.input(x), model.input(y)])
    check(model)


@pytest.mark.parametrize("scheme", ["float32", "uint8", "int8_per_channel"])
def test_a_transposed_convolution_takes_a_launch_for_each_phase(drawn, scheme):
    stride, size, image, inputs = drawn.shape(2, 1, 4), drawn.shape(2, 1, 5), drawn.shape(2, 1, 6), edge(drawn, 17)
    given = operands(drawn, scheme, (2, *image, inputs), (edge(drawn, 33), *size, inputs))
    shape = [2, *np.multiply(image, stride).tolist(), given.weights.shape[0]]
    options = window_options("SAME", stride, activation=pick(drawn, "NONE", "RELU6"))
    drawn.op("TRANSPOSE_CONV", [shape, given.weights, given.x, given.bias], given.output, **options)
    assert check(drawn).count("gemm") == stride[0] * stride[1]


@pytest.mark.parametrize("type", ["float32", "qint8", "quint8"])
@pytest.mark.parametrize("outputs", [None, 7])
def test_a_residual_and_functions_end_a_product_whose_channels_do_not_fill_a_tile(model, type, outputs):
    x = model.input((1, 3, 5, 7), type)
    y = convolve(model, x, 7, outputs, 2)
    y = model.op("LEAKY_RELU", [y], alpha=0.5) if x.quantization else y
    model.op("ADD", [x, y], model.tensor(type, low=-4, high=4), fused_activation_function="RELU6")
    assert check(model) == ["copy", "copy", "gemm" if outputs else "depthwise"]


@pytest.mark.parametrize("depth", [6, 8])
def test_attention_and_rotary_embeddings_read_their_operands_in_place(model, gpu, monkeypatch, depth):
    monkeypatch.setattr(gpu, "capacity", gpu.capacity._replace(is_gpu=True, compute_units=100))
    queries, keys, values = (model.input((2, length, 3, depth)) for length in (5, 19, 19))
    queries = rotary_in_halves(
        model, queries, model.input((5, 1, depth // 2)), model.constant((5, 1, depth // 2)), depth
    )
    tensorflow_attention(model, queries, keys, values, model.input((2, 1, 1, 19)), depth)
    assert check(model) == ["rotary", "attention"]
    content, (feed,) = model.build(), model.feeds()
    np.testing.assert_allclose(Loaded(content, halves=True).run(feed), reference(content, feed), atol=5e-3)


def test_a_product_takes_transposes_as_strides(model):
    x, y = (model.op("TRANSPOSE", [model.input((2, 16, 3, 8)), order]) for order in ((0, 2, 1, 3), (0, 2, 3, 1)))
    model.op("TRANSPOSE", [model.op("BATCH_MATMUL", [x, y]), (0, 2, 1, 3)])
    assert check(model) == ["copy", "gemm"]


@pytest.mark.parametrize("start", [(1, 3), (-(2**40), 2**31), (2**32, -1)], ids=str)
def test_an_update_starts_where_64_bit_coordinates_are_clamped_to(model, start):
    model.op("DYNAMIC_UPDATE_SLICE", [model.input((5, 12)), model.input((2, 4)), model.input(np.int64(start))])
    check(model)


def test_64_bit_arithmetic_and_casts_keep_every_bit(model):
    x, y = np.int64([2**62 + 1, -(2**63), -7, 2**32, 2**63 - 1]), np.int64([3, -1, 2**33, -(2**31), 2])
    model.tolerance, operands = "exact", [model.input(x), model.input(y)]
    for code in ("ADD", "MUL", "MAXIMUM", "FLOOR_MOD"):
        model.op(code, operands)
    for target in ("float32", "bool", "int8"):
        model.op("CAST", operands[:1], target)
    model.op("CAST", [model.op("NEG", [model.input(np.float32([1e19, -1e19, np.nan, -3e12, 2.9]))])], "int64")
    check(model)


@pytest.mark.parametrize("length, copies", [(8, 0), (7, 1)])
def test_joining_copies_only_what_would_lose_its_alignment(model, length, copies):
    parts = [model.op("RESHAPE", [model.op("EXP", [model.input((1, length))]), [length]]) for _ in range(2)]
    model.op("CONCATENATION", parts, axis=0)
    assert check(model).count("copy") == copies


def test_a_sum_keeps_what_is_left_when_its_terms_cancel(model):
    model.op("SUM", [model.input(np.float32([[1e8, 3, -1e8] * 11, [np.inf, 3, 1] * 11])), [1]])
    check(model, expected=[np.float32([33, np.inf])])


def test_64_bit_sums_carry(model):
    model.op(
        "SCATTER_ND", [model.input([[1], [1], [1]]), model.input(np.int64([2**32 - 1, 5, -(2**40)])), [2]], "int64"
    )
    check(model, expected=[np.int64([0, 2**32 + 4 - 2**40])])


def test_halves_are_stored_only_when_asked_for(model):
    x = model.input(np.float32([1 + 2**-12, 3]))
    model.op("REVERSE_V2", [x, [0]])
    assert Loaded(model.build()).run(x.samples)[0].tolist() == [3, 1 + 2**-12]
    assert Loaded(model.build(), halves=True).run(x.samples)[0].tolist() == [3, 1]


def test_a_network_in_halves_stays_close(model):
    x = model.input((1, 9, 10, 6))
    y = model.op("ADD", [convolve(model, convolve(model, x, 6, size=3), 6, 6, 3), x])
    y = model.op("PADV2", [y, [[0, 0], [1, 0], [0, 1], [1, 1]], model.constant(0.5)])
    y = model.op("AVERAGE_POOL_2D", [y], filter_height=2, filter_width=2, **window_options())
    y = model.op("RESIZE_BILINEAR", [y, [5, 6]])
    y = model.op("SELECT_V2", [model.input((8,), "bool"), y, model.constant(())], y)
    rows = model.op("GATHER", [model.constant((4, 8)), model.input([3, 0, 1, 1, 2, 0])])
    y = model.op("BATCH_MATMUL", [y, model.op("MUL", [rows, model.constant((8,))])], adj_y=True)
    model.output(y, model.op("SOFTMAX", [model.op("MEAN", [y, [1, 3]])], beta=1.0))
    weighted(model, "FULLY_CONNECTED", "dynamic", (1, 40), (9, 40))
    model.output(model.operators[-1].outputs[0])
    content, (feed,) = model.build(), model.feeds()
    for got, want in zip(Loaded(content, halves=True).run(feed), reference(content, feed), strict=True):
        assert got.dtype == np.float32
        assert 0 < np.abs(got - want).max() < 5e-3 * np.abs(want).max()
