"""Arm NN's calls for one layer with no network around it, on any backend."""
