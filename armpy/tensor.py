"""Arm NN's tensor types: shapes, infos, and infos with memory."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from enum import IntEnum
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from armpy.errors import (
    InvalidArgumentException,
    MemoryExportException,
    WrongSizeException,
    WrongTypeException,
    allocates,
)
from armpy.quantization import Quantization
from armpy.value import UNKNOWN_SHAPE, Array, Shape, Value, fits, is_concrete


class DataType(IntEnum):
    """Arm NN's types, then those that only TFLite or ONNX has. An integer type with no scale holds plain integers."""

    Float16 = 0
    Float32 = 1
    QAsymmU8 = 2
    Signed32 = 3
    Boolean = 4
    QSymmS16 = 5
    QSymmS8 = 6
    QAsymmS8 = 7
    BFloat16 = 8
    Signed64 = 9
    Float64 = 10
    Complex64 = 11
    Complex128 = 12
    Unsigned16 = 13
    Unsigned32 = 14
    Unsigned64 = 15
    String = 16
    Signed4 = 17
    Unsigned4 = 18
    Signed2 = 19
    Unsigned2 = 20
    Float8E4M3FN = 21
    Float8E4M3FNUZ = 22
    Float8E5M2 = 23
    Float8E5M2FNUZ = 24
    Float8E8M0 = 25
    Float4E2M1 = 26

    @property
    def dtype(self) -> np.dtype[Any]:
        if self is DataType.BFloat16 or self > DataType.String:
            import ml_dtypes  # noqa: F401 - it registers the name with NumPy, and is slow to import
        return np.dtype(_NUMPY_NAMES[self])

    @staticmethod
    def of(dtype: DTypeLike) -> DataType:
        name = np.dtype(dtype).name
        if name not in _BY_NUMPY_NAME:
            raise InvalidArgumentException(f"there is no DataType for {name}")
        return _BY_NUMPY_NAME[name]


_NUMPY_NAMES = (
    *("float16", "float32", "uint8", "int32", "bool", "int16", "int8", "int8", "bfloat16", "int64"),
    *("float64", "complex64", "complex128", "uint16", "uint32", "uint64", "object", "int4", "uint4", "int2", "uint2"),
    *("float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz", "float8_e8m0fnu", "float4_e2m1fn"),
)
_BY_NUMPY_NAME = dict(zip(_NUMPY_NAMES, DataType, strict=True))
_zeros: Callable[..., Array] = allocates(np.zeros)


class TensorShape(list[int]):
    """Dimensions, with -1 for one that is unknown. Any sequence of integers serves in its place."""

    def __init__(self, dimensions: Iterable[Any] = ()) -> None:
        super().__init__(map(int, dimensions))

    def GetNumDimensions(self) -> int:
        return len(self)

    def GetNumElements(self) -> int:
        return math.prod(self)

    def AreAllDimensionsSpecified(self) -> bool:
        return is_concrete(tuple(self))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, (list, tuple)) and tuple(self) == tuple(other)

    def __ne__(self, other: object) -> bool:
        return not self == other


class TensorInfo:
    """A tensor's shape, type and quantization. With a list of scales, the fourth argument is their axis."""

    def __init__(
        self,
        shape: Iterable[int] | TensorInfo | None = None,
        dataType: DataType = DataType.Float32,
        quantizationScale: float | Sequence[float] | Array = 0.0,
        quantizationOffset: int = 0,
        isConstant: bool = False,
        *,
        quantizationDim: int | None = None,
    ) -> None:
        if isinstance(shape, TensorInfo):
            self.__dict__.update(shape.__dict__)
            return
        self._shape: Shape = UNKNOWN_SHAPE if shape is None else tuple(map(int, shape))
        self._type = DataType(dataType)
        self._constant = isConstant
        if np.ndim(quantizationScale) and quantizationDim is None:
            quantizationDim, quantizationOffset = quantizationOffset, 0
        self._quantization = Quantization(quantizationScale, quantizationOffset, quantizationDim or 0)

    @classmethod
    def from_value(cls, value: Value) -> TensorInfo:
        info = cls(value.shape, DataType.of(value.dtype), isConstant=value.is_constant)
        if value.quantization:
            info._quantization = value.quantization
            if info._type is DataType.QAsymmS8 and not value.quantization.per_tensor:
                info._type = DataType.QSymmS8
        return info

    def to_value(self, name: str = "", data: Array | None = None) -> Value:
        dtype = self._type.dtype
        scaled = dtype.kind in "iu" and (self._quantization.scale != 0 or not self._quantization.per_tensor)
        return Value(self._shape, dtype, self._quantization if scaled else None, name, data)

    def GetShape(self) -> TensorShape:
        return TensorShape(() if self._shape == UNKNOWN_SHAPE else self._shape)

    def SetShape(self, newShape: Iterable[int]) -> None:
        self._shape = tuple(map(int, newShape))

    def GetNumDimensions(self) -> int:
        return len(self.GetShape())

    def GetNumElements(self) -> int:
        return math.prod(self._shape) if is_concrete(self._shape) else 0

    def GetNumBytes(self) -> int:
        return self.GetNumElements() * self._type.dtype.itemsize

    def GetDataType(self) -> DataType:
        return self._type

    def SetDataType(self, type: DataType) -> None:
        self._type = DataType(type)

    def GetQuantizationScale(self) -> float:
        return self._quantization.scale

    def SetQuantizationScale(self, scale: float) -> None:
        self.SetQuantizationScales([scale])

    def GetQuantizationScales(self) -> list[float]:
        return [float(scale) for scale in self._quantization.scales.flat]

    def SetQuantizationScales(self, scales: Sequence[float]) -> None:
        self._quantization = Quantization(scales, self._quantization.zero_point, self._quantization.axis)

    def GetQuantizationOffset(self) -> int:
        return self._quantization.zero_point

    def SetQuantizationOffset(self, offset: int) -> None:
        self._quantization = Quantization(self._quantization.scales, offset, self._quantization.axis)

    def GetQuantizationDim(self) -> int | None:
        return None if self._quantization.per_tensor else self._quantization.axis

    def SetQuantizationDim(self, axis: int) -> None:
        self._quantization = Quantization(self._quantization.scales, self._quantization.zero_points, axis)

    def HasPerAxisQuantization(self) -> bool:
        return not self._quantization.per_tensor

    HasMultipleQuantizationScales = HasPerAxisQuantization

    def IsQuantized(self) -> bool:
        return self._type.name.startswith("Q")

    def IsConstant(self) -> bool:
        return self._constant

    def SetConstant(self, isConstant: bool = True) -> None:
        self._constant = isConstant

    def IsTypeSpaceMatch(self, other: TensorInfo) -> bool:
        return self._type == other._type and (not self.IsQuantized() or self._quantization == other._quantization)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TensorInfo) and self.__dict__ == other.__dict__

    def __repr__(self) -> str:
        scaled = f", {self._quantization}" if self.IsQuantized() else ""
        return f"TensorInfo({self._type.name}{self.GetShape()}{scaled})"


