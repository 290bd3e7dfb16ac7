"""The fusions that the accelerated backends share, in the order that they apply."""

from __future__ import annotations

from numpy.typing import DTypeLike

from armpy.network.graph import Graph
from armpy.rewrites import affine, branches, channels, epilogues, global_features, one_hot, padding, patterns, reshapes
from armpy.rewrites.driver import rewrite
from armpy.rewrites.gelu import with_gelus
from armpy.rewrites.norms import with_standardizations
from armpy.rewrites.regions import with_fewer_transposes
from armpy.rewrites.segments import gather_into_segments
from armpy.rewrites.shuffles import with_shuffles_folded
from armpy.rewrites.signedness import with_bytes_as
from armpy.rewrites.tables import with_tables

_PATTERNS = (
    gather_into_segments,
    affine.affine_into_weights,
    branches.branches_into_convolution,
    one_hot.one_hot_product,
    padding.pad_into_convolution,
    padding.without_unused_taps,
    padding.pad_into_max_pool,
    channels.without_dead_channels,
    global_features.global_features_apart,
    patterns.swish,
    patterns.clamp_into_standardization,
    patterns.masked_softmax,
    reshapes.epilogue_before_reshape,
    reshapes.transpose_after_reshape,
    patterns.transposed_operands,
    patterns.transposed_result,
)
_EPILOGUES = (epilogues.function_into_epilogue, epilogues.addition_into_epilogue)


def fuse(graph: Graph, byte_type: DTypeLike | None = None) -> Graph:
    """The same graph with the layers of `fused` in it, and its inner 8-bit tensors as `byte_type` where they can be."""
    graph = with_fewer_transposes(with_gelus(with_standardizations(graph)))
    graph = with_shuffles_folded(rewrite(with_tables(graph), _PATTERNS))
    return rewrite(with_bytes_as(graph, byte_type) if byte_type else graph, _EPILOGUES)
