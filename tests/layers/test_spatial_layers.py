"""Refusals of convolutions, products, pools, resizing and detection, and what they promise to backends."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from armpy.conformance.builder import ModelBuilder
from armpy.conformance.compare import run
from armpy.errors import LayerValidationException
from armpy.layers import convolution, detection, matmul, pooling, resize
from armpy.layers.descriptor import DataLayout
from armpy.layers.window import Window
from armpy.quantization import Quantization
from armpy.rewrites.specialize import specialize_layer
from armpy.tflite import Interpreter
from armpy.value import ABSENT, UNKNOWN_SHAPE, UNKNOWN_TYPE, Value

quick = settings(derandomize=True, max_examples=100, deadline=None)


def real(*shape):
    return Value(shape, np.float32)


def int8(*shape, scales=0.5, zero_point=0, axis=0, block_size=0):
    return Value(shape, np.int8, Quantization(scales, zero_point, axis, block_size))


def concrete(name, inputs, **fields):
    family = next(module for module in (convolution, detection, matmul, pooling, resize) if hasattr(module, name))
    kind, descriptor = getattr(family, name), getattr(family, f"{name}Descriptor")(**fields)
    if kind.layout_inputs and "m_DataLayout" not in fields:
        descriptor.m_DataLayout = DataLayout.NHWC
    outputs = [Value(UNKNOWN_SHAPE, UNKNOWN_TYPE) for _ in range(kind.slot_counts(descriptor)[1])]
    (layer,), _ = specialize_layer(kind(descriptor, inputs, outputs), inputs)
    return layer


IMAGE, FILTERS = real(1, 5, 5, 4), real(6, 3, 3, 4)
BOXES = [real(1, 7, 4), real(1, 7, 3), real(7, 4)]
DETECTION = {"m_NumClasses": 2, "m_NmsIouThreshold": 0.5} | {f"m_Scale{axis}": 1 for axis in "XYWH"}
STRIDES = {"m_StrideX": 1, "m_StrideY": 1}
TARGET = {"m_TargetWidth": 2, "m_TargetHeight": 2}
BIASED = {"m_BiasEnabled": True}

REFUSALS = [
    ("Convolution2d", [real(5, 5, 4), FILTERS], {}, "input must have rank 4"),
    ("Convolution2d", [IMAGE, real(3, 3, 4)], {}, "weights must have rank 4"),
    ("Convolution2d", [IMAGE, real(6, 3, 3, 3)], {}, "has 4 channels, and each filter takes 3"),
    ("Convolution2d", [IMAGE, FILTERS], {"m_DataLayout": DataLayout.NCHW}, "m_DataLayout is NCHW"),
    ("Convolution2d", [IMAGE, real(5, 3, 3, 2)], {}, "5 output channels do not divide among 2 groups"),
    ("Convolution2d", [IMAGE, real(6, 0, 3, 4)], {}, "window size is"),
    ("Convolution2d", [IMAGE, real(6, 9, 3, 4)], {}, "longer than the padded input"),
    ("Convolution2d", [IMAGE, FILTERS], {"m_StrideX": 0}, "stride is"),
    ("Convolution2d", [IMAGE, FILTERS], {"m_StrideX": 1.5}, "integer"),
    ("Convolution2d", [IMAGE, FILTERS], {"m_StrideX": 2**31}, "32 bits"),
    ("Convolution2d", [IMAGE, FILTERS], {"m_DilationY": 0}, "dilation is"),
    ("Convolution2d", [IMAGE, FILTERS], {"m_PadTop": -1}, "negative"),
    ("Convolution2d", [IMAGE, FILTERS, ABSENT], BIASED, "there is no bias"),
    ("Convolution2d", [IMAGE, FILTERS, real(5)], BIASED, "bias needs 6 elements"),
    ("Convolution2d", [IMAGE, FILTERS, Value((6,), np.int32)], BIASED, "float bias"),
    ("Convolution2d", [int8(1, 5, 5, 4), int8(6, 3, 3, 4), real(6)], BIASED, "int32 or int64 bias"),
    ("Convolution2d", [int8(1, 5, 5, 4), FILTERS], {}, "weights must be quantized"),
    ("Convolution2d", [Value(IMAGE.shape, np.int8), FILTERS], {}, "input needs one scale"),
    ("Convolution2d", [Value(IMAGE.shape, np.int32), FILTERS], {}, "input must be float32"),
    ("Convolution2d", [int8(1, 5, 5, 4, scales=0), FILTERS], {}, "positive and finite"),
    ("Convolution2d", [int8(1, 5, 5, 4, zero_point=200), FILTERS], {}, "zero point is outside"),
    ("Convolution2d", [IMAGE, int8(6, 3, 3, 4, scales=[1, 2])], {}, "6 on axis 0"),
    ("Convolution2d", [IMAGE, int8(4, 3, 3, 4, scales=[1] * 4, axis=3)], {}, "4 on axis 0"),
    ("Convolution2d", [IMAGE, int8(2, 3, 3, 4, scales=[1, 2], zero_point=[0, 300])], {}, "zero point of the weights"),
    ("DepthwiseConvolution2d", [IMAGE, real(2, 3, 3, 4)], {}, r"\[1, H, W, I \* M\]"),
    ("DepthwiseConvolution2d", [IMAGE, real(1, 3, 3, 6)], {}, "do not divide among 4"),
    ("Convolution3d", [IMAGE, FILTERS], {}, "rank 5"),
    ("TransposeConvolution2d", [IMAGE, FILTERS], {}, "stride is"),
    ("TransposeConvolution2d", [IMAGE, real(6, 3, 3, 2)], STRIDES, "all of the input's channels"),
    ("TransposeConvolution2d", [IMAGE, FILTERS], STRIDES | {"m_PadTop": 8}, "larger than the output"),
    ("TransposeConvolution2d", [IMAGE, FILTERS], STRIDES | {"m_OutputShapeEnabled": True}, "batch 1 and 6 channels"),
    ("FullyConnected", [real(2, 5), real(4, 3)], {}, "rows of 4"),
    ("FullyConnected", [real(2, 8), real(4, 3)], {"m_KeepNumDims": True}, "last axis must have size 4"),
    ("FullyConnected", [real(2, 4), int8(4, 6, scales=np.ones((4, 3)), block_size=3)], {}, "blocks of 3"),
    ("FullyConnected", [int8(2, 4), int8(4, 6, scales=np.ones((4, 2)), block_size=3)], {}, "need a float input"),
    ("BatchMatMul", [real(3), real(3, 2)], {}, "rank 2 or more"),
    ("BatchMatMul", [real(2, 3), real(4, 2)], {}, "3 columns, and Y has 4 rows"),
    ("BatchMatMul", [real(2, 2, 3), real(3, 3, 2)], {}, "do not broadcast"),
    ("BatchMatMul", [real(2, 3), real(3, 2)], {"m_AdjointX": True}, "square"),
    ("BatchMatMul", [real(2, 2), real(2, 2)], {"m_AdjointY": True, "m_TransposeY": True}, "both transposed and"),
    ("BatchMatMul", [IMAGE, IMAGE], {"m_DataLayoutX": DataLayout.NHWC}, "both channels-last"),
    ("Pooling2d", [IMAGE], {"m_PoolWidth": 2, "m_PoolHeight": 2}, "stride is"),
    ("Pooling2d", [IMAGE], STRIDES, "window size is"),
    ("Pooling2d", [IMAGE], STRIDES | {"m_PoolWidth": 9, "m_PoolHeight": 2}, "longer than the padded input"),
    ("Pooling2d", [IMAGE], {"m_PoolType": 7}, "not a valid PoolingAlgorithm"),
    ("Pooling2d", [Value(IMAGE.shape, np.bool_)], {}, "input must be float32"),
    ("Pooling3d", [IMAGE], {}, "rank 5"),
    ("Resize", [IMAGE], {}, "must be positive"),
    ("Resize", [real(1, 0, 3, 2)], TARGET, "no pixels"),
    ("Resize", [IMAGE], TARGET | {"m_Method": 0, "m_AlignCorners": True, "m_HalfPixelCenters": True}, "exclude"),
    ("DetectionPostProcess", [*BOXES[:2], real(6, 4)], DETECTION, r"anchors must be \[7, 4\]"),
    ("DetectionPostProcess", [real(2, 7, 4), *BOXES[1:]], DETECTION, "box encodings must be"),
    ("DetectionPostProcess", BOXES, DETECTION | {"m_NumClasses": 1}, "scores must be"),
    ("DetectionPostProcess", BOXES, DETECTION | {"m_NmsIouThreshold": 0}, "m_NmsIouThreshold"),
    ("DetectionPostProcess", BOXES, DETECTION | {"m_ScaleW": 0}, "must not be zero"),
    ("NonMaxSuppression", [real(7, 4), real(6), real(), real()], {}, r"boxes must be \[N, 4\]"),
    ("NonMaxSuppression", [real(7, 4), real(7), real(), real()], {"m_MaxOutputSize": -1}, "negative"),
]


@pytest.mark.parametrize(("name", "inputs", "fields", "cause"), REFUSALS, ids=[f"{r[0]}-{r[3]}" for r in REFUSALS])
def test_a_bad_layer_is_refused_with_its_cause(name, inputs, fields, cause):
    with pytest.raises(LayerValidationException, match=cause):
        concrete(name, inputs, **fields)


def interpreter(model):
    loaded = Interpreter(model_content=model.build())
    loaded.allocate_tensors()
    return loaded


def test_a_transposed_convolution_refuses_a_shape_that_its_input_cannot_give():
    model = ModelBuilder()
    inputs = [[1, 9, 9, 2], model.constant((2, 3, 3, 1)), model.input((1, 3, 3, 1))]
    model.op("TRANSPOSE_CONV", inputs, "float32", padding="SAME", stride_h=2, stride_w=2)
    with pytest.raises(RuntimeError, match=r"needs an input image of \[5, 5\]"):
        interpreter(model)


def test_a_negative_sigma_is_an_error_and_the_next_call_works():
    model = ModelBuilder()
    inputs = [np.float32([[0, 0, 1, 1]]), [0.9], 1, 0.5, 0.0, model.input(())]
    model.op("NON_MAX_SUPPRESSION_V5", inputs, ["int32", "float32", "int32"])
    loaded = interpreter(model)
    with pytest.raises(RuntimeError, match="sigma"):
        run(loaded, [np.array(-1, np.float32)])
    assert run(loaded, [np.array(1, np.float32)])[2] == 1


@quick
@given(*[st.integers(1, 5)] * 5, st.integers(0, 9))
def test_taps_visit_exactly_what_lies_inside_the_image(extent, positions, size, stride, dilation, before):
    window = Window((size,), (stride,), (dilation,), (before,), (0,))
    visited = {
        (tap, *pair)
        for tap, written, read in window.axis_taps(0, extent, positions)
        for pair in zip(range(positions)[written], range(extent)[read], strict=True)
    }
    everything = itertools.product(range(size), range(positions), range(extent))
    assert visited == {(k, i, at) for k, i, at in everything if at == i * stride + k * dilation - before}


@quick
@given(st.integers(4, 9), st.integers(1, 4), st.integers(1, 4), st.integers(0, 5), st.integers(0, 5), st.integers(0, 1))
def test_a_pools_window_accounts_for_its_output(width, size, stride, left, right, rounding):
    fields = {"m_PoolWidth": size, "m_StrideX": stride, "m_PadLeft": left, "m_PadRight": right}
    layer = concrete(
        "Pooling2d", [real(1, 1, width, 1)], m_PoolHeight=1, m_StrideY=1, m_OutputShapeRounding=rounding, **fields
    )
    assert layer.window.positions((1, width)) == layer.output.shape[1:3]
    assert layer.has_empty_window == (layer.divisors.min() == 0)


@quick
@given(st.integers(1, 40), st.integers(1, 3000), st.integers(0, 1), st.integers(0, 2), st.booleans())
def test_resize_samples_stay_inside_the_input(width, target, method, alignment, fixed_point):
    fields = {"m_AlignCorners": alignment == 1, "m_HalfPixelCenters": alignment == 2, "m_FixedPointStep": fixed_point}
    layer = concrete(
        "Resize", [real(1, 1, width, 1)], m_TargetHeight=1, m_TargetWidth=target, m_Method=method, **fields
    )
    lower, upper, weight = layer.samples[1]
    assert len(lower) == target
    assert np.all((lower >= 0) & (lower <= upper) & (upper < width) & (weight >= 0) & (weight < 1))


def test_filters_put_outputs_first_whatever_the_storage():
    stored = np.arange(24, dtype=np.float32)
    depthwise = concrete("DepthwiseConvolution2d", [IMAGE, Value.constant(stored.reshape(1, 1, 3, 8))])
    assert (depthwise.groups, depthwise.filters[5].tolist()) == (4, [[[5], [13], [21]]])
    dense = concrete("FullyConnected", [real(1, 3), Value.constant(stored.reshape(3, 8))])
    assert dense.filters[5].tolist() == [5, 13, 21]
