"""Write a built model as a .tflite file, with LiteRT's own schema module."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers

from armpy.conformance.subgraphs import GraphBuilder, Operator
from armpy.conformance.tensors import Tensor
from armpy.tflite.options import OPTION_TABLES

_ENUMS = {
    "padding": schema.Padding,
    "fused_activation_function": schema.ActivationFunctionType,
    "weights_format": schema.FullyConnectedOptionsWeightsFormat,
    "kernel_type": schema.LSTMKernelType,
    "type": schema.LSHProjectionType,
    "combiner": schema.CombinerType,
    "mode": schema.MirrorPadMode,
    "algorithm": schema.RngAlgorithm,
    "reduce_function": schema.ReduceWindowFunction,
    "comparison_direction": schema.StablehloComparisonDirection,
    "compare_type": schema.StablehloComparisonType,
}


def serialize(graphs: Sequence[GraphBuilder], dequantized: bool = False) -> bytes:
    """With `dequantized`, each quantized constant is written as the floats that it stands for."""
    return pack(unpacked(graphs, dequantized))


def pack(model: Any) -> bytes:
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def unpacked(graphs: Sequence[GraphBuilder], dequantized: bool = False) -> Any:
    """The model as the schema's ModelT, which a test may alter before it calls `pack`."""
    model = schema.ModelT(version=3, operatorCodes=[], subgraphs=[], buffers=[schema.BufferT()], signatureDefs=[])
    codes: dict[tuple[str, int], int] = {}
    for graph in graphs:
        _SubgraphWriter(model, codes, dequantized).write(graph)
    for code, version in codes:
        builtin = getattr(schema.BuiltinOperator, code, schema.BuiltinOperator.CUSTOM)
        custom = code if builtin == schema.BuiltinOperator.CUSTOM else None
        model.operatorCodes.append(schema.OperatorCodeT(min(builtin, 127), custom, version, builtin))
    return model


def options_table(code: str) -> Any:
    """An empty table of the class that a builtin's options have."""
    union, tag, _ = OPTION_TABLES[code]
    tags = vars(schema.BuiltinOptions if union == 1 else schema.BuiltinOptions2)
    return getattr(schema, next(name for name in tags if tags[name] == tag) + "T")()


def camel_case(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(word.capitalize() for word in rest)


class _SubgraphWriter:
    def __init__(self, model: Any, codes: dict[tuple[str, int], int], dequantized: bool) -> None:
        self._model, self._codes, self._dequantized = model, codes, dequantized
        self._numbers: dict[Tensor, int] = {}
        self._tensors: list[Any] = []

    def write(self, graph: GraphBuilder) -> None:
        inputs = self._listed(graph.inputs)
        operators = [self._operator(op) for op in graph.operators]
        outputs = self._listed(graph.outputs)
        self._model.subgraphs.append(schema.SubGraphT(self._tensors, inputs, outputs, operators, f"g{graph.number}"))
        if graph.signature_key:
            sides = [
                [schema.TensorMapT(f"{letter}{position}", number) for position, number in enumerate(numbers)]
                for letter, numbers in (("x", inputs), ("y", outputs))
            ]
            self._model.signatureDefs.append(schema.SignatureDefT(*sides, graph.signature_key, graph.number))

    def _listed(self, tensors: Sequence[Tensor | None]) -> list[int]:
        return [-1 if tensor is None else self._number(tensor) for tensor in tensors]

    def _number(self, tensor: Tensor) -> int:
        if tensor not in self._numbers:
            written = self._tensor(_as_floats(tensor) if self._dequantized else tensor)
            self._numbers[tensor] = len(self._tensors)
            written.name = tensor.name or f"t{len(self._tensors)}"
            self._tensors.append(written)
        return self._numbers[tensor]

    def _tensor(self, tensor: Tensor) -> Any:
        written = schema.TensorT(list(tensor.shape), getattr(schema.TensorType, tensor.type_name))
        written.isVariable, written.shapeSignature = tensor.is_variable, tensor.signature
        if tensor.data is not None:
            written.buffer = len(self._model.buffers)
            self._model.buffers.append(schema.BufferT(np.frombuffer(tensor.encoded(), np.uint8)))
            if tensor.is_sparse:
                written.sparsity, self._model.buffers[-1].data = _compressed_rows(tensor.data)
        if quantization := tensor.quantization:
            written.quantization = schema.QuantizationParametersT(quantizedDimension=quantization.axis)
            if quantization.block_size:
                scales = Tensor(np.random.default_rng(0), "float16", quantization.scales.shape)
                scales.data = quantization.scales.astype(np.float16)
                written.quantization.detailsType = schema.QuantizationDetails.BlockwiseQuantization
                written.quantization.details = schema.BlockwiseQuantizationT(
                    self._number(scales), -1, quantization.block_size
                )
            else:
                written.quantization.scale = quantization.scales
                written.quantization.zeroPoint = np.resize(quantization.zero_points, quantization.scales.shape)
        return written

    def _operator(self, op: Operator) -> Any:
        code = self._codes.setdefault((op.code, op.version), len(self._codes))
        written = schema.OperatorT(code, self._listed(op.inputs), self._listed(op.outputs))
        written.intermediates = self._listed(op.intermediates) or None
        if op.code in OPTION_TABLES:
            table = options_table(op.code)
            for name, option in op.options.items():
                if not hasattr(table, camel_case(name)):
                    raise TypeError(f"{op.code} has no option {name}")
                setattr(table, camel_case(name), _plain(name, option))
            union, tag, _ = OPTION_TABLES[op.code]
            field = "builtinOptions" if union == 1 else "builtinOptions2"
            setattr(written, field, table)
            setattr(written, f"{field}Type", tag)
        elif op.options and hasattr(schema.BuiltinOperator, op.code):
            raise TypeError(f"{op.code} has no options")
        elif op.options:
            raw = op.options.get("custom_options")
            written.customOptions = list(flexbuffers.Dumps(dict(op.options)) if raw is None else raw)
        return written


def _compressed_rows(dense: Any) -> tuple[Any, Any]:
    """The sparsity table and the bytes of an array whose last axis leaves out its zeros."""
    rows, tag = dense.reshape(-1, dense.shape[-1]), schema.SparseIndexVector.Int32Vector
    segments = schema.Int32VectorT([0, *np.count_nonzero(rows, axis=1).cumsum().tolist()])
    levels = [schema.DimensionMetadataT(schema.DimensionType.DENSE, extent) for extent in dense.shape[:-1]]
    columns = schema.Int32VectorT(rows.nonzero()[1].tolist())
    levels.append(schema.DimensionMetadataT(schema.DimensionType.SPARSE_CSR, 0, tag, segments, tag, columns))
    return schema.SparsityParametersT(list(range(dense.ndim)), None, levels), rows[rows != 0].view(np.uint8)


def _plain(name: str, option: Any) -> Any:
    if isinstance(option, (list, tuple, bytes, bytearray, np.ndarray)):
        return [_plain(name, item) for item in option]
    if isinstance(option, str) and (name in _ENUMS or name.endswith("type")):
        return getattr(_ENUMS.get(name, schema.TensorType), option.upper())
    return option.item() if isinstance(option, np.generic) else getattr(option, "number", option)


def _as_floats(tensor: Tensor) -> Tensor:
    if tensor.data is None or not tensor.quantization:
        return tensor
    floats = Tensor(np.random.default_rng(0), "float32", tensor.shape)
    floats.data = tensor.quantization.dequantize(tensor.data)
    return floats
