"""Boxes and keypoints, in the pixels of a picture that is not the input's shape."""

import json

import numpy as np
import pytest

from armpy.flatbuffer.writer import Table
from armpy.prediction import Predictor, predict
from armpy.prediction.drawing import colour
from armpy.prediction.errors import OptionError

CELLS = 8 * 8 + 4 * 4 + 2 * 2
# Centre, size and two scores, in the input's pixels. The second is the first again, and the third is of another class.
RAW = [[16, 32, 16, 8, 0.9, 0.1], [17, 32, 16, 8, 0.8, 0], [16, 32, 16, 8, 0, 0.7], [50, 30, 4, 4, 0.2, 0]]
FOUND = [(0, [32, 48, 96, 80]), (1, [32, 48, 96, 80])]


def table(rows, count):
    return np.pad(np.float32(rows), ((0, count - len(rows)), (0, 0)))


def boxes(report):
    return [(row["class"], row["pixels"]) for row in report["detections"]]


def said(**fields):
    return {"metadata.json": json.dumps({"names": {"0": "ant", "1": "bee"}, **fields})}


@pytest.mark.parametrize("unit", [1, 64], ids=["pixels", "shares"])
@pytest.mark.parametrize("shape", [(1, 64, 64, 3), (1, 3, 64, 64)])
@pytest.mark.parametrize("layout", ["v8", "transposed", "v5", "end to end"])
def test_a_yolo_is_known_by_its_shapes(giving, wide, layout, shape, unit):
    scale = [unit] * 4 + [1, 1]
    output = {
        "v8": (table(RAW, CELLS) / scale).T,
        "transposed": table(RAW, CELLS) / scale,
        "v5": np.insert(table(RAW, 3 * CELLS) / scale, 4, 0.9, axis=1),
        "end to end": table([[8, 28, 24, 36, 0.9, 0], [8, 28, 24, 36, 0.7, 1], [0, 0, 9, 9, 0.1, 1]], 300) / scale,
    }[layout]
    report = predict(giving([output], shape=shape).build(), wide)
    assert boxes(report) == FOUND
    assert report["detections"][0]["box"] == pytest.approx([0.375, 0.125, 0.625, 0.375])
    assert "letterboxed, with unit normalization" in report["inputs"][0]["origin"]


@pytest.mark.parametrize("names", [["dummy", "bee"], {1: "bee", 0: "dummy"}, {"0": "dummy", "1": "bee"}])
def test_a_name_keeps_its_class_whatever_it_says(described, giving, wide, names):
    model = giving([table([[8, 28, 24, 36, 0.9, 0], [8, 28, 24, 36, 0.7, 1]], 300)])
    own = described(model, files=said(task="detect", names=names))
    for report in (predict(own, wide), predict(model.build(), wide, labels=names)):
        assert [row["label"] for row in report["detections"]] == ["dummy", "bee"]


@pytest.mark.parametrize(
    ("names", "row"),
    [
        (["ant"], [8, 28, 24, 36, 0.9, 0]),
        (["ant", "bee"], [8, 28, 24, 36, 0.9, 0]),
        (["ant", "bee"], [*RAW[0][:5], 0.3]),
    ],
    ids=["end to end, one class", "end to end, two classes", "raw"],
)
def test_six_columns_are_told_apart_where_the_description_does_not_say(described, giving, wide, names, row):
    model = described(giving([table([row], 300)]), files=said(task="detect", names=names))
    assert boxes(predict(model, wide)) == FOUND[:1]


def test_a_table_of_logarithms_is_not_taken_for_boxes(giving, wide):
    with pytest.warns(UserWarning, match="not class scores, boxes"):
        assert "detections" not in predict(giving([table([[0.5, 0.5, -1, 2, 0.9, 0.9]], CELLS)]).build(), wide)


def test_threshold_and_overlap_choose_the_boxes(giving, wide):
    model = giving([table(RAW, CELLS).T]).build()
    assert [len(boxes(predict(model, wide, **each))) for each in ({"threshold": 0.1}, {"overlap": 0.95})] == [3, 3]


def test_a_yolo_of_any_size_is_known_by_its_description(described, giving, wide):
    model = described(giving([table(RAW, 50).T]), files=said(task="detect"))
    assert [row["label"] for row in predict(model, wide)["detections"]] == ["ant", "bee"]


def test_rt_detr_is_stretched_and_gives_centres(described, giving, wide):
    model = described(
        giving([table([[0.25, 0.5, 0.25, 0.25, 0.9, 1]], 300)]), files=said(task="detect", head="RTDETRDecoder")
    )
    assert boxes(predict(model, wide)) == FOUND[1:]


