"""Refusals of elementwise, conversion, reduction and normalization layers, and what they promise to backends."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes

from armpy.conformance.builder import ModelBuilder
from armpy.conformance.compare import open_in_litert, run
from armpy.errors import InvalidArgumentException, LayerValidationException
from armpy.layers import activation as a
from armpy.layers import conversion as c
from armpy.layers import elementwise as e
from armpy.layers import normalization as n
from armpy.layers import reduction as r
from armpy.layers import softmax as s
from armpy.layers.descriptor import DataLayout, Descriptor
from armpy.layers.operands import broadcast_shape
from armpy.quantization import Quantization
from armpy.rewrites.specialize import specialize_layer
from armpy.tflite import Interpreter
from armpy.value import UNKNOWN_SHAPE, UNKNOWN_TYPE, Value

quick = settings(derandomize=True, max_examples=100, deadline=None)
F, B, NHWC = a.ActivationFunction, e.BinaryOperation, {"m_DataLayout": DataLayout.NHWC}
NONE = Descriptor()


def of(dtype, *quantization, shape=(2, 3)):
    return Value(shape, dtype, Quantization(*quantization) if quantization else None)


def concrete(kind, descriptor, inputs, output=None):
    outputs = [output.like(UNKNOWN_SHAPE) if output else Value(UNKNOWN_SHAPE, UNKNOWN_TYPE)]
    (layer,), _ = specialize_layer(kind(descriptor, inputs, outputs), inputs)
    return layer


X, INTEGERS, BYTES, FLAGS = of("f4"), of("i4"), of("i1", 0.5), of("?")

REFUSALS = [
    (a.Activation, a.ActivationDescriptor(99), [X], None, "99 is not a valid ActivationFunction"),
    (a.Activation, a.ActivationDescriptor(F.BoundedReLu, 0, 6), [X], None, "m_B cannot be above m_A"),
    (a.Activation, a.ActivationDescriptor(), [of("i1")], None, "takes float or quantized tensors"),
    (a.Activation, a.ActivationDescriptor(), [of("i1", [1, 2])], BYTES, "needs one positive scale"),
    (a.Activation, a.ActivationDescriptor(), [BYTES], of("i1", -1), "needs one positive scale"),
    (a.Activation, a.ActivationDescriptor(), [of("i1", math.nan)], None, "needs one positive scale"),
    (a.Activation, a.ActivationDescriptor(), [of("i1", 1, 2**40)], None, "zero point"),
    (a.Activation, a.ActivationDescriptor(F.ReLu), [BYTES], of("i1"), "cannot mix integer and quantized"),
    (a.Prelu, NONE, [X, of("f4", shape=(2,))], None, r"\[2, 3\] and \[2\] do not broadcast"),
    (e.ElementwiseUnary, e.ElementwiseUnaryDescriptor(e.UnaryOperation.LogicalNot), [X], None, "takes boolean"),
    (e.ElementwiseUnary, e.ElementwiseUnaryDescriptor(e.UnaryOperation.Real), [X], None, "takes complex"),
    (e.ElementwiseBinary, e.ElementwiseBinaryDescriptor(B.BitwiseXor), [X, X], None, "takes integer or boolean"),
    (e.Addition, NONE, [X, INTEGERS], None, "same type"),
    (e.Addition, NONE, [X], None, "needs 2 inputs"),
    (e.LogicalBinary, e.LogicalBinaryDescriptor(2), [FLAGS, FLAGS], None, "not a valid LogicalBinaryOperation"),
    (e.Comparison, e.ComparisonDescriptor(e.ComparisonOperation.Less), [of("O"), of("O")], None, "is string"),
    (e.Select, e.SelectDescriptor(), [X, X, X], None, "condition must be boolean"),
    (e.Select, e.SelectDescriptor(True), [of("?", shape=(3,)), X, X], None, "do not broadcast"),
    (c.Cast, NONE, [of("O")], X, "strings cannot be cast"),
    (c.Quantize, NONE, [X], None, "with a quantization scale"),
    (c.Quantize, NONE, [X], of("i1", [1, 2, 3]), "3 scales on axis 0 do not fit"),
    (c.Quantize, NONE, [X], of("i1", [1, 0]), "scales must be positive"),
    (c.Dequantize, NONE, [INTEGERS], None, "with a quantization scale"),
    (c.Dequantize, NONE, [of("i1", [1, 2], 0, 2)], None, "2 scales on axis 2 do not fit"),
    (c.Dequantize, NONE, [of("i1", [1, 2], [0, 0, 0])], None, "one zero point, or one each"),
    (c.Dequantize, NONE, [of("i1", [[1], [2]], 0, 0, 2)], None, "blocks of 2 do not fit"),
    (c.Dequantize, NONE, [BYTES], INTEGERS, "takes float tensors"),
    (c.FakeQuantization, c.FakeQuantizationDescriptor(1, 1), [X], None, "range from 1 to 1 is empty"),
    (c.FakeQuantization, c.FakeQuantizationDescriptor(m_NumBits=0), [X], None, "to 0 bits"),
    (r.Reduce, r.ReduceDescriptor(m_vAxis=[2]), [X], None, "axis 2 is out of range"),
    (r.Reduce, r.ReduceDescriptor(m_ReduceOperation=r.ReduceOperation.Any), [X], None, "takes boolean"),
    (r.Mean, r.MeanDescriptor([-3]), [X], None, "axis -3 is out of range"),
    (r.Mean, r.MeanDescriptor(), [FLAGS], None, "is boolean"),
    (r.ArgMinMax, r.ArgMinMaxDescriptor(), [of("f4", shape=(2, 0))], None, "no Min along the empty axis 1"),
    (r.ArgMinMax, r.ArgMinMaxDescriptor(), [X], X, "indices are int32 or int64"),
    (r.ArgMinMax, r.ArgMinMaxDescriptor(2), [X], None, "not a valid ArgMinMaxFunction"),
    (r.CumulativeSum, r.CumulativeSumDescriptor(2), [X], None, "axis 2 is out of range"),
    (s.Softmax, s.SoftmaxDescriptor(m_Axis=2), [X], None, "axis 2 is out of range"),
    (s.Softmax, s.SoftmaxDescriptor(math.inf), [X], None, "m_Beta must be finite"),
    (s.LogSoftmax, s.SoftmaxDescriptor(), [X], of("f2"), "same type"),
    (n.BatchNormalization, n.BatchNormalizationDescriptor(**NHWC), [X] * 5, None, r"mean needs shape \[3\]"),
    (n.InstanceNormalization, n.InstanceNormalizationDescriptor(**NHWC), [X], None, "a spatial axis"),
    (n.L2Normalization, n.L2NormalizationDescriptor(**NHWC), [of("f4", shape=())], None, "no channels"),
    (n.L2Normalization, n.L2NormalizationDescriptor(m_DataLayout=9), [X], None, "not a valid DataLayout"),
    (n.Normalization, n.NormalizationDescriptor(0, 1, **NHWC), [X], None, "must be LocalBrightness"),
    (n.Normalization, n.NormalizationDescriptor(1, **NHWC), [X], None, "needs a spatial axis"),
    (n.Normalization, n.NormalizationDescriptor(m_NormSize=-1, **NHWC), [X], None, "cannot be -1"),
]


@pytest.mark.parametrize(("kind", "descriptor", "inputs", "output", "cause"), REFUSALS, ids=[x[-1] for x in REFUSALS])
def test_a_refusal_names_its_cause(kind, descriptor, inputs, output, cause):
    with pytest.raises(LayerValidationException, match=cause):
        concrete(kind, descriptor, inputs, output)


@pytest.mark.parametrize(
    ("code", "type", "bad", "cause"),
    [
        ("DIV", "int32", 0, "division by zero"),
        ("DIV", "qint8", 5, "division by zero"),
        ("FLOOR_DIV", "int16", 0, "division by zero"),
        ("FLOOR_MOD", "int64", 0, "division by zero"),
        ("POW", "int32", -1, "negative power"),
    ],
)
def test_a_bad_operand_fails_as_in_litert_and_the_next_call_works(backend, code, type, bad, cause):
    model = ModelBuilder()
    x = model.input([100, 60], type, **({"scale": 0.05, "zero_point": 5} if type == "qint8" else {}))
    model.op(code, [x, model.input([4, bad], x, later=[[4, 3]])])
    failing, working = model.feeds()
    ours, theirs = Interpreter(model_content=model.build(), backends=[backend, "CpuRef"]), open_in_litert(model.build())
    ours.allocate_tensors()
    with pytest.raises(RuntimeError):
        run(theirs, failing)
    with pytest.raises(InvalidArgumentException, match=f"{code} #0.*{cause}"):
        run(ours, failing)
    np.testing.assert_array_equal(run(ours, working), run(theirs, working))


@pytest.mark.parametrize(
    ("descriptor", "bounds"),
    [((F.ReLu,), (0, math.inf)), ((F.BoundedReLu, 6, -1), (-1, 6)), ((F.LeakyReLu, 0.1), None)],
)
def test_only_a_clamp_has_bounds(descriptor, bounds):
    assert concrete(a.Activation, a.ActivationDescriptor(*descriptor), [X]).bounds == bounds


def test_reduced_axes_are_sorted_unique_and_not_negative():
    x = of("f4", shape=(2, 3, 4))
    assert concrete(r.Reduce, r.ReduceDescriptor(m_vAxis=[-1, 0, 2]), [x]).axes == (0, 2)
    assert concrete(r.Mean, r.MeanDescriptor(), [x]).axes == (0, 1, 2)


def test_gelu_is_as_close_as_float32_allows():
    x = np.linspace(-10, 10, 4001, dtype=np.float32)
    (y,) = concrete(a.Activation, a.ActivationDescriptor(F.Gelu), [of("f4", shape=x.shape)]).compute([x])
    np.testing.assert_allclose(y, [v * math.erfc(-v / math.sqrt(2)) / 2 for v in x.tolist()], rtol=2e-7, atol=5e-7)


def test_a_quantized_mean_survives_a_sum_past_32_bits():
    x = np.full(200_000, 30_000, np.int16)
    assert concrete(r.Mean, r.MeanDescriptor(), [of("i2", 0.5, shape=x.shape)]).compute([x])[0] == 30_000


def test_a_quantized_divisor_of_any_size_keeps_a_small_dividend():
    """LiteRT shifts too far here, and answers -128."""
    layer = concrete(e.Division, NONE, [of("i1", 0.02, shape=(1,))] * 2, of("i1", 0.05))
    assert layer.compute([np.array([-1], np.int8), np.array([100], np.int8)])[0] == 0


def test_a_narrow_range_has_one_step_fewer():
    layer = concrete(c.FakeQuantization, c.FakeQuantizationDescriptor(-1, 1, 2, True), [of("f4", shape=(5,))])
    assert layer.compute([np.array([-3, -0.6, 0.4, 0.6, 3], np.float32)])[0].tolist() == [-1, -1, 0, 1, 1]


@quick
@given(st.lists(array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=2), min_size=2, max_size=3))
def test_shapes_broadcast_as_in_numpy(shapes):
    values = [Value(shape, np.float32) for shape in shapes]
    try:
        expected = np.broadcast_shapes(*shapes)
    except ValueError:
        with pytest.raises(LayerValidationException):
            broadcast_shape(values)
    else:
        assert broadcast_shape(values) == expected


@quick
@given(st.integers(1 - 2**63, 2**63 - 1), st.integers(-(2**63), 2**63 - 1).filter(bool))
def test_64_bit_division_is_exact(x, y):
    expected = {B.Div: abs(x) // abs(y) * (1 if (x < 0) == (y < 0) else -1), B.FloorDiv: x // y, B.FloorMod: x % y}
    for operation, result in expected.items():
        layer = concrete(e.ElementwiseBinary, e.ElementwiseBinaryDescriptor(operation), [of("i8", shape=())] * 2)
        assert layer.compute([np.array(x), np.array(y)])[0].item() == result


@quick
@given(st.floats(width=32, allow_nan=False, allow_infinity=False), st.sampled_from(["i1", "u2", "i4", "i8", "u8"]))
def test_a_cast_to_integers_truncates_and_saturates(x, target):
    (y,) = concrete(c.Cast, NONE, [of("f4", shape=())], of(target)).compute([np.array(x, np.float32)])
    assert y.item() == sorted([np.iinfo(target).min, int(x), np.iinfo(target).max])[1]
