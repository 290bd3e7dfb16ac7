"""Keep the weights of quantized models as integers, which the operators as written would turn into floats."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from armpy.constants import interned
from armpy.frontend.view import OperatorView, TensorView
from armpy.onnx.node import Attributes
from armpy.onnx.scales import weight_scaling
from armpy.onnx.subgraph import Subgraph
from armpy.value import Array, Value

_IN_FLOATS = {"MatMulInteger": "MatMul", "ConvInteger": "Conv"}
_INPUT_ENCODINGS = {"com.microsoft.MatMulIntegerToFloat": (2, 4), "com.microsoft.QAttention": (3, 6)}
"""The positions of the first input's scale and zero point."""


def fused_operators(subgraph: Subgraph) -> Sequence[OperatorView]:
    """Operators that are no longer needed stay, and are pruned with their layers."""
    if not any(op.code in ("DequantizeLinear", "DynamicQuantizeLinear") for op in subgraph.operators):
        return subgraph.operators
    links = _Links(subgraph)
    return [
        links.blockwise_product(op) or links.dynamic_product(op) or links.on_floats(op) or op
        for op in subgraph.operators
    ]


def _scaled(
    user: OperatorView, weights: TensorView | None, scales: TensorView | None, zero_points: TensorView | None = None
) -> TensorView | None:
    """Constant weights with their scales, under a number that no tensor has."""
    if not (weights and scales and all(each.value.is_constant for each in (weights, scales, zero_points) if each)):
        return None
    stored = weights.value
    axis = 0 if user.code == "ConvInteger" else 1
    scaling = weight_scaling(stored, scales.value.data, zero_points.value.data if zero_points else None, axis)
    if scaling is None or (stored.rank != 2 and user.code.startswith("MatMul")):
        return None
    return TensorView(-1 - 3 * user.number, Value(stored.shape, stored.dtype, scaling, stored.name, stored.stored))


def _as_nibbles(columns: Array) -> Array:
    """A row of bytes for each column of 4-bit numbers. Signed ones move up by 8."""
    rows = columns.view(np.uint8).T & 15 ^ 8 * (columns.dtype.name == "int4")
    padded = np.pad(rows, [(0, 0), (0, rows.shape[1] % 2)])
    return padded[:, ::2] | padded[:, 1::2] << 4


class _Links:
    def __init__(self, subgraph: Subgraph) -> None:
        self._makers = {tensor.number: op for op in subgraph.operators for tensor in op.outputs}

    def _maker(self, tensor: TensorView | None, *codes: str) -> OperatorView | None:
        op = self._makers.get(tensor.number) if tensor else None
        return op if op and op.code in codes else None

    def on_floats(self, op: OperatorView) -> OperatorView | None:
        """A product of DynamicQuantizeLinear's results takes its input, without a scale, and quantizes that itself."""
        places = (0, *_INPUT_ENCODINGS.get(op.code, ()))
        encoding = len(op.inputs) > places[-1] > 0 and self._maker(op.inputs[0], "DynamicQuantizeLinear")
        if not encoding or [op.inputs[place] for place in places] != encoding.outputs:
            return None
        others = [None if place in places else each for place, each in enumerate(op.inputs[1:], 1)]
        return op._replace(inputs=[encoding.inputs[0], *others])

    def blockwise_product(self, op: OperatorView) -> OperatorView | None:
        """MatMul by DequantizeLinear of 4-bit weights, in blocks along their depth, is MatMulNBits."""
        decoding = self._maker(op.inputs[1], "DequantizeLinear") if op.code == "MatMul" else None
        if not (decoding and all(each and each.value.is_constant for each in decoding.inputs)):
            return None
        stored, scales, *offsets = (each.value.data for each in decoding.inputs if each)
        size = decoding.options.get("block_size", 0)
        if (
            stored.dtype.name not in ("int4", "uint4")
            or stored.ndim != 2
            or decoding.options.get("axis", 1) not in (0, -2)
        ):
            return None
        depth, columns = stored.shape
        if (
            size <= 0
            or size % 8
            or depth % size
            or {each.shape for each in (scales, *offsets)} != {(depth // size, columns)}
        ):
            return None
        arrays = (
            _as_nibbles(stored),
            scales.T.astype(np.float32),
            _as_nibbles(offsets[0] if offsets else np.zeros(scales.shape, stored.dtype)),
        )
        constants = [
            TensorView(-1 - 3 * op.number - n, Value.constant(interned(np.ascontiguousarray(a))))
            for n, a in enumerate(arrays)
        ]
        options = Attributes(K=depth, N=columns, block_size=size)
        return op._replace(code="com.microsoft.MatMulNBits", options=options, inputs=[op.inputs[0], *constants])

    def dynamic_product(self, op: OperatorView) -> OperatorView | None:
        """DynamicQuantizeLinear, an integer product, Cast, and Mul by both scales: the dynamic-range product."""
        for sums, factor in (op.inputs, op.inputs[::-1]) if op.code == "Mul" else ():
            cast, scales = self._maker(sums, "Cast"), self._maker(factor, "Mul")
            product = cast and self._maker(cast.inputs[0], *_IN_FLOATS)
            encoding = product and self._maker(product.inputs[0], "DynamicQuantizeLinear")
            if not (product and scales and encoding and len(encoding.outputs) == 3):
                continue
            steps, scale, zero_point = encoding.outputs
            x, stored, x_zero_point, *rest = *product.inputs, None
            others = [each for each in scales.inputs if each is not scale]
            if x is not steps or x_zero_point is not zero_point or len(others) != 1 or not others[0]:
                continue
            shape, trailing = (
                others[0].value.shape,
                stored.value.rank - 2 if stored and product.code == "ConvInteger" else 0,
            )
            is_by_channel = len(shape) <= 1 + trailing and shape[1:] == (1,) * trailing
            if (is_by_channel or shape in ((), (1,))) and (weights := _scaled(product, stored, others[0], *rest[:1])):
                inputs = [encoding.inputs[0], weights]
                return product._replace(code=_IN_FLOATS[product.code], inputs=inputs, outputs=op.outputs)
        return None
