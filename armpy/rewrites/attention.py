"""Find attention in matmul, scale, cap, mask, softmax, matmul, with the layers that split and merge its heads."""

from __future__ import annotations

import contextlib
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from armpy._kernels.signatures.transformers import ATTENTION_RANK
from armpy._kernels.sizes import is_fixed
from armpy.constants import interned
from armpy.layers.activation import Activation, ActivationFunction
from armpy.layers.attention import BY_HEAD, Attention, AttentionDescriptor, axis_order
from armpy.layers.base import Layer
from armpy.layers.elementwise import (
    BinaryOperation,
    Comparison,
    ComparisonOperation,
    ElementwiseBinary,
    ElementwiseBinaryDescriptor,
    Select,
    SelectDescriptor,
)
from armpy.layers.matmul import BatchMatMul
from armpy.layers.operands import broadcast_shape
from armpy.layers.shape import Reshape
from armpy.layers.softmax import Softmax
from armpy.limits import FOLDING_ALLOWANCE
from armpy.network.graph import AnyLayer
from armpy.rewrites.folding import fold
from armpy.rewrites.views import (
    NoView,
    View,
    ViewLinks,
    common_loops,
    destination_of,
    joined,
    scaled_input,
    stride_of,
    view_of,
)
from armpy.value import ABSENT, Shape, Value, all_constant, is_float32

HIDING_GAP = 1e8
"""A key whose mask is this far below another's has no weight."""
_FARTHEST_ELEMENT = 1 << 29  # within a block of keys, since the GEMM tiles have 32-bit offsets
_BLOCK_KEYS = 128
_MANY_GROUPS, _TINY = 64, 8
_MOST_MASKS = 3
_ADDITION = ElementwiseBinaryDescriptor(BinaryOperation.Add)


class Rows(NamedTuple):
    """An operand, with runs that visit the start of what it has for each query in turn."""

    view: View
    pitch: int = 0
    """From one key to the next."""
    step: int = 0
    """Along the depth."""


_NO_ROWS = Rows(View(ABSENT, []))


