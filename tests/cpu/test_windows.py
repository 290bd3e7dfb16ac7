"""Pooling and resizing."""

import numpy as np
import pytest

import armpy as ann

from .harness import Loaded, check
from .models import any_zero_point, edge, pick, random_window, with_special_values

pytestmark = pytest.mark.kernels
types = pytest.mark.parametrize("type", ["float32", "quint8", "qint8", "qint16"])


def pool(model, code, make_input):
    size = model.shape(2, 1, 5)
    image, options = random_window(model, size, model.shape(2, 1, 3), (1, 1))
    del options["dilation_h_factor"], options["dilation_w_factor"]
    x = make_input((pick(model, 1, 2), *image, edge(model, 129)))
    model.op(code, [x], filter_height=size[0], filter_width=size[1], **options)


@types
@pytest.mark.parametrize("code", ["MAX_POOL_2D", "AVERAGE_POOL_2D"])
def test_pool(drawn, code, type):
    pool(drawn, code, lambda shape: drawn.input(shape, any_zero_point(drawn, type)))
    drawn.tolerance = "exact" if code == "MAX_POOL_2D" else "type"
    check(drawn)


@types
@pytest.mark.parametrize("code", ["MAX_POOL_2D", "AVERAGE_POOL_2D"])
@pytest.mark.parametrize("column", [False, True])
def test_pool_of_few_channels(drawn, code, type, column):
    width, size = (1, (pick(drawn, 2, 9), 1)) if column else (edge(drawn, 65), drawn.shape(2, 1, 9))
    x = drawn.input((pick(drawn, 1, 2), edge(drawn, 33), width, pick(drawn, 1, 2, 3, 7)), any_zero_point(drawn, type))
    steps = {"stride_h": pick(drawn, 1, 2), "stride_w": pick(drawn, 1, 1, 3)}
    drawn.op(code, [x], filter_height=size[0], filter_width=size[1], padding="SAME", **steps)
    drawn.tolerance = "exact" if code == "MAX_POOL_2D" else "type"
    check(drawn)


def test_an_average_of_more_bytes_than_32_bits_can_sum_is_refused(model):
    x = model.input((1, 3000, 3000, 1), "quint8")
    model.op("AVERAGE_POOL_2D", [x], filter_height=3000, filter_width=3000, stride_h=1, stride_w=1, padding="VALID")
    with pytest.raises(ann.InvalidArgumentException, match="may not fit 32 bits"):
        Loaded(model.build()).run(model.feeds()[0])


def test_l2_pool(drawn):
    pool(drawn, "L2_POOL_2D", drawn.input)
    check(drawn)


@pytest.mark.parametrize("code", ["MAX_POOL_2D", "AVERAGE_POOL_2D"])
def test_pool_of_nan_and_infinity(drawn, code):
    pool(drawn, code, lambda shape: with_special_values(drawn, shape, np.float32([np.nan, np.inf, -np.inf]), 0.05))
    check(drawn)


@types
@pytest.mark.parametrize("code", ["MAX_POOL_2D", "AVERAGE_POOL_2D"])
def test_pool_of_the_whole_image(drawn, code, type):
    height, width = pick(drawn, drawn.shape(2, 1, 12), drawn.shape(2, 23, 40))
    x = drawn.input((pick(drawn, 1, 2), height, width, edge(drawn, 129)), any_zero_point(drawn, type))
    drawn.op(code, [x], padding="VALID", stride_h=1, stride_w=1, filter_height=height, filter_width=width)
    check(drawn)


@types
@pytest.mark.parametrize("code", ["RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"])
@pytest.mark.parametrize("column", [False, True])
def test_resize(drawn, code, type, column):
    image, size = ((edge(drawn, 33), 1) if column else drawn.shape(2, 1, most) for most in (12, 20))
    x = drawn.input((pick(drawn, 1, 3), *image, edge(drawn, 65)), any_zero_point(drawn, type))
    alignment = pick(drawn, {}, {"align_corners": True}, {"half_pixel_centers": True})
    drawn.op(code, [x, size], **alignment)
    drawn.tolerance = "approximated" if code == "RESIZE_BILINEAR" else "exact"
    check(drawn)


@pytest.mark.parametrize("share", [0.05, 0.9])
def test_the_maximum_of_a_whole_image_passes_over_nan(drawn, share):
    height, width = pick(drawn, drawn.shape(2, 1, 4), drawn.shape(2, 12, 40))
    shape = pick(drawn, 1, 20), height, width, pick(drawn, 1, edge(drawn, 33))
    x = with_special_values(drawn, shape, np.float32([np.nan, -np.inf]), share)
    drawn.op("MAX_POOL_2D", [x], padding="VALID", stride_h=1, stride_w=1, filter_height=height, filter_width=width)
    drawn.tolerance = "exact"
    check(drawn)


@types
def test_shrinking_to_a_half_or_less(drawn, type):
    size = drawn.shape(2, 1, 9)
    image = (2 * side + pick(drawn, -1, 0, 5) for side in size)
    x = drawn.input((pick(drawn, 1, 3), *image, edge(drawn, 65)), any_zero_point(drawn, type))
    drawn.op("RESIZE_BILINEAR", [x, size], **pick(drawn, {}, {"align_corners": True}, {"half_pixel_centers": True}))
    drawn.tolerance = "approximated"
    check(drawn)
