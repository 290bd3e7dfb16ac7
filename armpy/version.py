"""armpy's version, and that of the Arm NN whose API it follows."""

__version__ = "0.1.0"
__arm_ml_version__ = ARMNN_VERSION = "33.0.0"
"""Arm NN numbers its API apart from its releases."""


def GetVersion() -> str:
    return ARMNN_VERSION


def GetMajorVersion() -> str:
    return ARMNN_VERSION.split(".")[0]


def GetMinorVersion() -> str:
    return ARMNN_VERSION.split(".")[1]
