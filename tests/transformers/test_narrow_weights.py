"""Weights stay as narrow as their file has them, from opening to running."""

import pickle
import tracemalloc

import numpy as np
import pytest

import armpy as ann
from armpy.backends.cpu import machine
from armpy.conformance.compare import run
from armpy.layers.matmul import FullyConnected
from armpy.tflite import Interpreter

from ..cpu.harness import Loaded, assert_same_bits, check
from ..cpu.models import edge, pick
from .networks import run_layer


def labels(model):
    return Loaded(model.build()).labels(model.feeds()[0])


@pytest.mark.parametrize("rows", [(1, 2, 3, 4), (5, 17, 140)], ids=["few", "many"])
@pytest.mark.parametrize("type", ["qint4", "qint8", "quint8"])
def test_weights_behind_a_dequantize_meet_float_rows(drawn, type, rows):
    rows, columns, depth = pick(drawn, *rows), 256 + edge(drawn, 65), pick(drawn, 128, 136, 200)
    weights = drawn.constant((columns, depth), type, **pick(drawn, {}, *[{"axis": 0}] * (type != "quint8")))
    operands = [drawn.input((rows, depth)), drawn.op("DEQUANTIZE", [weights], "float32"), drawn.constant((columns,))]
    product = drawn.op("FULLY_CONNECTED", operands)
    drawn.op(pick(drawn, "RELU", "TANH"), [drawn.op("ADD", [product, drawn.input((rows, columns))])])
    check(drawn)
    assert labels(drawn) == [f"GEMM float32 by int{type[-1]}"]


@pytest.mark.parametrize("rows", [(1, 2, 3, 4), (5, 17, 140)], ids=["few", "many"])
@pytest.mark.parametrize("operator", ["FULLY_CONNECTED", "BATCH_MATMUL"])
@pytest.mark.parametrize("is_exact", [True, False])
def test_floats_that_are_all_bfloat16_are_packed_so(drawn, operator, rows, is_exact):
    rows, columns, depth = pick(drawn, *rows), 512 + edge(drawn, 65), pick(drawn, 128, 136, 200)
    bits = drawn.random((columns, depth)).view(np.uint32) & 0xFFFF0000
    bits[-1, -1] += not is_exact
    weights = [bits.view(np.float32), None] if operator == "FULLY_CONNECTED" else [bits.view(np.float32).T.copy()]
    product = drawn.op(operator, [drawn.input((rows, depth)), *weights])
    drawn.op("RELU", [drawn.op("ADD", [product, drawn.input((rows, columns))])])
    check(drawn)
    assert ("GEMM float32 by bfloat16" in labels(drawn)) == is_exact


@pytest.mark.parametrize("side", [1, 3])
@pytest.mark.parametrize("type", ["qint4", "qint8"])
def test_a_convolution_of_one_pixel_keeps_its_weights_narrow(drawn, type, side):
    columns, depth = 256 + edge(drawn, 65), pick(drawn, 128, 136, 200)
    weights = drawn.op("DEQUANTIZE", [drawn.constant((columns, 1, 1, depth), type, axis=0)], "float32")
    operands = [drawn.input((1, side, side, depth)), weights, drawn.constant((columns,))]
    drawn.op("CONV_2D", operands, stride_h=1, stride_w=1, fused_activation_function="RELU")
    check(drawn)
    assert (labels(drawn) == [f"GEMM float32 by int{type[-1]}"]) == (side == 1)


def test_a_batched_product_takes_weights_whose_columns_are_last(drawn):
    weights = drawn.op("DEQUANTIZE", [drawn.constant((136, 250), "qint8", axis=1)], "float32")
    drawn.op("BATCH_MATMUL", [drawn.input((2, pick(drawn, 1, 9), 136)), weights])
    check(drawn)
    assert labels(drawn) == ["GEMM float32 by int8"]


@pytest.mark.parametrize("rows", [1, 7])
@pytest.mark.parametrize("levels", [16, 256])
@pytest.mark.parametrize("scale_type", [np.float16, np.float32])
def test_blocks_with_zero_points_of_their_own(rows, levels, scale_type):
    rng = np.random.default_rng(0)
    scales = (rng.uniform(-1, 1, (150, 7)) * 10.0 ** rng.integers(-6, 0, (150, 7))).astype(scale_type)
    scaling = ann.Quantization(scales, rng.integers(levels, size=(150, 7)), 1, 32)
    weights = ann.Value.constant(rng.integers(levels, size=(150, 224), dtype=np.uint8), scaling)
    x = np.float32(rng.integers(-100, 156, (rows, 224)))
    x[:, :2] = -100, 155  # whole numbers that span 255 lose nothing as bytes
    descriptor = ann.FullyConnectedDescriptor(m_TransposeWeightMatrix=True)
    result = run_layer(FullyConnected, descriptor, [x], (rows, 150), "CpuAcc", constants=[weights])
    expected = np.float64(x) @ weights.decode(weights.data).T
    np.testing.assert_allclose(result, expected, atol=1e-5 * np.abs(expected).max())


@pytest.mark.parametrize("lookup", ["EMBEDDING_LOOKUP", "GATHER"])
@pytest.mark.parametrize("scaling", [{"block_size": 32}, {"axis": 0}], ids=str)
def test_a_table_that_is_also_the_last_layer_is_never_unpacked(model, lookup, scaling):
    table, ids = model.constant((2048, 512), "qint4", **scaling), model.input(np.int32([5, 2047, 0]))
    if lookup == "GATHER":
        table = model.op("DEQUANTIZE", [table], "float32")
    rows = model.op(lookup, [table, ids] if lookup == "GATHER" else [ids, table], "float32")
    model.output(rows, model.op("FULLY_CONNECTED", [rows, table, None]))
    content, (feed,) = model.build(), model.feeds()
    run(opened(content), feed)  # for the imports
    tracemalloc.start()
    results = run(opened(content + b"\0"), feed)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * len(content) + 2048 * 512 * 3 // 4  # the file, the panels, and less than a byte a weight
    expected = run(opened(content, backends=["CpuRef"]), feed)
    np.testing.assert_allclose(results[0], expected[0], rtol=1e-6)
    np.testing.assert_allclose(results[1], expected[1], atol=0.01 * np.abs(expected[1]).max())


def opened(content, **options):
    interpreter = Interpreter(model_content=content, **options)
    interpreter.allocate_tensors()
    return interpreter


def test_packed_weights_can_still_be_read_and_pickled(model):
    weights = model.constant((256, 128), "qint4", axis=0)
    model.op("FULLY_CONNECTED", [model.input((1, 128)), weights, None])
    interpreter = opened(model.build())
    (number,) = (each["index"] for each in interpreter.get_tensor_details() if each["shape"][0] == 256)
    np.testing.assert_array_equal(interpreter.get_tensor(number), weights.data, strict=True)
    value = interpreter._main.tensor(number).value
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(value)).stored, weights.data, strict=True)


@pytest.mark.parametrize("type", ["qint4", "qint8", "float32"])
def test_packing_on_several_threads_gives_the_same_bits(model, type, monkeypatch):
    monkeypatch.setattr(machine, "_BYTES_WORTH_A_THREAD", 1)
    model.op("FULLY_CONNECTED", [model.input((3, 128)), model.constant((333, 128), type), None])
    content, (feed,) = model.build(), model.feeds()
    # Other bytes, so that the second does not find the first one's weights.
    assert_same_bits(Loaded(content, threads=3).run(feed), Loaded(content + b"\0").run(feed))