class StridedAttention(Layer[AttentionDescriptor]):
    """Attention whose operands are views of its output and inputs.

    `operands` has the result, queries, keys, values, mask, lengths and positions.
    `loops` has an extent and a stride in each operand: for the batch, and last for two loops that share their keys.
    The descriptor's layouts mean nothing here, and its scale is set.
    """

    def __init__(self, descriptor: AttentionDescriptor, operands: Sequence[Rows], sizes: Shape, name: str) -> None:
        bases = [rows.view.base for rows in operands]
        super().__init__(descriptor, bases[1:6], bases[:1], name)
        self.operands = operands
        self.length, self.key_count, self.depth, self.value_depth = sizes
        for rows, depth in ((operands[2], self.depth), (operands[3], self.value_depth)):
            if rows.pitch * _BLOCK_KEYS + rows.step * depth >= _FARTHEST_ELEMENT:
                raise NoView
        count = math.prod(size for size, _ in operands[0].view.runs)
        loops = common_loops([rows.view.runs or joined([[(count, 0)]]) for rows in operands])
        shared = [index for index, (_, strides) in enumerate(loops) if not (strides[2] or strides[3] or strides[5])]
        if len(shared) > 2:
            shared = [index for index in shared if loops[index][0] != 1]
        # The heads go inside the positions, so that a tile's queries see nearly the same keys.
        shared = shared[:-3:-1]
        once = [(1, (0,) * len(operands))] * (2 - len(shared))
        self.loops = [loop for index, loop in enumerate(loops) if index not in shared]
        self.loops += [*(loops[index] for index in shared), *once]
        if len(self.loops) > ATTENTION_RANK:
            raise NoView

    @property
    def group_sizes(self) -> tuple[int, int]:
        """How many groups of queries there are that share their keys, and how many queries each has."""
        extents = [extent for extent, _ in self.loops]
        return math.prod(extents[:-2]), math.prod(extents[-2:])

    def inputs_by_image(self) -> list[Value] | None:
        """Those that the first loop divides among the images of the output's first axis. None if it mixes images."""
        (extent, strides), images = self.loops[0], self.output.shape[0]
        if len(self.loops) == 2 or strides[-1] or extent % images:
            return None
        moved = [(value, stride) for value, stride in zip([self.output, *self.inputs], strides, strict=False) if stride]
        if any(stride * extent != value.size for value, stride in moved):
            return None
        split = [value for value, _ in moved[1:]]
        return split if all(self.inputs.count(value) == split.count(value) for value in split) else None

    def loops_of_one_image(self, images: int) -> list[tuple[int, Shape]]:
        return [(self.loops[0][0] // images, self.loops[0][1]), *self.loops[1:]]


def _dense_rows(view: View, count: int, depth: int) -> Rows:
    rows, columns = view.axes((count, depth))
    if stride_of(columns) != 1:
        raise NoView
    return Rows(view.with_axes([rows]))


def _cached_rows(view: View, shape: Shape, batch: Shape, length: int) -> Rows:
    """Of [*batch, key, depth], whose batch may broadcast."""
    *axes, keys, depth = view.broadcast(shape, (*batch, *shape[-2:])).axes((math.prod(batch), *shape[-2:]))
    return Rows(view.with_axes([*axes, [(length, 0)]]), stride_of(keys), stride_of(depth))


def _mask_rows(mask: Value, shape: Shape, links: ViewLinks) -> Rows:
    for view in (view_of(mask, links, repeats_only=True), View.whole(mask)):
        with contextlib.suppress(NoView):
            return _dense_rows(view.broadcast(mask.shape, shape), math.prod(shape[:-1]), shape[-1])
    raise NoView


def _scale_of(rows: Sequence[Rows]) -> float:
    return math.prod(each.view.scale for each in rows)


def _unscaled(value: Value, links: ViewLinks) -> View:
    view = view_of(value, links)
    return view if view.scale == 1 else View.whole(value)


def _query_rows(value: Value, links: ViewLinks, order: Sequence[int], batch: Shape) -> Rows:
    shape = tuple(value.shape[axis] for axis in order)
    view = view_of(value, links).transposed(value.shape, order).broadcast(shape, (*batch, *shape[-2:]))
    return _dense_rows(view, math.prod(batch) * shape[-2], shape[-1])


def _result_rows(value: Value, links: ViewLinks, order: Sequence[int], absorbed: list[AnyLayer]) -> Rows:
    depth = value.shape[order[-1]]
    with contextlib.suppress(NoView):
        view, path = destination_of(value, links)
        rows = _dense_rows(view.transposed(value.shape, order), value.size // depth, depth)
        absorbed += path
        return rows
    return _dense_rows(View.whole(value).transposed(value.shape, order), value.size // depth, depth)


def strided_attention(layer: Attention, links: ViewLinks, absorbed: list[AnyLayer]) -> StridedAttention:
    """`absorbed` gets the later layers whose work it does. The mask must be float, with an element for each key."""
    (batch, heads, length, depth), (key_batch, groups, key_count, value_depth) = layer.by_head(0), layer.by_head(2)
    orders = [axis_order(layout, BY_HEAD) for layout in layer.layouts]
    queries = _query_rows(layer.input, links, orders[0], (batch, heads))
    cached = []
    for index, view in ((1, view_of(layer.inputs[1], links)), (2, _unscaled(layer.inputs[2], links))):
        by_head, shape = view.transposed(layer.inputs[index].shape, orders[index]), layer.by_head(index)
        cached.append(_cached_rows(by_head, (key_batch, groups, *shape[2:]), (batch, groups), heads // groups * length))
    mask = _mask_rows(layer.mask, (batch, heads, length, key_count), links) if layer.mask else _NO_ROWS
    lengths, positions = _NO_ROWS, _NO_ROWS
    if layer.lengths:
        lengths = Rows(View.whole(layer.lengths).broadcast((layer.lengths.size, 1), (batch, heads * length)))
    if layer.descriptor.m_Causal or layer.descriptor.m_Window:
        positions = Rows(View(ABSENT, joined([[(batch * heads, 0), (length, 1)]])))
    operands = [_result_rows(layer.output, links, orders[3], absorbed), queries, *cached, mask, lengths, positions]
    descriptor = layer.descriptor.replace(m_Scale=layer.scale * _scale_of(operands))
    return StridedAttention(descriptor, operands, (length, key_count, depth, value_depth), layer.name)


class _Logits:
    """What happens to the logits, found by walking back from the softmax."""

    def __init__(self, softmax: Softmax, links: ViewLinks) -> None:
        self._links, self.value = links, softmax.input
        self.scale, self.cap = float(softmax.descriptor.m_Beta), 0.0
        self.mask, self.mask_shape = ABSENT, softmax.input.shape
        self.before: list[AnyLayer] = []
        self._fills = False
        """Whether the mask replaces logits, so that a bias before it must not count there."""
        while not isinstance(layer := self._maker(self.value), BatchMatMul):
            if layer is None or not is_float32(layer.output):
                raise NoView
            source = self._through(layer)
            if source.size != self.value.size:
                raise NoView
            self.value = source
        self.product = layer

    def _maker(self, value: Value) -> AnyLayer | None:
        return self._links.makers.get(value) if self._links.is_private(value) else None

    def _leads_to_product(self, value: Value, additions: int) -> bool:
        while layer := self._maker(value):
            if _is_addition(layer):
                return bool(additions) and any(self._leads_to_product(each, additions - 1) for each in layer.inputs)
            scaled = scaled_input(layer)
            if not (scaled or isinstance(layer, Reshape | Activation)):
                return isinstance(layer, BatchMatMul)
            value = scaled[0] if scaled else layer.input
        return False

    def _through(self, layer: AnyLayer) -> Value:
        d = layer.descriptor
        if isinstance(layer, Reshape):
            return layer.input
        if scaled := scaled_input(layer):
            self.scale *= scaled[1]
            return scaled[0]
        if isinstance(layer, Activation) and layer.function == ActivationFunction.TanH and not self.cap:
            self.cap = self.scale * d.m_A
            self.scale = self.cap * d.m_B
            if not self.cap:
                raise NoView
            return layer.input
        if self._fills or self.cap or self.scale != 1:
            raise NoView
        if _is_addition(layer):
            orders = itertools.product(range(_MOST_MASKS), (layer.inputs, layer.inputs[::-1]))
            source, mask = next((pair for n, pair in orders if self._leads_to_product(pair[0], n)), layer.inputs[::-1])
            self._add_mask(mask, layer)
            return source
        if isinstance(layer, Select) and layer.condition_shape == layer.input.shape and not self.mask:
            return self._through_select(layer)
        raise NoView

    def _add_mask(self, mask: Value, layer: AnyLayer) -> None:
        """Several are summed first. Where a reshape of the logits lies between them, they must be constants."""
        shape = layer.output.shape
        if not self.mask:
            self.mask, self.mask_shape = mask, shape
        elif shape == self.mask_shape:
            total = mask.like(broadcast_shape([mask, self.mask]))
            addition = ElementwiseBinary(_ADDITION, [mask, self.mask], [total], layer.name)
            if not (all_constant(addition.inputs) and fold(addition)):
                self.before.append(addition)
            self.mask = total
        elif all_constant([mask, self.mask]) and is_fixed(shape) and layer.output.nbytes <= FOLDING_ALLOWANCE:
            spread = np.broadcast_to(self.mask.data, self.mask_shape).reshape(shape)
            self.mask, self.mask_shape = Value.constant(interned(spread + mask.data)), shape
        else:
            raise NoView

    def _through_select(self, layer: Select) -> Value:
        """A row that is filled throughout has equal weights, which the lowest float gives by absorbing any logit."""
        condition, *choices = layer.inputs
        fill, source = choices if choices[0].is_constant else choices[::-1]
        if not (fill.is_constant and fill.size == 1 and fill.data.item() <= -HIDING_GAP):
            raise NoView
        lowest = min(fill.data.item(), float(np.finfo(np.float32).min))
        biases = [Value.constant(np.array(lowest if choice is fill else 0, np.float32)) for choice in choices]
        mask = source.like(condition.shape)
        self.before.append(Select(SelectDescriptor(), [condition, *biases], [mask], layer.name))
        self.mask, self.mask_shape, self._fills = mask, layer.output.shape, True
        return source


def _is_addition(layer: AnyLayer) -> bool:
    return isinstance(layer, ElementwiseBinary) and layer.operation == BinaryOperation.Add


def _is_float_product(layer: AnyLayer) -> bool:
    plain = isinstance(layer, BatchMatMul) and layer.is_plain and not layer.descriptor.m_TransposeX
    return plain and is_float32(*layer.inputs, layer.output) and all(value.size for value in layer.inputs)


def _matrices(view: View, product: BatchMatMul, is_by_key: bool) -> Rows:
    """The second operand of a product."""
    shape = product.weights.shape
    if not is_by_key:
        order = (*range(len(shape) - 2), -1, -2)
        view, shape = view.transposed(shape, order), tuple(shape[axis] for axis in order)
    return _cached_rows(view, shape, product.output.shape[:-2], product.output.shape[-2])


def _before_nans_are_zeroed(weights: Value, links: ViewLinks) -> Value:
    """PyTorch's exporter writes where(isnan(softmax), 0, softmax), for the rows that see no key."""
    select = links.makers.get(weights)
    if not isinstance(select, Select):
        return weights
    condition, fill, source = select.inputs
    test = links.makers.get(condition)
    if not (
        isinstance(test, Comparison) and test.operation == ComparisonOperation.NotEqual and test.inputs == [source] * 2
    ):
        raise NoView
    is_zero = fill.is_constant and fill.size == 1 and not fill.data.item() and fill.rank <= source.rank
    if not (
        is_zero and links.is_private(condition) and len(links.readers[source]) == 3 and source not in links.outputs
    ):
        raise NoView
    return source


def recognised_attention(summing: BatchMatMul, links: ViewLinks, absorbed: list[AnyLayer]) -> list[AnyLayer]:
    """The layers that replace a pattern's last product. `absorbed` gets the later layers whose work they do."""
    weights = summing.input
    while links.is_private(weights) and isinstance(softmax := links.makers.get(weights), Reshape):
        weights = softmax.input
    if not links.is_private(weights):
        raise NoView
    unguarded = _before_nans_are_zeroed(weights, links)
    softmax = links.makers.get(unguarded)
    if not (isinstance(softmax, Softmax) and softmax.axis == unguarded.rank - 1):
        raise NoView
    logits = _Logits(softmax, links)
    scoring, key_count, value_depth = logits.product, weights.shape[-1], summing.output.shape[-1]
    if not (_is_float_product(summing) and _is_float_product(scoring)):
        raise NoView
    widths = scoring.output.shape[-1], summing.depth, logits.mask_shape[-1]
    if widths != (key_count,) * 3 or summing.output.size * key_count != weights.size * value_depth:
        raise NoView
    operands = [
        _result_rows(summing.output, links, range(summing.output.rank), absorbed),
        _query_rows(scoring.input, links, range(scoring.input.rank), scoring.output.shape[:-2]),
        _matrices(view_of(scoring.weights, links), scoring, scoring.descriptor.m_TransposeY),
        _matrices(_unscaled(summing.weights, links), summing, not summing.descriptor.m_TransposeY),
        _mask_rows(logits.mask, logits.mask_shape, links) if logits.mask else _NO_ROWS,
        *[_NO_ROWS] * 2,
    ]
    descriptor = AttentionDescriptor(logits.scale * _scale_of(operands), logits.cap or None)
    descriptor.m_ZeroHiddenRows = unguarded is not weights
    sizes = scoring.output.shape[-2], key_count, scoring.depth, value_depth
    fused = StridedAttention(descriptor, operands, sizes, softmax.name)
    groups, queries = fused.group_sizes
    if groups >= _MANY_GROUPS and (queries <= _TINY) & (key_count <= _TINY):
        raise NoView  # the separate layers share vectors among such groups
    return [*logits.before, fused]
