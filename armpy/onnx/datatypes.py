"""ONNX's types as NumPy's.

A sequence is a vector of objects, each an array. An optional is such a vector of one item or none, and a map is one of
(key, value) pairs. Their dtype equals `object`, as that of strings does, and its metadata says what it holds.
"""

from __future__ import annotations

from typing import Any, TypeAlias

import ml_dtypes
import numpy as np
import onnx
from numpy.typing import DTypeLike

from armpy.errors import ParseException
from armpy.value import container_of

DType: TypeAlias = np.dtype[Any]

FLOAT32, INT64, BOOL, STRING = np.dtype(np.float32), np.dtype(np.int64), np.dtype(np.bool_), np.dtype(object)
HALVES = np.dtype(np.float16), np.dtype(ml_dtypes.bfloat16)

_DTYPES = {code: onnx.helper.tensor_dtype_to_np_dtype(code) for code in onnx.helper.get_all_tensor_dtypes()}
_CODES = {dtype: code for code, dtype in _DTYPES.items()}


def dtype_of(code: int) -> DType:
    """For a number of TensorProto.DataType."""
    if code not in _DTYPES:
        raise ParseException(f"{code} is not one of ONNX's element types")
    return _DTYPES[code]


def code_of(dtype: DTypeLike) -> int:
    return _CODES[np.dtype(dtype)]


def working_type(dtype: DType) -> DType:
    """The type that holds a tensor between operators. Floats of 16 bits are float32 from the model's inputs on."""
    return FLOAT32 if dtype.itemsize == 2 and dtype in HALVES else dtype


def sequence_of(item: DType) -> DType:
    return np.dtype(object, metadata={"container": "seq", "item": item})


def optional_of(item: DType) -> DType:
    return np.dtype(object, metadata={"container": "optional", "item": item})


def map_of(key: DType, item: DType) -> DType:
    return np.dtype(object, metadata={"container": "map", "key": key, "item": item})


def item_type(container: DType) -> DType:
    if not container.metadata:
        raise ParseException(f"a {type_name(container)} is no sequence, optional or map")
    item: DType = container.metadata["item"]
    return item


def from_type_proto(described: onnx.TypeProto) -> DType | None:
    """None if it says nothing."""
    match described.WhichOneof("value"):
        case "tensor_type" if described.tensor_type.elem_type:
            return dtype_of(described.tensor_type.elem_type)
        case "sequence_type" if (item := from_type_proto(described.sequence_type.elem_type)) is not None:
            return sequence_of(item)
        case "optional_type" if (item := from_type_proto(described.optional_type.elem_type)) is not None:
            return optional_of(item)
        case "map_type" if (item := from_type_proto(described.map_type.value_type)) is not None:
            return map_of(dtype_of(described.map_type.key_type), item)
    return None


def to_type_proto(dtype: DType, shape: list[int | None] | None = None) -> onnx.TypeProto:
    if not dtype.metadata:
        return onnx.helper.make_tensor_type_proto(code_of(dtype), shape)
    item = to_type_proto(item_type(dtype))
    if container_of(dtype) == "map":
        return onnx.helper.make_map_type_proto(code_of(dtype.metadata["key"]), item)
    is_sequence = container_of(dtype) == "seq"
    return onnx.helper.make_sequence_type_proto(item) if is_sequence else onnx.helper.make_optional_type_proto(item)


def type_name(dtype: DType) -> str:
    """As ONNX Runtime spells it: tensor(float), seq(tensor(int64))."""
    if not dtype.metadata:
        return f"tensor({_element_name(dtype)})"
    key = f"{_element_name(dtype.metadata['key'])}," if "key" in dtype.metadata else ""
    return f"{container_of(dtype)}({key}{type_name(item_type(dtype))})"


def _element_name(dtype: DType) -> str:
    return onnx.TensorProto.DataType.Name(_CODES[dtype]).lower() if dtype in _CODES else str(dtype)
