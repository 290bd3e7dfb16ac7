"""A model's tensors and operators, the same whether they come from a file of any format or from LiteRT's memory."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from armpy.network.network import Source
from armpy.value import Shape, Value


class TensorView(NamedTuple):
    """`value` has the recorded shape, the type and, for a constant, dense data with 4-bit and 2-bit types as int8."""

    number: int
    value: Value
    is_variable: bool = False
    type_name: str = ""
    """The schema's name for the type, which tells INT4 from INT8 and a RESOURCE handle from INT32."""


class OperatorView(NamedTuple):
    """`code` is the schema's name for a builtin, or a custom operator's own.

    `options` has the schema's field names with its defaults filled in, and its enums as integers.
    A custom operator's are its FlexBuffer map; `custom_options` has the bytes for one that uses another format.
    """

    number: int
    code: str
    options: Mapping[str, Any]
    inputs: Sequence[TensorView | None]
    outputs: Sequence[TensorView]
    intermediates: Sequence[TensorView] = ()
    custom_options: bytes = b""

    def __str__(self) -> str:
        return f"{self.code} #{self.number}"


class SubgraphView(Protocol):
    """Operators in an order that runs. `inputs` and `outputs` are numbers of `tensors`."""

    @property
    def number(self) -> int: ...

    @property
    def tensors(self) -> Sequence[TensorView]: ...

    @property
    def inputs(self) -> Sequence[int]: ...

    @property
    def outputs(self) -> Sequence[int]: ...

    @property
    def operators(self) -> Sequence[OperatorView]: ...

    def shape_signature(self, tensor_number: int) -> Shape:
        """The shape with -1 for each size that may change. It is empty if the file does not say."""


class ModelView(Protocol):
    def source(self) -> Source: ...

    def subgraph(self, number: int) -> SubgraphView: ...
