"""What ONNX's schemas say of an operator: the attributes and inputs that it takes, and the function that defines it."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import onnx

from armpy.errors import ParseException
from armpy.frontend.view import TensorView
from armpy.onnx.datatypes import to_type_proto
from armpy.value import UNKNOWN_SHAPE

OLDEST_OPSET, NEWEST_OPSET = 7, 29
"""An older model is read as opset 7, which refuses the attributes that have gone since."""


class Schema(NamedTuple):
    whole: Any
    attribute_types: dict[str, int]
    required_inputs: list[int]
    most_inputs: int
    has_function: bool


def domain_of(node: onnx.NodeProto | onnx.OperatorSetIdProto) -> str:
    return "" if node.domain == "ai.onnx" else node.domain


def code_of(domain: str, kind: str) -> str:
    return f"{domain}.{kind}" if domain else kind


def opsets_of(owner: onnx.ModelProto | onnx.FunctionProto) -> dict[str, int]:
    opsets = {domain_of(entry): entry.version for entry in owner.opset_import}
    if opsets.get("", 0) > NEWEST_OPSET:
        raise ParseException(f"the model has opset {opsets['']}, and the newest that armpy knows is {NEWEST_OPSET}")
    return opsets | {"": max(opsets[""], OLDEST_OPSET)} if "" in opsets else opsets


@functools.lru_cache(1024)
def schema_of(domain: str, kind: str, opset: int) -> Schema | None:
    if not (isinstance(kind, str) and isinstance(domain, str) and 0 < opset < 1 << 31):  # bad UTF-8 comes as bytes
        return None
    if not onnx.defs.has(kind, opset, domain):
        return None
    whole: Any = onnx.defs.get_schema(kind, opset, domain)
    types = {name: int(attribute.type.value) for name, attribute in whole.attributes.items()}
    required = [position for position, each in enumerate(whole.inputs) if each.option.name == "Single"]
    return Schema(whole, types, required, whole.max_input, whole.has_function or whole.has_context_dependent_function)


def check(
    domain: str,
    kind: str,
    opset: int,
    known: str | None,
    attributes: Sequence[onnx.AttributeProto],
    inputs: Sequence[TensorView | None],
) -> None:
    """Refuse what a translation would otherwise ignore. `known` lists the attributes, where no schema does."""
    schema = schema_of(domain, kind, opset) if known is None else None
    types = schema.attribute_types if schema else dict.fromkeys((known or "").split(), 0)
    for attribute in attributes:
        if attribute.name not in types:
            raise ValueError(f"armpy knows no attribute {attribute.name!r} of it in opset {opset}")
        if types[attribute.name] not in (0, attribute.type):
            wanted = onnx.AttributeProto.AttributeType.Name(types[attribute.name])
            raise ValueError(f"its attribute {attribute.name} must be of type {wanted}")
    if schema:
        if len(inputs) > schema.most_inputs:
            raise ValueError(f"it takes at most {schema.most_inputs} inputs")
        for position in schema.required_inputs:
            if position >= len(inputs) or inputs[position] is None:
                raise ValueError(f"it needs input {position}, {schema.whole.inputs[position].name}")


def function_of(
    node: onnx.NodeProto, attributes: Sequence[onnx.AttributeProto], opset: int, inputs: Sequence[TensorView | None]
) -> tuple[onnx.FunctionProto, list[onnx.AttributeProto]]:
    """The function for this call, and the defaults of its attributes."""
    schema = schema_of(domain_of(node), node.op_type, opset)
    if schema is None or not schema.has_function:
        raise ValueError("armpy does not support this form of it")
    whole = schema.whole
    defaults = [each.default_value for each in whole.attributes.values() if each.default_value.type]
    if whole.has_context_dependent_function:
        given = [name if tensor else "" for name, tensor in zip(node.input, inputs, strict=False)]
        named = {attribute.name: attribute for attribute in (*defaults, *attributes)}
        call = onnx.NodeProto(op_type=node.op_type, input=given, output=node.output, attribute=named.values())
        version = _nearest(whole.context_dependent_function_opset_versions, opset)
        types = [_type_of(tensor).SerializeToString() for tensor in inputs]
        try:
            body = whole.get_context_dependent_function_with_opset_version(version, call.SerializeToString(), types)
        except (RuntimeError, onnx.shape_inference.InferenceError) as error:
            raise ValueError(str(error)) from error
    else:
        body = whole.get_function_with_opset_version(_nearest(whole.function_opset_versions, opset))
    function = onnx.FunctionProto.FromString(body)
    if not function.node:
        raise ValueError("ONNX does not define it for these attributes and types")
    return function, defaults


def _nearest(versions: Sequence[int], opset: int) -> int:
    return max((version for version in versions if version <= opset), default=min(versions))


def _type_of(tensor: TensorView | None) -> onnx.TypeProto:
    if tensor is None:
        return onnx.TypeProto()
    shape = tensor.value.shape
    return to_type_proto(tensor.value.dtype, None if shape == UNKNOWN_SHAPE else [n if n >= 0 else None for n in shape])
