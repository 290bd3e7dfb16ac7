"""Random numbers. A seed fixes the stream, which is not ONNX Runtime's."""

import numpy as np

from armpy.frontend.translation import Translator
from armpy.frontend.view import OperatorView
from armpy.layers.random import Multinomial, RandomDescriptor, RandomStandardNormal, RandomUniform
from armpy.layers.shape import Shape
from armpy.network.slots import IOutputSlot
from armpy.onnx.datatypes import FLOAT32, INT64, DType, code_of, dtype_of
from armpy.onnx.node import Node
from armpy.onnx.registry import declared, input_type, macro, translates
from armpy.onnx.tensor import Tensor
from armpy.value import UNKNOWN_SHAPE, Value


def _type(op: OperatorView) -> DType:
    return dtype_of(op.options["dtype"]) if "dtype" in op.options else input_type(op, 0, FLOAT32)


def _stream(net: Translator, op: OperatorView) -> RandomDescriptor:
    seeds = (np.float32(op.options["seed"]).view(np.uint32).item(), 1) if "seed" in op.options else (0, 0)
    return RandomDescriptor(*seeds, (net.subgraph_number, op.number))


@translates("Multinomial", gives=lambda op: dtype_of(op.options.get("dtype", code_of(np.int32))))
def multinomial(net: Translator, op: OperatorView) -> list[IOutputSlot]:
    count = Value.constant(np.array(op.options.get("sample_size", 1)))
    return net.add(Multinomial, _stream(net, op), [*op.inputs, count], declared(op.outputs[0].value.dtype))


@translates("RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike", gives=_type)
def random(net: Translator, op: OperatorView) -> list[IOutputSlot]:
    if op.inputs:
        (shape,) = net.add(Shape, None, op.inputs, [Value(UNKNOWN_SHAPE, INT64)])
    else:
        shape = net.slot(Value.constant(np.array(op.options["shape"], INT64)))
    descriptor, is_normal = _stream(net, op), "Normal" in op.code
    drawn = net.add(
        RandomStandardNormal if is_normal else RandomUniform, descriptor, [shape], [Value(UNKNOWN_SHAPE, FLOAT32)]
    )

    def spread(node: Node, x: Tensor) -> Tensor:
        start = node.get("mean" if is_normal else "low", 0.0)
        width = node.get("scale", 1.0) if is_normal else node.get("high", 1.0) - start
        return x if (start, width) == (0, 1) else x * width + start

    return macro(net, op, spread, drawn, [_type(op)])
