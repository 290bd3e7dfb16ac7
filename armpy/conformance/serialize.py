"""Write a built model as a .tflite file."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from armpy.conformance.subgraphs import GraphBuilder
from armpy.conformance.tensors import Tensor
from armpy.flatbuffer.writer import Table
from armpy.tflite import schema
from armpy.tflite.writer import ModelWriter, SubgraphWriter
from armpy.value import Array, Value

_INT32_VECTOR = 1


def serialize(graphs: Sequence[GraphBuilder], dequantized: bool = False) -> bytes:
    """With `dequantized`, each quantized constant is written as the floats that it stands for."""
    return written(graphs, dequantized).content()


def written(graphs: Sequence[GraphBuilder], dequantized: bool = False) -> ModelWriter:
    model = ModelWriter(shares_buffers=False)  # a test may alter one
    for graph in graphs:
        _write_subgraph(model, graph, dequantized)
    return model


def _write_subgraph(model: ModelWriter, graph: GraphBuilder, dequantized: bool) -> None:
    subgraph = model.subgraph(f"g{graph.number}")
    numbers: dict[Tensor | None, int] = {None: -1}

    def listed(tensors: Sequence[Tensor | None]) -> list[int]:
        for tensor in tensors:
            if tensor and tensor not in numbers:
                numbers[tensor] = _write_tensor(subgraph, tensor, dequantized)
        return [numbers[tensor] for tensor in tensors]

    inputs = listed(graph.inputs)
    for op in graph.operators:
        options = {name: _plain(option) for name, option in op.options.items()}
        subgraph.operator(op.code, listed(op.inputs), listed(op.outputs), options, op.version, listed(op.intermediates))
    subgraph.connect(inputs, outputs := listed(graph.outputs))
    if graph.signature_key:
        named = [{f"{letter}{i}": n for i, n in enumerate(side)} for letter, side in (("x", inputs), ("y", outputs))]
        model.signature(graph.signature_key, graph.number, *named)


def _write_tensor(subgraph: SubgraphWriter, tensor: Tensor, dequantized: bool) -> int:
    name = tensor.name or f"t{len(subgraph.tensors)}"
    if dequantized and tensor.data is not None and tensor.quantization:
        return subgraph.tensor(Value.constant(tensor.quantization.dequantize(tensor.data), None, name), "FLOAT32")
    value, sparsity = Value(tensor.shape, tensor.dtype, tensor.quantization, name, tensor.data), None
    if tensor.data is not None and tensor.is_sparse:
        sparsity, value.stored = _compressed_rows(tensor.data)
    return subgraph.tensor(value, tensor.type_name, tensor.is_variable, tensor.signature, sparsity)


def _compressed_rows(dense: Array) -> tuple[Table, Array]:
    """The sparsity table and the elements of an array whose last axis leaves out its zeros."""
    rows, vector = dense.reshape(-1, dense.shape[-1]), schema.INDEX_VECTORS[_INT32_VECTOR]
    levels = [Table(schema.LEVEL, dense_size=extent) for extent in dense.shape[:-1]]
    compressed = Table(
        schema.LEVEL,
        format=1,
        array_segments_type=_INT32_VECTOR,
        array_segments=Table(vector, values=[0, *np.count_nonzero(rows, axis=1).cumsum()]),
        array_indices_type=_INT32_VECTOR,
        array_indices=Table(vector, values=rows.nonzero()[1]),
    )
    return Table(schema.SPARSITY, traversal_order=range(dense.ndim), levels=[*levels, compressed]), rows[rows != 0]


def _plain(option: Any) -> Any:
    """A subgraph's builder becomes its number."""
    return [_plain(item) for item in option] if isinstance(option, (list, tuple)) else getattr(option, "number", option)
