"""What exporters write, and the steps that are left of it."""

import math

import ml_dtypes
import numpy as np
import pytest

from .graphs import assert_agrees, assert_close, model_of, noise, plans_of, session_of, steps_of, whole_numbers
from .nodes import check_node


def feeds(*shapes):
    return [{"x": noise(*shape)} for shape in shapes]


def test_a_channels_first_network_has_one_copy_and_no_batch_norm_or_bias(backend):
    text = """(float[n, 8, h, w] x) => (y) {
        a = Conv<pads = [1, 1, 1, 1], group = 8>(x, depthwise) b = BatchNormalization(a, gamma, beta, mean, variance)
        c = Relu(b) d = Conv(c, pointwise) e = Add(d, bias) f = Div(e, three) g = GlobalAveragePool(f)
        h = Flatten(g) i = MatMul(h, matrix) y = Sub(i, offset) }"""
    constants = {"depthwise": noise(8, 1, 3, 3), "pointwise": noise(16, 8, 1, 1), "bias": noise(1, 16, 1, 1)}
    constants |= {name: noise(8, seed=n) for n, name in enumerate(["gamma", "beta", "mean"])}
    constants |= {"variance": noise(8) ** 2, "three": np.float32(3), "matrix": noise(16, 5), "offset": noise(5)}
    session = assert_agrees(model_of(text, **constants), *feeds((1, 8, 9, 7), (1, 8, 5, 12)), backend=backend)
    if backend == "CpuAcc":
        kinds = [label.split()[0] for label in steps_of(session)]
        assert kinds.count("copy") == 1 and not {"add", "mul", "div", "sub", "formula"} & set(kinds)


@pytest.mark.parametrize("shape", [(4, 1), (1, 4), (1, 1, 1, 4), ()])
@pytest.mark.parametrize("operation", ["Add(p, k)", "Sub(k, p)", "Mul(k, p)", "Div(p, k)"])
def test_a_constant_folds_into_a_product_only_along_its_columns(operation, shape):
    model = model_of(f"(float[4, 6] x) => (y) {{ p = MatMul(x, w) y = {operation} }}", w=noise(6, 4), k=noise(*shape))
    assert_agrees(model, *feeds((4, 6)))


