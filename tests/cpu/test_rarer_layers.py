"""Transforms, rankings, casts, look-ups and the layers that are made of simpler ones."""

import struct

import numpy as np
import pytest

import armpy as ann
from armpy.conformance.compare import run
from armpy.tflite import Interpreter

from .harness import Loaded, check, on_threads
from .models import SPECIAL, edge, edge_shape, pick, with_special_values

pytestmark = pytest.mark.kernels


@pytest.mark.parametrize("height", [1, 8])
def test_fourier_transform_and_its_parts(drawn, height):
    x = drawn.input((edge(drawn, 17), pick(drawn, 1, height, 11), edge(drawn)))
    spectrum = drawn.op("RFFT2D", [x, [height, pick(drawn, 1, 2, 16, 256)]], "complex64")
    drawn.output(spectrum, drawn.op("COMPLEX_ABS", [spectrum], "float32"), drawn.op("REAL", [spectrum], "float32"))
    check(drawn)


@pytest.mark.parametrize("type", ["float32", "qint8", "int32", "int64", "float64"])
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


@pytest.mark.parametrize("code", ["SUM", "MEAN", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD"])
@pytest.mark.parametrize("type", ["int8", "int32", "uint32", "int64", "float64"])
def test_reductions_in_a_tensors_own_type(drawn, code, type):
    drawn.op(code, [drawn.input(edge_shape(drawn, 3), type), pick(drawn, [0], [1], [2], [0, 2])])
    check(drawn)


@pytest.mark.parametrize("code", ["REDUCE_ANY", "REDUCE_ALL"])
def test_logical_reductions(drawn, code):
    flags = (drawn.rng.random(edge_shape(drawn, 3)) < 0.05) ^ (code == "REDUCE_ALL")
    drawn.op(code, [drawn.input(flags), pick(drawn, [0], [1], [2], [0, 2])])
    check(drawn)


@pytest.mark.parametrize("type", ["qint8", "quint8", "qint16"])
def test_quantized_products_round_after_each_factor(drawn, type):
    x, drawn.tolerance = drawn.input((*drawn.shape(2, 1, 3), edge(drawn, 5), 2), type), "exact"
    drawn.op("REDUCE_PROD", [x, pick(drawn, [0], [3], [1, 3], [2])], drawn.tensor(type, low=-8, high=8))
    check(drawn)


@pytest.mark.parametrize("type", ["uint8", "int32", "int64", "float16", "float32", "float64", "qint8"])
@pytest.mark.parametrize("axis", [0, 1, 2])
def test_running_sums(drawn, type, axis):
    x = drawn.input(pick(drawn, edge_shape(drawn, 3), (3, 2, 1100)), type)
    drawn.op("CUMSUM", [x, axis], exclusive=pick(drawn, False, True), reverse=pick(drawn, False, True))
    check(drawn)


@pytest.mark.parametrize("code", ["ARG_MAX", "ARG_MIN"])
@pytest.mark.parametrize("type", ["int8", "uint8", "int64", "float64"])
@pytest.mark.parametrize("length", [1, 3, 16, 37, 1 << 14, (1 << 14) + 1])
def test_the_first_extreme_of_a_row_wins(model, code, type, length):
    low, high = (-1e300, 1e300) if type == "float64" else (np.iinfo(type).min, np.iinfo(type).max)
    rows = model.rng.choice(np.array([low, low + 1, high - 1, high], type), (19, length))
    rows[0], rows[1], rows[2], rows[3] = low, high, low, high
    rows[2, -1], rows[3, -1] = high, low
    model.op(code, [model.input(rows), 1], "int64", output_type="int64")
    check(model)


@pytest.mark.parametrize("type", ["float32", "float64", "int32", "int64"])
def test_buckets(drawn, type):
    boundaries = np.sort(drawn.rng.integers(-9, 9, pick(drawn, 0, 1, 6, 17))).astype(float).tolist()
    x = drawn.rng.integers(-10, 10, edge(drawn)) * (1 - 1e-12 * (type == "float64"))
    drawn.op("BUCKETIZE", [drawn.input(x.astype(type))], "int32", boundaries=boundaries)
    check(drawn)


@pytest.mark.parametrize("squared", [False, True])
def test_spectrogram(drawn, squared):
    window, stride = pick(drawn, 2, 3, 16, 50, 400), pick(drawn, 1, 7, 160)
    audio = drawn.input((window + stride * edge(drawn, 33) - 1, pick(drawn, 1, 3)))
    drawn.op("AudioSpectrogram", [audio], window_size=window, stride=stride, magnitude_squared=squared)
    check(drawn)


def test_cepstrum(drawn):
    counts = {"filterbank_channel_count": pick(drawn, 13, 40), "dct_coefficient_count": pick(drawn, 1, 13)}
    band = {"lower_frequency_limit": pick(drawn, 0, 300), "upper_frequency_limit": pick(drawn, 310, 4000, 8000)}
    drawn.op("Mfcc", [drawn.input((2, edge(drawn, 9), pick(drawn, 2, 33, 257)), low=0), [16000]], **counts, **band)
    check(drawn)


@pytest.mark.parametrize("width", [1, 3, 4, 12, 13, 28, 29, 60, 61, 124, 125, 300])
def test_projection_of_rows_of_each_length_that_the_hash_tells_apart(model, width):
    inputs = [model.constant((3, pick(model, 1, 8, 32))), model.input((5, width), "int8"), model.input((5,))]
    model.op("LSH_PROJECTION", inputs[: pick(model, 2, 3)], "int32", type=pick(model, "DENSE", "SPARSE"))
    check(model)


@pytest.mark.parametrize("combiner", ["SUM", "MEAN", "SQRTN"])
def test_sparse_embedding_with_empty_bags_and_stray_entries(drawn, combiner):
    coordinates = drawn.input(drawn.rng.integers((-1, 0, 0), (5, 3, 9), (11, 3)).astype(np.int32))
    ids, weights = drawn.input((11,), "int32", low=0, high=6), drawn.input((11,), low=0.5)
    table = drawn.constant((7, edge(drawn)))
    drawn.op("EMBEDDING_LOOKUP_SPARSE", [ids, coordinates, [4, 3, 9], weights, table], "float32", combiner=combiner)
    check(drawn)


@pytest.mark.parametrize("code", ["RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL", "MULTINOMIAL"])
def test_a_random_stream_goes_on_alike_on_any_threads(drawn, code):
    shape = [edge(drawn, 9), edge(drawn)]
    inputs, type = (
        ([drawn.input(tuple(shape)), edge(drawn, 9)], "int32") if code == "MULTINOMIAL" else ([shape], "float32")
    )
    drawn.op(code, inputs, type, seed=-3, seed2=1 << 40)
    content, (feed,) = drawn.build(), drawn.feeds()
    reference, threaded = Loaded(content, "CpuRef"), on_threads(content, 3)
    for _ in range(3):
        np.testing.assert_allclose(*threaded.run_guarded(feed, at_end=True), *reference.run(feed), atol=1e-5)


@pytest.mark.parametrize(("algorithm", "words"), [("PHILOX", 2), ("PHILOX", 3), ("THREEFRY", 2)])
def test_random_bits(drawn, algorithm, words):
    outputs = [drawn.tensor("uint64", (words,)), drawn.tensor(pick(drawn, "int32", "uint64"), (edge(drawn),))]
    state = drawn.input(drawn.rng.integers(0, 1 << 64, words, np.uint64))
    drawn.op("STABLEHLO_RNG_BIT_GENERATOR", [state], outputs, algorithm=algorithm)
    check(drawn)


@pytest.mark.parametrize(
    ("source", "target"), [("int8", "int32"), ("int16", "float64"), ("float16", "int16"), ("float16", "float32")]
)
def test_a_bitcast_keeps_the_bytes(drawn, source, target):
    parts, drawn.tolerance = np.dtype(target).itemsize // np.dtype(source).itemsize, "exact"
    drawn.op("BITCAST", [drawn.input((edge(drawn), parts), source)], target)
    check(drawn)


@pytest.mark.parametrize("make", ["constant", "input"])
def test_16_bit_weights_have_sums_beyond_32_bits(drawn, make):
    depth, scaling = edge(drawn), {"scale": 1 / 32768, "zero_point": 0}
    x, weights = (drawn.rng.choice(np.int16([-32768, -32767, 5, 32767]), (rows, depth)) for rows in (3, edge(drawn, 9)))
    inputs = [drawn.input(x, "qint16", **scaling), getattr(drawn, make)(weights, "qint16", **scaling), None]
    drawn.op("FULLY_CONNECTED", inputs, drawn.tensor("qint16", scale=1e-3, zero_point=0))
    check(drawn)


@pytest.mark.parametrize("rank", [1, 2, 4])
@pytest.mark.parametrize("share", [0.02, 0.5, 1])
def test_where_lists_bytes_of_any_value(drawn, rank, share):
    shape = edge_shape(drawn, rank)
    x = drawn.rng.choice(np.uint8([1, 127, 128, 255]), shape) * (drawn.rng.random(shape) < share)
    x.flat[-1] = 1
    drawn.op("WHERE", [drawn.input(x)], "int64")
    interpreter = Interpreter(model_content=drawn.build())
    interpreter.allocate_tensors()
    np.testing.assert_array_equal(*run(interpreter, [x]), np.argwhere(x))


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
