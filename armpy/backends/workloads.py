"""Workloads: a layer, or a compiled run of layers, bound to tensor handles."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple


class Event(NamedTuple):
    """One timed step of a workload. The counts are zero where they are not known."""

    name: str
    kernel: str
    seconds: float
    multiply_adds: int = 0
    bytes_moved: int = 0
    peak_rate: float = 0.0
    """Multiply-adds a second that the device reaches in this step's arithmetic."""


class IWorkload(ABC):
    native: Any = None
    """A `_kernels.engine.Runner` that does all of this workload's work on plain arrays, if there is one."""

    @abstractmethod
    def Execute(self) -> None:
        """Read the input handles and fill the output handles."""

    def ExecuteTimed(self) -> Sequence[Event]:
        """Execute, and return the steps' times. With none, the profiler times the workload as a whole."""
        self.Execute()
        return ()

    def PostAllocationConfigure(self) -> None:
        """Called once, after the handles are allocated and before the first `Execute`."""
