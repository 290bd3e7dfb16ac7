"""LiteRT's TensorBuffer: memory that a CompiledModel reads and writes where it lies."""

from __future__ import annotations

import math
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from armpy._kernels.copies import copy_into, copy_of
from armpy.errors import RuntimeException
from armpy.value import Array, Shape, in_order


class TensorBuffer:
    """As in LiteRT, `write` and `read` move bytes, whatever the buffer's own type."""

    def __init__(self, array: Array) -> None:
        self._array: Array | None = array

    @classmethod
    def create_from_host_memory(cls, data_array: Array) -> Self:
        """A flat buffer on the array's own memory, or on a copy if that is read-only or not aligned."""
        if not _checked(data_array).flags.c_contiguous:
            raise ValueError("data_array must be C-contiguous for zero-copy host-memory binding")
        return cls(in_order(data_array if data_array.flags.writeable else data_array.copy()).reshape(-1))

    @property
    def array(self) -> Array:
        """The buffer's memory, with no copy. LiteRT has no such property."""
        if self._array is None:
            raise ValueError("TensorBuffer has been destroyed")
        return self._array

    def write(self, data_array: Array) -> None:
        source = np.ascontiguousarray(_checked(data_array))
        if source.nbytes > self.array.nbytes:
            raise RuntimeException("WriteTensorBuffer: source buffer is larger than the tensor buffer")
        copy_into(self.viewed(source.shape, source.dtype), source)

    def read(self, num_elements: int, output_dtype: DTypeLike) -> Array:
        dtype = _checked(np.empty(0, output_dtype)).dtype
        if num_elements < 0:
            raise ValueError("negative dimensions are not allowed")
        if num_elements * dtype.itemsize > self.array.nbytes:
            raise RuntimeException("ReadTensorToBuffer: destination buffer is larger than the tensor buffer")
        copy: Array = copy_of(self.viewed((num_elements,), dtype))
        return copy

    def viewed(self, shape: Shape, dtype: np.dtype[Any]) -> Array:
        """The start of the memory, which must be large enough, as such a tensor."""
        array = self.array
        if array.shape == shape and array.dtype == dtype:
            return array
        return array.reshape(-1).view(np.uint8)[: math.prod(shape) * dtype.itemsize].view(dtype).reshape(shape)

    def get_tensor_details(self) -> dict[str, Any]:
        return {"dtype": self.array.dtype.name, "shape": list(self.array.shape)}

    def destroy(self) -> None:
        self._array = None


def _checked(array: Array) -> Array:
    if not isinstance(array, np.ndarray):
        raise ValueError("data_array must be a NumPy array")
    # LiteRT takes no float64 either, which catches an array that was left in NumPy's default type.
    if array.dtype.kind not in "biufV" or array.dtype == np.float64 or array.dtype.names or not array.dtype.isnative:
        raise ValueError(f"Unsupported dtype: {array.dtype}")
    return array
