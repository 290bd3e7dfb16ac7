"""Show each layer's outputs, for a network that was optimized with m_Debug or m_DebugToFile."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from armpy.backends.handles import ITensorHandle, contents
from armpy.backends.workloads import Event
from armpy.network.graph import AnyLayer
from armpy.runtime.execution import Observer

DebugCallback: TypeAlias = Callable[[int, int, ITensorHandle], object]
"""Gets a layer's guid, the index of an output slot, and a handle that is valid during the call."""


class Debugger:
    """Passes each event on to `profiler`."""

    def __init__(self, profiler: Observer, folder: str | None) -> None:
        self.callback: DebugCallback | None = None
        self._profiler, self._folder = profiler, folder

    def executed(
        self, backend_id: str, layer: AnyLayer | None, events: Sequence[Event], outputs: Sequence[ITensorHandle]
    ) -> None:
        self._profiler.executed(backend_id, layer, events, outputs)
        if layer is None or not layer.guid:
            return
        for index, handle in enumerate(outputs):
            if self._folder is not None:
                np.save(f"{self._folder}/{layer.guid}_{index}.npy", contents(handle))
            if self.callback is not None:
                self.callback(layer.guid, index, handle)
            elif self._folder is None:
                _print_record(layer, index, handle)


def _print_record(layer: AnyLayer, index: int, handle: ITensorHandle) -> None:
    import json

    array = contents(handle)
    record = {"layerGuid": layer.guid, "layerName": layer.name, "outputSlot": index, "shape": array.shape}
    if array.size and array.dtype.kind not in "Oc":
        record |= {"min": array.min().item(), "max": array.max().item()}
    print(json.dumps(record | {"data": array.tolist()}, default=repr))
