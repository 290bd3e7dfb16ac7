"""Read a .armnn file into a network. Constants are views of its bytes."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from armpy.armnn import schema
from armpy.armnn.descriptors import read_descriptor
from armpy.constants import interned
from armpy.errors import ParseException, allocates
from armpy.flatbuffer.reader import MALFORMED, FlatBuffer, damage_reported
from armpy.layers.boundary import BindingDescriptor, Constant, ConstantDescriptor, Input, Output
from armpy.layers.lstm import UnidirectionalSequenceLstm
from armpy.layers.lstm_params import WEIGHT_NAMES
from armpy.limits import MAX_OPERATORS, MAX_RANK, MAX_TENSOR_BYTES, MAX_TENSORS
from armpy.network.network import INetwork
from armpy.network.slots import IConnectableLayer, IInputSlot, IOutputSlot
from armpy.network.weights import from_multiplier_first
from armpy.tensor import TensorInfo
from armpy.value import ABSENT, UNKNOWN_SHAPE, Shape, Value, in_order, is_concrete


def is_armnn(data: bytes | memoryview) -> bool:
    """Arm NN leaves its identifier out, so a file without one is known by its first tables."""
    if data[4:8] in (schema.IDENTIFIER, b"TFL3"):
        return data[4:8] == schema.IDENTIFIER
    try:
        file = FlatBuffer(memoryview(data))
        return file.rows(file.root(schema.GRAPH)["layers"][:1], schema.ANY_LAYER)[0]["tag"] in schema.BY_TAG
    except (ParseException, *MALFORMED):
        return False


@allocates
def read_network(data: bytes | memoryview) -> INetwork:
    """`data` must never change afterwards."""
    view = memoryview(data).toreadonly()
    if len(view) < 8:
        raise ParseException(f"the model is {'cut short' if view else 'empty'}: it has {len(view)} bytes")
    if view[4:8] == b"TFL3":
        raise ParseException("this is a TFLite model, and not one in Arm NN's format")
    with damage_reported():
        return _Reader(FlatBuffer(view)).network


class _Reader:
    def __init__(self, file: FlatBuffer) -> None:
        self._file, self.network = file, INetwork()
        root = file.root(schema.GRAPH)
        self._versions = file.row(root["versions"], schema.VERSIONS)
        if max(self._versions.values()) > 1:
            raise ParseException(f"it has the feature versions {self._versions}, and armpy knows none above 1")
        if not 0 < (count := len(root["layers"])) <= MAX_OPERATORS:
            raise ParseException(f"it has {count} layers, and needs from 1 to {MAX_OPERATORS}")
        self._layers: dict[int, IConnectableLayer] = {}
        self._sources: dict[tuple[int, int], IOutputSlot] = {}
        self._connections: list[tuple[int, IInputSlot]] = []
        for number, entry in enumerate(file.rows(root["layers"], schema.ANY_LAYER)):
            if entry["tag"] not in schema.BY_TAG:
                raise ParseException(f"layer {number} is of kind {entry['tag']}, which Arm NN 23.08's schema lacks")
            table = schema.BY_TAG[entry["tag"]]
            try:
                self._add(table, self._file.row(entry["layer"], table.fields))
            except ParseException as error:
                raise ParseException(f"layer {number} ({table.name}): {error}") from error
        for connection, slot in self._connections:
            index, layer = divmod(connection, 1 << 32)
            if (layer, index) not in self._sources:
                raise ParseException(f"{slot} is connected to output {index} of layer {layer}, and there is none")
            self._sources[layer, index].Connect(slot)
        self._order(Input, root["input_ids"])
        self._order(Output, root["output_ids"])

    def _add(self, table: schema.LayerTable, fields: dict[str, Any]) -> None:
        bindable = self._file.row(fields["base"], schema.BINDABLE) if table.kind in (Input, Output) else None
        base = self._file.row((bindable or fields)["base"], schema.BASE)
        name, constants = base["name"], self._constants(table, fields, base["name"])
        if bindable:
            descriptor: Any = BindingDescriptor(bindable["m_BindingId"])
        elif table.kind is Constant:
            if not constants[0]:
                raise ParseException("it has no tensor")
            descriptor = ConstantDescriptor(constants.pop())
        else:
            descriptor = read_descriptor(self._file, table, fields.get("descriptor", 0))
        input_count, output_count = table.kind.slot_counts(descriptor)
        if table.tensors == ("weights", "biases"):
            del constants[input_count - 1 :]
        # Until 22.02 this layer had only the last of its outputs.
        skipped = output_count - 1 if table.kind is UnidirectionalSequenceLstm and len(base["outputs"]) == 1 else 0
        slots = len(base["inputs"]), len(base["outputs"])
        if slots != (wanted := (input_count - len(constants), output_count - skipped)):
            raise ParseException(f"it has {slots} input and output slots, and needs {wanted}")
        if len(self._sources) + len(self._connections) + sum(slots) > MAX_TENSORS:
            raise ParseException(f"the layers have more slots than the limit of {MAX_TENSORS}")
        if table.name in schema.WEIGHTS_MAY_BE_INPUTS and all(constants):
            sources = list(map(self._constant_slot, constants))
            layer = self.network.AddLayer(table.kind, descriptor, name)
            for source, slot in zip(sources, layer.input_slots[1:], strict=False):
                source.Connect(slot)
        else:
            layer = self.network.AddLayer(table.kind, descriptor, name, (slots[0], output_count))
            layer.constants = constants
        if self._layers.setdefault(base["index"], layer) is not layer:
            raise ParseException(f"an earlier layer has its index, {base['index']}")
        self._read_slots(layer, base, skipped)

    def _read_slots(self, layer: IConnectableLayer, base: dict[str, Any], skipped: int) -> None:
        for fields in self._slots(base["inputs"], schema.INPUT_SLOT):
            slot = layer.input_slots[fields["index"]]
            if fields["connection"] < 0:
                raise ParseException(f"its input slot {slot.index} is not connected")
            self._connections.append((fields["connection"], slot))
            if fields["is_overridden"]:
                slot.override = self._value(fields["info"], layer.name)
        for fields in self._slots(base["outputs"], schema.OUTPUT_SLOT):
            source = self._sources[base["index"], fields["index"]] = layer.output_slots[fields["index"] + skipped]
            if fields["info"]:
                source.declared = self._value(fields["info"], layer.name)

    def _slots(self, positions: Sequence[int], fields: str) -> Iterator[dict[str, Any]]:
        slots = self._file.rows(positions, fields) if positions else []
        if sorted(slot["index"] for slot in slots) != list(range(len(slots))):
            raise ParseException(f"its {len(slots)} slots are not numbered from 0, each once")
        return iter(slots)

    def _constant_slot(self, value: Value) -> IOutputSlot:
        (slot,) = self.network.AddLayer(Constant, ConstantDescriptor(value), value.name).output_slots
        slot.declared = value
        return slot

    def _constants(self, table: schema.LayerTable, fields: dict[str, Any], name: str) -> list[Value]:
        """The tensors that the layer holds, in the order of its inputs."""
        if table.params:
            params = self._file.row(fields["params"], table.params)
            return [self._constant(params[field], name) for field in WEIGHT_NAMES[: len(params)]]
        if table.name in schema.WEIGHTS_MAY_BE_INPUTS and (
            self._versions["constants_as_inputs"] or not fields["weights"]
        ):
            return []
        constants = [self._constant(fields[field], name) for field in table.tensors]
        if table.name == "DepthwiseConvolution2d" and not self._versions["weights_layout"]:
            if constants[0].rank != 4:
                raise ParseException(f"its weights are {constants[0]}, and must have rank 4")
            constants[0] = from_multiplier_first(constants[0])
        return constants

    def _constant(self, position: int, name: str) -> Value:
        if not position:
            return ABSENT
        fields = self._file.row(position, schema.CONST_TENSOR)
        value = self._value(fields["info"], name)
        if fields["tag"] not in schema.ELEMENTS:
            raise ParseException("a constant has no data")
        raw = self._file.row(fields["data"], schema.ELEMENTS[fields["tag"]])["data"].view(np.uint8)
        if not is_concrete(value.shape) or raw.size != value.nbytes:
            raise ParseException(f"a constant of {value} has {raw.size} bytes")
        self._file.spend(raw.size)
        value.stored = interned(
            in_order(raw != 0 if value.dtype == bool else raw.view(value.dtype)).reshape(value.shape)
        )
        return value

    def _value(self, position: int, name: str) -> Value:
        if not position:
            raise ParseException("a tensor has no info")
        fields = self._file.row(position, schema.TENSOR_INFO)
        if fields["type"] not in schema.DATA_TYPES:
            raise ParseException(f"the tensor type {fields['type']} is unknown")
        kind, shape, scales = schema.DATA_TYPES[fields["type"]], _shape(fields), fields["scales"]
        if math.prod(abs(size) or 1 for size in shape) * kind.dtype.itemsize > MAX_TENSOR_BYTES:
            raise ParseException(f"the shape {list(shape)} is past the limit of {MAX_TENSOR_BYTES} bytes")
        if scales.size < 2:
            scale, offset = (scales.item(), 0) if scales.size else (fields["scale"], fields["offset"])
            return TensorInfo(shape, kind, scale, offset).to_value(name)
        self._file.spend(scales.nbytes)
        axis = fields["axis"] if len(shape) > 1 else 0  # old converters gave a bias its filter's axis
        if shape != UNKNOWN_SHAPE and (axis >= len(shape) or scales.size not in (shape[axis], math.prod(shape[:2]))):
            raise ParseException(f"{scales.size} scales do not fit axis {axis} of {list(shape)}")
        return TensorInfo(shape, kind, scales, quantizationDim=axis).to_value(name)

    def _order(self, kind: type, ids: Sequence[int]) -> None:
        """Put the inputs, or the outputs, in the order that the file lists them. The first files listed indices."""
        keys: dict[IConnectableLayer, int] = {
            layer: layer.GetParameters().m_BindingId if self._versions["binding_ids"] else index
            for index, layer in self._layers.items()
            if layer.kind is kind
        }
        if sorted(keys.values()) != sorted(ids) or len(set(ids)) != len(ids):
            raise ParseException(f"its list of {kind.__name__.lower()}s does not name each {kind.__name__} layer once")
        places = {key: place for place, key in enumerate(ids)}
        ordered = iter(sorted(keys, key=lambda layer: places[keys[layer]]))
        self.network.layers = [next(ordered) if layer.kind is kind else layer for layer in self.network.layers]


def _shape(fields: dict[str, Any]) -> Shape:
    sizes, specified = fields["dimensions"], fields["specified"]
    if fields["dimensionality"] != schema.SPECIFIED:
        return () if fields["dimensionality"] == schema.SCALAR else UNKNOWN_SHAPE
    if len(sizes) > MAX_RANK:
        raise ParseException(f"a tensor's rank is past the limit of {MAX_RANK}")
    if specified and len(specified) != len(sizes):
        raise ParseException(
            f"a tensor of rank {len(sizes)} says of {len(specified)} dimensions whether they are known"
        )
    return tuple(size if known else -1 for size, known in zip(sizes, specified or [True] * len(sizes), strict=True))
