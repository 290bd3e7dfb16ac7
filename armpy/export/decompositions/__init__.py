"""Layers as simpler ones, for a format that lacks them as they are."""

from armpy.export.decompositions import (  # noqa: F401 - they fill the registry
    conversions,
    elementwise,
    movement,
    normalization,
    recurrent,
    scatter,
    windows,
)
from armpy.export.decompositions.registry import decompositions_of

__all__ = ["decompositions_of"]
