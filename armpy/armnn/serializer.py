"""Arm NN's serializer."""

from __future__ import annotations

import contextlib
import os
from typing import BinaryIO

from armpy.armnn import schema
from armpy.armnn.forms import ARMNN
from armpy.armnn.writer import check_layer, check_value, graph_table
from armpy.errors import InvalidArgumentException, LayerValidationException, UnimplementedException
from armpy.export.graph import Bound, Shapes, Written, bound_graph, concrete
from armpy.files import save_file
from armpy.flatbuffer.writer import packed
from armpy.layers.base import HostLayer
from armpy.layers.convolution import Convolution2d, Convolution3d
from armpy.layers.joining import Stack
from armpy.network.graph import AnyLayer, Graph
from armpy.network.network import INetwork
from armpy.rewrites.layout import is_channels_first
from armpy.rewrites.specialize import specialize_layer
from armpy.value import UNKNOWN_TYPE, is_concrete


class ISerializer:
    def __init__(self) -> None:
        self._content: bytes | None = None

    @classmethod
    def Create(cls) -> ISerializer:
        return cls()

    def Serialize(self, inNetwork: INetwork) -> None:
        """A built network is written layer for layer, if the format has them all.

        Any other is written for its declared input shapes, with simpler layers in place of those that the format lacks.
        """
        self._content = None
        self._content = serialized(inNetwork).content

    def SaveSerializedToStream(self, stream: str | os.PathLike[str] | BinaryIO) -> bool:
        """To a binary stream, or to a path, which gets the whole file or stays as it was."""
        if self._content is None:
            raise InvalidArgumentException("there is nothing to save; call Serialize first")
        if isinstance(stream, (str, os.PathLike)):
            save_file(stream, self._content)
        else:
            stream.write(self._content)
        return True


def serialized(network: INetwork, shapes: Shapes = None, channels_last: bool = False) -> Written:
    bound = expressible(network, shapes, channels_last)
    return Written(packed(graph_table(bound), schema.IDENTIFIER), bound.moved)


def expressible(network: INetwork, shapes: Shapes = None, channels_last: bool = False) -> Bound:
    bound = bound_graph(network)
    is_built = all(layer.rescales for layer in bound.graph.layers)  # a parsed one copies stored values
    if is_built and not (shapes or channels_last) and _is_expressible(bound.graph):
        for layer in bound.graph.layers:
            _complete(layer)
        if not any(map(_has_groups, bound.graph.layers)):
            return bound
    graph, inputs, outputs, moved = concrete(network, ARMNN, shapes, channels_last)
    for value, binding in zip(graph.inputs + graph.outputs, inputs + outputs, strict=True):
        try:
            check_value(value)
        except UnimplementedException as error:
            raise UnimplementedException(f"{binding.name!r} cannot be written as .armnn: {error}") from error
    layers = [form for layer in graph.layers for form in ARMNN.written(layer)]
    return Bound(Graph(layers, graph.inputs, graph.outputs), inputs, outputs, moved)


def _is_expressible(graph: Graph) -> bool:
    try:
        for value in graph.inputs + graph.outputs:
            check_value(value)
        for layer in graph.layers:
            check_layer(layer)
    except UnimplementedException:
        return False
    return True


def _has_groups(layer: AnyLayer) -> bool:
    """Arm NN would read such a convolution, and give wrong results."""
    if type(layer) not in (Convolution2d, Convolution3d) or not layer.input.rank == layer.inputs[1].rank > 3:
        return False
    is_first = is_channels_first(layer)
    taken = layer.inputs[1].shape[1 if is_first and layer.input.rank == 4 else 3]
    return 0 < taken < layer.input.shape[1 if is_first else -1]


def _complete(layer: AnyLayer) -> None:
    """Fill in what the builder lets its user leave out, and Arm NN's reader needs."""
    if isinstance(layer, HostLayer):
        layer.settle_types()
        for output in layer.outputs:
            output.shape = output.shape if is_concrete(output.shape) else layer.input.shape
    elif all(value.dtype != UNKNOWN_TYPE and is_concrete(value.shape) for value in layer.inputs):
        if adapt := layer.adapt:
            layer.adapt = None
            adapt(layer)
        if isinstance(layer, Stack) and layer.inputs and not layer.descriptor.m_InputShape:
            layer.descriptor = layer.descriptor.replace(m_InputShape=layer.input.shape)
        with contextlib.suppress(LayerValidationException):  # as in Arm NN, it is for Optimize to refuse a layer
            for declared, found in zip(
                layer.outputs, specialize_layer(layer, layer.inputs, lambda _: False)[1], strict=True
            ):
                declared.shape, declared.dtype, declared.quantization = found.shape, found.dtype, found.quantization
    elif layer.adapt:
        raise UnimplementedException(f"{layer} needs the shape of its input, which says how to read its weights")
