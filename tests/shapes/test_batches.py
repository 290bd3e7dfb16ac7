"""Batches, and tensors of gigabytes."""

from unittest import mock

import numpy as np
import pytest

from armpy.backends.cpu import builder
from armpy.tflite import Interpreter

from ..cpu.harness import Loaded, assert_same_bits, guard_pages, on_threads
from ..cpu.models import convolve
from .models import any_size, cnn, dense

SIDE = 56


def images(model, type):
    return any_size(model, (1, SIDE, SIDE, 32), 1, type)


def inverted_residual(model, type):
    x = images(model, type)
    wide = convolve(model, convolve(model, x, 32, 96, activation="RELU6"), 96, size=3, activation="RELU6")
    model.op("ADD", [x, convolve(model, wide, 96, 32)], model.tensor(type))


def squeeze_and_excite(model, type):
    x = convolve(model, images(model, type), 32, 64, size=3, activation="RELU")
    gate = convolve(model, model.op("MEAN", [x, [1, 2]], model.tensor(type), keep_dims=True), 64, 64)
    model.output(gate, model.op("MUL", [x, gate], model.tensor(type)))


def joins_and_splits(model, type):
    x = convolve(model, images(model, type), 32, 64)
    left, right = model.op("SPLIT", [3, x], [x, x], num_splits=2)
    joined = model.op("CONCATENATION", [right, model.op("REVERSE_V2", [left, [2]]), left], axis=3)
    padded = model.op("PAD", [model.op("TRANSPOSE", [joined, [0, 2, 1, 3]]), [[0, 0], [1, 2], [0, 1], [0, 0]]])
    model.output(x, model.op("SLICE", [padded, [0, 1, 2, 3], [-1, 40, 41, 42]]))


def pools_and_resizes(model, type):
    x = convolve(model, images(model, type), 32, 64)
    x = model.op("AVERAGE_POOL_2D", [x], padding="SAME", stride_h=2, stride_w=2, filter_height=3, filter_width=3)
    x = model.op("RESIZE_BILINEAR", [x, [SIDE, SIDE + 1]], half_pixel_centers=True)
    model.output(x, model.op("ARG_MAX", [x, 3], "int32", output_type="INT32"))


@pytest.mark.parametrize("type", ["float32", "qint8"])
@pytest.mark.parametrize("build", [inverted_residual, squeeze_and_excite, joins_and_splits, pools_and_resizes])
def test_an_image_has_the_bits_in_a_batch_that_it_has_alone(model, build, type):
    build(model, type)
    content, batch = model.build(), model.inputs[0].like((13, SIDE, SIDE, 32)).random()
    single = Loaded(content)
    alone = [np.concatenate(parts) for parts in zip(*(single.run([x[None]]) for x in batch), strict=True)]
    with guard_pages(), mock.patch.object(builder, "ImageLoop", wraps=builder.ImageLoop) as loops:
        for loaded in (Loaded(content), on_threads(content, 2), on_threads(content, 3)):
            for count in (13, 2, 7):
                assert_same_bits(loaded.run([batch[:count]]), [result[:count] for result in alone])
    assert loops.called


ACROSS_IMAGES = {
    "reverse": lambda m, x: m.op("REVERSE_V2", [x, [0]]),
    "mean": lambda m, x: m.op("SUB", [x, m.op("MEAN", [x, [0]], keep_dims=True)]),
    "first": lambda m, x: m.op("MUL", [x, m.op("SLICE", [x, [0, 0, 0, 0], [1, -1, -1, -1]])]),
    "join": lambda m, x: m.op("CONCATENATION", [x, m.op("NEG", [x])], axis=0),
    "shift": lambda m, x: m.op("PAD", [m.op("SLICE", [x, [1, 0, 0, 0], [-1] * 4]), [[0, 1], [0, 0], [0, 0], [0, 0]]]),
    "mirror": lambda m, x: m.op("MIRROR_PAD", [x, [[1, 1], [0, 0], [0, 0], [0, 0]]], mode="REFLECT"),
    "backwards": lambda m, x: m.op("STRIDED_SLICE", [x, [0], [0], [-1]], begin_mask=1, end_mask=1),
    "transpose": lambda m, x: m.op("TRANSPOSE", [x, [1, 0, 2, 3]]),
    "sum": lambda m, x: m.op("CUMSUM", [x, 0]),
}


@pytest.mark.parametrize("mix", ACROSS_IMAGES.values(), ids=ACROSS_IMAGES)
def test_a_layer_that_mixes_images_sees_them_all(model, mix):
    x = model.op("TANH", [model.op("ABS", [any_size(model, (9, 9, 128, 64), 1)])])
    model.op("EXP", [model.op("NEG", [mix(model, x)])])
    content, (feed,) = model.build(), model.feeds()
    np.testing.assert_allclose(Loaded(content).run(feed), Loaded(content, "CpuRef").run(feed), atol=1e-5)


@pytest.mark.parametrize("type", ["float32", "qint8"])
def test_cpuacc_takes_tensors_of_gigabytes(model, type):
    cnn(model, type=type)
    interpreter = Interpreter(model_content=model.build())
    batch = (3 << 30) // (112 * 112 * 48 * model.inputs[0].dtype.itemsize)  # of the widest tensor
    interpreter.resize_tensor_input(interpreter.get_input_details()[0]["index"], (batch, 224, 224, 3))
    assert {record.backend for record in interpreter.placement()} - {None} == {"CpuAcc"}


def test_a_tensor_past_the_limit_is_refused_by_a_plan_that_serves_smaller_ones(model):
    model.op("SUM", [dense(model, model.input((1, 2)), 2, 4096), [1]])
    interpreter = Interpreter(model_content=model.build())
    for rows in (5, 9, 300_000, 7):
        interpreter.resize_tensor_input(0, (rows, 2))
        if rows > 9:
            with pytest.raises(RuntimeError, match="limit"):
                interpreter.allocate_tensors()
        else:
            interpreter.allocate_tensors()
