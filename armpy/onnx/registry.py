"""The translation of each ONNX operator. The modules of `operators/` fill it.

An operator's code is its name, after its domain and a dot unless that is ONNX's own: "Conv", "com.microsoft.Gelu".
One that has no translation is replaced by its function, if its schema or the model defines one.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from armpy.frontend.translation import Source, Translation, Translations, Translator
from armpy.frontend.view import OperatorView
from armpy.layers.base import require
from armpy.layers.macro import Expansion, Macro, MacroDescriptor
from armpy.limits import MAX_PARAMETERS
from armpy.network.slots import IOutputSlot
from armpy.onnx.datatypes import DType, working_type
from armpy.onnx.node import Node
from armpy.onnx.tensor import Tensor
from armpy.value import UNKNOWN_SHAPE, Value

Typing: TypeAlias = int | type | DType | Callable[[OperatorView], DType | list[DType]]
"""An output's type: that of the input at this position, this one, or what follows from the operator."""
Function = TypeVar("Function", bound=Callable[..., Any])


class Traits(NamedTuple):
    gives: Typing | tuple[Typing, ...] = 0
    """For each output. The last stands for all that follow."""
    when: Callable[[OperatorView], object] | None = None
    """Where this does not hold, the operator's function is used in place of its translation."""
    attributes: str | None = None
    """The names of those that it may have, for an operator that has no schema in ONNX."""

    def output_types(self, op: OperatorView, count: int) -> list[DType]:
        types: list[DType] = []
        for typing in self.gives if isinstance(self.gives, tuple) else (self.gives,):
            if isinstance(typing, int):
                types.append(input_type(op, typing))
            elif isinstance(typing, (type, np.dtype)):
                types.append(np.dtype(typing))
            else:
                types += found if isinstance(found := typing(op), list) else [found]
        return types[:count] + types[-1:] * (count - len(types))


TRANSLATIONS = Translations()
TRAITS: dict[str, Traits] = {}


def input_type(op: OperatorView, position: int, default: DType | None = None) -> DType:
    """As the model has it. Without a default, the input must be there."""
    if position < len(op.inputs) and (tensor := op.inputs[position]):
        return tensor.value.dtype
    if default is None:
        raise ValueError(f"it needs input {position}")
    return default


def declared(*types: Any) -> list[Value]:
    """The outputs of a generic layer, for tensors that have these types in the model."""
    return [Value(UNKNOWN_SHAPE, working_type(np.dtype(dtype))) for dtype in types]


def translates(*codes: str, **traits: Any) -> Callable[[Translation], Translation]:
    """Register a function that adds an operator's generic layers itself: host layers, dynamic ones and macros."""
    TRAITS.update(dict.fromkeys(codes, Traits(**traits)))
    return TRANSLATIONS.translates(*codes)


def operator(
    *codes: str, reads: Collection[int] = (), takes_scales: bool = False, **traits: Any
) -> Callable[[Function], Function]:
    """Register `function(node, *inputs)`, which computes an operator with Tensors. See `macro`, and `Traits`."""

    def register(function: Function) -> Function:
        code = function.__code__

        def translation(net: Translator, op: OperatorView) -> list[IOutputSlot]:
            if len(op.inputs) >= code.co_argcount and not code.co_flags & inspect.CO_VARARGS:
                raise ValueError(f"armpy takes only its first {code.co_argcount - 1} inputs")
            return macro(net, op, function, op.inputs, [each.value.dtype for each in op.outputs], reads, takes_scales)

        translates(*codes, **traits)(translation)
        return function

    return register


def macro(
    net: Translator,
    op: OperatorView,
    function: Callable[..., Any],
    inputs: Sequence[Source],
    output_types: Sequence[Any],
    reads: Collection[int] = (),
    takes_scales: bool = False,
) -> list[IOutputSlot]:
    """Add the layers that `function(node, *inputs)` makes whenever it is planned, with the shapes of that plan.

    An input arrives as a Tensor, or as None if it is absent. One at a position in `reads` holds parameters, and arrives
    as an array, of objects if it holds symbolic sizes. The function returns a Tensor, or a sequence with at least one
    for each output. Those are cast to `output_types`. Integers keep the scales that they were quantized with only for a
    function that `takes_scales`.
    """
    outputs = declared(*output_types)
    for output, tensor in zip(outputs, op.outputs, strict=False):
        output.name = tensor.value.name

    kept: list[Any] = []

    def expand(expansion: Expansion, values: Sequence[Value]) -> list[Value]:
        arguments: list[Any] = []
        for position, value in enumerate(values):
            if not value:
                arguments.append(None)
            elif position in reads:
                require(value.size <= MAX_PARAMETERS, f"input {position} has over {MAX_PARAMETERS} parameters")
                arguments.append(value.numbers)
            else:
                tensor = Tensor(expansion, value)
                arguments.append(tensor.with_scales(None) if value.quantization and not takes_scales else tensor)
        returned = function(Node(expansion, op, kept), *arguments)
        results = [returned] if isinstance(returned, Tensor) else returned
        require(len(results) >= len(outputs), f"it has at most {len(results)} outputs")
        return [result.cast(output.dtype).value for result, output in zip(results, outputs, strict=False)]

    positions = tuple(position for position in reads if position < len(inputs))
    return net.add(Macro, MacroDescriptor(expand, positions, len(inputs), len(outputs)), inputs, outputs)
