"""Arm NN's API, as PyArmNN spells it."""
