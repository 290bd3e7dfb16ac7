"""Scaled dot-product attention as one layer."""

from __future__ import annotations

import numpy as np

from armpy.layers.base import Layer, require
from armpy.layers.descriptor import Descriptor
from armpy.layers.operands import broadcast_shape
from armpy.value import Array, Shape


class AttentionDescriptor(Descriptor):
    m_Scale: float | None = None
    """With None, one over the root of the depth."""
    m_LogitCap: float | None = None


class Attention(Layer[AttentionDescriptor]):
    """Takes queries, keys and values, each [batch, position, head, depth], and maybe a mask to add to the logits.

    With fewer heads of keys and values than of queries, each serves a run of query heads.
    """

    required_inputs = 3
    optional_inputs = 1

    def infer(self) -> list[Shape]:
        queries, keys, values, mask = *self.inputs[:3], self.optional_input(3)
        require(all(value.dtype == np.float32 for value in self.inputs), "it takes float32")
        require(queries.rank == keys.rank == 4 and keys.shape == values.shape, "it needs rank 4, and a value per key")
        (batch, length, heads, depth), (key_batch, key_length, groups, key_depth) = queries.shape, keys.shape
        require(keys.size and key_batch in (1, batch) and key_depth == depth, "the keys do not fit the queries")
        require(heads % groups == 0, f"{groups} heads of keys do not divide {heads} heads of queries")
        logits = queries.like((batch, heads, length, key_length))
        require(not mask or broadcast_shape([logits, mask]) == logits.shape, f"the mask must broadcast to {logits}")
        return [queries.shape]

    def reference(self, queries: Array, keys: Array, values: Array, mask: Array | None = None) -> Array:
        scale, cap = self.descriptor.m_Scale, self.descriptor.m_LogitCap
        keys, values = (np.repeat(x, queries.shape[2] // x.shape[2], axis=2).swapaxes(1, 2) for x in (keys, values))
        logits = queries.swapaxes(1, 2) @ keys.mT * (queries.shape[3] ** -0.5 if scale is None else scale)
        if cap:
            logits = cap * np.tanh(logits / cap)
        if mask is not None:
            logits = logits + mask
        weights = np.exp(logits - logits.max(axis=-1, keepdims=True))
        attended: Array = weights / weights.sum(axis=-1, keepdims=True) @ values
        return attended.swapaxes(1, 2)
