"""Functions, arithmetic with broadcasting, tables and conversions."""

import numpy as np
import pytest

from armpy.conformance.builder import ModelBuilder
from armpy.conformance.gemm_operands import ACTIVATIONS

from .harness import Loaded, check
from .models import SPECIAL, any_zero_point, edge, edge_shape, pick, with_special_values

pytestmark = pytest.mark.kernels
_FUNCTIONS = {
    **{code: (code, {}) for code in ("LOGISTIC", "TANH", "HARD_SWISH", "ELU", "RELU", "RELU6", "GELU", "ABS", "NEG")},
    **{code: (code, {}) for code in ("SQUARE", "SQRT", "RSQRT", "EXP", "LOG", "FLOOR", "CEIL", "SIN", "COS")},
    "GELU_TANH": ("GELU", {"approximate": True}),
    "LEAKY_RELU": ("LEAKY_RELU", {"alpha": 0.3}),
}


@pytest.mark.parametrize("function", _FUNCTIONS)
def test_function_of_floats_of_every_size(model, function):
    """Each element is held to its own size, which is stricter than the contract."""
    code, options = _FUNCTIONS[function]
    spread = 10 ** model.rng.uniform(-6, 2.2, 2000 + edge(model))
    x = np.concatenate([SPECIAL, spread, -spread, np.arange(-40, 40, 0.5)], dtype=np.float32)
    if code in ("GELU", "HARD_SWISH"):  # their references overflow, or multiply infinity by zero
        x = x[~(abs(x) > 1e30)]
    model.op(code, [model.input(x)], **options)
    got, want = (Loaded(model.build(), backend).run([x])[0] for backend in ("CpuAcc", "CpuRef"))
    np.testing.assert_allclose(got, want, rtol=3e-5, atol=3e-6)
    check(model, expected=[got])


@pytest.mark.parametrize("count", [17, 32, 63, 64, 65, 81])
def test_gelu_gives_the_same_bits_in_a_run_of_any_length(count):
    x = np.linspace(-8, 8, 200, dtype=np.float32)

    def gelu(given):
        model = ModelBuilder(0)
        model.op("GELU", [model.input(given)])
        return Loaded(model.build()).run([given])[0]

    np.testing.assert_array_equal(gelu(x[-count:]), [gelu(each)[0] for each in x[-count:, np.newaxis]])


def test_swish_of_floats_of_every_size(model):
    spread = 10 ** model.rng.uniform(-6, 38.5, 2000)
    x = np.concatenate([spread, -spread, np.arange(-120, 120, 0.25)], dtype=np.float32)
    model.op("MUL", [given := model.input(x), model.op("LOGISTIC", [given])])
    exact = x * np.exp(-np.logaddexp(0, -np.float64(x)))
    np.testing.assert_allclose(Loaded(model.build()).run([x])[0], exact, rtol=3e-5, atol=1e-30)


@pytest.mark.parametrize("type", ["float32", "quint8", "qint8"])
def test_function(drawn, type):
    code, options = _FUNCTIONS[pick(drawn, "HARD_SWISH", "RELU6", "LEAKY_RELU", "GELU")]
    x = drawn.input((edge(drawn) * pick(drawn, 1, 1, 5),), any_zero_point(drawn, type))
    drawn.op(code, [x], any_zero_point(drawn, type), **options)
    drawn.tolerance = "type" if type == "float32" else "exact"
    check(drawn)


@pytest.mark.parametrize("size", [1 << level for level in (0, 1, 2, 3, 4, 5, 7, 11)])
def test_hadamard_rotation(model, size):
    shape = edge(model) if size < 100 else 5, size * pick(model, 1, 3)
    model.op("aeq.hadamard_rotation", [model.input(shape)], hadamard_size=size)
    assert check(model) == ["Hadamard"]


@pytest.mark.parametrize(("code", "type", "label"), [("NEG", "int8", "subtract"), ("QUANTIZE", "quint8", "xor")])
def test_a_table_that_is_one_instruction(model, code, type, label):
    every_byte = np.resize(np.arange(256, dtype=np.uint8), 2500 + edge(model))
    if code == "NEG":
        model.op(code, [model.input(every_byte.view(np.int8))])
    else:
        x = model.input(every_byte, type, scale=0.1, zero_point=131)
        model.op(code, [x], model.tensor("qint8", x.shape, scale=0.1, zero_point=3))
    model.tolerance = "exact"
    assert check(model) == [label]