def test_a_yolos_keypoints_are_placed_and_drawn(described, giving, wide):
    rows = [[*RAW[0], 40, 20, 0.75, 60, 40, 0]]
    model = described(giving([table(rows, CELLS).T]), files=said(task="pose", kpt_shape=[2, 3]))
    prediction = Predictor(model)(wide, draw=True)
    assert prediction.report["detections"][0]["keypoints"][0] == {"x": 160, "y": 16, "score": 0.75}
    assert [prediction.drawing.getpixel(place) for place in ((160, 16), (240, 96))] == [colour(2), (0, 51, 255)]


@pytest.mark.parametrize("channels_first", [False, True])
def test_a_yolos_mask_is_tinted_inside_its_box(giving, wide, channels_first):
    prototypes = np.zeros((16, 16, 2))
    prototypes[:, :8, 1] = 1
    prototypes = prototypes.transpose(2, 0, 1) if channels_first else prototypes
    model = giving([prototypes], [table([[40, 32, 48, 32, 0.9, 0, 1]], CELLS).T]).build()
    drawing = Predictor(model)(wide, draw=True).drawing
    assert [drawing.getpixel((x, 64)) == (0, 51, 255) for x in (20, 96, 200)] == [True, False, True]


def test_metadata_gives_the_meaning_of_each_output_and_of_a_boxs_numbers(described, giving, wide):
    box = {"name": "location", "content": (3, "index:[I] type:b coordinates:b", {"type": 2, "coordinates": 1})}
    score = {"name": "score", "units": [(3, "threshold:f", {"threshold": 0.75})]}
    outputs = [box, score, {"name": "category"}, {"name": "number of detections"}]
    model = described(giving([[[8, 24, 16, 16]] * 2], [[1, 0]], [[0, 1]], [2]), outputs=outputs)
    assert boxes(predict(model, wide, normalize="unit")) == FOUND[:1]


def test_offsets_are_decoded_with_the_models_own_anchors(described, giving, wide):
    anchors = [Table("x:f y:f w:f h:f", x=x, y=0.25, w=0.5, h=0.25) for x in (0.5, 0.5, 0.75)]
    decoding = Table("- - - - - - x:f y:f w:f h:f exp:? sigmoid:?", x=10, y=10, w=5, h=5, exp=True, sigmoid=True)
    listed = Table("fixed:t", fixed=Table("anchors:[t]", anchors=anchors))
    detector = Table("version:s anchors:t decoding:t", anchors=listed, decoding=decoding)
    offsets, logits = [[10, -5, 0, 5 * np.log(0.5)]] * 3, [[-9, 3], [-9, 2], [-1, -9]]
    report = predict(described(giving([logits], [offsets]), detector=detector), wide, normalize="unit")
    assert boxes(report) == FOUND[1:]
    assert report["detections"][0]["score"] == pytest.approx(0.9526, abs=1e-4)


def test_movenet_and_posenet_give_named_points(giving, wide):
    single, several = np.tile([0.25, 0.5, 0.75], (1, 1, 17, 1)), np.zeros((1, 6, 56))
    several[0, 2] = [*single.ravel(), 0.375, 0.125, 0.625, 0.375, 0.9]
    heat, offsets = np.full((1, 9, 9, 17), -9.0), np.zeros((1, 9, 9, 34))
    heat[0, 1, 3], offsets[0, 1, 3] = np.log(3), 8
    nose = {"x": 128, "y": 32, "score": pytest.approx(0.75), "label": "nose"}
    for outputs in ([single], [heat, offsets]):
        assert predict(giving(*outputs).build(), wide, normalize="unit")["keypoints"][0] == nose
    report = predict(giving(several).build(), wide, normalize="unit")
    assert (boxes(report), report["detections"][0]["keypoints"][0]) == (FOUND[:1], nose)


def test_outputs_that_cannot_be_decoded_are_said_to_be_so(described, giving, wide):
    offsets = giving(np.zeros((1, 200, 4)), np.zeros((1, 200, 9))).build()
    turned = described(giving(np.zeros((1, 7, CELLS))), files=said(task="obb"))
    for model, cause in ((offsets, "no anchors"), (turned, "the task 'obb'")):
        with pytest.warns(UserWarning, match=cause):
            assert "detections" not in predict(model, wide, normalize="unit")
        with pytest.raises(OptionError, match=cause):
            Predictor(model)(wide, draw=True)
