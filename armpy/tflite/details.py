"""The dictionaries in which LiteRT describes tensors and operators."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np

from armpy.frontend.view import OperatorView, TensorView
from armpy.tflite.reader import Subgraph
from armpy.tflite.storage import HANDLE_TYPES
from armpy.value import Shape


def tensor_details(subgraph: Subgraph, number: int, shape: Shape) -> dict[str, Any]:
    tensor, signature = subgraph.tensors[number], subgraph.records.shape_signature(number)
    scales, zero_points, axis, block_size, _ = subgraph.records.quantization(number)
    zero_points = zero_points.astype(np.int32) if scales.size else np.empty(0, np.int32)
    per_tensor = scales.size == 1 == zero_points.size and not block_size
    return {
        "name": tensor.value.name,
        "index": number,
        "shape": np.array(shape, np.int32),
        "shape_signature": np.array(signature if signature and not tensor.value.is_constant else shape, np.int32),
        "dtype": _scalar_type(tensor),
        "quantization": (float(scales[0]), int(zero_points[0])) if per_tensor else (0.0, 0),
        "quantization_parameters": {
            "scales": scales.copy(),
            "zero_points": zero_points,
            "quantized_dimension": axis if scales.size else 0,
            "block_size": block_size,
        },
        "sparsity_parameters": copy.deepcopy(subgraph.records.sparsity(number)),
    }


def operator_details(op: OperatorView) -> dict[str, Any]:
    return {
        "index": op.number,
        "op_name": op.code,
        "inputs": _numbers(op.inputs),
        "outputs": _numbers(op.outputs),
        "operand_types": [_scalar_type(tensor) for tensor in op.inputs if tensor is not None],
        "result_types": [_scalar_type(tensor) for tensor in op.outputs],
    }


def _numbers(tensors: Sequence[TensorView | None]) -> Any:
    return np.array([-1 if tensor is None else tensor.number for tensor in tensors], np.int32)


def _scalar_type(tensor: TensorView) -> Any:
    if tensor.type_name in HANDLE_TYPES:
        return np.object_
    if tensor.type_name.startswith("FLOAT8"):
        return np.int8
    return np.bytes_ if tensor.type_name == "STRING" else tensor.value.dtype.type
