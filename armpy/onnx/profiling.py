"""A session's profile, as the Chrome trace that ONNX Runtime writes."""

from __future__ import annotations

import json
import os
import threading
import time
from collections.abc import Sequence
from typing import Any

from armpy.backends.workloads import Event

_MOST_EVENTS = 1_000_000


class Trace:
    """An Observer, with an event for each of the backends' steps."""

    def __init__(self, prefix: str) -> None:
        self.start_ns = time.time_ns()
        self._path = f"{prefix}_{time.strftime('%Y-%m-%d_%H-%M-%S')}_{self.start_ns // 10**6 % 1000:03}.json"
        self._events: list[dict[str, Any]] = []

    def executed(self, backend_id: str, layer: object, events: Sequence[Event], outputs: object) -> None:
        start = (time.time_ns() - self.start_ns) / 1e3 - sum(event.seconds for event in events) * 1e6
        common = {"cat": "Node", "ph": "X", "pid": os.getpid(), "tid": threading.get_native_id()}
        for name, kernel, seconds, *_ in events[: max(_MOST_EVENTS - len(self._events), 0)]:
            arguments = {"op_name": name.partition(" ")[0], "kernel": kernel, "provider": backend_id}
            self._events.append(
                common | {"name": f"{name}_kernel_time", "ts": start, "dur": seconds * 1e6, "args": arguments}
            )
            start += seconds * 1e6

    def write(self) -> str:
        with open(self._path, "w", encoding="ascii") as file:
            json.dump(self._events, file)
        return self._path
