"""Detection post-processing and non-maximum suppression."""

from typing import Any

import numpy as np

from armpy.conformance.builder import ModelBuilder
from armpy.conformance.cases import case

_TYPES = ("float32", "quint8")
_FEW_DETECTIONS = ("silence", "spike")


def _post_process(model: ModelBuilder, type: str, anchors: int, width: int, **options: Any) -> None:
    """Quantized scores take only eleven values, so the order of ties decides the result."""
    encodings = model.input((1, anchors, width), type)
    traits: dict[str, Any] = {"scale": 0.1, "zero_point": 3} if type == "quint8" else {}
    scores = model.input((1, anchors, 6), type, low=0, high=1, **traits)
    inputs = [encodings, scores, model.constant((anchors, 4), type, low=0.1, high=1)]
    defaults: dict[str, Any] = {
        "max_classes_per_detection": 1,
        "nms_score_threshold": 0.3,
        "nms_iou_threshold": 0.4,
        "num_classes": 5,
    }
    scales: dict[str, Any] = {"y_scale": 10.0, "x_scale": 9.0, "h_scale": 5.0, "w_scale": 4.0}
    model.op("TFLite_Detection_PostProcess", inputs, ["float32"] * 4, **defaults | scales | options)


# LiteRT's fast suppression leaves unused places as they were, so these cases fill them all.
@case(
    type=_TYPES,
    num_classes=(5, 6),
    classes=(1, 2, 4),
    detections=(3, 25),
    runs=2,
    skip_patterns=_FEW_DETECTIONS,
    accelerated="CpuAcc",
)
def fast_suppression(model: ModelBuilder, type: str, num_classes: int, classes: int, detections: int) -> None:
    options: dict[str, Any] = {
        "num_classes": num_classes,
        "max_classes_per_detection": classes,
        "max_detections": detections,
    }
    _post_process(model, type, 400, 4, **options)


@case(type=_TYPES, skip_patterns=_FEW_DETECTIONS)
def encodings_with_key_points(model: ModelBuilder, type: str) -> None:
    _post_process(model, type, 50, 8, max_detections=4)


@case(type=_TYPES, per_class=(1, 7, 100), detections=(4, 150), threshold=(0.0, 0.85, 2.0), accelerated="CpuAcc")
def regular_suppression(model: ModelBuilder, type: str, per_class: int, detections: int, threshold: float) -> None:
    options: dict[str, Any] = {
        "detections_per_class": per_class,
        "max_detections": detections,
        "nms_score_threshold": threshold,
    }
    _post_process(model, type, 120, 4, use_regular_nms=True, **options)


def _suppress(model: ModelBuilder, boxes: Any, scores: Any, size: Any, sigma: float | None, overlap: float) -> None:
    inputs = [model.input(boxes), model.input(scores), size, overlap, 0.2]
    if sigma is None:
        model.op("NON_MAX_SUPPRESSION_V4", inputs, ["int32", "int32"])
    else:
        model.op("NON_MAX_SUPPRESSION_V5", [*inputs, sigma], ["int32", "float32", "int32"])


@case(sigma=(None, 0.0, 0.5), size=[0], overlap=[0.3], ties=[False])
@case(sigma=(None, 0.0, 0.5), size=(5, 80), overlap=(0.3, 1.0), ties=(False, True), accelerated="CpuAcc")
def non_max_suppression(model: ModelBuilder, sigma: float | None, size: int, overlap: float, ties: bool) -> None:
    scores = model.random((60,), low=0, high=1)
    _suppress(model, (60, 4), scores.round(1) if ties else scores, size, sigma, overlap)


@case(sigma=(None, 0.5), accelerated="CpuAcc")
def output_size_given_at_run_time(model: ModelBuilder, sigma: float | None) -> None:
    _suppress(model, (20, 4), (20,), model.input(3, later=[12]), sigma, 0.5)


@case(sigma=(None, 0.5), accelerated="CpuAcc")
def boxes_with_no_area(model: ModelBuilder, sigma: float | None) -> None:
    boxes = np.array([[0, 0, 1, 1], [0, 0, 0, 1], [0, 0, 1, 1.1], [2, 2, 3, 3]], np.float32)
    _suppress(model, boxes, [0.9, 0.6, 0.7, 0.5], 6, sigma, 0.5)
