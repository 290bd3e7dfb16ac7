"""The com.microsoft operators, against ONNX Runtime."""

import numpy as np
import pytest

from armpy.errors import InvalidArgumentException

from .graphs import assert_close, noise, ort, steps_of, whole_numbers
from .nodes import check_node, node_model

SIZES = (2, 5), (1, 1), (3, 19)  # batches and lengths
U8, F32, I32 = np.uint8, np.float32, np.int32


def check(kind, inputs, outputs=1, **options):
    return check_node(f"com.microsoft.{kind}", inputs, outputs, opset=1, **options)


def rows(*depth, seed=0):
    return [noise(*size, *depth, seed=seed) for size in SIZES]


def stored(*shape, seed=0):
    return [whole_numbers(n, *shape, dtype=U8, seed=seed) for n in (2, 1)], F32(0.02 + seed / 100), U8(120 + seed)


def lengths():
    return [np.maximum(length - np.arange(batch), 1).astype(I32) for batch, length in SIZES]


def padding():
    return [(np.arange(size[1]) < own[:, np.newaxis]).astype(I32) for size, own in zip(SIZES, lengths(), strict=True)]


def angles(half):
    return np.cos(noise(64, half)), np.sin(noise(64, half))


@pytest.mark.parametrize(("kind", "biased"), [("Gelu", 0), ("BiasGelu", 1), ("FastGelu", 1), ("QuickGelu", 0)])
def test_gelus(kind, biased):
    check(kind, [rows(24), *[noise(24)] * biased])


@pytest.mark.parametrize(("kind", "vectors"), [("SkipLayerNormalization", 3), ("SkipSimplifiedLayerNormalization", 2)])
def test_norms_of_a_sum(kind, vectors):
    session = check(kind, [rows(24), rows(24, seed=1), *(noise(24, seed=n) for n in range(vectors))], epsilon=1e-5)
    assert "normalize" in steps_of(session)


def test_embeddings_with_their_norm():
    words, segments = ([whole_numbers(*size, dtype=U8).astype(I32) % count for size in SIZES] for count in (50, 2))
    tables = noise(50, 16), noise(20, 16), noise(2, 16), noise(16), noise(16, seed=1)
    check("EmbedLayerNormalization", [words, segments, *tables, padding()], 3)


@pytest.mark.parametrize(("name", "parameters"), [("Relu", None), ("Clip", [-1.0, 2.0]), ("HardSigmoid", [0.3, 0.5])])
def test_a_convolution_with_a_residual_and_an_activation(name, parameters):
    inputs = [[noise(1, 4, 6, 5)], noise(8, 4, 3, 3), noise(8), [noise(1, 8, 6, 5)]]
    check("FusedConv", inputs, pads=[1] * 4, activation=name, activation_params=parameters)


def test_fused_products():
    check("FusedGemm", [[noise(3, 8)], noise(5, 8), noise(5)], transB=1, activation="LeakyRelu", activation_alpha=0.1)
    check("FusedMatMul", [[noise(2, 8, 3)], [noise(2, 5, 8)]], transA=1, transB=1, alpha=0.5)
    check("FusedMatMul", [[noise(3, 2, 4, 8)], [noise(5, 2, 4, 8)]], transBatchA=1, transBatchB=1, transB=1)


@pytest.mark.parametrize("unidirectional", [0, 1])
@pytest.mark.parametrize("mask", [None, lengths(), padding()], ids=["unmasked", "lengths", "padding"])
def test_attention_with_its_projections(mask, unidirectional):
    inputs = [rows(32), noise(32, 96) / 5, noise(96), mask]
    assert "attention" in steps_of(check("Attention", inputs, num_heads=4, unidirectional=unidirectional))


def test_attention_extends_its_past():
    past = [noise(2, batch, 4, 7, 8) for batch, _ in SIZES]
    check("Attention", [rows(32), noise(32, 96) / 5, noise(96), None, past], 2, num_heads=4, unidirectional=1)


def test_quantized_attention():
    x = [whole_numbers(*size, 32, dtype=U8) for size in SIZES]
    weights = whole_numbers(32, 96, dtype=np.int8) // 2
    inputs = [x, weights, noise(96), F32(0.01), F32(0.005), lengths(), U8(128), np.int8(0)]
    check("QAttention", inputs, num_heads=4)


