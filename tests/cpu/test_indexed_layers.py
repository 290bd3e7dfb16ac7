"""Suppression, segments, scatters, windows of any rank and computed weights, on random sizes between guard pages."""

import numpy as np
import pytest

import armpy as ann
from armpy.conformance.compare import run
from armpy.conformance.gemm_operands import operands
from armpy.tflite import Interpreter

from .harness import Loaded, check
from .models import SPECIAL, edge, edge_shape, pick, random_window, with_special_values

pytestmark = pytest.mark.kernels

NUMBERS = ["float32", "float64", "int8", "uint8", "int16", "int32", "int64"]


@pytest.mark.parametrize("sigma", [None, 0.0, 0.3])
@pytest.mark.parametrize("ties", [False, True])
def test_suppression_of_crowded_boxes(drawn, sigma, ties):
    count = edge(drawn)
    boxes, scores = drawn.random((count, 4)).round(1), drawn.random((count,), low=0, high=1)
    scores = np.where(drawn.rng.random(count) < 0.05, np.float32("nan"), scores.round(1) if ties else scores)
    inputs = [
        drawn.input(boxes),
        drawn.input(scores),
        edge(drawn),
        pick(drawn, 0.0, 0.33, 0.71),
        pick(drawn, -1.0, 0.25),
    ]
    if sigma is None:
        drawn.op("NON_MAX_SUPPRESSION_V4", inputs, ["int32", "int32"])
    else:
        drawn.op("NON_MAX_SUPPRESSION_V5", [*inputs, sigma], ["int32", "float32", "int32"])
    assert check(drawn) == ["suppress"]


@pytest.mark.parametrize("type", ["float32", "qint8"])
@pytest.mark.parametrize("regular", [False, True])
def test_detection_of_several_classes(drawn, type, regular):
    anchors, classes = edge(drawn), edge(drawn, 33)
    scores = drawn.input((1, anchors, classes + pick(drawn, 0, 1)), type, low=-1, high=1)
    if type == "float32":
        noise = drawn.random(scores.shape).round(1)
        scores.samples = [np.where(drawn.rng.random(scores.shape) < 0.01, np.float32("nan"), noise)]
    inputs = [drawn.input((1, anchors, 4), type), scores, drawn.constant((anchors, 4), type, low=0.1, high=1)]
    options = {"max_detections": edge(drawn, 65), "max_classes_per_detection": edge(drawn, 9), "num_classes": classes}
    options |= {"nms_score_threshold": pick(drawn, -5.0, 0.75), "nms_iou_threshold": pick(drawn, 0.05, 0.5, 1.0)}
    options |= {"use_regular_nms": regular, "detections_per_class": pick(drawn, 1, 3, 100)}
    scales = {"y_scale": 10.0, "x_scale": 9.0, "h_scale": 5.0, "w_scale": 4.0}
    drawn.op("TFLite_Detection_PostProcess", inputs, ["float32"] * 4, **options, **scales)
    assert check(drawn)[-1] == "detect"


@pytest.mark.parametrize("function", ["SUM", "PROD", "MAX", "MIN"])
@pytest.mark.parametrize("type", ["float32", "int32"])
def test_segments_skip_negative_ids(drawn, function, type):
    shape, count = (edge(drawn, 33), edge(drawn)), edge(drawn, 17)
    data = with_special_values(drawn, shape, SPECIAL[:5], 0.02) if type == "float32" else drawn.input(shape, type)
    ids = drawn.input(shape[:1], pick(drawn, "int32", "int64"), low=-2, high=count - 1)
    drawn.op(f"UNSORTED_SEGMENT_{function}", [data, ids, count])
    check(drawn)


def passing_messages(model, senders, receivers):
    rows = model.op("GATHER", [model.input((3, edge(model))), model.input(senders)])
    model.op("UNSORTED_SEGMENT_SUM", [rows, model.input(receivers), 2])


def test_gathered_rows_are_summed_without_a_copy(drawn):
    passing_messages(drawn, [2, 0, 2, 1], [1, 1, -1, 0])
    assert check(drawn) == ["copy", "segments"]


