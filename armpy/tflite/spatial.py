"""What the translations of convolutions, products, pools and resizing share."""

from __future__ import annotations

from collections.abc import Callable, Collection

import numpy as np

from armpy._kernels.sizes import maximum
from armpy.errors import ParseException
from armpy.frontend.translation import Translator, late_layer
from armpy.frontend.view import OperatorView, TensorView
from armpy.layers.base import require
from armpy.layers.descriptor import Descriptor, LateDescriptor
from armpy.layers.permutation import Transpose, TransposeDescriptor
from armpy.layers.window import AFTER_FIELDS, BEFORE_FIELDS, STRIDE_FIELDS
from armpy.network.graph import AnyLayer
from armpy.network.slots import IOutputSlot
from armpy.quantization import Quantization
from armpy.value import Shape, Value

SAME, VALID = 0, 1
"""The schema's Padding."""


def window_fields(padding: int, extent: Shape, span: Shape, stride: Shape) -> dict[str, int]:
    """A descriptor's stride and padding fields, for a window that slides over an image of this extent."""
    rank = len(stride)
    if not len(extent) == len(span) == rank:
        require(False, f"it works on tensors of rank {rank + 2}")
    if min(stride) < 1:
        require(False, f"the stride is {list(stride)}, and must be at least 1 on each axis")
    require(padding in (SAME, VALID), "the padding must be SAME or VALID")
    fields = {}
    for axis in range(-rank, 0):
        total = maximum(span[axis] - 1 - (extent[axis] - 1) % stride[axis], 0) if padding == SAME else 0
        fields[STRIDE_FIELDS[axis]] = stride[axis]
        fields[BEFORE_FIELDS[axis]], fields[AFTER_FIELDS[axis]] = total // 2, total - total // 2
    return fields


def with_weights(op: OperatorView, weights: Value) -> OperatorView:
    """The operator with other constant weights. They get a number that no tensor has, as others may share the old."""
    return op._replace(inputs=[op.inputs[0], TensorView(-2 - op.number, weights), *op.inputs[2:]])


def with_signed_weights(op: OperatorView) -> OperatorView:
    """The first dynamic-range models label their int8 weights as uint8, and LiteRT still reads them as int8."""
    x, weights, *_ = op.inputs
    if x is None or weights is None or (x.value.dtype, weights.value.dtype) != (np.float32, np.uint8):
        return op
    if not weights.value.is_constant or not (quantization := weights.value.quantization):
        raise ParseException("uint8 weights for a float input must be constant and have a scale")
    symmetric = Quantization(quantization.scales, 0, quantization.axis)
    return with_weights(op, Value.constant(weights.value.data.view(np.int8), symmetric, weights.value.name))


def layer_on_stored_values(
    net: Translator,
    op: OperatorView,
    kind: type[AnyLayer],
    describe: Callable[..., Descriptor],
    reads: Collection[int] = (),
) -> list[IOutputSlot]:
    """`late_layer` for a kernel that ignores quantization: an output with another scale is relabelled, not rescaled."""
    x, (output,) = op.inputs[0], op.outputs
    if x is None or x.value.quantization == output.value.quantization:
        return late_layer(net, op, kind, describe, reads)
    slots = late_layer(net, op._replace(outputs=[x]), kind, describe, reads)
    unchanged = LateDescriptor(lambda inputs: TransposeDescriptor(tuple(range(inputs[0].rank))))
    return net.add(Transpose, unchanged, slots, [output])
