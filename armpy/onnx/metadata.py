"""What a session tells of its model."""

from __future__ import annotations

from typing import NamedTuple

import onnx

from armpy.onnx.datatypes import DType, type_name


class NodeArg(NamedTuple):
    """An input or an output. A size is a number, a name or None, and a tensor of unknown rank has none."""

    name: str
    type: str
    shape: list[int | str | None]

    @classmethod
    def of(cls, declaration: onnx.ValueInfoProto, dtype: DType) -> NodeArg:
        sizes = declaration.type.tensor_type.shape.dim
        shape = [n.dim_value if n.HasField("dim_value") and n.dim_value >= 0 else n.dim_param or None for n in sizes]
        return cls(declaration.name, type_name(dtype), shape)


class ModelMetadata(NamedTuple):
    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]

    @classmethod
    def of(cls, model: onnx.ModelProto) -> ModelMetadata:
        graph, entries = model.graph, {entry.key: entry.value for entry in model.metadata_props}
        version = model.model_version if model.HasField("model_version") else (1 << 63) - 1  # as ONNX Runtime has it
        return cls(model.producer_name, graph.name, model.domain, model.doc_string, graph.doc_string, version, entries)
