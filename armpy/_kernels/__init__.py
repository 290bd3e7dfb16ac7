"""Cython kernels and the engine that runs them. Nothing here imports from the rest of armpy."""
