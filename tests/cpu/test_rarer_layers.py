"""Transforms, rankings, casts, look-ups and the layers that are made of simpler ones."""

import struct

import numpy as np
import pytest

import armpy as ann

from .harness import Loaded, check
from .models import SPECIAL, edge, edge_shape, pick, with_special_values

pytestmark = pytest.mark.kernels


@pytest.mark.parametrize("height", [1, 8])
def test_fourier_transform_and_its_parts(drawn, height):
    x = drawn.input((edge(drawn, 17), pick(drawn, 1, height, 11), edge(drawn)))
    spectrum = drawn.op("RFFT2D", [x, [height, pick(drawn, 1, 2, 16, 256)]], "complex64")
    drawn.output(spectrum, drawn.op("COMPLEX_ABS", [spectrum], "float32"), drawn.op("REAL", [spectrum], "float32"))
    check(drawn)


@pytest.mark.parametrize("type", ["float32", "qint8", "int32"])
def test_top_k_breaks_ties_by_place(drawn, type):
    shape = (edge(drawn, 5), edge(drawn))
    x = with_special_values(drawn, shape) if type == "float32" else drawn.input(shape, type)
    drawn.tolerance = "exact"
    drawn.op("TOPK_V2", [x, pick(drawn, 1, shape[1], *drawn.shape(1, 1, shape[1]))], [x, "int32"])
    check(drawn)


def window_bytes(padding, size):
    return struct.pack("<5i20x", padding, *size[::-1] * 2)


def test_pooling_with_indices_and_back(drawn):
    size, drawn.tolerance = drawn.shape(2, 1, 3), "exact"
    x = with_special_values(drawn, (2, *drawn.shape(2, 3, 9), edge(drawn, 33)), SPECIAL[:4])
    pooled = drawn.op("MaxPoolingWithArgmax2D", [x], [x, x], custom_options=window_bytes(pick(drawn, 1, 2), size))
    drawn.output(*pooled, drawn.op("MaxUnpooling2D", pooled, custom_options=window_bytes(2, size)))
    check(drawn)


@pytest.mark.parametrize("index", [-1, 4])
def test_unpooling_objects_to_an_index_outside_the_window(model, index):
    indices = model.input(np.int32([[[[0, index, 3]]]]).view(np.float32))
    model.op("MaxUnpooling2D", [model.input((1, 1, 1, 3)), indices], custom_options=window_bytes(2, (2, 2)))
    with pytest.raises(ann.InvalidArgumentException, match="out of range"):
        Loaded(model.build()).run(model.feeds()[0])


def test_casts_to_and_from_float16_round_as_numpy_does(model):
    every = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    wide = every[np.isfinite(every)].astype(np.float32)
    halfway = np.append((wide[1:] + wide[:-1]) / 2, np.float32([65519, 65520, *SPECIAL]))
    model.op("CAST", [model.input(np.where(np.isnan(every), np.nan, every))], "float32")
    model.op("CAST", [model.input(np.concatenate([halfway, np.nextafter(halfway, 0), wide]))], "float16")
    model.tolerance = "exact"
    check(model)


@pytest.mark.parametrize("type", ["bool", "int8", "uint8", "int16", "int32", "uint32", "int64"])
def test_casts_from_floats_saturate(drawn, type):
    extremes = np.float32([*SPECIAL, 2.0**31, -(2.0**31), 2.0**63, 255.9, -128.9])
    drawn.op("CAST", [with_special_values(drawn, (edge(drawn),), extremes, 0.7)], type)
    check(drawn)


@pytest.mark.parametrize("exponent", [2, 3, 4, 0.5, -0.5, 1.7, 0])
def test_power_with_a_constant_exponent(drawn, exponent):
    drawn.op("POW", [drawn.input(edge_shape(drawn, 2)), np.float32(exponent)])
    check(drawn)


@pytest.mark.parametrize("type", ["int8", "float32", "int64"])
def test_update_at_a_computed_start(drawn, type):
    shape = edge_shape(drawn, pick(drawn, 1, 2, 4))
    update = tuple(pick(drawn, 1, size, *drawn.shape(1, 1, size)) for size in shape)
    start = [pick(drawn, -(2**31), 2**31 - 1, *drawn.shape(2, 0, size)) for size in shape]
    drawn.op("DYNAMIC_UPDATE_SLICE", [drawn.input(shape, type), drawn.input(update, type), drawn.input(start)])
    check(drawn)


@pytest.mark.parametrize("code", ["SUM", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD", "CUMSUM"])
def test_integer_reductions(drawn, code):
    x, axis = (
        drawn.input(edge_shape(drawn, 3), pick(drawn, "int32", "int32" if code == "CUMSUM" else "int64")),
        pick(drawn, 0, 1, 2),
    )
    drawn.op(code, [x, axis if code == "CUMSUM" else pick(drawn, [axis], [0, 2])])
    check(drawn)


def test_local_response_normalization(drawn):
    options = {"radius": pick(drawn, 0, 2, 40), "bias": pick(drawn, 0.0, 2.0), "alpha": 0.3, "beta": 0.75}
    drawn.op("LOCAL_RESPONSE_NORMALIZATION", [drawn.input((*drawn.shape(3), edge(drawn)))], **options)
    check(drawn)


def test_16_bit_softmax(drawn):
    x = drawn.input((edge(drawn, 9), edge(drawn)), "qint16", low=-8, high=8)
    drawn.op("SOFTMAX", [x], drawn.tensor("int16", scale=2.0**-15, zero_point=0), beta=pick(drawn, 1.0, 0.4))
    drawn.tolerance = "approximated"
    check(drawn)


@pytest.mark.parametrize("length", [1, 13])
def test_attention(drawn, length):
    groups, depth, positions = pick(drawn, 1, 2, 4), edge(drawn, 33), edge(drawn, 65)
    keys = (pick(drawn, 1, 2), positions, groups, depth)
    inputs = map(drawn.input, ((2, length, 4, depth), keys, keys, (1, 1, length, positions)))
    drawn.op("odml.scaled_dot_product_attention", list(inputs))
    check(drawn)


@pytest.mark.parametrize("type", ["float32", "quint8", "qint8", "qint16"])
def test_detection_with_any_number_of_boxes_left(drawn, type):
    anchors, classes = edge(drawn), edge(drawn, 97)
    scores = drawn.input((1, anchors, classes + pick(drawn, 0, 1)), type, low=-1, high=1)
    if type == "float32":
        scores.samples = [
            np.where(drawn.rng.random(scores.shape) < 0.002, np.float32("nan"), drawn.random(scores.shape))
        ]
    inputs = [drawn.input((1, anchors, 4), type), scores, drawn.constant((anchors, 4), type, low=0.1, high=1)]
    options = {"max_detections": edge(drawn, 65), "max_classes_per_detection": 1, "num_classes": classes}
    options |= {"nms_score_threshold": pick(drawn, -5.0, 0.9, 5.0), "nms_iou_threshold": pick(drawn, 0.05, 0.5, 1.0)}
    scales = {"y_scale": 10.0, "x_scale": 9.0, "h_scale": 5.0, "w_scale": 4.0}
    drawn.op("TFLite_Detection_PostProcess", inputs, ["float32"] * 4, **options, **scales)
    assert check(drawn)[-1] == "detect"
