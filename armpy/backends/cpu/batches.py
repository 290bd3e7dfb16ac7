"""Take a batch through consecutive layers one image at a time, so that its tensors stay in the cache."""

from __future__ import annotations

import copy
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from armpy._kernels.sizes import holds, maximum
from armpy.layers.activation import Activation
from armpy.layers.blocks import ChannelShuffle, DepthToSpace, SpaceToDepth
from armpy.layers.conversion import Cast, Dequantize, Quantize
from armpy.layers.convolution import Convolution
from armpy.layers.elementwise import Comparison, ElementwiseBinary, ElementwiseUnary, Select
from armpy.layers.joining import Concat, Splitter
from armpy.layers.matmul import BatchMatMul, FullyConnected
from armpy.layers.normalization import BatchNormalization, InstanceNormalization, L2Normalization, Normalization
from armpy.layers.padding import Pad
from armpy.layers.permutation import Transpose
from armpy.layers.pooling import Pooling
from armpy.layers.reduction import ArgMinMax, Reduce
from armpy.layers.resize import Resize
from armpy.layers.shape import Reshape
from armpy.layers.slicing import Slice
from armpy.layers.softmax import LogSoftmax, Softmax
from armpy.layers.weighted import Weighted
from armpy.network.graph import AnyLayer, Graph
from armpy.rewrites.attention import StridedAttention
from armpy.rewrites.fused import ChannelRuns, Composite, Lookup, MaskedSoftmax, Standardization
from armpy.value import Value

_FEWEST_IMAGE_BYTES = 4 << 10  # of a loop's largest tensor. With fewer, calling the steps costs too much.
_FEWEST_ROWS = 32  # of an image, to pay for fetching large weights

_WITHIN_AN_IMAGE = (
    *(Convolution, FullyConnected, Pooling, Resize, SpaceToDepth, DepthToSpace, Reshape, Lookup, Activation, Cast),
    *(Quantize, Dequantize, ElementwiseUnary, BatchNormalization, InstanceNormalization, Normalization),
    L2Normalization,
)


class Looped(NamedTuple):
    """`layers` are for one image. `outside` has the whole tensor behind each of their values that others use."""

    images: int
    layers: list[AnyLayer]
    outside: dict[Value, Value]


def in_loops(graph: Graph, l2_bytes: int) -> Iterator[AnyLayer | Looped]:
    batched = [v.nbytes for layer in graph.layers for v in layer.outputs if v.rank > 2 and not holds(v.shape[0] == 1)]
    if not batched or maximum(*batched) <= l2_bytes // 2:
        yield from graph.layers
        return
    reads = Counter([*graph.outputs, *(value for layer in graph.layers for value in layer.inputs)])
    run = _Run()
    for layer in graph.layers:
        if not run.takes(layer, l2_bytes):
            yield from run.closed(reads, l2_bytes)
            run = _Run()
            if layer.output.rank < 3 or not run.takes(layer, l2_bytes):
                yield layer
    yield from run.closed(reads, l2_bytes)


class _Run:
    """Layers whose computed tensors all have one image for each index of their first axis."""

    def __init__(self) -> None:
        self._layers: list[AnyLayer] = []
        self._split: dict[Value, None] = {}
        self._whole: set[Value] = set()

    def takes(self, layer: AnyLayer, l2_bytes: int) -> bool:
        images = (self._layers[0] if self._layers else layer).output.shape[:1]
        if not images or (not self._layers and (layer.output.rank < 3 or images[0] < 2)):
            return False
        split, whole = [], []
        for part in _parts(layer):
            sources = _split_inputs(part)
            if sources is None or _is_bound_by_weights(part, l2_bytes):
                return False
            split += [*sources, *part.outputs]
            whole += [value for value in part.inputs if not (value.is_constant or value in sources)]
        if any(value.is_constant or value in self._whole or value.shape[:1] != images for value in split):
            return False
        if any(value in self._split or value in split for value in whole):
            return False
        self._layers.append(layer)
        self._split.update(dict.fromkeys(split))
        self._whole.update(whole)
        return True

    def closed(self, reads: Counter[Value], l2_bytes: int) -> Sequence[AnyLayer | Looped]:
        if len(self._layers) < 2:
            return self._layers
        own = {value: value.like((1, *value.shape[1:])) for value in self._split}
        images, largest = self._layers[0].output.shape[0], maximum(*[value.nbytes for value in own.values()])
        if largest < _FEWEST_IMAGE_BYTES or largest * images <= l2_bytes // 2:
            return self._layers
        own.update({value: value.like() for value in self._whole})
        inner_reads = Counter(value for layer in self._layers for value in layer.inputs)
        made = {value for layer in self._layers for value in layer.outputs}
        shared = [v for v in inner_reads if v in own and v not in made] + [
            v for v in own if v in made and reads[v] > inner_reads[v]
        ]
        return [Looped(images, [_for_one_image(layer, own) for layer in self._layers], {own[v]: v for v in shared})]


