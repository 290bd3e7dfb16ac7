"""Resizing, pooling, padding, warping and detection, against ONNX Runtime."""

import numpy as np
import pytest

from .graphs import noise, ort, plans_of, steps_of, whole_numbers
from .nodes import check_node, node_model

IMAGES = [noise(1, 5, 7, 9), noise(2, 5, 10, 6), noise(1, 5, 13, 20)]
COORDINATES = ["half_pixel", "pytorch_half_pixel", "half_pixel_symmetric", "asymmetric", "align_corners"]
METHODS = [
    *({"nearest_mode": name} for name in ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")),
    {"mode": "linear"},
    {"mode": "cubic"},
    {"mode": "cubic", "cubic_coeff_a": -0.5, "exclude_outside": 1},
    {"mode": "linear", "antialias": 1},
    {"mode": "cubic", "antialias": 1},
]


def named(options):
    return "-".join(map(str, options.values())) if isinstance(options, dict) else None


@pytest.mark.parametrize("method", METHODS, ids=named)
@pytest.mark.parametrize("coordinates", COORDINATES)
def test_resize_agrees_for_scales_and_for_sizes(method, coordinates):
    options = {"coordinate_transformation_mode": coordinates, **method}
    for scales in ((2, 3), (0.75, 1.5) if coordinates == "half_pixel_symmetric" else (0.7, 1.3)):
        check_node("Resize", [IMAGES, None, np.float32([1, 1, *scales])], **options)
    sizes = [
        np.array([len(image), 5, *extent]) for image, extent in zip(IMAGES, [(14, 4), (1, 17), (9, 20)], strict=True)
    ]
    check_node("Resize", [IMAGES, None, None, sizes], **options)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize(
    ("shape", "scales"),
    [((2, 3, 8), (1, 1, 2.5)), ((1, 2, 3, 4, 5), (1, 1, 2, 1.5, 2)), ((1, 4, 6, 3), (1, 2, 2, 1)), ((4, 5), (2, 0.6))],
)
def test_resize_takes_any_axes(mode, shape, scales):
    check_node("Resize", [[noise(*shape)], None, np.float32(scales)], mode=mode)
    check_node("Resize", [[noise(*shape)], np.float32(scales)], opset=10, mode=mode)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_resize_takes_bytes(mode):
    check_node(
        "Resize", [[whole_numbers(1, 3, 5, 6, dtype=np.uint8)], None, np.float32([1, 1, 2, 2])], mode=mode, steps=1
    )


@pytest.mark.parametrize(("mode", "step"), [("nearest", "gather"), ("linear", "resize"), ("cubic", "weighted gather")])
def test_one_plan_resizes_every_size(mode, step):
    session = check_node("Resize", [IMAGES[::2], None, np.float32([1, 1, 2, 2])], mode=mode)
    plans = plans_of(session)
    session.run(None, {"x0": noise(1, 5, 11, 17)})
    assert plans_of(session) == plans
    assert step in steps_of(session)


def test_a_nan_spoils_only_the_results_that_weigh_it():
    x = noise(1, 1, 1, 9)
    x[..., 4] = np.nan
    options = {"mode": "cubic", "coordinate_transformation_mode": "asymmetric"}
    model, (feed,) = node_model("Resize", [[x], None, np.float32([1, 1, 1, 2])], **options)
    (y,) = ort.InferenceSession(model.SerializeToString()).run(None, feed)
    assert np.flatnonzero(np.isnan(y)).tolist() == [5, 7, 8, 9, 11]


WINDOWS = [
    {"kernel_shape": [3, 2], "strides": [2, 2], "pads": [1, 0, 1, 1]},
    {"kernel_shape": [3, 3], "strides": [2, 3], "ceil_mode": 1, "pads": [1, 1, 0, 1]},
    {"kernel_shape": [2, 3], "dilations": [3, 2], "pads": [1, 2, 0, 1]},
    {"kernel_shape": [2, 2], "dilations": [2, 2], "strides": [3, 2], "ceil_mode": 1},
    {"kernel_shape": [3, 2], "strides": [2, 1], "auto_pad": "SAME_LOWER"},
]


@pytest.mark.parametrize("window", WINDOWS, ids=named)
def test_pools_agree(window):
    check_node("MaxPool", [IMAGES], **window)
    check_node("AveragePool", [IMAGES], **window)
    check_node("AveragePool", [IMAGES], count_include_pad=1, **window)
    check_node("LpPool", [IMAGES], p=3, **window)
    for order in (0, 1):
        check_node("MaxPool", [[image.round() for image in IMAGES]], 2, storage_order=order, **window)


@pytest.mark.parametrize("mode", ["constant", "reflect", "edge", "wrap"])
@pytest.mark.parametrize("pads", [(0, 0, 1, 1, 0, 0, 1, 0), (0, 1, 3, 4, 0, 0, 2, 5), (0, 0, -2, 3, 0, -1, 1, -1)])
def test_pad_agrees(mode, pads):
    check_node("Pad", [IMAGES, np.array(pads), np.float32(1.5)], mode=mode)


def test_pad_reflects_more_than_once():
    model, (feed,) = node_model("Pad", [[noise(3)], np.array([7, 6])], mode="reflect")
    (y,) = ort.InferenceSession(model.SerializeToString()).run(None, feed)
    np.testing.assert_array_equal(y, np.pad(noise(3), (7, 6), "reflect"))


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("aligns", [0, 1])
def test_grid_sample_agrees(mode, padding, aligns):
    options = {"mode": mode, "padding_mode": padding, "align_corners": aligns}
    check_node("GridSample", [IMAGES, [noise(len(x), 4, 3 + len(x), 2) for x in IMAGES]], **options)
    if mode != "cubic":
        check_node("GridSample", [[noise(2, 70, 3, 4, 5)], [noise(2, 2, 3, 4, 3)]], **options)


def regions(count):
    corners = np.abs(noise(count, 2)) * 8
    return np.hstack([corners, corners + np.abs(noise(count, 2, seed=1)) * 14])


@pytest.mark.parametrize("mode", ["avg", "max"])
@pytest.mark.parametrize("ratio", [0, 2])
@pytest.mark.parametrize("coordinates", ["half_pixel", "output_half_pixel"])
def test_roi_align_agrees(mode, ratio, coordinates):
    inputs = [[IMAGES[1]] * 3, [regions(n) for n in (6, 3, 0)], [np.arange(n) % 2 for n in (6, 3, 0)]]
    options = {"sampling_ratio": ratio, "spatial_scale": 0.5, "output_height": 3, "output_width": 2}
    check_node(
        "RoiAlign", inputs, opset=16, native=False, mode=mode, coordinate_transformation_mode=coordinates, **options
    )


def test_max_roi_pool_agrees():
    boxes = np.hstack([np.float32(np.arange(7) % 2)[:, np.newaxis], regions(7)])
    check_node("MaxRoiPool", [[IMAGES[1]], [boxes]], pooled_shape=[3, 2], spatial_scale=0.5)


@pytest.mark.parametrize("centered", [0, 1])
@pytest.mark.parametrize("limit", [3, np.iinfo(np.int64).max])
def test_suppression_agrees(centered, limit):
    boxes = [regions(images * count).reshape(images, count, 4) for images, count in ((2, 70), (1, 33), (1, 5))]
    scores = [noise(len(each), 3, each.shape[1]).round(1) for each in boxes]
    thresholds = np.float32([0.3]), np.float32([-0.5])
    check_node("NonMaxSuppression", [boxes, scores, np.array([limit]), *thresholds], center_point_box=centered)


@pytest.mark.parametrize(("groups", "parts"), [(1, 1), (2, 3)])
def test_deformable_convolution_agrees(groups, parts):
    inputs = [
        [noise(2, 6, 7, 8)],
        noise(4, 6 // groups, 3, 2),
        [noise(2, 12 * parts, 4, 7)],
        noise(4),
        [noise(2, 6 * parts, 4, 7)],
    ]
    options = {"strides": [2, 1], "pads": [1, 0, 1, 1], "dilations": [1, 2]}
    check_node("DeformConv", inputs, opset=22, group=groups, offset_group=parts, **options)


@pytest.mark.parametrize("opset", [11, 13])
def test_blocks_move_between_depth_and_space(opset):
    for mode in ("DCR", "CRD"):
        check_node("DepthToSpace", [[noise(1, 12, 3, 5), noise(2, 12, 4, 2)]], opset=opset, blocksize=2, mode=mode)
    check_node("SpaceToDepth", [[noise(1, 2, 3, 6), noise(2, 2, 9, 3)]], opset=opset, blocksize=3)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("Affine", {"alpha": 2.0, "beta": 0.5}),
        ("Scale", {"scale": 3.0}),
        ("ImageScaler", {"scale": 3.0, "bias": [1.0, 2.0, 3.0, 4.0, 5.0]}),
        ("ScaledTanh", {"alpha": 2.0, "beta": 0.5}),
        ("ParametricSoftplus", {"alpha": 2.0, "beta": 0.5}),
        ("Crop", {"border": [1, 2, 0, 1]}),
        ("Upsample", {"scales": [1.0, 1.0, 2.0, 1.5]}),
    ],
)
def test_operators_of_old_models_agree(kind, options):
    check_node(kind, [IMAGES], opset=8, **options)
