"""The fusions that the accelerated backends share, in the order that they apply."""

from __future__ import annotations

from numpy.typing import DTypeLike

from armpy.network.graph import Graph
from armpy.rewrites import channels, epilogues, global_features, padding, patterns
from armpy.rewrites.driver import rewrite
from armpy.rewrites.segments import gather_into_segments
from armpy.rewrites.signedness import with_bytes_as
from armpy.rewrites.tables import with_tables

_PATTERNS = (
    gather_into_segments,
    padding.pad_into_convolution,
    padding.pad_into_max_pool,
    channels.without_dead_channels,
    global_features.global_features_apart,
    patterns.swish,
    patterns.standardization,
    patterns.masked_softmax,
    patterns.transposed_operands,
    patterns.transposed_result,
)
_EPILOGUES = (epilogues.function_into_epilogue, epilogues.addition_into_epilogue)


def fuse(graph: Graph, byte_type: DTypeLike | None = None) -> Graph:
    """The same graph with the layers of `fused` in it, and its inner 8-bit tensors as `byte_type` where they can be."""
    graph = rewrite(with_tables(graph), _PATTERNS)
    return rewrite(with_bytes_as(graph, byte_type) if byte_type else graph, _EPILOGUES)
