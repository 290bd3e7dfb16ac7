"""Detection post-processing and non-maximum suppression."""

from armpy.frontend.translation import Translator
from armpy.frontend.view import OperatorView
from armpy.layers.base import require
from armpy.layers.detection import (
    DetectionPostProcess,
    DetectionPostProcessDescriptor,
    NonMaxSuppression,
    NonMaxSuppressionDescriptor,
)
from armpy.network.slots import IOutputSlot
from armpy.tflite.registry import describes, translates
from armpy.value import Array, Value


@translates("TFLite_Detection_PostProcess")
def detection_post_process(net: Translator, op: OperatorView) -> list[IOutputSlot]:
    option = op.options.get
    descriptor = DetectionPostProcessDescriptor(
        m_MaxDetections=int(option("max_detections", 0)),
        m_MaxClassesPerDetection=int(option("max_classes_per_detection", 0)),
        m_DetectionsPerClass=int(option("detections_per_class", 100)),
        m_NmsScoreThreshold=float(option("nms_score_threshold", 0)),
        m_NmsIouThreshold=float(option("nms_iou_threshold", 0)),
        m_NumClasses=int(option("num_classes", 0)),
        m_UseRegularNms=bool(option("use_regular_nms", False)),
        **{f"m_Scale{axis.upper()}": float(option(f"{axis}_scale", 0)) for axis in "xywh"},
    )
    return net.add(DetectionPostProcess, descriptor, op.inputs, op.outputs)


@describes(NonMaxSuppression, "NON_MAX_SUPPRESSION_V4", "NON_MAX_SUPPRESSION_V5", reads=[2])
def suppression(op: OperatorView, boxes: Value, scores: Value, size: Array, *_: Value) -> NonMaxSuppressionDescriptor:
    require(size.size == 1 and size.dtype.kind == "i", "the output size must be one integer")
    return NonMaxSuppressionDescriptor(size.item(), m_Soft=op.code.endswith("V5"))
