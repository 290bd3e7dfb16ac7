"""Rows of a quantized table as gathers and a multiplication, so that the table stays narrow."""

from __future__ import annotations

import functools

import numpy as np

from armpy.backends.compiler.parts import Parts, floats
from armpy.constants import packed_nibbles
from armpy.layers.descriptor import Descriptor
from armpy.layers.elementwise import BinaryOperation
from armpy.layers.gather import EmbeddingLookup, Gather, GatherDescriptor
from armpy.value import Value


@functools.cache
def _nibble_pairs(signed: bool) -> Value:
    """The two numbers in each byte."""
    pairs = np.arange(256)[:, np.newaxis] >> [0, 4] & 15
    return floats((pairs ^ 8) - 8 if signed else pairs)


def takes_dequantized_rows(layer: Gather) -> bool:
    table = layer.input.quantized
    if not (table and table.dtype == np.int8 and table.rank == 2 and layer.axis == 0 and layer.output.size):
        return False
    scaling = table.quantization
    return bool(
        scaling and (scaling.per_tensor or scaling.block_size or not scaling.axis) and not scaling.zero_points.any()
    )


def dequantized_rows_in_parts(layer: Gather) -> Parts:
    """Only the rows that are read are dequantized."""
    parts, (table, indices) = Parts(layer), layer.inputs
    assert table.quantized
    indices = parts.viewed(indices, (indices.size,))
    return parts.finish(parts.add(EmbeddingLookup, Descriptor(), table.quantized, indices), layer.output)


def embedding_in_parts(layer: EmbeddingLookup) -> Parts:
    parts, (table, indices), scaling = Parts(layer), layer.inputs, layer.input.quantization
    if not scaling:
        return parts.finish_real(parts.real(parts.add(Gather, GatherDescriptor(), table, indices)), layer.output)
    blocks = max(scaling.scales.size // table.shape[0], 1)
    shape, dtype = (
        (indices.size, blocks, table.size // table.shape[0] // blocks),
        np.int8 if table.dtype == np.uint8 else table.dtype,
    )
    if (nibbles := packed_nibbles(table)) is not None:
        pairs = parts.cast(parts.add(Gather, GatherDescriptor(), Value.constant(nibbles), indices), np.int32)
        rows = parts.add(Gather, GatherDescriptor(), _nibble_pairs(table.dtype == np.int8), pairs)
        rows = parts.viewed(rows, shape)
    else:
        rows = parts.viewed(parts.add(Gather, GatherDescriptor(), table, indices, like=table), shape, dtype)
    scales = floats(scaling.scales.reshape(-1, blocks, 1))
    if not scaling.per_tensor:
        scales = parts.add(Gather, GatherDescriptor(), scales, indices)
    return parts.finish_real(parts.binary(BinaryOperation.Mul, parts.cast(rows, np.float32), scales), layer.output)
