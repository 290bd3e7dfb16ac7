# The register tiles of this module's instruction set, which ends its name.

import importlib

tiles = importlib.import_module(f"armpy._kernels.tiles_{__name__.rpartition('_')[2]}")
cdef Py_ssize_t[9] multipliers = tiles.MULTIPLIERS
cdef Py_ssize_t twin_multiplier = tiles.TWIN_MULTIPLIER
cdef Py_ssize_t[2] word_pair_multipliers = tiles.WORD_PAIR_MULTIPLIERS