def test_one_causal_query_sees_every_key():
    check("MultiHeadAttention", [[noise(1, 1, 8)], [noise(1, 5, 8)], [noise(1, 5, 8)]], num_heads=2, unidirectional=1)


def test_multi_head_attention():
    operands = [rows(32, seed=n) for n in range(3)]
    bias = [noise(1, 4, length, length) for _, length in SIZES]
    check("MultiHeadAttention", [*operands, noise(96), padding(), bias], num_heads=4, scale=0.3)
    past = [[noise(batch, 4, 6, 8, seed=n) for batch, _ in SIZES] for n in range(2)]
    check("MultiHeadAttention", [*operands, None, None, None, *past], 3, num_heads=4, unidirectional=1)
    check("MultiHeadAttention", [operands[0], *past], num_heads=4)


@pytest.mark.parametrize("interleaved", [0, 1])
def test_rotary_embeddings(interleaved):
    positions = [whole_numbers(*size, dtype=U8).astype(np.int64) % 64 for size in SIZES]
    check("RotaryEmbedding", [rows(32), positions, *angles(4)], interleaved=interleaved)
    first = [np.array([n]) for n in (0, 9, 3)]
    check(
        "RotaryEmbedding", [rows(32), first, *angles(2)], interleaved=interleaved, num_heads=4, rotary_embedding_dim=4
    )


def grouped_inputs(calls, is_packed=False):
    """A call is a batch's new tokens, the cache's length, and how many tokens each of the batch then has."""
    parts = [
        [noise(len(totals), count, depth, seed=n) for count, _, totals in calls] for n, depth in enumerate((64, 32, 32))
    ]
    if is_packed:
        parts = [[np.concatenate(own, -1) for own in zip(*parts, strict=True)], None, None]
    caches = [[noise(len(totals), 2, size, 16, seed=n) for _, size, totals in calls] for n in range(2)]
    last, longest = [np.array(totals, I32) - 1 for *_, totals in calls], [np.array(max(c[2]), I32) for c in calls]
    return [*parts, *caches, last, longest, *angles(8)]


@pytest.mark.parametrize("is_packed", [False, True])
@pytest.mark.parametrize(
    "options", [{}, {"do_rotary": 1, "softcap": 2.0}, {"do_rotary": 1, "rotary_interleaved": 1, "local_window_size": 3}]
)
def test_grouped_query_attention_takes_a_prompt_and_then_tokens(options, is_packed):
    calls = [(6, 0, [6, 6]), (1, 6, [7, 7]), (1, 7, [8]), (4, 8, [12])]
    session = check("GroupQueryAttention", grouped_inputs(calls, is_packed), 3, num_heads=4, kv_num_heads=2, **options)
    assert "attention" in steps_of(session)


def test_grouped_query_attention_writes_into_a_longer_cache_and_never_past_it():
    model, (feed,) = node_model(
        "com.microsoft.GroupQueryAttention", grouped_inputs([(1, 9, [7, 4])]), 3, 1, num_heads=4, kv_num_heads=2
    )
    session = ort.InferenceSession(model.SerializeToString())
    keys = session.run(None, feed)[1]
    np.testing.assert_array_equal(
        keys[1, :, :4], np.concatenate([feed["x3"][1, :, :3], feed["x1"][1].reshape(2, 1, 16)], 1)
    )
    with pytest.raises(InvalidArgumentException, match="out of range"):
        session.run(None, feed | {"x5": np.array([9, 3], I32)})


