"""Each family's lowerings. Importing this registers them."""

from armpy.backends.opencl.lowerings import (
    elementwise,
    indexing,
    matmul,
    movement,
    normalization,
    reductions,
    transformers,
    weighted,
    windows,
)

__all__ = [
    "elementwise",
    "indexing",
    "matmul",
    "movement",
    "normalization",
    "reductions",
    "transformers",
    "weighted",
    "windows",
]
