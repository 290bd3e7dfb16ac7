"""Masks and pictures as outputs."""

import numpy as np
import pytest
from PIL import Image

from armpy.prediction import Predictor, predict

INPUTS = [(1, 32, 32, 3), (1, 3, 32, 32), (1, 3, 32, 64)]
RAMP = Image.fromarray(np.uint8(np.indices((32, 32, 3)).sum(axis=0) * 4))


@pytest.mark.parametrize("shape", INPUTS)
@pytest.mark.parametrize("channels_first", [False, True])
@pytest.mark.parametrize(("classes", "rows"), [(21, 32), (2, 32), (150, 8), (21, 16)])
def test_a_masks_channels_are_found_first_or_last(giving, wide, shape, channels_first, classes, rows):
    scores = np.zeros((rows, rows * (2 if 64 in shape else 1), classes))
    scores[: rows // 4, :, -1] = 1
    model = giving([scores.transpose(2, 0, 1) if channels_first else scores], shape=shape).build()
    regions = Predictor(model, normalize="unit")(wide, draw=True).report["regions"]
    assert regions == [{"class": 0, "share": 0.75}, {"class": classes - 1, "share": 0.25}]


def test_a_letterboxs_bars_are_no_part_of_a_mask(giving, wide):
    logits = np.full((1, 64, 64, 1), 3.0)
    logits[0, 24:48] = -3
    report = predict(giving(logits).build(), wide, normalize="unit", fit="letterbox", labels=["no", "yes"])
    assert [(row["label"], row["share"]) for row in report["regions"]] == [("no", 0.75), ("yes", 0.25)]


@pytest.mark.parametrize("shape", [*INPUTS[:2], (1, 32, 32, 1)])
@pytest.mark.parametrize(
    ("normalize", "factor", "offset"),
    [("unit", 1, 0), ("unit", 255, 0), ("unit", 2, -1), ("signed", 1, 0), ("signed", 0.5, 0.5), ("raw", 1 / 255, 0)],
)
def test_a_picture_that_a_model_makes_is_drawn_whatever_its_scale(m, shape, normalize, factor, offset):
    m.op("ADD", [m.op("MUL", [m.input(shape), float(factor)]), float(offset)])
    prediction = Predictor(m.build(), normalize=normalize)(RAMP, draw=True)
    assert np.array_equal(prediction.drawing, RAMP.convert("L" if shape[3] == 1 else "RGB"))
    assert "--decode mask" in prediction.report["notes"][0]


def test_a_larger_picture_keeps_its_resolution_and_loses_its_stretch(m, wide):
    m.op("RESIZE_BILINEAR", [m.input((1, 16, 16, 3)), [64, 64]])
    drawing = Predictor(m.build())(wide, draw=True).drawing
    assert (drawing.size, drawing.getpixel((9, 9))) == ((64, 32), (0, 51, 255))


def test_a_depth_is_drawn_from_black_to_white(giving, wide):
    depth = np.repeat(np.linspace(300, 900, 64), 64).reshape(1, 64, 64)
    assert Predictor(giving(depth).build())(wide, draw=True).drawing.getextrema() == pytest.approx((0, 255), abs=3)


def test_decode_says_that_three_channels_are_classes(echo, wide):
    report = predict(echo(INPUTS[0]).build(), wide, normalize="unit", decode="mask")
    assert report["regions"] == [{"class": 2, "share": 1}]
