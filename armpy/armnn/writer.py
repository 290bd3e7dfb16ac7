"""Write a graph as a .armnn file. The format must have each of its layers as it is."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from armpy.armnn import schema
from armpy.armnn.descriptors import descriptor_table
from armpy.backends.compiler.lowering import need
from armpy.export.graph import Bound
from armpy.flatbuffer.writer import Table
from armpy.layers.boundary import Constant, Input, Output
from armpy.layers.convolution import DepthwiseConvolution2d
from armpy.layers.descriptor import DataLayout, Descriptor
from armpy.layers.lstm_params import WEIGHT_NAMES
from armpy.layers.padding import Pad
from armpy.network.graph import AnyLayer
from armpy.quantization import Quantization
from armpy.tensor import TensorInfo
from armpy.value import UNKNOWN_SHAPE, UNKNOWN_TYPE, Value, all_constant

_TYPE_CODES = {kind: code for code, kind in schema.DATA_TYPES.items()}
_DTYPES = {kind.dtype for kind in _TYPE_CODES}


def check_layer(layer: AnyLayer) -> None:
    """It raises UnimplementedException if the format cannot hold the layer as it is."""
    need(type(layer) in schema.BY_KIND and isinstance(layer.descriptor, Descriptor), "the format has no such layer")
    table = schema.BY_KIND[type(layer)]
    descriptor_table(table, layer.descriptor)
    for value in (*layer.inputs, *layer.outputs):
        check_value(value)
    if isinstance(layer, Pad) and layer.inputs and layer.input.dtype.kind == "i":
        filler = layer.descriptor.m_PadValue
        need(not abs(filler) > 1 << 24 or float(np.float32(filler)) == filler, "the format pads with a float32")
    if table.name not in schema.WEIGHTS_MAY_BE_INPUTS:
        need(all_constant(layer.inputs[_slot_count(layer) :]), "the format takes only constant weights for it")


def check_value(value: Value) -> None:
    need(value.dtype in _DTYPES or value.dtype == UNKNOWN_TYPE, f"the format has no {value.dtype}")
    if (scaling := value.quantization) and not scaling.per_tensor:
        need(not scaling.block_size and not scaling.zero_points.any(), "the format has no such scales and zero points")


def _slot_count(layer: AnyLayer) -> int:
    """How many inputs come before those that the layer's table may hold."""
    table = schema.BY_KIND[type(layer)]
    return 3 if table.params else 2 if table.tensors == ("anchors",) else 1 if table.tensors else len(layer.inputs)


def graph_table(bound: Bound) -> Table:
    """Layers hold their weights if all are constant. Every version of Arm NN reads that form."""
    graph = bound.graph
    weighted = [layer for layer in graph.layers if layer.type in schema.WEIGHTS_MAY_BE_INPUTS]
    as_inputs = not all(all_constant(layer.inputs[1:]) and _has_old_form(layer) for layer in weighted)
    writer = _Writer(as_inputs)
    for value, (binding_id, name) in zip(graph.inputs, bound.inputs, strict=True):
        writer.add_binding(Input, binding_id, name, [], [value])
    for layer in graph.layers:
        writer.add_layer(layer)
    for value, (binding_id, name) in zip(graph.outputs, bound.outputs, strict=True):
        writer.add_binding(Output, binding_id, name, [value], [])
    return Table(
        schema.GRAPH,
        layers=writer.layers,
        input_ids=[binding.id for binding in bound.inputs],
        output_ids=[binding.id for binding in bound.outputs],
        versions=Table(
            schema.VERSIONS, binding_ids=1, weights_layout=int(as_inputs), constants_as_inputs=int(as_inputs)
        ),
    )


