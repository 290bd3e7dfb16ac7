"""Resizing."""

import numpy as np

from armpy.frontend.translation import Translator
from armpy.frontend.view import OperatorView
from armpy.layers.base import require
from armpy.layers.descriptor import DataLayout
from armpy.layers.resize import Resize, ResizeDescriptor, ResizeMethod
from armpy.network.slots import IOutputSlot
from armpy.tflite.registry import translates
from armpy.tflite.spatial import layer_on_stored_values
from armpy.value import Array, Value


def _describe(op: OperatorView, x: Value, size: Array) -> ResizeDescriptor:
    require(size.size == 2 and size.dtype.kind in "iO", "the size must be two integers: a height and a width")
    bilinear = op.code == "RESIZE_BILINEAR"
    return ResizeDescriptor(
        m_TargetHeight=size.item(0),
        m_TargetWidth=size.item(1),
        m_Method=ResizeMethod.Bilinear if bilinear else ResizeMethod.NearestNeighbor,
        m_DataLayout=DataLayout.NHWC,
        m_AlignCorners=bool(op.options["align_corners"]),
        m_HalfPixelCenters=bool(op.options["half_pixel_centers"]),
        m_FixedPointStep=bilinear and x.dtype == np.int16,
    )


@translates("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR")
def resize(net: Translator, op: OperatorView) -> list[IOutputSlot]:
    return layer_on_stored_values(net, op, Resize, _describe, reads=[1])
