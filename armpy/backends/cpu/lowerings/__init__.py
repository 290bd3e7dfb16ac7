"""Each family's lowerings. Importing this registers them."""

from armpy.backends.cpu.lowerings import (
    convolution,
    depthwise,
    elementwise,
    indexing,
    matmul,
    movement,
    reductions,
    windows,
)

__all__ = ["convolution", "depthwise", "elementwise", "indexing", "matmul", "movement", "reductions", "windows"]
