"""Transposed and 3-D convolutions, 16-bit inputs, 4-bit weights and computed weights."""

from types import SimpleNamespace

import numpy as np
import pytest

from armpy.conformance.gemm_operands import ACTIVATIONS, operands

from .harness import Loaded, check
from .models import any_zero_point, edge, pick, random_window, weighted, window_options
from .test_gemm import check_dynamic_range

pytestmark = pytest.mark.kernels


def spatial_options(padding, stride, dilation=()):
    options = dict(zip(("stride_w", "stride_h", "stride_d"), stride[::-1], strict=False), padding=padding)
    return options | {f"dilation_{axis}_factor": step for axis, step in zip("whd", dilation[::-1], strict=False)}


@pytest.mark.parametrize("scheme", ["float32", "uint8", "int8_per_channel", "16x8", "3d"])
@pytest.mark.parametrize("padding", ["SAME", "VALID"])
def test_transposed_convolution(drawn, scheme, padding):
    rank = 3 if scheme == "3d" else 2
    size, stride, source = drawn.shape(rank, 1, 7 - rank), drawn.shape(rank, 1, 4), drawn.shape(rank, 1, 18 // rank)
    dilation = drawn.shape(3, 1, 2) if rank == 3 else (1, 1)
    axes = zip(source, size, stride, dilation, strict=True)
    target = [(n - 1) * s + 1 + int(drawn.rng.integers(s)) + (k - 1) * d * (padding == "VALID") for n, k, s, d in axes]
    batch, inputs, outputs = pick(drawn, 1, 2), edge(drawn, 33), edge(drawn, 33)
    weights, axis = ((*size, outputs, inputs), 3) if rank == 3 else ((outputs, *size, inputs), 0)
    given = operands(drawn, "float32" if rank == 3 else scheme, (batch, *source, inputs), weights, axis)
    options = spatial_options(padding, stride, dilation * (rank == 3))
    tensors, code = [[batch, *target, outputs], given.weights, given.x, given.bias], "TRANSPOSE_CONV"
    activation = pick(drawn, *ACTIVATIONS)
    drawn.op(
        "CONV_3D_TRANSPOSE" if rank == 3 else code,
        tensors,
        given.output,
        **options,
        fused_activation_function=activation,
    )
    check(drawn, portable=bool(given.x.quantization))


@pytest.mark.parametrize("ending", ["swish", "residual"])
@pytest.mark.parametrize("code", ["TRANSPOSE_CONV", "CONV_3D"])
def test_what_follows_is_fused_or_run_apart(model, code, ending):
    if code == "CONV_3D":
        given, shape = operands(model, "float32", (2, 3, 4, 5, 6), (2, 3, 3, 6, 7), 4), (2, 3, 4, 5, 7)
        y = model.op(code, given[:3], **spatial_options("SAME", (1, 1, 1), (1, 1, 1)))
    else:
        given, shape = operands(model, "float32", (2, 4, 5, 6), (7, 2, 2, 6)), (2, 8, 10, 7)
        y = model.op(code, [shape, given.weights, given.x, given.bias], given.output, **window_options(stride=(2, 2)))
    model.op(*(("MUL", [y, model.op("LOGISTIC", [y])]) if ending == "swish" else ("ADD", [model.input(shape), y])))
    assert set(check(model)) - {"copy", "join", "GEMM", "Winograd"} == (
        {"add"} if (code, ending) == ("TRANSPOSE_CONV", "residual") else set()
    )


@pytest.mark.parametrize("padding", ["SAME", "VALID"])
def test_convolution_in_three_dimensions(drawn, padding):
    size, stride, dilation = drawn.shape(3, 1, 3), drawn.shape(3, 1, 3), drawn.shape(3, 1, 2)
    image = [(k - 1) * d + spare for k, d, spare in zip(size, dilation, drawn.shape(3, 1, 8), strict=True)]
    inputs = edge(drawn, 17)
    given = operands(drawn, "float32", (pick(drawn, 1, 2), *image, inputs), (*size, inputs, edge(drawn, 33)), 4)
    drawn.op("CONV_3D", given[:3], **spatial_options(padding, stride, dilation))
    check(drawn)


@pytest.mark.parametrize("kind", ["plain", "grouped", "depthwise", "multiplier"])
@pytest.mark.parametrize("scheme", ["16x8", "16x8_int32_bias"])
def test_16x8_convolution(drawn, kind, scheme):
    size, channels = drawn.shape(2, 1, 4), edge(drawn, 65)
    image, options = random_window(drawn, size, drawn.shape(2, 1, 2), drawn.shape(2, 1, 2))
    x = (pick(drawn, 1, 2), *image, channels * (1 + (kind == "grouped")))
    if kind in ("plain", "grouped"):
        weighted(drawn, "CONV_2D", scheme, x, (2 * edge(drawn, 33), *size, channels), **options)
    else:
        weighted(drawn, "DEPTHWISE_CONV_2D", scheme, x, (1, *size, channels * (1 + (kind == "multiplier"))), **options)
    drawn.inputs[0].quantization = drawn.tensor("int16", scale=drawn.inputs[0].scale, zero_point=0).quantization
    check(drawn, portable=True)


@pytest.mark.parametrize("depth", [515, 516, 517, 4000])
def test_16_bit_sums_past_32_bits_are_exact(model, depth):
    x = model.input(np.int16([[-32768], [32767], [-1]]).repeat(depth, 1), scale=1, zero_point=0)
    weights = model.constant(np.int8([[-127], [127]]).repeat(depth, 1), scale=1, zero_point=0)
    model.op("FULLY_CONNECTED", [x, weights, None], model.tensor("int16", scale=depth * 128, zero_point=0))
    model.steps = 0
    check(model, portable=True, expected=[np.int16([[32512, -32512], [-32511, 32511], [1, -1]])])


@pytest.mark.parametrize("block_size", [32, 64, None])
def test_four_bit_weights_stay_packed(drawn, block_size):
    rows, columns = pick(drawn, 1, 2, 3, 4, 5, 6, 29), 128 + edge(drawn, 33)
    weights = drawn.constant((columns, 256), "qint4", **({"block_size": block_size} if block_size else {"axis": 0}))
    x = drawn.rng.integers(0, 256, (rows, 256)) - drawn.rng.integers(256, size=(rows, 1))
    x[:, 0], x[:, 1] = x.min(1), x.min(1) + 255  # whole numbers that span 255 lose nothing as bytes
    x[:, :2] -= np.maximum(x[:, :1], 0)
    x = drawn.input(np.minimum(x, x[:, 1:2]).astype(np.float32))
    drawn.op("FULLY_CONNECTED", [x, weights, drawn.constant((columns,))], fused_activation_function="RELU")
    check(drawn)
    assert "GEMM int4" in Loaded(drawn.build()).labels(drawn.feeds()[0])


@pytest.mark.parametrize("rows", range(1, 10))
def test_the_largest_four_bit_products_add_up_exactly_in_every_tile(model, rows):
    """The depth is an odd number of eights. Zeros become the byte -128, and the weight 7 is stored as 15."""
    stored = model.rng.integers(-8, 8, (128, 264)).astype(np.int8)
    stored[::2] = 7
    x = np.float32(model.rng.integers(256, size=(rows, 264)))
    x[:, :136], x[:, -1] = 0, 255
    model.op("FULLY_CONNECTED", [model.input(x), model.constant(stored, scale=1.0, zero_point=0), None])
    loaded = Loaded(model.build())
    np.testing.assert_array_equal(loaded.run([x])[0], x @ np.float32(stored).T)
    assert "GEMM int4" in loaded.labels([x])


def test_weights_that_only_start_small_are_not_cut_to_four_bits(model):
    stored = model.rng.integers(-8, 8, (128, 256)).astype(np.int8)
    stored[-1, -1] = 100
    weights = model.constant(stored, scale=0.5, zero_point=0)
    model.op("FULLY_CONNECTED", [model.input(np.arange(256, dtype=np.float32)[np.newaxis]), weights, None])
    check(model)


@pytest.mark.parametrize("scheme", ["float32", "uint8", "int8_per_channel"])
@pytest.mark.parametrize("rows", [(1, 4), (5, 40)], ids=str)
def test_computed_weights(drawn, scheme, rows):
    depth = edge(drawn)
    given = operands(drawn, scheme, (*drawn.shape(1, *rows), depth), (edge(drawn), depth), constant=False)
    drawn.op("FULLY_CONNECTED", given[:3], given.output, fused_activation_function=pick(drawn, *ACTIVATIONS))
    check(drawn, portable=scheme != "float32")


@pytest.mark.parametrize("type", ["float32", "qint8"])
@pytest.mark.parametrize("adj_y", [False, True])
def test_batched_products_of_few_rows_or_of_bytes(drawn, type, adj_y):
    rows, depth, columns = pick(drawn, 1, 2, 4, *[19] * (type == "qint8")), edge(drawn), edge(drawn)
    x, y = (2, 3, rows, depth), (pick(drawn, 1, 3), *((columns, depth) if adj_y else (depth, columns)))
    output = drawn.tensor(type, low=-3 * depth**0.5, high=3 * depth**0.5)
    drawn.op("BATCH_MATMUL", [drawn.input(x, type), drawn.input(y, type)], output, adj_y=adj_y)
    check(drawn, portable=type == "qint8")


@pytest.mark.parametrize("adj_y", [False, True])
@pytest.mark.parametrize("rows", [(5, 20), (48, 130), (390, 420)], ids=str)
def test_products_of_bytes_with_any_zero_points(drawn, rows, adj_y):
    (rows,), depth, columns = drawn.shape(1, *rows), edge(drawn, 129), pick(drawn, 3, 8, edge(drawn, 129))
    adj_x = pick(drawn, False, False, True)
    shapes = (2, *(rows, depth)[:: 1 - 2 * adj_x]), (pick(drawn, 1, 2), *(depth, columns)[:: 1 - 2 * adj_y])
    inputs = [drawn.input(shape, any_zero_point(drawn, "qint8")) for shape in shapes]
    output = drawn.tensor("qint8", low=-5 * depth, high=5 * depth)
    drawn.op("BATCH_MATMUL", inputs, output, adj_x=adj_x, adj_y=adj_y)
    check(drawn, portable=True)


@pytest.mark.parametrize("adj_y", [False, True])
@pytest.mark.parametrize("per_column", [False, True])
@pytest.mark.parametrize("x_batch", [(2, 3), (1,), (2, 1)], ids=str)
def test_floats_by_a_batch_of_int8_matrices(drawn, adj_y, per_column, x_batch):
    depth, columns = 40 + edge(drawn, 65), 40 + edge(drawn, 65)
    scaling = {"axis": 3 - adj_y} if per_column else {"symmetric": True}
    y = drawn.constant((2, 3, *((columns, depth) if adj_y else (depth, columns))), "qint8", **scaling)
    x = drawn.input((*x_batch, 10 + edge(drawn, 33), depth))
    drawn.op("BATCH_MATMUL", [x, y], adj_y=adj_y)
    assert ("quantize" in check_dynamic_range(drawn, SimpleNamespace(x=x))) == (x_batch != (2, 1))


@pytest.mark.parametrize("adj_y", [False, True])
def test_a_batch_of_constant_matrices_is_packed_once(drawn, adj_y):
    depth, columns = edge(drawn, 65), edge(drawn, 129)
    y = drawn.constant((3, *((columns, depth) if adj_y else (depth, columns))))
    drawn.op("BATCH_MATMUL", [drawn.input((2, pick(drawn, 1, 3), 8 + edge(drawn, 33), depth)), y], adj_y=adj_y)
    assert check(drawn) == ["GEMM"]


@pytest.mark.parametrize("type", ["int8", "uint8"])
def test_short_additions_round_near_ties_as_the_reference_does(drawn, type):
    size, zero_point = edge(drawn, 256), pick(drawn, 0, 100)
    first, second = (drawn.input((size,), type, scale=span / 255, zero_point=zero_point) for span in (2, 22))
    drawn.op("ADD", [first, second], drawn.tensor(type, scale=24 / 255, zero_point=zero_point))
    drawn.steps = 0
    check(drawn, portable=True)


@pytest.mark.parametrize("thin", ["rows", "columns"])
def test_thin_products_of_two_8_bit_inputs_run_in_place(drawn, thin):
    few, many, depth = pick(drawn, 1, 1, 2, 4 if thin == "rows" else 2), edge(drawn, 129), 47 + edge(drawn)
    rows, columns = (few, many) if thin == "rows" else (many, few)
    x, y = (drawn.input((2, count, depth), "qint8", low=-1, high=2) for count in (rows, columns))
    drawn.op("BATCH_MATMUL", [x, y], drawn.tensor("qint8", low=-depth, high=depth), adj_y=True)
    assert check(drawn, portable=True) == ["thin", "rescale"]


def test_few_rows_by_many_long_columns_are_multiplied_the_other_way_round(drawn):
    (rows,) = drawn.shape(1, 8, 40)
    columns, depth = (4 * rows + edge(drawn, 33) for _ in range(2))
    x, y = (*pick(drawn, (), (2, 1)), rows, depth), (3, columns, depth)
    drawn.op("BATCH_MATMUL", [drawn.input(x), drawn.input(y)], adj_y=True)
    assert check(drawn)[-1] == "copy"