def _parts(layer: AnyLayer) -> list[AnyLayer]:
    return layer.parts if isinstance(layer, Composite) else [layer]


def _split_inputs(layer: AnyLayer) -> list[Value] | None:
    """The inputs that have a part for each image, or None if the layer may mix images."""
    d, target = layer.descriptor, layer.output
    if not (layer.inputs and target.rank) or any(
        v.quantization and not v.quantization.per_tensor for v in (layer.input, target)
    ):
        return None
    if isinstance(layer, StridedAttention):
        return layer.inputs_by_image()
    broadcasts = isinstance(layer, (ElementwiseBinary, Comparison)) or (
        isinstance(layer, Select) and layer.condition_shape == layer.input.shape
    )
    if broadcasts or (isinstance(layer, BatchMatMul) and target.rank > 2):
        return [value for value in layer.inputs if value.rank == target.rank and value.shape[0] != 1]
    if isinstance(layer, (Concat, ChannelRuns)):
        return layer.inputs
    if isinstance(layer, (Reduce, ArgMinMax)):
        keeps_images = 0 not in layer.axes
    elif isinstance(layer, (Softmax, LogSoftmax)):
        keeps_images = layer.axis > 0
    elif isinstance(layer, Standardization):
        keeps_images = d.m_Block[0] == 1 and all(value.shape[0] == 1 for value in layer.inputs[1:])
    elif isinstance(layer, Transpose):
        keeps_images = layer.order[0] == 0
    elif isinstance(layer, ChannelShuffle):
        keeps_images = d.m_Axis % target.rank > 0
    elif isinstance(layer, Splitter):
        keeps_images = not d.m_DropAxis
    else:  # a Pad or a Slice along the images changes their number, which the caller checks
        keeps_images = isinstance(layer, (*_WITHIN_AN_IMAGE, Pad, Slice)) and target.rank > 1
    return layer.inputs[:1] if keeps_images else None


def _is_bound_by_weights(layer: AnyLayer, l2_bytes: int) -> bool:
    if not (isinstance(layer, Weighted) and layer.weights.is_constant and layer.weights.nbytes > l2_bytes // 2):
        return False
    return bool(math.prod(layer.output.shape[1:-1]) < _FEWEST_ROWS)


def _for_one_image(layer: AnyLayer, own: dict[Value, Value]) -> AnyLayer:
    made, d = copy.copy(layer), layer.descriptor
    made.inputs, made.outputs = ([own.get(value, value) for value in side] for side in (layer.inputs, layer.outputs))
    if isinstance(made, Composite):
        made.parts = [_for_one_image(part, own) for part in made.parts]
    if isinstance(made, MaskedSoftmax):
        made.source, made.mask = own[made.source], own.get(made.mask, made.mask)
    if isinstance(made, StridedAttention):
        made.loops = made.loops_of_one_image(layer.output.shape[0])
    if isinstance(made, Splitter):
        made.descriptor = d.replace(m_ViewSizes=[[1, *sizes[1:]] for sizes in d.m_ViewSizes])
    if isinstance(made, Slice):
        made.descriptor = d.replace(m_Size=[1, *d.m_Size[1:]])
    return made
