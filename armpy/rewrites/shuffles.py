"""Fold channel shuffles into the weights of the convolutions that read them.

A convolution takes its channels in any order, so it can take them as they lie: a few runs from earlier tensors.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from armpy._kernels.sizes import is_fixed
from armpy.layers.blocks import ChannelShuffle
from armpy.layers.convolution import Convolution2d, DepthwiseConvolution2d
from armpy.layers.joining import Concat, Splitter
from armpy.layers.permutation import Transpose
from armpy.layers.shape import Reshape
from armpy.layers.slicing import Slice
from armpy.network.graph import AnyLayer, Graph
from armpy.rewrites.channels import is_plain, with_channels
from armpy.rewrites.fused import ChannelRuns, ChannelRunsDescriptor
from armpy.rewrites.links import Links
from armpy.value import Array, Value

_MOST_RUNS = 16
_STRIDE = 1 << 32  # between the numbers of two tensors' channels


class _Channels(NamedTuple):
    """A value that is made of whole channels of others."""

    numbers: Array
    """For each channel: its tensor's number times _STRIDE, plus its place there."""
    shuffles: frozenset[AnyLayer] = frozenset()


def with_shuffles_folded(graph: Graph) -> Graph:
    """Only if every shuffle on the way to those convolutions can then go."""
    if not any(isinstance(layer, ChannelShuffle) or _may_shuffle(layer) for layer in graph.layers):
        return graph
    links, tracker = Links(graph), _Tracker()
    replacements: dict[AnyLayer, list[AnyLayer]] = {}
    shuffles: set[AnyLayer] = set()
    for layer in graph.layers:
        tracker.follow(layer, links)
        known = tracker.known.get(layer.input) if isinstance(layer, (Convolution2d, DepthwiseConvolution2d)) else None
        if known and known.shuffles and (chain := _up_to_convolution(layer, links)):
            order = np.argsort(known.numbers, kind="stable")
            if gathered := tracker.gathered(known.numbers[order], layer):
                replacements[chain[-1]] = [gathered, *with_channels(chain, gathered.output, order)]
                shuffles |= known.shuffles
    if not shuffles:
        return graph
    layers = [part for layer in graph.layers for part in replacements.get(layer, (layer,))]
    folded = Graph(layers, graph.inputs, graph.outputs).pruned()
    return folded if shuffles.isdisjoint(folded.layers) else graph


def _may_shuffle(layer: AnyLayer) -> bool:
    if not isinstance(layer, Transpose) or (rank := layer.input.rank) < 3:
        return False
    return layer.order == (*range(rank - 2), rank - 1, rank - 2)


def _up_to_convolution(layer: Any, links: Links) -> list[Any] | None:
    """A depthwise one hands the order of its channels on."""
    if not isinstance(layer, (Convolution2d, DepthwiseConvolution2d)) or not is_plain(layer):
        return None
    if isinstance(layer, Convolution2d):
        return [layer]
    if layer.output_channels != layer.input.shape[3] or not links.is_private(layer.output):
        return None
    rest = _up_to_convolution(links.layers[links.readers[layer.output][0]], links)
    return rest and [layer, *rest]


class _Tracker:
    def __init__(self) -> None:
        self.known: dict[Value, _Channels] = {}
        self._sources: list[Value] = []

    def _channels(self, value: Value) -> _Channels:
        if value not in self.known:
            self.known[value] = _Channels(np.arange(value.shape[3], dtype=np.int64) + len(self._sources) * _STRIDE)
            self._sources.append(value)
        return self.known[value]

    def follow(self, layer: Any, links: Links) -> None:
        """Run a layer that only moves channels on their numbers."""
        if not isinstance(layer, (Concat, Splitter, Slice, ChannelShuffle, Reshape)) or not layer.outputs:
            return
        sources, middle = layer.inputs, None
        if isinstance(layer, Reshape):
            middle = links.makers.get(links.before_reshapes(layer.input))
            if middle is None or not _may_shuffle(middle):
                return
            split = links.makers.get(middle.input)
            sources = split.inputs if isinstance(split, Reshape) else [middle.input]
        if not _differ_only_in_channels([*sources, *layer.outputs]):
            return
        given = [self._channels(value) for value in sources]
        d: Any = layer.descriptor
        numbers, shuffles = given[0].numbers, frozenset[AnyLayer]().union(*(each.shuffles for each in given))
        if isinstance(layer, Concat):
            order = np.argsort([int(origin[3]) for origin in d.m_ViewOrigins])
            results = [np.concatenate([given[index].numbers for index in order])]
        elif isinstance(layer, (Splitter, Slice)):
            origins = d.m_ViewOrigins if isinstance(layer, Splitter) else [d.m_Begin]
            results = [numbers[int(at[3]) :][: v.shape[3]] for at, v in zip(origins, layer.outputs, strict=True)]
        elif isinstance(layer, ChannelShuffle):
            if d.m_Axis % 4 != 3:
                return
            results, shuffles = [numbers.reshape(d.m_NumGroups, -1).T.ravel()], shuffles | {layer}
        else:
            assert middle
            groups, size = middle.input.shape[-2:]
            if not is_fixed(groups, size) or groups * size != len(numbers):
                return
            results, shuffles = [numbers.reshape(groups, size).T.ravel()], shuffles | {middle}
        for value, result in zip(layer.outputs, results, strict=True):
            self.known[value] = _Channels(result, shuffles)

    def gathered(self, numbers: Array, reader: AnyLayer) -> ChannelRuns | None:
        runs = np.split(numbers, np.flatnonzero(np.diff(numbers) != 1) + 1)
        if len(runs) > _MOST_RUNS:
            return None
        sources = [self._sources[run[0] // _STRIDE] for run in runs]
        descriptor = ChannelRunsDescriptor([int(run[0] % _STRIDE) for run in runs], [len(run) for run in runs])
        return ChannelRuns(descriptor, sources, [reader.input.like()], reader.name)


def _differ_only_in_channels(values: list[Value]) -> bool:
    first = values[0]
    if any(v.rank != 4 or v.is_constant or not is_fixed(v.shape[3]) or not v.shape[3] for v in values):
        return False
    if first.quantization and not first.quantization.per_tensor:
        return False
    return all(v.quantization == first.quantization and v.shape[:3] == first.shape[:3] for v in values)
