"""Scaled dot-product attention as one layer."""

from __future__ import annotations

import numpy as np

from armpy.layers.base import Layer, require
from armpy.layers.descriptor import Descriptor
from armpy.layers.operands import broadcast_shape
from armpy.value import Array, Shape, Value, is_float32

BY_HEAD = "BHSD"
"""A layout spells the order of a tensor's axes: batch, head, sequence position and depth."""


class AttentionDescriptor(Descriptor):
    m_Scale: float | None = None
    """With None, one over the root of the depth."""
    m_LogitCap: float | None = None
    """A scaled logit x becomes cap * tanh(x / cap), before the mask is added."""
    m_QueryLayout: str = "BSHD"
    m_KeyLayout: str = "BSHD"
    m_ValueLayout: str = "BSHD"
    m_OutputLayout: str = "BSHD"
    m_Causal: bool = False
    """Whether a query sees no key after its own position."""
    m_Window: int = 0
    """Unless it is 0, a query sees no key that lies this many positions before its own, or more."""
    m_FirstPosition: int | None = None
    """The first query's position among the keys. With None, the last query's is that of the last filled key."""
    m_ZeroHiddenRows: bool = False
    """Whether a query that sees no key gives zeros, and not the NaN of a softmax."""


class Attention(Layer[AttentionDescriptor]):
    """softmax(scale * queries . keys + mask) . values, in float32. The first three inputs have rank 4.

    With fewer heads of keys and values than of queries, each serves a run of query heads. Their batch may be 1.
    Input 3 is a mask that broadcasts to [batch, head, query, key]: floats to add, or booleans that are true where a
    key is seen. Input 4 is int32, and says for each batch, or for all, how many keys are filled. The rest are hidden.
    """

    required_inputs = 3
    optional_inputs = 2

    @property
    def mask(self) -> Value:
        return self.optional_input(3)

    @property
    def lengths(self) -> Value:
        return self.optional_input(4)

    @property
    def layouts(self) -> tuple[str, str, str, str]:
        d = self.descriptor
        return d.m_QueryLayout, d.m_KeyLayout, d.m_ValueLayout, d.m_OutputLayout

    def by_head(self, index: int) -> Shape:
        """The [batch, head, position, depth] of the queries, the keys or the values."""
        return tuple(self.inputs[index].shape[axis] for axis in axis_order(self.layouts[index], BY_HEAD))

    @property
    def scale(self) -> float:
        scale = self.descriptor.m_Scale
        return float(int(self.by_head(0)[3]) ** -0.5 if scale is None else scale)

    def infer(self) -> list[Shape]:
        mask, lengths = self.mask, self.lengths
        require(all(sorted(layout) == sorted(BY_HEAD) for layout in self.layouts), "a layout must order B, H, S and D")
        require(is_float32(*self.inputs[:3]), "it takes float32")
        require(all(value.rank == 4 for value in self.inputs[:3]), "the queries, keys and values need rank 4")
        (batch, heads, length, depth), keys, values = map(self.by_head, range(3))
        key_batch, groups, positions, key_depth = keys
        require(keys[:3] == values[:3], "it needs a value for each key")
        require(self.inputs[1].size and key_depth == depth, "the keys do not fit the queries")
        require((key_batch == batch) | (key_batch == 1), "the keys have another batch than the queries")
        require(heads % groups == 0, f"{groups} heads of keys do not divide {heads} heads of queries")
        require(self.descriptor.m_Window >= 0, "m_Window cannot be negative")
        if mask:
            logits = self.input.like((batch, heads, length, positions))
            require(mask.dtype.char in "f?", "the mask must be float32 or boolean")
            require(broadcast_shape([logits, mask]) == logits.shape, "the mask must broadcast to the logits")
        if lengths:
            fits = (lengths.size == batch) | (lengths.size == 1)
            require(lengths.dtype == np.int32 and fits, "it needs an int32 length for each batch, or one for all")
        result = batch, heads, length, values[3]
        return [tuple(result[axis] for axis in axis_order(BY_HEAD, self.layouts[3]))]

    def reference(
        self, queries: Array, keys: Array, values: Array, mask: Array | None = None, lengths: Array | None = None
    ) -> Array:
        d, arrays = self.descriptor, zip((queries, keys, values), self.layouts, strict=False)
        queries, keys, values = (x.transpose(axis_order(layout, BY_HEAD)) for x, layout in arrays)
        keys, values = (np.repeat(x, queries.shape[1] // x.shape[1], axis=1) for x in (keys, values))
        logits = queries @ keys.mT * self.scale
        if d.m_LogitCap:
            logits = d.m_LogitCap * np.tanh(logits / d.m_LogitCap)
        seen = np.broadcast_to(self.in_reach(lengths), logits.shape)
        if mask is not None and mask.dtype == np.bool_:
            seen = seen & mask
        elif mask is not None:
            logits, seen = logits + mask, seen & (mask != -np.inf)
        logits, values = np.where(seen, logits, -np.inf), np.where(np.expand_dims(seen.any(2), 3), values, 0)
        weights = np.exp(logits - logits.max(axis=-1, keepdims=True))
        attended: Array = weights / weights.sum(axis=-1, keepdims=True) @ values
        if d.m_ZeroHiddenRows:
            attended = np.where(seen.any(3, keepdims=True), attended, 0)
        return attended.transpose(axis_order(BY_HEAD, self.layouts[3]))

    def in_reach(self, lengths: Array | None) -> Array:
        """Which keys the positions leave in sight, as booleans that broadcast to the logits."""
        d, length, positions = self.descriptor, int(self.by_head(0)[2]), int(self.by_head(1)[2])
        filled = np.reshape(positions if lengths is None else lengths.clip(0, positions), (-1, 1, 1, 1))
        first = filled - length if d.m_FirstPosition is None else int(d.m_FirstPosition)
        behind = first + np.arange(length)[:, None] - np.arange(positions)
        seen: Array = np.arange(positions) < filled
        if d.m_Causal:
            seen = seen & (behind >= 0)
        return seen & (behind < d.m_Window) if d.m_Window else seen


def axis_order(source: str, target: str) -> tuple[int, ...]:
    """The transposition from one layout to another."""
    return tuple(map(source.index, target))