@pytest.mark.parametrize(("depth", "columns"), [(256, 136), (40, 8)])
@pytest.mark.parametrize("zero_points", [None, U8, F32])
@pytest.mark.parametrize(("bits", "level"), [(4, 0), (4, 4), (8, 4)])
def test_products_with_blocks_of_narrow_weights(bits, level, zero_points, depth, columns):
    if bits == 8 and zero_points is F32:
        pytest.skip("ONNX Runtime takes no such zero points")
    blocks = -(-depth // 32)
    packed, scales = whole_numbers(columns, blocks, 4 * bits, dtype=U8), noise(columns, blocks) / 9
    offsets = {U8: whole_numbers(columns, -(-blocks * bits // 8), dtype=U8), F32: noise(columns, blocks) + 8}
    inputs = [rows(depth), packed, scales, offsets.get(zero_points), None, noise(columns)]
    options = {"K": depth, "N": columns, "bits": bits, "block_size": 32, "accuracy_level": level}
    check("MatMulNBits", inputs, tolerance=0.03 if level else 1e-4, **options)


@pytest.mark.kernels
@pytest.mark.parametrize("block_size", [16, 32, 128])
def test_a_large_input_costs_no_precision_outside_its_block_and_a_nan_stays_in_its_row(block_size):
    blocks, x = 256 // block_size, noise(15, 256)
    packed, scales = whole_numbers(136, blocks, block_size // 2, dtype=U8), noise(136, blocks) / 9
    x[:, 0], x[3, 200], scales[:, 0] = 1e4, np.nan, 0
    options = {"K": 256, "N": 136, "block_size": block_size, "accuracy_level": 4}
    model, (feed,) = node_model("com.microsoft.MatMulNBits", [[x], packed, scales], 1, 1, **options)
    session = ort.InferenceSession(model.SerializeToString())
    weights = (np.stack([packed & 15, packed >> 4], -1).reshape(136, blocks, -1) - 8.0) * scales[..., np.newaxis]
    assert_close(session.run(None, feed), [(x @ weights.reshape(136, 256).T).astype(F32)], 0.01)
    assert steps_of(session) == ["GEMM int4"]


@pytest.mark.parametrize("bits", [4, 8])
def test_rows_of_a_table_in_blocks(bits):
    table, indices = whole_numbers(30, 8 * bits, dtype=U8), [np.array([[3, -1, 0]]), np.array([[29]])]
    for zero_points in (None, whole_numbers(30, bits // 2, dtype=U8)):
        check("GatherBlockQuantized", [table, indices, noise(30, 4), zero_points], bits=bits, block_size=16)


def test_dynamic_range_products():
    weights, scales = whole_numbers(64, 24, dtype=np.int8) // 2, np.abs(noise(24)) / 50
    check("DynamicQuantizeMatMul", [rows(64), weights, scales, None, noise(24)], tolerance=0.02)
    x, scale, zero_point = stored(5, 64)
    check("MatMulIntegerToFloat", [x, weights, scale, scales, zero_point, None, noise(24)])


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("Sigmoid", {}),
        ("LeakyRelu", {"alpha": 0.2}),
        ("GlobalAveragePool", {"channels_last": 1}),
        ("AveragePool", {"kernel_shape": [3, 3], "pads": [1] * 4, "strides": [2, 2]}),
    ],
)
def test_quantized_functions_of_one_tensor(kind, options):
    check(f"QLinear{kind}", [*stored(4, 6, 6), F32(0.01), U8(100)], steps=1, **options)


def test_quantized_operators_of_several_tensors():
    a, b, result = stored(4, 6), stored(4, 6, seed=1), (F32(0.05), U8(110))
    check("QLinearAdd", [*a, *b, *result], steps=1)
    check("QLinearMul", [*a, *b, *result], steps=1)
    check("QLinearConcat", [*result, *a, *b], steps=1, axis=1)
    check("QLinearWhere", [[x > 128 for x in a[0]], *a, *b, *result], steps=1)


def test_quantized_layers_with_weights_run_in_integers():
    scales, bias, result = np.abs(noise(8)) / 500 + 1e-4, np.arange(8, dtype=I32) * 99, (F32(0.05), U8(110))
    weights = whole_numbers(8, 32, dtype=np.int8) // 2, scales, np.zeros(8, np.int8)
    gemm = check("QGemm", [*stored(32), *weights, bias, *result], steps=1, transB=1, alpha=0.5)
    filters = weights[0].reshape(8, 8, 2, 2), *weights[1:]
    conv = check("QLinearConv", [*stored(5, 5, 8), *filters, *result, bias], steps=1, channels_last=1)
    assert not any("float" in label or "convert" in label for session in (gemm, conv) for label in steps_of(session))
    check("NhwcMaxPool", stored(5, 5, 8)[:1], kernel_shape=[2, 2], strides=[2, 2])
