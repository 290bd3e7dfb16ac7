"""Custom operators that LiteRT runs through its default delegate, XNNPACK."""

import struct

from armpy.frontend.view import OperatorView
from armpy.layers.attention import Attention, AttentionDescriptor
from armpy.layers.base import require
from armpy.layers.unpooling import MaxPoolWithIndices, MaxUnpool, TiledPoolDescriptor
from armpy.tflite.registry import describes
from armpy.value import Value

_POOL_OPTIONS = struct.Struct("<5i")
_SAME, _VALID = 1, 2


@describes(MaxPoolWithIndices, "MaxPoolingWithArgmax2D")
@describes(MaxUnpool, "MaxUnpooling2D")
def tiled_pool(op: OperatorView, *inputs: Value) -> TiledPoolDescriptor:
    """The options are a C struct."""
    require(len(op.custom_options) >= _POOL_OPTIONS.size, "its options must hold the padding, strides and window")
    padding, stride_w, stride_h, width, height = _POOL_OPTIONS.unpack_from(op.custom_options)
    require(padding in (_SAME, _VALID), "the padding must be SAME or VALID")
    require((stride_h, stride_w) == (height, width), "the strides must equal the window's size")
    return TiledPoolDescriptor(height, width, padding == _SAME)


@describes(Attention, "odml.scaled_dot_product_attention")
def attention(op: OperatorView, *inputs: Value) -> AttentionDescriptor:
    scale, cap = (float(op.options[name]) if name in op.options else None for name in ("scale", "logit_cap"))
    return AttentionDescriptor(scale, cap)
