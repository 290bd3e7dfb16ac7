"""A gather that feeds a segment reduction: message passing in a graph network, or a bag of embeddings."""

from __future__ import annotations

from armpy.layers.gather import Gather
from armpy.layers.segments import UnsortedSegment
from armpy.rewrites.driver import Replacement, Uses, rule
from armpy.rewrites.fused import Composite


class GatheredSegments(Composite):
    """A Gather of rows and their UnsortedSegment, with an id for each index. The rows need not be copied."""


@rule(UnsortedSegment)
def gather_into_segments(segments: UnsortedSegment, uses: Uses) -> Replacement:
    gather = uses.private_maker(segments.input, Gather)
    if gather and gather.axis == 0 and gather.inputs[1].rank == segments.inputs[1].rank:
        return [GatheredSegments([gather, segments])]
    return None