@pytest.mark.parametrize(("sender", "receiver"), [(3, 0), (-1, 0), (3, -1), (0, 2)])
def test_a_stray_sender_or_receiver_is_an_error(model, sender, receiver):
    passing_messages(model, [0, sender], [0, receiver])
    with pytest.raises(ann.InvalidArgumentException, match="out of range"):
        Loaded(model.build()).run(model.feeds()[0])


@pytest.mark.parametrize("type", NUMBERS)
def test_windows_of_any_rank(drawn, type):
    shape = edge_shape(drawn, pick(drawn, 1, 2, 4))
    dilations = [pick(drawn, 1, 1, 2) for _ in shape]
    window = [min(pick(drawn, 1, 2, 3), (n - 1) // step + 1) for n, step in zip(shape, dilations, strict=True)]
    geometry = [np.array(each, np.int64) for each in (window, drawn.shape(len(shape), 1, 3), dilations)]
    x = with_special_values(drawn, shape, SPECIAL[:5], 0.01) if type == "float32" else drawn.input(shape, type)
    function = pick(drawn, "ADD", "MUL", "MINIMUM", "MAXIMUM")
    drawn.op("REDUCE_WINDOW", [x, drawn.input((), type), *geometry], reduce_function=function)
    check(drawn)


@pytest.mark.parametrize("index_type", ["int32", "int64"])
@pytest.mark.parametrize("whole_rows", [False, True])
def test_slices_at_any_start_stay_inside_the_table(drawn, index_type, whole_rows):
    rows, width, picks, limits = edge(drawn, 9), edge(drawn), edge(drawn, 17), np.iinfo(index_type)
    span, indexed = (width, [0]) if whole_rows else (drawn.shape(1, 1, width)[0], [0, 1])
    starts = drawn.rng.choice([limits.min, limits.max, -span, width, *range(-2, rows + 1)], (picks, len(indexed)))
    table, starts, body = drawn.input((rows, width)), drawn.input(starts.astype(index_type)), drawn.subgraph()
    body.output(body.op("STABLEHLO_ADD", [body.input((), "float32"), body.input((), "float32")]))
    options = {"offset_dims": [1], "collapsed_slice_dims": [0], "start_index_map": indexed, "slice_sizes": [1, span]}
    taken = drawn.op("STABLEHLO_GATHER", [table, starts], "float32", index_vector_dim=1, **options)
    options = {"update_window_dims": [1], "inserted_window_dims": [0], "scatter_dims_to_operand_dims": indexed}
    options |= {"index_vector_dim": 1, "update_computation_subgraph_index": body}
    drawn.output(taken, drawn.op("STABLEHLO_SCATTER", [table, starts, taken], **options))
    check(drawn)


@pytest.mark.parametrize("type", ["uint8", "int16", "float32", "int64"])
def test_reversed_sequences(drawn, type):
    shape = edge_shape(drawn, pick(drawn, 2, 3, 5))
    batch, steps = drawn.rng.permutation(len(shape))[:2].tolist()
    lengths = drawn.input((shape[batch],), pick(drawn, "int32", "int64"), low=-1, high=shape[steps])
    drawn.op("REVERSE_SEQUENCE", [drawn.input(shape, type), lengths], seq_dim=steps, batch_dim=batch)
    drawn.tolerance = "exact"
    check(drawn)


@pytest.mark.parametrize("type", ["uint8", "int16", "float32", "int64"])
def test_places_among_distinct_values(drawn, type):
    shape = (pick(drawn, edge(drawn), 3000),)
    x = with_special_values(drawn, shape) if type == "float32" else drawn.input(shape, type)
    drawn.output(drawn.op("UNIQUE", [x], [x, "int32"], idx_out_type="int32")[1])
    (feed,) = drawn.feeds()
    got, want = (Interpreter(model_content=drawn.build(), backends=[name]) for name in ("CpuAcc", "CpuRef"))
    for each in got, want:
        each.allocate_tensors()
    np.testing.assert_array_equal(run(got, feed), run(want, feed))


@pytest.mark.parametrize("type", ["float32", "int32", "int64", "float64"])
@pytest.mark.parametrize("high", [-1, 100])
def test_top_k_of_long_rows(drawn, type, high):
    x, drawn.tolerance = drawn.input((2, 1000 + edge(drawn)), type, low=-100, high=high), "exact"
    drawn.op("TOPK_V2", [x, edge(drawn, 65)], [x, "int32"])
    check(drawn)


def test_buckets(drawn):
    boundaries = np.sort(drawn.random((edge(drawn, 17),)).round(1))
    x = with_special_values(drawn, (edge(drawn),), np.concatenate([SPECIAL, boundaries]), 0.5)
    drawn.op("BUCKETIZE", [x], "int32", boundaries=boundaries.tolist())
    check(drawn)


@pytest.mark.parametrize("scheme", ["float32", "int8", "uint8"])
@pytest.mark.parametrize("kind", ["dense", "grouped", "depthwise"])
def test_convolution_with_computed_weights(drawn, scheme, kind):
    size, stride = pick(drawn, (3, 3), (5, 5), drawn.shape(2, 1, 4)), drawn.shape(2, 1, 2)
    image, options = random_window(drawn, size, stride, pick(drawn, (1, 1), drawn.shape(2, 1, 2)))
    channels, multiplier, depthwise = edge(drawn, 65), pick(drawn, 1, 1, 2), kind == "depthwise"
    inputs = pick(drawn, 1, 3) if kind == "grouped" else 1
    weights = (1, *size, channels * multiplier) if depthwise else (channels * multiplier, *size, inputs)
    weights = (edge(drawn, 33), *size, channels) if kind == "dense" else weights
    shape = (pick(drawn, 1, 2), *image, channels * inputs)
    given = operands(drawn, scheme, shape, weights, 3 * depthwise, constant=False)
    drawn.op("DEPTHWISE_CONV_2D" if depthwise else "CONV_2D", given[:3], given.output, **options)
    check(drawn)


@pytest.mark.parametrize("code", ["CONV_2D", "DEPTHWISE_CONV_2D"])
@pytest.mark.parametrize("computed", ["weights", "bias"])
def test_convolution_with_only_its_weights_or_its_bias_computed(drawn, code, computed):
    size, channels = pick(drawn, (3, 3), (5, 5), drawn.shape(2, 1, 4)), edge(drawn, 65)
    image, options = random_window(drawn, size, drawn.shape(2, 1, 2), (1, 1))
    shape = (channels, *size, channels) if code == "CONV_2D" else (1, *size, channels)
    weights, bias = (drawn.input, drawn.constant) if computed == "weights" else (drawn.constant, drawn.input)
    drawn.op(code, [drawn.input((pick(drawn, 1, 3), *image, channels)), weights(shape), bias((channels,))], **options)
    check(drawn)


@pytest.mark.parametrize("code", ["ARG_MAX", "ARG_MIN"])
def test_search_among_integers_that_floats_cannot_tell_apart(drawn, code):
    x = drawn.rng.choice(np.int32([-(2**31), 1 - 2**31, 2**31 - 2, 2**31 - 1]), edge_shape(drawn, 3))
    drawn.op(code, [drawn.input(x), pick(drawn, 0, 1, 2)], "int32", output_type="int32")
    check(drawn)


def test_a_negative_sigma_is_an_error(model):
    inputs = [model.input((3, 4)), model.input((3,)), 2, 0.5, 0.0, model.input(np.float32(-1))]
    model.op("NON_MAX_SUPPRESSION_V5", inputs, ["int32", "float32", "int32"])
    with pytest.raises(ann.InvalidArgumentException, match="sigma"):
        Loaded(model.build()).run(model.feeds()[0])


@pytest.mark.parametrize("type", ["float32", "uint8"])
def test_lookup_among_ascending_keys(drawn, type):
    count = edge(drawn, 65)
    keys = np.sort(drawn.rng.choice(np.arange(-count, count, dtype=np.int32), count, replace=False))
    queries, rows = np.arange(-count - 2, count + 2, dtype=np.int32), drawn.constant((count, edge(drawn, 9)), type)
    drawn.op("HASHTABLE_LOOKUP", [drawn.input(queries), keys, rows], [rows, "uint8"])
    drawn.tolerance = "exact"
    assert check(drawn) == ["lookup"]