@pytest.mark.parametrize("type", ["qint8", "quint8"])
@pytest.mark.parametrize("slope", [0.3, 1, 1.9, 2, 2.07, 2.2, 9])
@pytest.mark.parametrize("function", ["LEAKY_RELU", "HARD_SWISH"])
def test_gentle_and_steep_tables_are_exact(drawn, function, slope, type):
    code, options = _FUNCTIONS[function]
    every_byte = np.resize(np.arange(256, dtype=np.uint8), 300).view(type[1:])
    zero_points = drawn.rng.choice(every_byte, 2).tolist()
    x = drawn.input(every_byte, type, scale=0.05, zero_point=zero_points[0])
    drawn.op(code, [x], drawn.tensor(type, scale=0.05 / slope, zero_point=zero_points[1]), **options)
    drawn.tolerance = "exact"
    assert check(drawn) == ["table"]


def broadcasting(model, type, **traits):
    """Two operands of shapes that broadcast. Either may be constant."""
    shape = edge_shape(model, pick(model, 1, 2, 3, 4, 5))
    shapes = [tuple(n if model.rng.random() < keeps else 1 for n in shape) for keeps in (pick(model, 1, 0.7), 0.6)]
    shapes[1] = shapes[1][pick(model, 0, 0, len(shape) - 1, len(shape)) :]
    makers = model.input, pick(model, model.input, model.constant)
    operands = [make(shape, type, **traits) for make, shape in zip(makers, shapes, strict=True)]
    return operands[:: pick(model, 1, -1)]


@pytest.mark.parametrize("type", ["float32", "quint8", "qint8", "qint16", "int32"])
@pytest.mark.parametrize("code", ["ADD", "SUB", "MUL"])
def test_arithmetic(drawn, code, type):
    operands = broadcasting(drawn, type, low=-1, high=3) if type != "int32" else broadcasting(drawn, type)
    options = {} if code == "MUL" else {"pot_scale_int16": False}
    activation = "NONE" if type == "int32" else pick(drawn, *ACTIVATIONS)
    drawn.op(code, operands, any_zero_point(drawn, type), fused_activation_function=activation, **options)
    check(drawn)


@pytest.mark.parametrize("type", ["quint8", "qint8", "int8", "qint16"])
@pytest.mark.parametrize("code", ["MAXIMUM", "MINIMUM"])
def test_extremes_of_one_scale_are_one_exact_step(drawn, code, type):
    drawn.op(code, broadcasting(drawn, type, **({} if type == "int8" else {"scale": 0.1, "zero_point": 7})))
    drawn.tolerance = "exact"
    assert len(check(drawn)) == 1


@pytest.mark.parametrize("type", ["float32", "quint8", "qint8"])
def test_short_rows_with_a_column_or_a_row(drawn, type):
    rows, channels = edge(drawn, 129), pick(drawn, 2, 3, 7, 15, 31)
    other = pick(drawn, 1, 2), *pick(drawn, (rows, 1), (1, channels))
    operands = [drawn.input((2, rows, channels), type), drawn.input(other, type)]
    drawn.op(pick(drawn, "SUB", "MUL"), operands[:: pick(drawn, 1, 1, -1)], any_zero_point(drawn, type))
    check(drawn)


@pytest.mark.parametrize("type", ["quint8", "qint8"])
def test_prelu_of_bytes_is_one_step(drawn, type):
    shape = pick(drawn, 1, 3), edge(drawn, 129), edge(drawn) + 1
    x, slopes = drawn.input(shape, any_zero_point(drawn, type)), drawn.constant(shape[2:], type, low=-1, high=1.5)
    drawn.op("PRELU", [x, slopes], any_zero_point(drawn, type))
    assert check(drawn) == ["prelu"]


@pytest.mark.parametrize("type", ["quint8", "qint8"])
@pytest.mark.parametrize("codes", ["MUL ADD", "SUB MUL MUL", "SUB MUL MUL ADD"])
def test_operations_on_each_channel_of_bytes_are_one_step(drawn, type, codes):
    """Each result is rounded and clamped, as if it were stored."""
    shape = pick(drawn, 1, 3), edge(drawn, 129), edge(drawn) + 1
    x = drawn.input(shape, any_zero_point(drawn, type))
    for code in codes.split():
        row, result = drawn.constant(shape[2:], type, low=-1, high=1), any_zero_point(drawn, type)
        options = {} if code == "MUL" else {"pot_scale_int16": False}
        x = drawn.op(code, [x, row], result, fused_activation_function=pick(drawn, *ACTIVATIONS), **options)
    assert len(check(drawn)) == 1


@pytest.mark.parametrize("channels", [2, 40, 200])
def test_squared_difference_of_bytes_from_a_column(drawn, channels):
    rows = pick(drawn, 1, 2), edge(drawn, 33)
    operands = [drawn.input((*rows, size), any_zero_point(drawn, "qint8")) for size in (channels, 1)]
    drawn.op("SQUARED_DIFFERENCE", operands, any_zero_point(drawn, "qint8"))
    assert check(drawn) == ["sqdiff"]