class MemorySource(IntEnum):
    Undefined = 0
    Malloc = 1
    DmaBuf = 2
    DmaBufProtected = 4
    Gralloc = 8


class BaseTensor:
    """An info with memory. `array` has the info's shape and type, and is aligned and C-contiguous."""

    __slots__ = ("_area_shape", "array", "has_shape", "info")

    def __init__(self, info: TensorInfo | Self | None = None, data: ArrayLike | None = None) -> None:
        self.info: TensorInfo
        self.array: Array
        self.has_shape: bool
        self._area_shape: Shape = info._area_shape if isinstance(info, BaseTensor) else (-1,)
        if isinstance(info, BaseTensor):
            self.info, self.array, self.has_shape = TensorInfo(info.info), info.array, info.has_shape
            return
        self.info = TensorInfo(info)
        self.has_shape = is_concrete(self.info._shape)
        if data is None:
            self.array = _zeros(self.info._shape if self.has_shape else 0, self.info._type.dtype)
        else:
            self.array = self._adopt(data)
            self.info._shape, self.has_shape = self.array.shape, True

    def _adopt(self, data: ArrayLike) -> Array:
        raise NotImplementedError

    def _shaped(self, array: Array) -> Array:
        """As in PyArmNN, any shape with the right count passes. Unknown dimensions come from the array."""
        shape, dtype = self.info._shape, self.info._type.dtype
        if array.dtype != dtype:
            raise WrongTypeException(f"{self.info} needs an array of {dtype}, not {array.dtype}")
        if fits(array.shape, shape):
            return array.view()
        if not self.has_shape or array.size != math.prod(shape):
            raise WrongSizeException(f"an array of shape {list(array.shape)} does not fit {self.info}")
        return array.reshape(shape)

    def GetInfo(self) -> TensorInfo:
        info = TensorInfo(self.info)
        if self.array.shape != (0,):  # it has been filled
            info._shape = self.array.shape
            if self.array.dtype != info._type.dtype:
                info._type = DataType.of(self.array.dtype)
        return info

    def GetShape(self) -> TensorShape:
        return self.GetInfo().GetShape()

    def GetDataType(self) -> DataType:
        return self.GetInfo().GetDataType()

    def GetNumDimensions(self) -> int:
        return len(self.GetShape())

    def GetNumElements(self) -> int:
        return self.array.size

    def GetNumBytes(self) -> int:
        return self.array.nbytes

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.GetInfo()})"


class ConstTensor(BaseTensor):
    """A read-only view of an array, or of a copy if the array is strided or unaligned. A list is converted."""

    __slots__ = ()

    def _adopt(self, data: ArrayLike) -> Array:
        array = np.asarray(data, None if isinstance(data, (np.ndarray, np.generic)) else self.info._type.dtype, "C")
        self._area_shape = array.shape
        array = self._shaped(array if array.flags.aligned else array.copy())
        array.flags.writeable = False
        return array

    @classmethod
    def from_value(cls, value: Value, constant: bool = True) -> ConstTensor:
        return cls(TensorInfo.from_value(value if constant else value.like()), value.data)

    def to_value(self, name: str = "") -> Value:
        """A constant with a copy of the data, which later changes to the caller's array do not reach."""
        if not self.has_shape:
            raise InvalidArgumentException("the ConstTensor is empty; make it from a TensorInfo and an array")
        return self.info.to_value(name, self.array.copy())

    def get_memory_area(self) -> Array:
        """As in PyArmNN, it has the shape of the array that was given, and is flat in a copy of a Tensor."""
        return self.array.reshape(self._area_shape)


class Tensor(BaseTensor):
    """Memory for an output: its own, or the given array's. Its own is replaced by a result of another shape."""

    __slots__ = ()

    def _adopt(self, data: ArrayLike) -> Array:
        if not (isinstance(data, np.ndarray) and data.flags.carray):
            raise MemoryExportException("a Tensor's memory must be a writable, aligned, C-contiguous NumPy array")
        return self._shaped(data)

    def get_memory_area(self) -> Array:
        return self.array.reshape(-1)
