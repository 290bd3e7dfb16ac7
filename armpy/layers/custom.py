"""Layers behind custom operators: a user's Python function, and the quantization debugger's check."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from armpy.errors import InvalidArgumentException
from armpy.layers.base import Host, HostLayer, Layer, require
from armpy.layers.descriptor import Descriptor
from armpy.value import Array, Shape, Value


class PythonFunctionDescriptor(Descriptor):
    m_Function: Any = None
    m_NumInputs: int = 1
    m_NumOutputs: int = 1


class PythonFunction(HostLayer[PythonFunctionDescriptor]):
    """Calls a function with read-only arrays, once for each run. It returns an array, or a list or tuple of them."""

    required_inputs = 0

    @classmethod
    def slot_counts(cls, descriptor: PythonFunctionDescriptor) -> tuple[int, int]:
        return descriptor.m_NumInputs, descriptor.m_NumOutputs

    def run(self, host: Host, *arrays: Array | None) -> Sequence[Array]:
        returned = self.descriptor.m_Function(*[a if a is None else np.broadcast_to(a, a.shape) for a in arrays])
        results = returned if isinstance(returned, (list, tuple)) else [] if returned is None else [returned]
        if len(results) != len(self.outputs):
            raise InvalidArgumentException(f"the function returned {len(results)} arrays, not {len(self.outputs)}")
        return [_converted(result, output) for result, output in zip(results, self.outputs, strict=True)]


def _converted(returned: Any, output: Value) -> Array:
    result = np.asarray(returned, object if output.dtype == object else None)
    if output.dtype == object:
        fits = all(isinstance(item, bytes) for item in result.flat)
    else:
        fits = np.can_cast(result.dtype, output.dtype, "same_kind") or {result.dtype.kind, output.dtype.kind} == {*"iu"}
    if not fits:
        wanted = "bytes" if output.dtype == object else output.dtype
        raise InvalidArgumentException(f"the function returned {result.dtype} for an output of {wanted}")
    return np.array(result, output.dtype, order="C")


class NumericVerifyDescriptor(Descriptor):
    m_Tolerance: float | None = None
    """In steps of the first input. With None, no difference is an error."""


class NumericVerify(Layer[NumericVerifyDescriptor]):
    """How far a quantized or float16 tensor is from the floats that it should stand for."""

    required_inputs = 2

    def default_output(self, index: int) -> Value:
        return self.inputs[1]

    def infer(self) -> list[Shape]:
        require(self.input.quantization or self.input.dtype == np.float16, "it checks a quantized or float16 tensor")
        require(self.inputs[1].dtype == np.float32, "the expected values must be float32")
        require(self.input.size == self.inputs[1].size, "the inputs must have the same size")
        return [self.input.shape]

    def reference(self, stored: Array, expected: Array) -> Array:
        differences = self.input.decode(stored) - expected.reshape(stored.shape)
        tolerance, worst = self.descriptor.m_Tolerance, np.abs(differences).max(initial=0)
        if tolerance is not None and worst > tolerance * self.input.scale:
            raise InvalidArgumentException(f"a value is off by {worst:g}, which is over {tolerance:g} steps")
        return differences
