"""armpy as a delegate inside LiteRT. `_plugin` is the library that LiteRT loads, and it calls the other modules."""

from typing import NamedTuple


class InvocationCounts(NamedTuple):
    native: int
    """Those that went from LiteRT to the kernels with no Python between."""
    in_python: int


def delegate_path() -> str:
    """The library to give to LiteRT's `load_delegate`."""
    from armpy.tflite.delegate import _plugin

    return _plugin.__file__


def invocation_counts() -> InvocationCounts:
    """How many times a delegated partition has run in this process. LiteRT gives no other sign that one does."""
    from armpy.tflite.delegate import _plugin

    return InvocationCounts(*_plugin.invocation_counts())
