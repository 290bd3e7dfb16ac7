"""Between the Python values that a user gives and gets, and the arrays that a program takes and gives."""

from __future__ import annotations

from typing import Any

import numpy as np

from armpy.errors import WrongTypeException
from armpy.onnx.datatypes import DType, item_type, type_name
from armpy.value import Array, container_of, in_order, object_array


def to_array(given: Any, dtype: DType, name: str) -> Array:
    """As in ONNX Runtime, an array must have the input's type, and nested lists take that type."""
    match container_of(dtype):
        case "optional":
            return object_array([] if given is None else [to_array(given, item_type(dtype), name)])
        case "seq" if isinstance(given, (list, tuple)):
            return object_array([to_array(item, item_type(dtype), name) for item in given])
        case "map" if isinstance(given, dict):
            return object_array([(_encoded(key), _encoded(item)) for key, item in given.items()])
        case "" if isinstance(given, (list, tuple)):
            try:
                given = np.array(given, dtype)
            except (ValueError, TypeError, OverflowError) as error:
                raise WrongTypeException(f"input {name!r} takes {type_name(dtype)}: {error}") from error
    if not isinstance(given, (np.ndarray, np.generic)) or dtype.metadata:
        raise WrongTypeException(f"input {name!r} takes {type_name(dtype)}, and was given a {type(given).__name__}")
    array = np.asarray(given)
    if dtype.hasobject and array.dtype.kind in "OSUT":
        items = [item if isinstance(item, bytes) else _encoded(str(item)) for item in array.ravel().tolist()]
        return object_array(items).reshape(array.shape)
    if array.dtype != dtype:
        given, wanted = type_name(array.dtype), type_name(dtype)
        raise WrongTypeException(f"Unexpected input data type for {name!r}. Actual: ({given}) , expected: ({wanted})")
    return in_order(array)


def from_array(array: Array, dtype: DType) -> Any:
    """It shares no memory with the array."""
    match container_of(dtype):
        case "optional":
            return from_array(array[0], item_type(dtype)) if len(array) else None
        case "seq" if len(array) and isinstance(array[0], dict):  # as ZipMap makes them
            return list(map(dict, array))
        case "seq":
            return [from_array(item, item_type(dtype)) for item in array]
        case "map":
            return {_decoded(key): _decoded(item) for key, item in array}
    if dtype.hasobject:
        return object_array(list(map(_decoded, array.flat))).reshape(array.shape)
    return np.array(array, dtype)


def _encoded(item: Any) -> Any:
    return item.encode(errors="surrogateescape") if isinstance(item, str) else item


def _decoded(item: Any) -> Any:
    return item.decode(errors="surrogateescape") if isinstance(item, bytes) else item
