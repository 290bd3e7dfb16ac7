"""Build one subgraph of a TFLite model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from armpy.conformance.tensors import Tensor
from armpy.value import Array, Shape


class Operator(NamedTuple):
    code: str
    inputs: list[Tensor | None]
    outputs: list[Tensor]
    intermediates: Sequence[Tensor]
    version: int
    options: Mapping[str, Any]


class GraphBuilder:
    """One subgraph. Where a method takes `contents`, a tuple is a shape to fill at random, and anything else is the
    data as stored. Other keywords are those of `Tensor`. Given data has its own type, with Python's numbers as 32 bits.
    """

    def __init__(self, rng: np.random.Generator, number: int = 0) -> None:
        self.rng = rng
        self.number = number
        self.inputs: list[Tensor] = []
        self.operators: list[Operator] = []
        self.signature_key: str | None = None
        """With a key, the subgraph is a signature, with inputs x0, x1... and outputs y0, y1..."""
        self._outputs: list[Tensor] | None = None

    def shape(self, rank: int, low: int = 1, high: int = 5) -> Shape:
        return tuple(self.rng.integers(low, high, rank, endpoint=True).tolist())

    def random(self, shape: Shape, type: str = "float32", **traits: Any) -> Array:
        return self.tensor(type, shape, **traits).random()

    def tensor(self, type: str = "float32", shape: Sequence[int] = (), **traits: Any) -> Tensor:
        """An operator's output or intermediate. Few operators need its shape."""
        return Tensor(self.rng, type, shape, **traits)

    def input(
        self, contents: Any, type: str | Tensor | None = None, later: Sequence[Any] = (), **traits: Any
    ) -> Tensor:
        """Random contents are drawn anew for each run. `later` has the contents of the runs after the first, and
        may resize the input. A tensor as `type` lends its type and quantization.
        """
        tensor = self._filled(contents, type, traits)
        if later or not isinstance(contents, tuple):
            drawn = [tensor, *(self._filled(more, tensor, traits) for more in later)]
            tensor.samples = [np.asarray(sample.data) for sample in drawn]
        tensor.data = None
        self.inputs.append(tensor)
        return tensor

    def constant(self, contents: Any, type: str | Tensor | None = None, **traits: Any) -> Tensor:
        return self._filled(contents, type, traits)

    def bias(self, x: Tensor, weights: Tensor, count: int, type: str | None = None) -> Tensor:
        """A random bias with the type and scales that a product of these two needs."""
        if not x.quantization or not weights.quantization:
            return self.constant((count,), type or x.type)
        scales = x.quantization.scales * weights.quantization.scales
        bias_type = type or ("int64" if x.type_name == "INT16" else "int32")
        return self.constant((count,), bias_type, scale=scales, low=-1, high=1)

    def variable(self, shape: Shape, type: str = "float32", **traits: Any) -> Tensor:
        tensor = self.tensor(type, shape, **traits)
        tensor.is_variable = tensor.is_written = True
        return tensor

    def op(
        self,
        code: str,
        inputs: Sequence[Any],
        outputs: Any = None,
        /,
        *,
        intermediates: Sequence[Tensor] = (),
        op_version: int = 1,
        **options: Any,
    ) -> Any:
        """Add an operator by its schema name, or a custom one by its own. Returns its output, or a list for a list.

        An input is a tensor, None, or data for a constant. An output is a type name, a new `tensor(...)`, or a tensor
        in use whose type it copies; by default, the first input.
        Options have the schema's names. An enum may be a name ("SAME"), and a subgraph its builder. A custom
        operator's become a FlexBuffer map, unless `custom_options` gives the bytes.
        """
        sources = [x if x is None or isinstance(x, Tensor) else self.constant(_as_data(x)) for x in inputs]
        listed = isinstance(outputs, (list, tuple))
        results = [self._result(output or sources[0]) for output in (outputs if listed else [outputs])]
        self.operators.append(Operator(code, sources, results, intermediates, op_version, options))
        return results if listed else results[0]

    def output(self, *tensors: Tensor) -> None:
        """Name the outputs. Without this call they are the results that no operator reads."""
        self._outputs = [*(self._outputs or ()), *tensors]

    @property
    def outputs(self) -> list[Tensor]:
        if self._outputs is not None:
            return self._outputs
        read = {tensor for op in self.operators for tensor in op.inputs}
        return [tensor for op in self.operators for tensor in op.outputs if tensor not in read]

    def _result(self, output: Any) -> Tensor:
        tensor: Tensor = (
            self.tensor(output) if isinstance(output, str) else output.like() if output.is_written else output
        )
        tensor.is_written = True
        return tensor

    def _filled(self, contents: Any, type: str | Tensor | None, traits: Mapping[str, Any]) -> Tensor:
        data = None if isinstance(contents, tuple) else contents
        shape = contents if data is None else np.shape(data)
        if isinstance(type, Tensor):
            tensor = type.like(shape)
            tensor.low, tensor.high = traits.get("low", type.low), traits.get("high", type.high)
        else:
            tensor = self.tensor(type or ("float32" if data is None else _type_of(data)), shape, **traits)
        tensor.data = tensor.random() if data is None else np.array(data, tensor.dtype)
        tensor.is_written = True
        return tensor


def _as_data(given: Any) -> Any:
    return list(given) if isinstance(given, tuple) else given


def _type_of(data: Any) -> str:
    dtype = np.asarray(data).dtype
    if dtype.kind in "OS":
        return "string"
    if isinstance(data, (np.ndarray, np.generic)):
        return dtype.name
    return {"i": "int32", "f": "float32" if np.size(data) else "int32", "c": "complex64"}.get(dtype.kind, dtype.name)