@pytest.mark.parametrize("size", [(5,), (3, 2), (2, 3, 2)])
@pytest.mark.parametrize("groups", [1, 2, 4])
@pytest.mark.parametrize("padding", ["NOTSET", "SAME_LOWER", "VALID"])
def test_convolutions_in_each_rank(size, groups, padding):
    rank, images = len(size), [noise(n, 4, *[extent] * len(size)) for n, extent in ((1, 9), (2, 6))]
    options = {"group": groups, "strides": [2] * rank, "auto_pad": padding}
    options |= {"pads": [1] * rank + [0] * rank} if padding == "NOTSET" else {}
    check_node("Conv", [images, noise(8, 4 // groups, *size), noise(8)], native=rank < 3, **options)
    options |= {"output_padding": [1] * rank, "dilations": [2] * rank} if padding == "NOTSET" else {}
    check_node("ConvTranspose", [images, noise(4, 3, *size), noise(3 * groups)], native=rank < 3, **options)


def test_arithmetic_on_sizes_leaves_no_step_and_needs_one_plan_also_in_floats():
    text = """(float[n] x) => (y, z) {
        s = Shape(x) f = Cast<to = 1>(s) q = Div(f, three) c = Ceil(q) m = Mul(c, half) r = Floor(m) e = Cast<to = 7>(r)
        y = Slice(x, zero, e) l = Squeeze(c) z = Range(origin, l, step) }"""
    reals = {"three": 3, "half": 1.5, "origin": 0, "step": 1}
    model = model_of(text, zero=[0], **{name: np.float32(number) for name, number in reals.items()})
    session = assert_agrees(model, *feeds((40,)))
    first = plans_of(session)
    for count in range(8, 70):
        y, z = session.run(None, {"x": (x := noise(count))})
        assert (y.tolist(), z.tolist()) == (x[: -(-count // 3) * 3 // 2].tolist(), list(range(-(-count // 3))))
    assert plans_of(session) == first and len(first) == 1


@pytest.mark.parametrize("guard", ["w = Identity(p)", "bad = IsNaN(p) w = Where(bad, zero, p)"])
def test_attention_is_one_step_also_where_a_concat_grows_the_cache(guard):
    text = f"""(float[1, 4, n, 16] q, float[1, 4, n, 16] k, float[1, 4, m, 16] past, bool[1, 1, n, t] seen)
        => (y, all) {{
        all = Concat<axis = 2>(past, k) s = Shape(q) d = Gather(s, last) f = Cast<to = 1>(d) r = Sqrt(f) rr = Sqrt(r)
        t = Transpose<perm = [0, 1, 3, 2]>(all) a = Div(q, rr) b = Div(t, rr) l = MatMul(a, b)
        mask = Where(seen, zero, hidden) e = Add(l, mask) p = Softmax(e) {guard} y = MatMul(w, all) }}"""
    model = model_of(text, last=-1, zero=np.float32(0), hidden=np.float32(-np.inf))
    calls = []
    for n, m in ((5, 3), (1, 8), (1, 9)):
        seen = np.tri(n, n + m, m, bool)[np.newaxis, np.newaxis]
        seen[..., 1:2, :] &= "IsNaN" not in guard
        calls.append(
            {"q": noise(1, 4, n, 16), "k": noise(1, 4, n, 16, seed=1), "past": noise(1, 4, m, 16), "seen": seen}
        )
    steps = steps_of(assert_agrees(model, *calls))
    assert "attention" in steps and "softmax" not in steps


def test_qdq_runs_in_integers_also_where_a_dead_channels_bias_fills_int32():
    text = """(uint8[1, 16, 6, 6] x) => (y) {
        a = DequantizeLinear(x, scale, zero) w = DequantizeLinear<axis = 0>(stored, scales)
        b = DequantizeLinear<axis = 0>(steps, bias_scales) c = Conv(a, w, b) y = QuantizeLinear(c, scale, zero) }"""
    scale, scales = np.float32(0.05), np.array([1e-8, *[2e-3] * 7], np.float32)
    constants = {"scale": scale, "zero": np.uint8(128), "scales": scales, "bias_scales": scales * scale}
    constants |= {
        "stored": whole_numbers(8, 16, 1, 1, dtype=np.int8),
        "steps": np.array([2**31 - 999, *range(7)], "i4"),
    }
    session = assert_agrees(model_of(text, **constants), {"x": whole_numbers(1, 16, 6, 6, dtype=np.uint8)}, steps=1)
    assert [label[:8] for label in steps_of(session) if label != "copy"] in (
        ["GEMM int"],
        ["table", "GEMM int", "table"],
    )


@pytest.mark.parametrize("types", [(np.uint16, np.uint16), (np.int16, np.int16), (np.uint8, np.int8)])
@pytest.mark.parametrize("shape", [(256, 130), (130, 256, 1, 1), (16, 256, 3, 3), (130, 256, 1)])
def test_a_product_that_is_no_8_bit_layer_does_not_round_its_input_again(types, shape):
    kind, axis, x = (
        ("MatMul", 1, noise(9, 256)) if len(shape) == 2 else ("Conv", 0, noise(1, 256, *[4] * len(shape[2:])))
    )
    text = f"""(float{list(x.shape)} x) => (y) {{ q = QuantizeLinear(x, step, zero) a = DequantizeLinear(q, step, zero)
        w = DequantizeLinear<axis = {axis}>(stored, scales) p = {kind}(a, w) y = QuantizeLinear(p, fine, last) }}"""
    step, zero = np.float32(8 / 256 ** types[0]().itemsize), types[0](np.iinfo(types[0]).max // 2 + 1)
    constants = {"stored": whole_numbers(*shape, dtype=np.int8), "scales": np.full(shape[axis], 1e-3, np.float32)}
    assert_agrees(model_of(text, step=step, zero=zero, fine=step / 8, last=types[1](0), **constants), {"x": x}, steps=1)


def test_a_product_of_dynamically_quantized_rows_quantizes_them_once():
    text = """(float[n, 64] x) => (y) { q, scale, zero = DynamicQuantizeLinear(x)
        y = com.microsoft.MatMulIntegerToFloat(q, w, scale, scales, zero) }"""
    model = model_of(text, w=whole_numbers(64, 96, dtype=np.int8) // 2, scales=np.float32(0.01))
    steps = steps_of(assert_agrees(model, *feeds((120, 64)), tolerance=0.02))
    assert "reduce" not in steps and steps.count("quantize rows") == 1


def test_a_large_product_of_integers_is_summed_in_parts():
    x = whole_numbers(300, 300, dtype=np.int32)
    assert_agrees(model_of("(int32[300, 300] x) => (y) { y = MatMul(x, x) }"), {"x": x})


@pytest.mark.parametrize("kind", ["MatMulInteger", "ConvInteger"])
def test_dynamic_quantization_becomes_the_dynamic_range_layer(kind):
    is_conv = kind == "ConvInteger"
    text = f"""(float[{"1, 64, n, 4" if is_conv else "n, 64"}] x) => (y) {{ q, scale, zero = DynamicQuantizeLinear(x)
        p = {kind}(q, w, zero, offset) f = Cast<to = 1>(p) both = Mul(scale, scales) y = Mul(f, both) }}"""
    weights = whole_numbers(*((96, 64, 1, 1) if is_conv else (64, 96)), dtype=np.uint8)
    model = model_of(text, w=weights, offset=np.uint8(120), scales=np.float32(0.01))
    session = assert_agrees(model, *feeds((1, 64, 30, 4) if is_conv else (120, 64)), tolerance=0.02)
    assert "quantize rows" in steps_of(session) and "reduce" not in steps_of(session)


def test_integer_products_are_exact_however_deep():
    x, y = np.full((2, 2000), 255, np.uint8), np.full((2000, 3), 253, np.uint8)
    check_node("MatMulInteger", [[x], y, np.uint8(0), np.uint8(2)])
    check_node("ConvInteger", [[x.reshape(2, 2000, 1, 1)], y.reshape(3, 2000, 1, 1)], native=False)


@pytest.mark.parametrize("kind", ["Erf", "Sinh", "Cosh", "Asinh", "Atanh", "Asin", "Acos", "Tan", "Softplus"])
@pytest.mark.parametrize("size", [1e-12, 1e-3, 0.9, 6])
def test_functions_keep_their_precision_for_small_and_large_values(kind, size):
    check_node(kind, [[np.linspace(-size, size, 101, dtype=np.float32)]], tolerance=1e-5)


@pytest.mark.kernels
@pytest.mark.parametrize("dilation", [1, 3])
@pytest.mark.parametrize("taps", range(2, 12))
def test_a_sequence_of_any_length_takes_one_plan_with_winograd_and_keeps_a_nan_to_itself(taps, dilation):
    sequences = [noise(1, 96, length) for length in (200, 1, 9, 47)]
    sequences[0][0, 5, 100], sequences[3][0, 0, 3] = np.nan, np.inf
    inputs = [sequences, noise(80, 96, taps), noise(80)]
    session = check_node("Conv", inputs, tolerance=2e-5, dilations=[dilation], pads=[(taps - 1) * dilation, 0])
    (planner,) = session._main.session.program.planners
    assert any("Winograd" in label for label in steps_of(session)) and len(planner._symbolic) <= 2


def test_a_product_with_one_hot_rows_takes_rows():
    text = "(int32[n, 1] x) => (y) { e = Equal(x, every) f = Cast<to = 1>(e) p = MatMul(f, w) y = Add(p, b) }"
    model = model_of(text, every=np.arange(9, dtype="i4")[np.newaxis], w=noise(9, 5), b=noise(5))
    steps = steps_of(assert_agrees(model, {"x": np.array([[0], [8], [9], [-1], [2**31 - 1], [-(2**31)], [3]], "i4")}))
    assert "gather" in steps and not any("GEMM" in label for label in steps)


@pytest.mark.parametrize("scale", [1 / 300, 0.7, 1 / 3, 0.1, 1.1, 0.999])
def test_a_scale_gives_the_size_that_float32_does(scale):
    sequences = [noise(1, 2, length) for length in (300, 600, 610, 900, 1000, 2099, 2100)]
    check_node("Resize", [sequences, None, np.array([1, 1, scale], np.float32)], mode="linear")


@pytest.mark.parametrize(
    "body",
    [
        "g = HardSigmoid<alpha = 0.16666667>(p) y = Mul(p, g)",
        "a = Add(p, three) c = Clip(a, zero, six) m = Mul(p, c) y = Div(m, six)",
    ],
)
def test_hard_swish_is_finished_by_the_layer_before_it(body):
    reals = {"three": np.float32(3), "zero": np.float32(0), "six": np.float32(6), "w": noise(6, 20)}
    model = model_of(f"(float[9, 6] x) => (y) {{ p = MatMul(x, w) {body} }}", **reals)
    assert len(steps_of(assert_agrees(model, *feeds((9, 6))))) == 1


@pytest.mark.parametrize("zero_points", ["", ", offsets"])
@pytest.mark.parametrize("dtype", [np.int8, ml_dtypes.int4, ml_dtypes.uint4])
def test_weights_behind_dequantize_linear_stay_narrow(dtype, zero_points):
    options, shape = ("axis = 1", (200,)) if dtype is np.int8 else ("axis = 0, block_size = 64", (3, 200))
    text = (
        f"(float[n, 192] x) => (y) {{ w = DequantizeLinear<{options}>(stored, scales{zero_points}) y = MatMul(x, w) }}"
    )
    stored, offsets = (whole_numbers(*size, dtype=np.int8).astype(dtype) for size in ((192, 200), shape))
    model = model_of(text, stored=stored, scales=np.abs(noise(*shape)) + 1, offsets=offsets)
    assert steps_of(assert_agrees(model, *feeds((3, 192)))) == [f"GEMM float32 by int{8 if dtype is np.int8 else 4}"]


def test_erf_runs_on_each_backend(backend):
    session = assert_agrees(
        model_of("(float[n] x) => (y) { y = Erf(x) }"), *feeds((99,)), backend=backend, tolerance=1e-6
    )
    assert [record.backend for record in session.placement()] == [backend]


@pytest.mark.parametrize(("name", "dtype"), [("float", np.float32), ("float16", np.float16)])
def test_gelu_is_found_in_erf_also_with_constants_of_16_bits(name, dtype):
    text = f"({name}[99] x) => (y) {{ d = Div(x, root) e = Erf(d) a = Add(e, one) m = Mul(x, a) y = Mul(m, half) }}"
    session = session_of(text, root=dtype(2**0.5), one=dtype(1), half=dtype(0.5))
    x = noise(99, dtype=dtype)
    wanted = [float(n) * (1 + math.erf(float(n) / 2**0.5)) / 2 for n in x]
    assert_close(session.run(None, {"x": x}), [np.array(wanted, dtype)], 1e-3)
    (step,) = plans_of(session)[0].table.steps
    assert [layer.type for layer in getattr(step.layer, "parts", [step.layer]) if layer.type != "Cast"] == [
        "Activation"
    ]
