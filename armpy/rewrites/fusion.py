"""The fusions that the accelerated backends share, in the order that they apply."""

from __future__ import annotations

from armpy.network.graph import Graph
from armpy.rewrites import channels, context, epilogues, padding, patterns
from armpy.rewrites.driver import rewrite
from armpy.rewrites.tables import with_tables

_PATTERNS = (
    padding.pad_into_convolution,
    padding.pad_into_max_pool,
    channels.without_dead_channels,
    context.global_features_apart,
    patterns.swish,
    patterns.standardization,
    patterns.masked_softmax,
    patterns.transposed_operands,
    patterns.transposed_result,
)
_EPILOGUES = (epilogues.function_into_epilogue, epilogues.addition_into_epilogue)


def fuse(graph: Graph) -> Graph:
    """The same graph with the layers of `fused` in it."""
    return rewrite(rewrite(with_tables(graph), _PATTERNS), _EPILOGUES)
