"""ONNX Runtime's options. Those that only tune its own optimizer, allocator, scheduler or log have no effect."""

from __future__ import annotations

import dataclasses
import enum
from collections.abc import Sequence
from typing import NoReturn

from armpy.errors import InvalidArgumentException, UnimplementedException
from armpy.onnx.binding import OrtValue
from armpy.value import Array


class GraphOptimizationLevel(enum.IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(enum.IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


@dataclasses.dataclass(slots=True)
class _Options:
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    config_entries: dict[str, str] = dataclasses.field(default_factory=dict)

    def _add_entry(self, key: str, value: str) -> None:
        self.config_entries[key] = value

    def _entry(self, key: str) -> str:
        if key not in self.config_entries:
            raise InvalidArgumentException(f"{type(self).__name__} does not have configuration with key: {key}")
        return self.config_entries[key]


@dataclasses.dataclass(slots=True)
class SessionOptions(_Options):
    intra_op_num_threads: int = 0
    """With 0, as many as there are cores."""
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"
    optimized_model_filepath: str = ""
    """The model is written there as it is, since armpy's rewrites are no ONNX graph."""
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    inter_op_num_threads: int = 0
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True
    sizes_by_name: dict[str, int] = dataclasses.field(default_factory=dict)
    sizes_by_denotation: dict[str, int] = dataclasses.field(default_factory=dict)
    initializers: dict[str, Array] = dataclasses.field(default_factory=dict)

    add_session_config_entry, get_session_config_entry = _Options._add_entry, _Options._entry

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        self.sizes_by_name[name] = size

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        self.sizes_by_denotation[denotation.upper()] = size

    def add_initializer(self, name: str, value: OrtValue) -> None:
        """A session takes a copy of it in place of the model's."""
        self.initializers[name] = value.numpy()

    def add_external_initializers(self, names: Sequence[str], values: Sequence[OrtValue]) -> None:
        for name, value in zip(names, values, strict=True):
            self.add_initializer(name, value)

    def register_custom_ops_library(self, path: str) -> NoReturn:
        raise UnimplementedException(f"armpy cannot load {path!r}: such a library needs ONNX Runtime itself")


@dataclasses.dataclass(slots=True)
class RunOptions(_Options):
    terminate: bool = False
    """Runs that start while it is set fail. One that is under way finishes."""
    only_execute_path_to_fetches: bool = False

    add_run_config_entry, get_run_config_entry = _Options._add_entry, _Options._entry
