"""Matrix products."""

import numpy as np

from armpy.errors import ParseException
from armpy.frontend.translation import Translator
from armpy.frontend.view import OperatorView
from armpy.layers.matmul import BatchMatMul, BatchMatMulDescriptor, FullyConnected, FullyConnectedDescriptor
from armpy.network.slots import IOutputSlot
from armpy.tflite.activation import activated
from armpy.tflite.quant_spec import specified_operands
from armpy.tflite.registry import translates
from armpy.tflite.spatial import with_signed_weights, with_weights
from armpy.value import Value

_SHUFFLED = 1


@translates("FULLY_CONNECTED")
def fully_connected(net: Translator, op: OperatorView) -> list[IOutputSlot]:
    if (weights_format := op.options["weights_format"]) not in (0, _SHUFFLED):
        raise ParseException(f"the weights format {weights_format} is unknown")
    op = _unshuffled(op) if weights_format else with_signed_weights(op)
    x, weights, *bias = op.inputs
    inputs = [*specified_operands(net, op), *bias] if op.options["quant_spec"] else op.inputs
    descriptor = FullyConnectedDescriptor(
        m_BiasEnabled=any(bias),
        m_TransposeWeightMatrix=True,
        m_ConstantWeights=bool(weights and weights.value.is_constant),
        m_KeepNumDims=bool(op.options["keep_num_dims"]),
    )
    dynamic_range = x and weights and x.value.dtype.kind == "f" and weights.value.dtype.kind == "i"
    slots = activated(net, op, net.add(FullyConnected, descriptor, inputs, op.outputs[:1]), not dynamic_range)
    # With shuffled weights, LiteRT's scratch space is a second output.
    scratch = [tensor.value for tensor in op.outputs[1:]]
    return slots + [net.slot(value.like(stored=np.broadcast_to(value.dtype.type(), value.shape))) for value in scratch]


def _unshuffled(op: OperatorView) -> OperatorView:
    """SHUFFLED4x16INT8 stores uint8 weights in tiles of 4 outputs by 16 inputs, with the top bit flipped."""
    weights = op.inputs[1].value if op.inputs[1] else Value((), np.float32)
    if not (weights.is_constant and weights.dtype == np.uint8 and weights.rank == 2):
        raise ParseException("shuffled weights must be a constant uint8 matrix")
    outputs, inputs = weights.shape
    if outputs % 4 or inputs % 16:
        raise ParseException(f"shuffled weights come in tiles of 4 by 16, and these are {weights}")
    tiles = weights.data.reshape(outputs // 4, inputs // 16, 4, 16)
    return with_weights(op, weights.like(stored=tiles.swapaxes(1, 2).reshape(outputs, inputs) ^ 0x80))


@translates("BATCH_MATMUL")
def batch_matmul(net: Translator, op: OperatorView) -> list[IOutputSlot]:
    """TFLite's adjoints are transposes."""
    if any(y.value.dtype == np.int32 for y in op.outputs) and any(x and x.value.zero_point for x in op.inputs):
        raise ParseException("a product into int32 takes no zero points")
    descriptor = BatchMatMulDescriptor(m_TransposeX=bool(op.options["adj_x"]), m_TransposeY=bool(op.options["adj_y"]))
    return net.add(BatchMatMul, descriptor, op.inputs, op.outputs)