@pytest.mark.parametrize("code", ["ADD", "MUL", "DIV", "MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE", "PRELU"])
def test_arithmetic_on_nan_and_infinity(drawn, code):
    operands = broadcasting(drawn, "float32")
    for operand in operands:
        data = np.where(drawn.rng.random(operand.shape) < 0.3, drawn.rng.choice(SPECIAL[:5], operand.shape), 1)
        operand.samples = [np.float32(data * operand.random())]
    drawn.op(code, operands)
    check(drawn)


@pytest.mark.parametrize("code", ["MAXIMUM", "FLOOR_DIV", "FLOOR_MOD", "DIV"])
def test_integers_over_their_whole_range(drawn, code):
    x, y = broadcasting(drawn, "int32", low=-(2**31), high=2**31 - 1)
    y.samples = [np.asarray(y.random() >> drawn.rng.integers(0, 31, y.shape, np.int32) | 1)]
    y.data = y.data if y.data is None else y.samples[0]
    drawn.op(code, [x, y])
    check(drawn)


@pytest.mark.parametrize("type", ["float32", "int32", "int64"])
def test_comparison_and_selection(drawn, type):
    operands = broadcasting(drawn, type, low=-3, high=3)
    for operand in operands if type == "float32" else ():
        operand.samples = [np.asarray(drawn.rng.choice(SPECIAL, operand.shape))]
    code = pick(drawn, "EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL")
    condition = drawn.op(code, operands, "bool")
    drawn.output(condition, drawn.op("SELECT_V2", [condition, *operands], type))
    drawn.tolerance = "exact"
    check(drawn)


@pytest.mark.parametrize("source", ["float32", "quint8", "qint8", "qint16"])
@pytest.mark.parametrize("target", ["float32", "quint8", "qint8", "qint16"])
def test_conversion(drawn, source, target):
    shape = (edge(drawn) * pick(drawn, 1, 1, 9),)
    if source == "float32":
        x = with_special_values(drawn, shape, share=0.1)
    else:
        x = drawn.input(shape, any_zero_point(drawn, source))
    code = "QUANTIZE" if target != "float32" else "DEQUANTIZE" if source != "float32" else "CAST"
    drawn.op(code, [x], any_zero_point(drawn, target))
    check(drawn)


@pytest.mark.parametrize("type", ["qint8", "qint16"])
def test_quantizing_rounds_halves_away_from_zero(model, type):
    halves = np.arange(-100, 100, dtype=np.float32) + 0.5
    output = model.tensor(type, scale=0.25, zero_point=0)
    model.op("QUANTIZE", [model.input(halves / 4)], output)
    model.tolerance = "exact"
    check(model, expected=[(halves + np.sign(halves) / 2).astype(output.dtype)])


@pytest.mark.parametrize("type", ["qint8", "quint8"])
@pytest.mark.parametrize(("number", "steps"), [(np.nan, 0), (np.inf, 999), (-np.inf, -999), (3e9, 999), (-1e30, -999)])
def test_quantizing_one_unusual_value_in_a_long_run(drawn, type, number, steps):
    whole = drawn.rng.integers(-50, 50, 40_000)
    numbers, place = whole.astype(np.float32), drawn.rng.integers(whole.size)
    numbers[place], whole[place] = number, steps
    output = drawn.tensor(type, scale=1.0, zero_point=60)
    drawn.op("QUANTIZE", [drawn.input(numbers)], output)
    drawn.tolerance, limits = "exact", np.iinfo(output.dtype)
    check(drawn, expected=[(whole + 60).clip(limits.min, limits.max).astype(output.dtype)])


@pytest.mark.parametrize("source", ["bool", "uint8", "int8", "int16", "int32"])
def test_cast(drawn, source):
    x = drawn.input((edge(drawn),), source, low=-(2**31), high=2**31)
    drawn.op("CAST", [x], pick(drawn, "float32", "float32", "bool", "uint8", "int16", "int64"))
    drawn.tolerance = "exact"
    check(drawn)


@pytest.mark.parametrize(("code", "type"), [("SUB", "float32"), ("MAXIMUM", "qint8"), ("MINIMUM", "quint8")])
def test_an_image_with_a_value_for_each_colour(drawn, code, type):
    x = drawn.input((1, *drawn.shape(2, 20, 50), pick(drawn, 2, 3, 5, 12)), type)
    drawn.op(code, [x, drawn.input(x.shape[-1:], x)])
    drawn.tolerance = "exact"
    check(drawn)
