"""What a saved plan is keyed by: armpy's build, and everything about a graph that planning reads."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Mapping
from typing import Any

import numpy as np
from xxhash import xxh3_128, xxh3_128_digest

from armpy import version
from armpy._kernels import engine
from armpy.layers.descriptor import Descriptor
from armpy.network.graph import Graph
from armpy.network.network import INetwork
from armpy.quantization import Quantization
from armpy.value import Value

_NOT_PLANNING = {"__pycache__", "_kernels", "cli", "conformance", "export", "exporter", "opencl", "prediction"}
_PLAIN = (str, bytes, int, float, complex, type(None), np.generic, np.dtype, range)


@functools.cache
def build_digest() -> bytes:
    """An installer records each file's hash. Without that, a file's name, size and time stand for its contents."""
    package = os.path.dirname(version.__file__)
    with contextlib.suppress(OSError), open(f"{package}-{version.__version__}.dist-info/RECORD", "rb") as record:
        return xxh3_128_digest(record.read())
    found, folders = [], [package, os.path.dirname(engine.__file__)]
    for folder in folders:
        for entry in os.scandir(folder):
            if entry.name.endswith((".py", ".so")):
                status = entry.stat()
                found.append(f"{entry.name} {status.st_size} {int(status.st_mtime)}")
            elif "." not in entry.name and entry.name not in _NOT_PLANNING and entry.is_dir():
                folders.append(entry.path)
    return xxh3_128_digest(" ".join(sorted(found)).encode())


class Digest:
    """`is_partial` says that it met something of which it took only the name, such as a function."""

    def __init__(self, *things: Any) -> None:
        self.is_partial = False
        self._hasher = xxh3_128()
        self._numbers: dict[Value, int] = {}
        self.add(things)

    def result(self) -> bytes:
        return self._hasher.digest()

    def _text(self, text: str) -> None:
        self._hasher.update(f"{text};".encode(errors="backslashreplace"))

    def add(self, thing: Any) -> None:
        if isinstance(thing, _PLAIN):
            self._text(repr(thing))
        elif isinstance(thing, Value):
            is_new = thing not in self._numbers
            self._text(f"value {self._numbers.setdefault(thing, len(self._numbers))}")
            if is_new:
                self._text(f"{thing.shape} {thing.dtype.str} {thing.dtype.type}")
                self.add((thing.quantization, thing.stored, thing.quantized))
        elif isinstance(thing, (tuple, list)):
            self._text(f"{len(thing)} items")
            for item in thing:
                self.add(item)
        elif isinstance(thing, np.ndarray):
            self._text(f"{thing.shape} {thing.dtype.str}")
            if thing.dtype.hasobject:
                self.add(thing.ravel().tolist())
            else:
                self._hasher.update(thing.ravel().view(np.uint8).data)
        elif isinstance(thing, Quantization):
            self.add((thing.scales, thing.zero_points, thing.axis, thing.block_size))
        elif isinstance(thing, (Descriptor, Mapping)):
            self.add(list((thing.fields() if isinstance(thing, Descriptor) else thing).items()))
        elif isinstance(thing, Graph):
            self.add((thing.inputs, thing.outputs))
            for layer in thing.layers:
                self._text(f"{type(layer)} {layer.name!r} {layer.backend_hint} {layer.backend_promise}")
                self.add((layer.rescales, bool(layer.adapt), layer.descriptor, layer.inputs, layer.outputs))
        else:
            self.is_partial |= not isinstance(thing, INetwork)  # a subgraph has plans of its own
            self._text(getattr(thing, "__qualname__", type(thing).__qualname__))
