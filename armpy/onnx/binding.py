"""OrtValue and IOBinding: inputs and outputs that stay in the caller's memory from run to run."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from armpy._kernels.copies import aligned_zeros
from armpy.errors import InvalidArgumentException, WrongSizeException, WrongTypeException
from armpy.onnx.datatypes import DType, code_of, dtype_of, type_name
from armpy.value import Array, container_of


def _element_type(given: Any) -> DType:
    """From a NumPy type, or from a number of TensorProto.DataType."""
    return dtype_of(given) if isinstance(given, int) else np.dtype(given)


def _check_device(device_type: str) -> None:
    if device_type.lower() != "cpu":
        raise InvalidArgumentException(f"armpy's inputs and outputs lie on the device 'cpu', not on {device_type!r}")


class OrtValue:
    """An array, which it shares with its maker, or a result that is a sequence, a map or an empty optional."""

    def __init__(self, contents: Any, dtype: DType | None = None) -> None:
        self.contents = contents
        self._dtype = contents.dtype if isinstance(contents, np.ndarray) or dtype is None else dtype

    @staticmethod
    def ortvalue_from_numpy(
        numpy_obj: Array, /, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> OrtValue:
        _check_device(device_type)
        if not isinstance(numpy_obj, np.ndarray):
            raise WrongTypeException(f"an OrtValue is made from an array, not from a {type(numpy_obj).__name__}")
        return OrtValue(np.asarray(numpy_obj, order="C"))

    @staticmethod
    def ortvalue_from_numpy_with_onnx_type(data: Array, /, onnx_element_type: int) -> OrtValue:
        """The same bytes as another type of that size."""
        if (dtype := dtype_of(onnx_element_type)).itemsize != data.itemsize:
            raise WrongTypeException(f"{data.dtype} and {dtype} differ in size")
        return OrtValue(np.asarray(data, order="C").view(dtype))

    @staticmethod
    def ortvalue_from_shape_and_type(
        shape: Sequence[int], element_type: Any, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> OrtValue:
        _check_device(device_type)
        dtype = _element_type(element_type)
        return OrtValue(np.full(shape, "", object) if dtype.hasobject else aligned_zeros(tuple(shape), dtype))

    @staticmethod
    def from_dlpack(data: Any, /) -> OrtValue:
        return OrtValue.ortvalue_from_numpy(np.from_dlpack(data))

    def numpy(self) -> Array:
        if not isinstance(self.contents, np.ndarray):
            raise WrongTypeException(f"it holds {self.data_type() if self.has_value() else 'nothing'}, not a tensor")
        return self.contents

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.numpy(), dtype, copy=copy)

    def __dlpack__(self, **options: Any) -> Any:
        return self.numpy().__dlpack__(**options)

    def __dlpack_device__(self) -> Any:
        return self.numpy().__dlpack_device__()

    def update_inplace(self, data: Array | OrtValue) -> None:
        copy_result(np.asarray(data), self.numpy(), "the OrtValue")

    def data_ptr(self) -> int:
        return self.numpy().ctypes.data

    def device_name(self) -> str:
        return "cpu"

    def shape(self) -> list[int]:
        return list(self.numpy().shape)

    def data_type(self) -> str:
        return type_name(self._dtype)

    def element_type(self) -> int:
        return code_of(self.numpy().dtype)

    def tensor_size_in_bytes(self) -> int:
        return self.numpy().nbytes

    def has_value(self) -> bool:
        return self.contents is not None

    def is_tensor(self) -> bool:
        return isinstance(self.contents, np.ndarray)

    def is_sparse_tensor(self) -> bool:
        return False

    def is_tensor_sequence(self) -> bool:
        return container_of(self._dtype) == "seq"


def copy_result(result: Array, target: Array, name: str) -> None:
    if result.dtype != target.dtype:
        raise WrongTypeException(f"{name} holds {type_name(target.dtype)}, and cannot take {type_name(result.dtype)}")
    if result.shape != target.shape:
        raise WrongSizeException(f"{name} has shape {list(target.shape)}, and cannot take {list(result.shape)}")
    if result is not target:
        target[...] = result


def _at_address(device_type: str, element_type: Any, shape: Sequence[int], address: int) -> OrtValue:
    _check_device(device_type)
    dtype = _element_type(element_type)
    count: int = math.prod(shape)
    if dtype.hasobject or min(shape, default=0) < 0 or (count and not address):
        raise InvalidArgumentException(f"there is no {type_name(dtype)} of shape {list(shape)} at address {address}")
    memory: Any = (ctypes.c_char * (count * dtype.itemsize)).from_address(address)
    return OrtValue(np.frombuffer(memory, dtype).reshape(shape))


class IOBinding:
    """For `run_with_iobinding`. An output that is bound to no memory gets a new array in each run."""

    def __init__(self, session: Any) -> None:
        self._input_names = {each.name for each in (*session.get_inputs(), *session.get_overridable_initializers())}
        self._output_names = {each.name for each in session.get_outputs()}
        self.inputs: dict[str, OrtValue] = {}
        self.targets: dict[str, OrtValue | None] = {}
        self.results: list[OrtValue] = []

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        if name not in self._input_names:
            raise InvalidArgumentException(
                f"Failed to find input name {name!r}; the model has {sorted(self._input_names)}"
            )
        self.inputs[name] = ortvalue

    def bind_cpu_input(self, name: str, arr_on_cpu: Array) -> None:
        self.bind_ortvalue_input(name, OrtValue.ortvalue_from_numpy(arr_on_cpu))

    def bind_input(
        self, name: str, device_type: str, device_id: int, element_type: Any, shape: Sequence[int], buffer_ptr: int
    ) -> None:
        """The caller keeps the memory alive, as for `bind_output`."""
        self.bind_ortvalue_input(name, _at_address(device_type, element_type, shape, buffer_ptr))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue | None) -> None:
        if name not in self._output_names:
            raise InvalidArgumentException(f"Invalid output name {name!r}; the model has {sorted(self._output_names)}")
        if ortvalue and not ortvalue.numpy().flags.writeable:
            raise InvalidArgumentException(f"output {name!r} cannot be bound to a read-only array")
        self.targets[name] = ortvalue

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        _check_device(device_type)
        if buffer_ptr is None:
            self.bind_ortvalue_output(name, None)
        elif element_type is None or shape is None:
            raise WrongSizeException(
                "`element_type` and `shape` are to be provided if pre-allocated memory is provided"
            )
        else:
            self.bind_ortvalue_output(name, _at_address(device_type, element_type, shape, buffer_ptr))

    def get_outputs(self) -> list[OrtValue]:
        """Of the latest run, in the order that they were bound."""
        return list(self.results)

    def copy_outputs_to_cpu(self) -> list[Any]:
        return [each.numpy().copy() if each.is_tensor() else each.contents for each in self.results]

    def clear_binding_inputs(self) -> None:
        self.inputs.clear()

    def clear_binding_outputs(self) -> None:
        self.targets, self.results = {}, []

    def synchronize_inputs(self) -> None:
        """Nothing is ever under way."""

    synchronize_outputs = synchronize_inputs
