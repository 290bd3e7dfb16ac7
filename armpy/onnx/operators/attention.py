"""Attention and rotary embeddings: ONNX's own, and those of ONNX Runtime's optimizer and model builders."""

from typing import Any, cast

import numpy as np

from armpy._kernels.sizes import maximum
from armpy.frontend.view import OperatorView
from armpy.layers.attention import Attention, AttentionDescriptor
from armpy.layers.base import require
from armpy.layers.scatter import ScatterNd, ScatterNdDescriptor
from armpy.onnx.datatypes import FLOAT32, working_type
from armpy.onnx.node import Attributes, Node
from armpy.onnx.operators.matmul import product
from armpy.onnx.operators.quantization import integer_product
from armpy.onnx.registry import input_type, operator
from armpy.onnx.tensor import Tensor, concat, stack
from armpy.value import Array


def _by_head(x: Tensor, heads: int) -> Tensor:
    """From [batch, position, heads * depth] to [batch, head, position, depth]. Rank 4 is so already."""
    if x.rank == 4:
        return x
    require(x.rank == 3 and heads > 0 and x.shape[2] % heads == 0, f"{x} does not divide into {heads} heads")
    return x.reshape(*x.shape[:2], heads, x.shape[2] // heads).transpose(0, 2, 1, 3)


def _heads_joined(x: Tensor) -> Tensor:
    return x.transpose(0, 2, 1, 3).reshape(x.shape[0], x.shape[2], x.shape[1] * x.shape[3])


def _attended(queries: Tensor, *others: Tensor | None, **fields: Any) -> Tensor:
    """All by head. After the keys and the values come the mask and the lengths."""
    fields |= dict.fromkeys(("m_QueryLayout", "m_KeyLayout", "m_ValueLayout", "m_OutputLayout"), "BHSD")
    return queries.through(Attention, AttentionDescriptor(**fields), *others)


def _fits_the_layer(op: OperatorView) -> bool:
    is_float32 = all(working_type(input_type(op, position)) == FLOAT32 for position in range(3))
    sees_ahead = op.options.get("right_window_size", -1) > 0 and not op.options.get("is_causal")
    return is_float32 and not sees_ahead and cast(Attributes, op.options).output_count < 4


@operator("Attention", gives=(0, 0, 2, 0), when=_fits_the_layer)
def attention(node: Node, *inputs: Tensor) -> list[Tensor]:
    q, k, v, mask, past_keys, past_values, lengths = (*inputs, None, None, None, None)[:7]
    assert q and k and v
    keys, values = (_by_head(x, node.get("kv_num_heads", 0)) for x in (k, v))
    if past_keys and past_values:
        keys, values = concat([past_keys, keys], 2), concat([past_values, values], 2)
    if mask:
        mask = mask if mask.dtype == np.bool_ else mask.cast(FLOAT32)
        margins = [*[(0, 0)] * (mask.rank - 1), (0, keys.shape[2] - mask.shape[-1])]
        mask = mask.pad(margins, False if mask.dtype == np.bool_ else -np.inf)
    result = _attended(
        _by_head(q, node.get("q_num_heads", 0)),
        keys,
        values,
        mask,
        lengths and lengths.cast(np.int32),
        m_Scale=node.get("scale"),
        m_LogitCap=node.get("softcap") or None,
        m_Causal=bool(node.get("is_causal") or node.get("right_window_size") == 0),
        m_Window=node.get("left_window_size", -1) + 1,
        m_FirstPosition=None if lengths else past_keys.shape[2] if past_keys else 0,
        m_ZeroHiddenRows=True,
    )
    return [result if q.rank == 4 else _heads_joined(result), keys, values]


def _rotated(x: Tensor, cos: Tensor, sin: Tensor, interleaved: bool) -> Tensor:
    """The tables broadcast to x, but for their last axis. That has an angle for each of the pairs that turn."""
    half = cos.shape[-1]
    require(2 * half <= x.shape[-1], f"{half} angles are too many for a depth of {x.shape[-1]}")
    first, second = (
        (x[..., 0 : 2 * half : 2], x[..., 1 : 2 * half : 2])
        if interleaved
        else (x[..., :half], x[..., half : 2 * half])
    )
    turned = [first * cos - second * sin, second * cos + first * sin]
    joined = stack(turned, -1).reshape(*x.shape[:-1], 2 * half) if interleaved else concat(turned, -1)
    return concat([joined, x[..., 2 * half :]], -1)


def _rotary(node: Node, x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """The tables are [batch, position, angle]."""
    half = node.get("rotary_embedding_dim", 0) // 2 or cos.shape[-1]
    cos, sin = (table[..., :half].unsqueeze(1 if x.rank == 4 else 2) for table in (cos, sin))
    heads = x if x.rank == 4 else x.reshape(*x.shape[:2], node.get("num_heads") or x.shape[2] // (2 * half), -1)
    return _rotated(heads, cos, sin, bool(node.get("interleaved"))).reshape(*x.shape)


@operator("RotaryEmbedding")
def rotary_embedding(node: Node, x: Tensor, cos: Tensor, sin: Tensor, positions: Tensor | None = None) -> Tensor:
    return _rotary(node, x, cos.take(positions), sin.take(positions)) if positions else _rotary(node, x, cos, sin)


@operator(
    "com.microsoft.RotaryEmbedding", attributes="num_heads rotary_embedding_dim interleaved is_packed_batching scale"
)
def rotary_embedding_from_position(node: Node, x: Tensor, positions: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """A single position is that of the first token."""
    node.choice("scale", 1.0)
    if positions.rank < 2:
        positions = positions.reshape(1, 1) + node.arange(x.shape[-2])
    return _rotary(node, x, cos.take(positions), sin.take(positions))


def _padding_bias(node: Node, mask: Tensor, batch: int, key_count: int) -> Tensor:
    """From ones and zeros, from each batch's length, or from each one's end and then each one's start."""
    if mask.rank == 1:
        require(
            mask.size == batch or mask.size == 2 * batch, "a mask of rank 1 needs one or two numbers for each batch"
        )
        bounds, keys = mask.reshape(-1, batch, 1), node.arange(key_count, dtype=mask.dtype)
        seen = keys < bounds[0] if mask.size == batch else (keys < bounds[0]) & (keys >= bounds[1])
    else:
        require(mask.rank <= 3, "armpy takes no mask of rank 4")
        seen = mask > 0
    hidden = node.constant(node.get("mask_filter_value", -10000), FLOAT32)
    return seen.unsqueeze(*range(1, 5 - seen.rank)).where(0, hidden)


def _padded_attention(node: Node, operands: list[Tensor], mask: Tensor | None, bias: Tensor | None) -> Tensor:
    if mask:
        padding = _padding_bias(node, mask, operands[0].shape[0], operands[1].shape[2])
        bias = bias + padding if bias else padding
    scale, is_causal = node.get("scale") or None, bool(node.get("unidirectional"))
    return _heads_joined(_attended(*operands, bias, m_Scale=scale, m_Causal=is_causal))


def _projected_attention(
    node: Node, parts: list[Tensor], mask: Tensor | None, past: Tensor | None, bias: Tensor | None = None
) -> list[Tensor]:
    node.choice("past_present_share_buffer", 0)
    queries, keys, values = (_by_head(part, node["num_heads"]) for part in parts)
    if node.get("do_rotary"):
        first = past.shape[3] if past else 0
        half = (node.get("rotary_embedding_dim") or int(queries.shape[3])) // 2
        angles = node.arange(first, first + queries.shape[2], dtype=FLOAT32).unsqueeze(1) * 1e4 ** (
            -np.arange(half) / half
        )
        queries, keys = (_rotated(x, angles.cos(), angles.sin(), False) for x in (queries, keys))
    if past:
        keys, values = concat([past[0], keys], 2), concat([past[1], values], 2)
    result = _padded_attention(node, [queries, keys, values], mask, bias)
    return [result, stack([keys, values], 0)] if node.output_count > 1 else [result]


_PROJECTED = "num_heads scale mask_filter_value unidirectional do_rotary past_present_share_buffer"


@operator("com.microsoft.Attention", attributes=f"{_PROJECTED} qkv_hidden_sizes rotary_embedding_dim")
def attention_with_projections(
    node: Node,
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    past: Tensor | None = None,
    logit_bias: Tensor | None = None,
) -> list[Tensor]:
    parts = product(x, weights, bias).split(node.get("qkv_hidden_sizes", 3), -1)
    return _projected_attention(node, parts, mask, past, logit_bias)


@operator("com.microsoft.QAttention", gives=3, takes_scales=True, attributes=_PROJECTED)
def quantized_attention(node: Node, x: Tensor, stored: Tensor, bias: Tensor, *inputs: Tensor) -> list[Tensor]:
    x_scale, scale, mask, x_zero, zero_point, past = (*inputs, None, None, None, None)[:6]
    parts = integer_product((x, x_scale, x_zero), (stored, scale, zero_point), bias).split(3, -1)
    return _projected_attention(node, parts, mask, past)


@operator("com.microsoft.MultiHeadAttention", attributes="num_heads scale mask_filter_value unidirectional")
def multi_head_attention(
    node: Node,
    q: Tensor,
    k: Tensor | None = None,
    v: Tensor | None = None,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    logit_bias: Tensor | None = None,
    past_keys: Tensor | None = None,
    past_values: Tensor | None = None,
) -> list[Tensor]:
    """An input of rank 5 is [batch, position, head, 2 or 3, depth], and holds the inputs after it too."""
    parts: list[Tensor] = []
    for x in filter(None, (q, k, v)):
        parts += [x[:, :, :, n].reshape(*x.shape[:2], -1) for n in range(x.shape[3])] if x.rank == 5 else [x]
    require(len(parts) == 3, "it needs queries, keys and values")
    if bias:
        width = parts[0].shape[2]
        pairs = zip(parts, bias.split([width, width, -1], 0), strict=True)
        parts = [x + own if x.rank == 3 else x for x, own in pairs]
    queries, keys, values = (_by_head(x, node["num_heads"]) for x in parts)
    if past_keys and past_values:
        keys, values = concat([past_keys, keys], 2), concat([past_values, values], 2)
    return [_padded_attention(node, [queries, keys, values], mask, logit_bias), keys, values]


def _written(node: Node, past: Tensor | None, new: Tensor, positions: Tensor, length: int) -> Tensor:
    """A cache of this length, by head, with the new rows at their [batch, position]."""
    batch, heads, count, depth = new.shape
    if past:
        require((*past.shape[:2], past.shape[3]) == (batch, heads, depth), f"the cache {past} does not fit {new}")
        cache = past.pad([(0, 0), (0, 0), (0, length - past.shape[2]), (0, 0)])
    else:
        cache = node.full((batch, heads, length, depth), 0, new.dtype)
    rows = positions.unsqueeze(1) + (node.arange(batch * heads) * length).reshape(batch, heads, 1)
    descriptor, flat = ScatterNdDescriptor(m_OnStoredValues=True), cache.reshape(batch * heads * length, depth)
    return flat.through(ScatterNd, descriptor, rows.reshape(batch, heads, count, 1), new).reshape(*cache.shape)


_GROUPED = "num_heads kv_num_heads scale softcap causal local_window_size do_rotary rotary_interleaved"
_GROUPED_DEFAULTS = {"smooth_softmax": (0, -1), "qk_output": (0,), "k_quant_type": ("NONE",), "v_quant_type": ("NONE",)}


@operator("com.microsoft.GroupQueryAttention", reads=[6], attributes=" ".join([_GROUPED, *_GROUPED_DEFAULTS]))
def group_query_attention(
    node: Node,
    q: Tensor,
    k: Tensor | None,
    v: Tensor | None,
    past_keys: Tensor | None,
    past_values: Tensor | None,
    last_positions: Tensor,
    longest: Array,
    cos: Tensor | None = None,
    sin: Tensor | None = None,
    given_positions: Tensor | None = None,
    logit_bias: Tensor | None = None,
) -> list[Tensor]:
    """The caches may be longer than what they hold. A prompt starts at 0, and is padded at its end."""
    for name, allowed in _GROUPED_DEFAULTS.items():
        node.choice(name, *allowed)
    heads, groups, count = node["num_heads"], node["kv_num_heads"], q.shape[1]
    if k and v:
        queries, keys, values = _by_head(q, heads), _by_head(k, groups), _by_head(v, groups)
    else:
        queries, keys, values = _by_head(q, heads + 2 * groups).split([heads, groups, groups], 1)
    is_prompt, lengths = bool(count == longest.item()), last_positions.reshape(q.shape[0]) + 1
    starts = node.full(lengths.shape, 0, np.int64) if is_prompt else lengths.cast(np.int64) - count
    positions = starts.unsqueeze(1) + node.arange(count)
    if node.get("do_rotary"):
        require(cos and sin, "do_rotary needs cos_cache and sin_cache")
        assert cos and sin
        tables = [table.take(given_positions or positions).unsqueeze(1) for table in (cos, sin)]
        queries, keys = (
            _rotated(x, tables[0], tables[1], bool(node.get("rotary_interleaved"))) for x in (queries, keys)
        )
    length = maximum(longest.item(), past_keys.shape[2] if past_keys else 0)
    # A row past the cache's end would land in the next head's. Taking it from a list of them all is the check.
    positions = node.arange(length).take(positions)
    keys, values = (
        _written(node, past_keys, keys, positions, length),
        _written(node, past_values, values, positions, length),
    )
    result = _attended(
        queries,
        keys,
        values,
        logit_bias and logit_bias.pad([(0, 0)] * 3 + [(0, length - logit_bias.shape[3])]),
        lengths,
        m_Scale=node.get("scale") or None,
        m_LogitCap=node.get("softcap") or None,
        m_Causal=bool(node.get("causal", 1)),
        m_Window=max(node.get("local_window_size", -1), 0),
        m_FirstPosition=0 if is_prompt else None,
        m_ZeroHiddenRows=True,
    )
    return [_heads_joined(result), keys, values]
