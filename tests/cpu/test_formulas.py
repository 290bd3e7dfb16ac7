"""Comparisons, selection, logic, casts and integer arithmetic, alone and joined with float layers in one step."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import armpy as ann
from armpy.conformance.builder import ModelBuilder
from armpy.tflite import Interpreter

from .harness import Loaded, assert_same_bits, check, on_threads
from .models import SPECIAL, edge, edge_shape, pick

try:
    import ml_dtypes  # noqa: F401 - it registers bfloat16 with NumPy

    HALVES = ["float16", "bfloat16"]
except ModuleNotFoundError:  # it has no wheel for musl
    HALVES = ["float16"]

pytestmark = pytest.mark.kernels
INTEGERS = [f"{sign}int{bits}" for bits in (8, 16, 32, 64) for sign in ("", "u")]
FLOATS = [*HALVES, "float32", "float64"]
EPSILON = {"float16": 2.0**-10, "bfloat16": 2.0**-7, "float64": 2.0**-52}
COMPLEX = ["complex64", "complex128"]
COMPARISONS = ["EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"]
DIVISIONS = ["DIV", "FLOOR_DIV", "FLOOR_MOD"]
ARITHMETIC = ["ADD", "SUB", "MUL", "MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE"]
FUNCTIONS = ["ABS", "NEG", "SQUARE", "SIGN", "ROUND", "FLOOR", "CEIL", "SQRT", "RSQRT", "EXP", "LOG", "SIN", "COS"]
FUNCTIONS += ["TANH", "LOGISTIC", "ELU", "RELU", "RELU6"]
BITWISE = ["BITWISE_XOR", "STABLEHLO_AND", "RIGHT_SHIFT", "STABLEHLO_SHIFT_LEFT"]


def awkward(model, type):
    """The ends of the type and of each narrower one, small numbers, and some of any size."""
    if type == "bool":
        return model.rng.random(70) < 0.5
    powers = [
        sign * 2**bits + d for bits in (0, 3, 4, 5, 6, 7, 8, 15, 16, 31, 32, 63) for sign in (1, -1) for d in (-1, 0, 1)
    ]
    if "float" in type or "complex" in type:
        with np.errstate(over="ignore"):
            return np.concatenate(
                [SPECIAL, np.float64(powers), np.arange(-3, 3, 0.25), [1e-40, -2e-40, 2.0**64]]
            ).astype(type)
    wrapped = np.array([number % 2**64 for number in powers], np.uint64)
    return np.concatenate([np.unique(wrapped.astype(type)), model.rng.integers(0, 2**64, 9, np.uint64).astype(type)])


def without_denormals(numbers):
    return np.where(abs(numbers) < 1e-37, 0, numbers).astype(numbers.dtype)


def exact(model):
    model.tolerance = "exact"
    return check(model)


@pytest.mark.parametrize("type", INTEGERS)
def test_each_pair_of_awkward_integers(model, type):
    numbers = awkward(model, type)
    x, y = model.input(numbers[:, None]), model.input(numbers)
    for code in ARITHMETIC + BITWISE:
        model.op(code, [x, y])
    for code in COMPARISONS:
        model.op(code, [x, y], "bool")
    divisors = model.input(numbers[numbers != 0])
    for code in DIVISIONS:
        model.op(code, [x, divisors])
    model.op("POW", [x, model.input(numbers[numbers >= 0])])
    for code in ("ABS", "NEG", "SQUARE", "SIGN", "RELU", "RELU6", "RELU_N1_TO_1"):
        model.op(code, [y])
    exact(model)


@pytest.mark.parametrize("type", ["float64", "float32", *HALVES, "bool"])
def test_each_pair_of_other_numbers_compares_exactly(model, type):
    numbers = awkward(model, type)
    x, y = model.input(numbers[:, None]), model.input(numbers)
    for code in COMPARISONS:
        model.op(code, [x, y], "bool")
    exact(model)


@pytest.mark.parametrize("type", ["qint8", "quint8", "qint16"])
@pytest.mark.parametrize("scales", [(0.1, 0.07), (0.001, 0.001), (0.0002, 0.0003)])
def test_quantized_values_compare_as_real_numbers(model, type, scales):
    x, y = (model.input(shape, type, scale=s, zero_point=0) for shape, s in zip([(99, 1), (70,)], scales, strict=True))
    for code in COMPARISONS:
        for other in (y, model.constant((), y), model.constant((5,), y)):
            model.op(code, [x, other][:: pick(model, 1, -1)], "bool")
    exact(model)


@pytest.mark.parametrize("type", ["qint8", "quint8", "qint16"])
def test_a_quantized_division_fails_only_for_the_zero_point(model, type):
    zero_point = 0 if type == "qint16" else 7
    y = model.input(np.arange(8, 100), type, scale=0.05, zero_point=zero_point)
    model.op("DIV", [model.input((3, 92), type), y])
    check(model)
    (feed,) = model.feeds()
    feed[0][-1] = zero_point
    with pytest.raises(ann.InvalidArgumentException, match="division by zero"):
        Loaded(model.build()).run(feed)


@pytest.mark.parametrize("code", ["SIN", "COS"])
def test_sines_of_any_angle_are_within_a_few_roundings(model, code):
    angles = np.float32([*10 ** model.rng.uniform(-9, 9, 3000), *np.arange(-999, 999) * np.pi / 2])
    model.op(code, [model.input(angles)])
    (got,) = Loaded(model.build()).run([angles])
    np.testing.assert_allclose(got, getattr(np, code.lower())(np.float64(angles)), rtol=3e-7, atol=1e-9)
    assert abs(got).max() == 1


@pytest.mark.parametrize("code", ["POW", "FLOOR_MOD", "FLOOR_DIV", "ATAN2"])
def test_floats_of_any_size_are_within_a_rounding(model, code):
    spread = np.concatenate([10 ** model.rng.uniform(-15, 15, 60), model.rng.uniform(0, 20, 60), np.arange(11)])
    numbers = np.float32([*SPECIAL[:5], *spread, *-spread])
    model.op(code, [model.input(numbers[:, None]), model.input(numbers)])
    got, want = (Loaded(model.build(), backend).run(model.feeds()[0])[0] for backend in ("CpuAcc", "CpuRef"))
    np.testing.assert_allclose(got, want, rtol=0 if "FLOOR" in code else 4e-7, atol=2e-38)


@pytest.mark.parametrize("type", ["int64", "uint64"])
@pytest.mark.parametrize("bits", [31, 32])
def test_division_of_wide_integers_that_are_small(model, type, bits):
    numbers = np.array([1, 2, 3, 7, 1000, 2**bits - 2, 2**bits - 1], type)
    x, y = model.input(numbers[:, None]), model.input(numbers)
    for code in DIVISIONS:
        model.op(code, [x, y])
    exact(model)


def test_cosine_of_zero_is_one(model):
    model.op("COS", [model.input(np.zeros(40, np.float32))])
    assert (Loaded(model.build()).run(model.feeds()[0])[0] == 1).all()


def test_logic(model):
    x, y = model.input(awkward(model, "bool")[:, None]), model.input(awkward(model, "bool"))
    for code in ("LOGICAL_AND", "LOGICAL_OR", "STABLEHLO_AND", "ADD", "MUL", "MAXIMUM", "MINIMUM"):
        model.op(code, [x, y])
    model.op("LOGICAL_NOT", [y])
    exact(model)


@pytest.mark.parametrize("source", [*INTEGERS, "bool", *FLOATS, *COMPLEX])
def test_cast_to_each_type(model, source):
    numbers = np.resize(awkward(model, source), 2500)
    for target in (*INTEGERS, "bool", *FLOATS, *COMPLEX):
        converts_denormals = {source, target} & {"float64", "complex128"} and numbers.dtype.kind not in "iub"
        model.op("CAST", [model.input(without_denormals(numbers) if converts_denormals else numbers)], target)
    exact(model)


@pytest.mark.parametrize("type", ["int64", "uint64"])
def test_cast_of_wide_integers_that_are_small(model, type):
    for bits in (24, 30, 31, 32):
        for end in (2**bits - 1, 2**bits, -(2**bits), -(2**bits) - 1):
            model.op("CAST", [model.input(np.append(np.arange(40), end).astype(type))], "float32")
    exact(model)


def test_float64_is_rounded_once_to_float16(model):
    every = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(np.float64)
    halfway = (every[1:] + every[:-1]) / 2
    model.op("CAST", [model.input(np.outer(halfway, [1 - 1e-14, 1, 1 + 1e-14]))], "float16")
    exact(model)


def assert_close_to_reference(model, **tolerances):
    content, (feed,) = model.build(), model.feeds()
    results = Loaded(content).run_guarded(feed, at_end=True)
    assert_same_bits([x.view(np.uint8) for x in on_threads(content, 3).run(feed)], [x.view(np.uint8) for x in results])
    for got, want, op in zip(results, Loaded(content, "CpuRef").run(feed), model.operators, strict=True):
        wide = complex if got.dtype.kind == "c" else float
        np.testing.assert_allclose(got.astype(wide), want.astype(wide), err_msg=op.code, **tolerances)


@pytest.mark.parametrize("type", [*HALVES, "float64"])
def test_arithmetic_of_other_floats_is_within_a_rounding(model, type):
    numbers = np.append(without_denormals(awkward(model, type)), model.random((31,), type))
    x, y = model.input(numbers[:, None]), model.input(numbers)
    for code in [*ARITHMETIC, *DIVISIONS, "POW", "ATAN2", "PRELU"]:
        model.op(code, [x, y])
    assert_close_to_reference(model, rtol=2 * EPSILON[type], atol=2e-38)


@pytest.mark.parametrize("type", [*HALVES, "float64"])
def test_functions_of_other_floats_are_within_a_rounding(model, type):
    every_half = np.arange(1, 1 << 16, dtype=np.uint16).view(np.float16)
    x = model.input(np.where(np.isnan(every_half), 0, every_half).astype(type))
    for code in FUNCTIONS:
        model.op(code, [x])
    atol = {"float16": 6e-8, "bfloat16": 2e-38, "float64": 1e-300}[type]
    assert_close_to_reference(model, rtol=max(EPSILON[type], 1e-15), atol=atol)


@pytest.mark.parametrize("type", COMPLEX)
def test_complex_arithmetic(drawn, type):
    shape = edge_shape(drawn, 2)
    x, y = drawn.input(shape, type), drawn.input(pick(drawn, shape, shape[1:], (shape[0], 1), ()), type)
    for code in ("ADD", "SUB", "MUL", "DIV"):
        drawn.op(code, [x, y])
    for code in ("REAL", "IMAG", "COMPLEX_ABS"):
        drawn.op(code, [x], np.finfo(type).dtype.name)
    for code, other in (("EQUAL", x), ("EQUAL", y), ("NOT_EQUAL", y)):
        drawn.op(code, [x, other], "bool")
    assert_close_to_reference(drawn, rtol=4 * np.finfo(type).eps)


def test_a_complex_number_times_its_conjugate_is_real(model):
    numbers = model.random((101,), "complex64")
    model.op("IMAG", [model.op("MUL", [model.input(numbers), model.input(numbers.conj())])], "float32")
    (result,) = Loaded(model.build()).run(model.feeds()[0])
    assert not result.any()


def test_a_chain_of_float16_is_one_step(model):
    x = model.input((edge(model), 5), "float16")
    model.op("TANH", [model.op("MAXIMUM", [model.op("MUL", [x, x]), model.op("NEG", [x])])])
    assert check(model) == ["formula"]


def test_softplus_keeps_its_small_values():
    numbers = np.float32([*SPECIAL[:7], *np.linspace(-80, 80, 999)])
    network, info = ann.INetwork(), ann.TensorInfo(numbers.shape, ann.DataType.Float32)
    source = network.AddInputLayer(0).GetOutputSlot(0)
    layer = network.AddActivationLayer(ann.ActivationDescriptor(ann.ActivationFunction.SoftReLu))
    for slot, reader in ((source, layer), (layer.GetOutputSlot(0), network.AddOutputLayer(0))):
        slot.SetTensorInfo(info)
        slot.Connect(reader.GetInputSlot(0))
    runtime, result = ann.IRuntime(), ann.Tensor(info)
    loaded, _ = runtime.LoadNetwork(ann.Optimize(network, ["CpuAcc"], runtime.GetDeviceSpec())[0])
    runtime.EnqueueWorkload(loaded, [(0, numbers)], [(0, result)])
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(result.array, np.logaddexp(np.float64(numbers), 0), rtol=1e-5)


def test_tanh_and_reciprocal_roots_of_any_size_are_within_a_few_roundings(model):
    numbers = np.float32([*SPECIAL, *10 ** model.rng.uniform(-30, 30, 999), *np.linspace(-12, 12, 9999)])
    x = model.input(numbers)
    model.op("TANH", [x]), model.op("RSQRT", [x])
    assert_close_to_reference(model, rtol=5e-7)
    tanh = abs(Loaded(model.build()).run([numbers])[0])
    assert np.nanmax(tanh) == tanh[abs(numbers) > 10].min() == 1


@pytest.mark.parametrize("type", ["bool", "int16", "float32", "int64", "complex64"])
def test_selection_with_any_broadcasting(drawn, type):
    shape = edge_shape(drawn, pick(drawn, 1, 2, 3, 5), 20000)
    shapes = [tuple(n if drawn.rng.random() < 0.6 else 1 for n in shape) for _ in range(3)]
    drawn.op("SELECT_V2", [drawn.input(*pair) for pair in zip(shapes, ("bool", type, type), strict=True)], type)
    assert exact(drawn) == ["select"]


@pytest.mark.parametrize("columns", [1, 3, 127, 128, 256, 257, 700])
@pytest.mark.parametrize("type", ["int8", "int32"])
def test_rows_and_columns_that_cross_strips(model, type, columns):
    shapes = (3, 9, columns), (columns,), (3, 1, columns), (9, 1), (), (3, 1, 1)
    x, *others = [model.input(shape, type) for shape in shapes]
    for other in others:
        x = model.op("SUB", [other, x])
    assert exact(model) == ["formula"]


@pytest.mark.parametrize("code", [*DIVISIONS, "POW"])
@pytest.mark.parametrize("make", ["input", "constant"])
def test_one_bad_operand_is_an_error_that_names_its_layer(model, code, make):
    y = np.ones(3000, np.int32)
    y[-1] = -1 if code == "POW" else 0
    model.op("NEG", [model.op(code, [model.op("ABS", [model.input((3000,), "int32")]), getattr(model, make)(y)])])
    with pytest.raises(ann.InvalidArgumentException, match=rf"(?i){code}.*(negative power|division by zero)"):
        Loaded(model.build()).run(model.feeds()[0])


def test_selu_written_with_select_is_one_step(model):
    x = model.input((1, 9, edge(model), 32))
    below = model.op("MUL", [model.op("SUB", [model.op("EXP", [x]), 1.0]), 1.7581])
    model.op("SELECT", [model.op("GREATER", [x, 0.0], "bool"), model.op("MUL", [x, 1.0507]), below], "float32")
    assert check(model) == ["formula"]


def test_the_gates_of_a_gru_are_one_step(model):
    h, *sums = [model.input((1, 32)) for _ in range(7)]
    z, r = (model.op("LOGISTIC", [model.op("ADD", pair)]) for pair in (sums[:2], sums[2:4]))
    new = model.op("TANH", [model.op("ADD", [sums[4], model.op("MUL", [r, sums[5]])])])
    model.op("ADD", [model.op("MUL", [z, h]), model.op("MUL", [model.op("SUB", [1.0, z]), new])])
    assert check(model) == ["formula"]


@pytest.mark.parametrize(("other", "steps"), [((3,), ["formula"]), ((70, 1), ["mul", "add"])])
def test_float_arithmetic_with_a_short_column_keeps_its_own_kernel(model, other, steps):
    model.op("ADD", [model.op("MUL", [model.input((70, 3)), model.input(other)]), model.input(other)])
    assert check(model) == steps


@pytest.mark.parametrize("bounds", ["NONE", "RELU", "RELU6"])
@pytest.mark.parametrize("channels", [5, 64, 300, 600])
@pytest.mark.parametrize("reads_product_again", [False, True])
def test_a_scale_and_a_shift_round_as_two_layers_do(drawn, bounds, channels, reads_product_again):
    x = np.float32(drawn.rng.normal(0, 4, (edge(drawn, 33) + 1, channels)))
    x[0, :3] = np.nan, np.inf, -np.inf
    scale, shift = np.float32(drawn.rng.normal(size=(2, channels)))
    product = drawn.op("MUL", [drawn.input(x), drawn.constant(scale)])
    total = drawn.op("ADD", [product, drawn.constant(shift)][:: pick(drawn, 1, -1)], fused_activation_function=bounds)
    want = (x * scale + shift).clip(-np.inf if bounds == "NONE" else 0, 6 if bounds == "RELU6" else np.inf)
    if reads_product_again:
        drawn.op("MAXIMUM", [total, product])
        want = np.maximum(want, x * scale)
    drawn.tolerance = "exact"
    assert check(drawn, expected=[want]) == ["formula"]


def test_quantizing_joins_the_layers_around_it(model):
    real = model.op("DEQUANTIZE", [model.input((5, edge(model)), "qint16")], "float32")
    model.op("QUANTIZE", [model.op("MUL", [model.op("SUB", [real, 0.5]), 0.7])], "qint8")
    assert check(model) == ["formula"]


@pytest.mark.parametrize("makes_operands", [True, False])
def test_a_chain_too_long_for_one_step_takes_a_few(model, makes_operands):
    x = first = model.input((edge(model),), "int32")
    for _ in range(30):
        x = model.op("SUB", [model.input(first.shape, "int32") if makes_operands else first, x])
    assert 1 < len(exact(model)) <= 4


def test_a_batch_selects_with_each_images_own_condition(model):
    x, condition = model.input((3, 200, 64, 8)), model.input((3, 1, 1, 8), "bool")
    chosen = model.op("SELECT_V2", [condition, model.op("NEG", [x]), x], "float32")
    options = {"padding": "SAME", "stride_h": 2, "stride_w": 2, "filter_height": 2, "filter_width": 2}
    model.op("MAX_POOL_2D", [chosen], **options)
    exact(model)


def test_a_formula_follows_changing_shapes(model):
    x, row, column = (model.input(shape, "int32") for shape in [(4, 5), (5,), (4, 1)])
    model.op("SELECT_V2", [model.op("LESS", [x, row], "bool"), model.op("MUL", [x, column]), row], "int32")
    interpreter = Interpreter(model_content=model.build())
    for rows, columns in [(4, 5), (6, 7), (9, 300), (1, 9), (700, 1), (1, 1), (33, 100), (2, 2)]:
        x, row, column = feed = [model.random(s, "int32") for s in [(rows, columns), (columns,), (rows, 1)]]
        for detail, array in zip(interpreter.get_input_details(), feed, strict=True):
            interpreter.resize_tensor_input(detail["index"], array.shape)
        interpreter.allocate_tensors()
        for detail, array in zip(interpreter.get_input_details(), feed, strict=True):
            interpreter.set_tensor(detail["index"], array)
        interpreter.invoke()
        got = interpreter.get_tensor(interpreter.get_output_details()[0]["index"])
        np.testing.assert_array_equal(got, np.where(x < row, x * column, row), strict=True)


def _random_formula(seed, length):
    """Returns the model and every result in it."""
    model = ModelBuilder(seed)
    shape, results = edge_shape(model, pick(model, 1, 2, 4)), []
    pools = {type: [model.input(shape, type)] for type in ("float32", "int32", "int64", "uint8", "bool")}

    def operand(type):
        if model.rng.random() < 0.8:
            return pick(model, *pools[type][-2:])
        return pick(model, model.input, model.constant)(tuple(pick(model, n, 1) for n in shape), type)

    for _ in range(length):
        type, kind = pick(model, *pools), pick(model, "unary", "binary", "binary", "compare", "select", "cast")
        x, y, real = pools[type][-1], operand(type), type == "float32"
        if kind == "compare":
            result = model.op(pick(model, *COMPARISONS), [x, y], "bool")
        elif kind == "select":
            result = model.op("SELECT_V2", [operand("bool"), x, y], type)
        elif kind == "cast":
            result = model.op("CAST", [x], pick(model, *pools))
        elif type == "bool":
            result = model.op(pick(model, "LOGICAL_AND", "LOGICAL_OR"), [y, x])
        elif kind == "unary":
            result = model.op(pick(model, "ABS", "NEG", "SIGN", *real * ("TANH", "LOGISTIC", "ROUND")), [x])
        else:
            result = model.op(pick(model, *ARITHMETIC, *([] if real else BITWISE)), [y, x])
        pools[result.type].append(result)
        results.append(result)
    return model, results


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(seed=st.integers(0, 2**32), length=st.integers(2, 40))
def test_joining_layers_changes_no_bit(seed, length):
    """A result that is an output ends its formula, so with all of them as outputs each layer runs alone."""
    model, results = _random_formula(seed, length)
    (feed,), outputs = model.feeds(), model.outputs
    joined = Loaded(model.build()).run_guarded(feed, at_end=True)
    model.output(*outputs, *(result for result in results if result not in outputs))
    assert_same_bits(joined, Loaded(model.build()).run(feed)[: len(outputs)])
