"""Non-maximum suppression, alone and in detection post-processing."""

from __future__ import annotations

from armpy._kernels.signatures.reductions import ClassSuppression, Detection, Suppression
from armpy._kernels.sizes import minimum
from armpy.backends.cpu.builder import Fault
from armpy.backends.cpu.formats import element
from armpy.backends.cpu.lowering import Lowered, lowers, need
from armpy.backends.cpu.recipe import Recipe
from armpy.layers import detection
from armpy.layers.detection import DetectionPostProcess, NonMaxSuppression
from armpy.value import is_float32

_MOST_COMPARISONS = 1 << 31  # a few seconds in which Ctrl-C waits. It also keeps the candidates' numbers in 32 bits.


def _check_work(comparisons: int) -> None:
    need(comparisons <= _MOST_COMPARISONS, "so many boxes could not be interrupted")


@lowers(NonMaxSuppression)
def lower_suppression(layer: NonMaxSuppression) -> Lowered:
    (corners, scores, most_overlap, least_score, *sigma), (chosen, *best_scores, detected) = layer.inputs, layer.outputs
    _check_work(scores.size * minimum(scores.size, chosen.size + 1))
    kernel = Suppression(
        chosen=chosen,
        detected=detected,
        scores=scores,
        corners=corners,
        most_overlap=most_overlap,
        least_score=least_score,
        count=scores.size,
        most=chosen.size,
    )
    if not best_scores:
        return Recipe(layer).step("suppress", kernel)
    kernel = kernel.replace(best_scores=best_scores[0], sigma=sigma[0])
    return Recipe(layer).step("suppress", kernel, Fault("sigma must not be negative"))


@lowers(detection.ClassSuppression)
def lower_class_suppression(layer: detection.ClassSuppression) -> Lowered:
    (boxes, scores, thresholds), (images, classes, most) = layer.inputs, layer.output.shape
    _check_work(boxes.shape[1] * most)
    kernel = ClassSuppression(
        chosen=layer.output,
        class_scores=scores,
        image_boxes=boxes,
        thresholds=thresholds,
        images=images,
        class_count=classes,
        count=boxes.shape[1],
        most=most,
    )
    return Recipe(layer).step("suppress", kernel)


@lowers(DetectionPostProcess)
def lower_detection(layer: DetectionPostProcess) -> Lowered:
    d, recipe, (encodings, scores, anchors) = layer.descriptor, Recipe(layer), layer.inputs
    need(is_float32(*layer.outputs), "the outputs must be float32")
    turns = d.m_NumClasses if d.m_UseRegularNms else 1
    _check_work(anchors.shape[0] * turns * (d.m_MaxDetections + turns))
    boxes, classes, best_scores, detected = layer.outputs
    kernel = Detection(
        boxes=boxes,
        classes=classes,
        best_scores=best_scores,
        detected=detected,
        encodings=recipe.real(encodings),
        scores=scores,
        anchors=recipe.real(anchors),
        anchor_count=anchors.shape[0],
        encoding_width=encodings.shape[2],
        score_width=scores.shape[2],
        class_count=d.m_NumClasses,
        most=d.m_MaxDetections,
        classes_per_box=d.m_MaxClassesPerDetection,
        boxes_per_class=d.m_DetectionsPerClass if d.m_UseRegularNms else 0,
        element=element(scores),
        zero=scores.zero_point,
        scale=scores.scale,
        least_score=d.m_NmsScoreThreshold,
        most_overlap=d.m_NmsIouThreshold,
        scales=[d.m_ScaleY, d.m_ScaleX, d.m_ScaleH, d.m_ScaleW],
    )
    return recipe.step("detect", kernel)
