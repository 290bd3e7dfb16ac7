"""Write cases for INetwork's Add...Layer calls. Their expected results come from an oracle of their own."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from armpy.conformance.families import combinations, import_families
from armpy.conformance.patterns import patterned
from armpy.tensor import ConstTensor, DataType, TensorInfo
from armpy.value import Array, Shape

Operand: TypeAlias = ConstTensor | Array
Rng: TypeAlias = np.random.Generator
Function = TypeVar("Function", bound=Callable[..., "Call"])

ARMNN_TYPES = ("float32", "float16", "uint8", "int8", "int16")
"""The types of most Arm NN layers. In `sample` and `fitted`, the three integer types are quantized."""
_REAL_TYPES = (*ARMNN_TYPES, "bfloat16")


class Call:
    """`Call("AddConvolution2dLayer", descriptor, weights, inputs=[x], expected=[y])`

    arguments: what the method takes: a descriptor, ConstTensors, LSTM parameters.
    inputs: one for each input slot. One whose info is constant comes from a Constant layer.
    expected: one for each output slot. Its info is declared on the slot. A plain array is not quantized.
    tolerance, steps: as for `cases.case`: "type", "exact" or "approximated".
    """

    def __init__(
        self,
        method: str,
        *arguments: Any,
        inputs: Sequence[Operand],
        expected: Sequence[Operand],
        tolerance: str = "type",
        steps: int | None = None,
    ) -> None:
        self.method, self.arguments, self.tolerance, self.steps = method, arguments, tolerance, steps
        self.inputs = [each if isinstance(each, ConstTensor) else tensor(each) for each in inputs]
        self.expected = [each if isinstance(each, ConstTensor) else tensor(each) for each in expected]


class _CaseRng(np.random.Generator):
    pattern: str | None = None


class LayerCase(NamedTuple):
    name: str
    function: Callable[..., Call]
    parameters: Mapping[str, Any]
    accelerated: bool | str

    @property
    def seed(self) -> int:
        return zlib.crc32(self.name.encode())

    def call(self, pattern: str | None = None) -> Call:
        """The same on every call. With a pattern, `sample` gives that in place of noise."""
        rng = _CaseRng(np.random.PCG64(self.seed))
        rng.pattern = pattern
        return self.function(rng, **self.parameters)


_CASES: list[LayerCase] = []


def layer_case(
    *, seeds: int = 1, accelerated: bool | str = False, **choices: Iterable[Any]
) -> Callable[[Function], Function]:
    """Register `function(rng, **parameters) -> Call` for each combination of `choices`. Decorators stack.

    With `accelerated`, a built-in backend must take the layer, with no fallback to CpuRef. A backend's id binds
    only that one.
    """

    def register(function: Function) -> Function:
        named = combinations(function, seeds, choices)
        _CASES.extend(LayerCase(name, function, chosen, accelerated) for name, chosen in named)
        return function

    return register


def layer_cases() -> list[LayerCase]:
    import_families("armpy.conformance.layers")
    return list(_CASES)


def tensor(
    data: ArrayLike, scale: Any = 0.0, offset: int = 0, *, axis: int | None = None, constant: bool = False
) -> ConstTensor:
    """Stored elements with their quantization. Python's numbers become 32 bits; a list of scales needs `axis`."""
    array = np.asarray(data)
    if not isinstance(data, (np.ndarray, np.generic)) and array.dtype.kind in "if":
        array = array.astype(np.int32 if array.dtype.kind == "i" else np.float32)
    return ConstTensor(
        TensorInfo(array.shape, DataType.of(array.dtype), scale, offset, constant, quantizationDim=axis), array
    )


def real(operand: ConstTensor) -> Array:
    """The numbers that a tensor stands for, in float64."""
    return operand.info.to_value().decode(operand.array).astype(np.float64)


def encoded(numbers: ArrayLike, like: ConstTensor) -> ConstTensor:
    """Real numbers in another tensor's type and quantization."""
    value = like.info.to_value()
    return ConstTensor.from_value(value.like(np.shape(numbers), value.encode(np.asarray(numbers))), constant=False)


def fitted(
    numbers: ArrayLike, type: str = "float32", *, symmetric: bool = False, constant: bool = False
) -> ConstTensor:
    """Real numbers in a type. uint8, int8 and int16 get a scale that covers them; int16 is always symmetric."""
    array = np.asarray(numbers)
    if type not in ("uint8", "int8", "int16"):
        return tensor(array.astype(DataType.BFloat16.dtype if type == "bfloat16" else type), constant=constant)
    limits, low, high = np.iinfo(type), array.min(initial=0), max(array.max(initial=0), 1e-3)
    if symmetric or type == "int16":
        scale, offset = max(high, -low) / ((limits.max - limits.min) // 2), (limits.max + limits.min + 1) // 2
    else:
        scale = (high - low) / (limits.max - limits.min)
        offset = limits.min - round(low / scale)
    stored = encoded(array, tensor(np.zeros((), type), scale, offset)).array
    return tensor(stored, scale, offset, constant=constant)


def sample(
    rng: Rng, shape: Shape, type: str = "float32", low: float = -2, high: float = 2, **options: bool
) -> ConstTensor:
    """Uniform random numbers, `fitted` to a type. Real ones that are not constant take the case's pattern, if any."""
    if isinstance(rng, _CaseRng) and rng.pattern and type in _REAL_TYPES and not options.get("constant"):
        whole_range = fitted([low, high], type, **options)
        return encoded(patterned(rng.pattern, shape, low, high), whole_range)
    return fitted(rng.random(shape) < 0.5 if type == "bool" else rng.uniform(low, high, shape), type, **options)