class _Writer:
    def __init__(self, weights_as_inputs: bool) -> None:
        self.layers: list[Table] = []
        self._weights_as_inputs = weights_as_inputs
        self._connections: dict[Value, int] = {}

    def add_binding(
        self, kind: type[AnyLayer], binding_id: int, name: str, inputs: list[Value], outputs: list[Value]
    ) -> None:
        table = schema.BY_KIND[kind]
        base = self._base(table, name, inputs, outputs)
        self._append(table, base=Table(schema.BINDABLE, base=base, m_BindingId=binding_id))

    def add_layer(self, layer: AnyLayer) -> None:
        table = schema.BY_KIND[type(layer)]
        is_in_slots = self._weights_as_inputs and table.name in schema.WEIGHTS_MAY_BE_INPUTS
        count = len(layer.inputs) if is_in_slots else _slot_count(layer)
        held = layer.inputs[count:]
        if held and isinstance(layer, DepthwiseConvolution2d):
            held[0] = _multiplier_first(held[0], _channels(layer))
        names = WEIGHT_NAMES if table.params else table.tensors
        fields = {name: _const_tensor(value) for name, value in zip(names, held, strict=False) if value}
        if (projection := fields.get("m_ProjectionWeights")) and "m_ProjectionBias" not in fields:  # Arm NN needs one
            shape, is_integer = projection.values["info"].values["dimensions"][:1], layer.input.dtype == np.int8
            fields["m_ProjectionBias"] = _const_tensor(Value.constant(np.zeros(shape, "i4" if is_integer else "f4")))
        if table.params:
            fields = {"params": Table(table.params, **fields)}
        if descriptor := descriptor_table(table, layer.descriptor):
            fields["descriptor"] = descriptor
        self._append(table, base=self._base(table, layer.name, layer.inputs[:count], layer.outputs), **fields)

    def _append(self, table: schema.LayerTable, **fields: Any) -> None:
        self.layers.append(Table(schema.ANY_LAYER, tag=table.tag, layer=Table(table.fields, **fields)))

    def _base(self, table: schema.LayerTable, name: str, inputs: Sequence[Value], outputs: Sequence[Value]) -> Table:
        """It is for the next layer to be appended, which comes after any Constant layers that it needs."""
        for value in inputs:
            if value not in self._connections:
                constant = schema.BY_KIND[Constant]
                self._append(constant, base=self._base(constant, value.name, [], [value]), input=_const_tensor(value))
        index = len(self.layers)
        self._connections.update({value: slot << 32 | index for slot, value in enumerate(outputs)})
        return Table(
            schema.BASE,
            index=index,
            name=name,
            type=table.layer_type,
            inputs=[Table(schema.INPUT_SLOT, index=i, connection=self._connections[v]) for i, v in enumerate(inputs)],
            outputs=[Table(schema.OUTPUT_SLOT, index=i, info=_tensor_info(v)) for i, v in enumerate(outputs)],
        )


def _tensor_info(value: Value) -> Table | None:
    if value.dtype == UNKNOWN_TYPE:
        return None
    info, shape = TensorInfo.from_value(value), () if value.shape == UNKNOWN_SHAPE else value.shape
    return Table(
        schema.TENSOR_INFO,
        dimensions=[max(size, 0) for size in shape] if value.shape else [1],
        type=_TYPE_CODES[info.GetDataType()],
        scale=info.GetQuantizationScale(),
        offset=info.GetQuantizationOffset(),
        scales=info.GetQuantizationScales() if info.HasPerAxisQuantization() else None,
        axis=info.GetQuantizationDim(),
        dimensionality=schema.SPECIFIED if shape else schema.NOT_SPECIFIED if value.shape else schema.SCALAR,
        specified=[size >= 0 for size in shape] if -1 in shape else None,
        is_constant=value.is_constant,
    )


def _const_tensor(value: Value) -> Table:
    size = value.dtype.itemsize
    data = Table(schema.ELEMENTS[size.bit_length()], data=value.data.ravel().view(f"u{size}"))
    return Table(schema.CONST_TENSOR, info=_tensor_info(value), tag=size.bit_length(), data=data)


def _channels(layer: AnyLayer) -> int:
    return layer.input.shape[1 if layer.descriptor.m_DataLayout == DataLayout.NCHW else 3]


def _has_old_form(layer: AnyLayer) -> bool:
    """Depthwise weights need the number of channels for it."""
    if not isinstance(layer, DepthwiseConvolution2d):
        return True
    weights = layer.weights
    if not (layer.input.rank == weights.rank == 4 and weights.shape[0] == 1 and _channels(layer) > 0):
        return False
    return weights.shape[3] % _channels(layer) == 0


def _multiplier_first(weights: Value, channels: int) -> Value:
    """From [1, H, W, I * M] to [M, I, H, W]. The scales keep their order, and Arm NN wants them on axis 0."""
    _, height, width, outputs = weights.shape
    moved = weights.data.reshape(height, width, channels, outputs // channels).transpose(3, 2, 0, 1)
    scaling = weights.quantization and Quantization(weights.quantization.scales, weights.zero_point)
    return Value.constant(np.ascontiguousarray(moved), scaling, weights.name)
