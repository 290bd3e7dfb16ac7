"""The pass that finds attention and rotary embeddings, for a backend whose kernels take strided operands."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from armpy.layers.attention import Attention
from armpy.layers.elementwise import ElementwiseBinary
from armpy.layers.joining import Concat
from armpy.layers.matmul import BatchMatMul
from armpy.network.graph import AnyLayer, Graph
from armpy.rewrites.attention import recognised_attention, strided_attention
from armpy.rewrites.rotary import recognised_rotary
from armpy.rewrites.views import NoView, ViewLinks

Recogniser = Callable[[Any, ViewLinks, list[AnyLayer]], list[AnyLayer]]


def _attention(layer: Attention | BatchMatMul, links: ViewLinks, absorbed: list[AnyLayer]) -> list[AnyLayer]:
    if isinstance(layer, BatchMatMul):
        return recognised_attention(layer, links, absorbed)
    if layer.mask.dtype.char != "f" or not layer.output.size:
        raise NoView
    return [strided_attention(layer, links, absorbed)]


def with_transformer_layers(graph: Graph) -> Graph:
    if not any(isinstance(layer, Attention | BatchMatMul) for layer in graph.layers):
        return graph
    graph = _replaced(graph, (Attention, BatchMatMul), _attention)
    return _replaced(graph, (Concat, ElementwiseBinary), recognised_rotary)


def _replaced(graph: Graph, kinds: tuple[type[AnyLayer], ...], recognise: Recogniser) -> Graph:
    links, layers, gone = ViewLinks(graph), list[AnyLayer](), set[AnyLayer]()
    for layer in graph.layers:
        if not isinstance(layer, kinds):
            layers += [] if layer in gone else [layer]
            continue
        absorbed: list[AnyLayer] = []
        try:
            layers += recognise(layer, links, absorbed)
        except NoView:
            layers.append(layer)
        else:
            gone.update(absorbed)
            links.makers[layers[-1].output] = layers[-1]
    return Graph(layers, graph.inputs, graph.outputs).pruned()
