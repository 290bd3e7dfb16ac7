"""PyArmNN's helpers for a run's tensors."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from armpy.errors import WrongSizeException
from armpy.quantization import Quantization
from armpy.tensor import BaseTensor, ConstTensor, Tensor, TensorInfo
from armpy.value import Array

_QUANTIZED_TYPES = ("uint8", "int8", "int16", "int32")


def make_input_tensors(
    inputs_binding_info: Sequence[tuple[int, TensorInfo]], input_data: Sequence[ArrayLike]
) -> list[tuple[int, ConstTensor]]:
    if len(inputs_binding_info) != len(input_data):
        raise WrongSizeException(f"there are {len(inputs_binding_info)} bindings and {len(input_data)} arrays")
    pairs = zip(inputs_binding_info, input_data, strict=True)
    return [(binding_id, ConstTensor(info, data)) for (binding_id, info), data in pairs]


def make_output_tensors(outputs_binding_info: Iterable[tuple[int, TensorInfo]]) -> list[tuple[int, Tensor]]:
    return [(binding_id, Tensor(info)) for binding_id, info in outputs_binding_info]


def workload_tensors_to_ndarray(workload_tensors: Iterable[tuple[int, BaseTensor]]) -> list[Array]:
    """Views of the tensors' memory, which the next run into the same tensors overwrites."""
    return [tensor.array.view() for _, tensor in workload_tensors]


def quantize(value: float, scale: float, offset: int, target_dtype: str) -> int:
    """Round half away from zero, and saturate."""
    return int(Quantization(scale, offset).quantize(np.array(value, np.float32), _integer_type(target_dtype)))


def dequantize(value: int, scale: float, offset: int, from_dtype: str) -> float:
    limits = np.iinfo(_integer_type(from_dtype))
    if not limits.min <= value <= limits.max:
        raise ValueError(f"{value} is outside the range of {from_dtype}, {limits.min} to {limits.max}")
    return float(np.float32(int(value) - offset) * np.float32(scale))


def _integer_type(name: str) -> np.dtype[np.integer]:
    if name not in _QUANTIZED_TYPES:
        raise ValueError(f"{name!r} is not a quantized type; choose from {', '.join(_QUANTIZED_TYPES)}")
    return np.dtype(name)
