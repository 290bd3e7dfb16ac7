"""Detection post-processing, on four boxes whose fate can be worked out on paper."""

import math

import numpy as np

from armpy.conformance.calls import Call, Rng, fitted, layer_case, tensor
from armpy.layers.detection import DetectionPostProcessDescriptor
from armpy.tensor import ConstTensor

_ANCHORS = [[0.5, 0.5, 1, 1], [0.5, 0.5, 1, 1], [0.5, 5.5, 1, 1], [0.5, 8.5, 1, 1]]
_ENCODINGS = [[0, 0, 0, 0], [1, 0, 0, 0], [0, 2, 5, -2], [0, 0, 0, 0]]
_HALF_HEIGHT, _HALF_WIDTH = math.e / 2, 0.5 / math.sqrt(math.e)
_BOXES: list[list[float]] = [
    [0, 0, 1, 1],
    [0.1, 0, 1.1, 1],  # overlaps the first
    [0.5 - _HALF_HEIGHT, 5.75 - _HALF_WIDTH, 0.5 + _HALF_HEIGHT, 5.75 + _HALF_WIDTH],
    [0, 8, 1, 9],  # scores below the threshold
]
# The background comes first.
_SCORES: list[list[float]] = [[1, 0.9, 0.3], [1, 0.8, 0.7], [1, 0.5, 0.6], [1, 0.1, 0]]
# The descriptor's fields, the (box, class) in each used place, and the count.
_MODES: dict[str, tuple[dict[str, int], list[tuple[int, int]], int]] = {
    "fast": ({}, [(0, 0), (2, 1)], 2),
    "fast_two_classes": ({"m_MaxClassesPerDetection": 2}, [(0, 0), (0, 1), (2, 1), (2, 0)], 2),
    "regular": ({"m_UseRegularNms": True}, [(0, 0), (1, 1)], 2),
    "regular_two_each": ({"m_UseRegularNms": True, "m_DetectionsPerClass": 2}, [(0, 0), (1, 1), (2, 1)], 3),
}


def _stored(numbers: object, type: str, scale: float, constant: bool = False) -> ConstTensor:
    array = np.array(numbers, np.float32)
    if type == "float32":
        return tensor(array, constant=constant)
    return tensor((np.round(array / scale) + 10).astype(type), scale, 10, constant=constant)


@layer_case(type=("float32", "uint8", "int8", "int16"), mode=_MODES)
def detection_post_process(rng: Rng, type: str, mode: str) -> Call:
    fields, found, count = _MODES[mode]
    descriptor = DetectionPostProcessDescriptor(
        m_MaxDetections=3, m_NmsScoreThreshold=0.2, m_NmsIouThreshold=0.5, m_NumClasses=2
    ).replace(m_ScaleY=10, m_ScaleX=8, m_ScaleH=5, m_ScaleW=4, **fields)
    places = 3 * descriptor.m_MaxClassesPerDetection
    boxes, classes, scores = np.zeros((1, places, 4)), np.zeros((1, places)), np.zeros((1, places))
    for place, (box, label) in enumerate(found):
        boxes[0, place], classes[0, place], scores[0, place] = _BOXES[box], label, _SCORES[box][label + 1]
    return Call(
        "AddDetectionPostProcessLayer",
        descriptor,
        _stored(_ANCHORS, type, 0.5, constant=True),
        inputs=[_stored([_ENCODINGS], type, 1), _stored([_SCORES], type, 0.1)],
        expected=[fitted(each) for each in (boxes, classes, scores, np.array([count]))],
    )
