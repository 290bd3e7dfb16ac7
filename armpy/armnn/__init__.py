"""Arm NN's own format, `.armnn`."""
