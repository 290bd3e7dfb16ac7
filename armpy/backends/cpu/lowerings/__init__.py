"""Each family's lowerings. Importing this registers them."""

from armpy.backends.cpu.lowerings import (  # noqa: F401
    convolution,
    depthwise,
    elementwise,
    fourier,
    indexing,
    lookups,
    matmul,
    movement,
    nibbles,
    normalization,
    ranking,
    recurrent,
    reductions,
    scalars,
    stems,
    sums,
    transposed,
    volumes,
    windows,
)
