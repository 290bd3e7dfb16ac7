"""Work-group sizes: from the device's limits, from a tuning file, or by measuring."""

from __future__ import annotations

import json
import operator
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeAlias

from armpy.backends.opencl.schedule import Step
from armpy.backends.opencl.tiles import USUAL_GROUP
from armpy.errors import InvalidArgumentException, RuntimeException
from armpy.files import write_whole
from armpy.log import LogSeverity, log
from armpy.value import divide_up

Group: TypeAlias = tuple[int, int]

# For each TuningLevel: the numbers of work-items to try, and the widths along axis 0.
_SEARCHES = {
    1: ((64, 128), (4, 16, 64)),
    2: ((32, 64, 128, 256), (2, 4, 8, 16, 32, 64)),
    3: ((4, 8, 16, 32, 64, 128, 256), (1, 2, 4, 8, 16, 32, 64, 128, 256)),
}


def _shaped(step: Step, size: int, width: int) -> Group:
    size = min(size, 1 << (step.program.largest_group.bit_length() - 1))
    width = size if len(step.extents) == 1 else min(width, size)
    return width, size // width


def default_group(step: Step) -> Group:
    return _shaped(step, max(USUAL_GROUP, step.program.group_multiple, step.width), step.width or 1)


def launch_sizes(step: Step, group: Group) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The global and local sizes. An axis whose work-items share one job is a single group long."""
    if step.group:
        return tuple([(n or 1) * size for n, size in zip(step.extents, step.group, strict=True)]), step.group
    local = (*group, 1)[: len(step.extents)]
    return tuple([divide_up(n or 1, size) * size for n, size in zip(step.extents, local, strict=True)]), local


class Tuner:
    """At level 0 it only reads the file. Above, it measures each step that the file lacks, and adds it."""

    def __init__(self, device_identity: str, options: Mapping[str, Any]) -> None:
        level, path = options.get("TuningLevel", 0), options.get("TuningFile")
        if level not in (0, *_SEARCHES):
            raise InvalidArgumentException(f"GpuAcc's TuningLevel must be 0, 1, 2 or 3, not {level!r}")
        self._identity, self._level, self._path = device_identity, level, Path(path) if path else None
        self._groups = self._read().get(device_identity, {})
        self._unsaved = False

    def group(self, step: Step, seconds: Callable[[Group], float]) -> Group:
        if step.group or not (self._level or self._groups):
            return default_group(step)
        key = f"{step.program.name} {step.program.options} {list(step.extents)} {step.multiply_adds} {step.bytes_moved}"
        if key in self._groups and self._groups[key] in _candidates(step, max(_SEARCHES)):
            return self._groups[key]
        if not self._level:
            return default_group(step)
        self._groups[key], self._unsaved = min(_candidates(step, self._level), key=seconds), True
        return self._groups[key]

    def save(self) -> None:
        if self._path and self._unsaved:
            known = self._read()
            known.setdefault(self._identity, {}).update(self._groups)
            try:
                write_whole(self._path, json.dumps(known, indent=1, sort_keys=True).encode())
            except OSError as error:
                raise RuntimeException(f"GpuAcc cannot write its TuningFile {self._path}: {error.strerror}") from error
            self._unsaved = False

    def _read(self) -> dict[str, dict[str, Group]]:
        """The group of each step, for each device."""
        if not self._path:
            return {}
        try:
            return {
                device: {key: (operator.index(x), operator.index(y)) for key, (x, y) in groups.items()}
                for device, groups in json.loads(self._path.read_bytes()).items()
            }
        except (OSError, ValueError, TypeError, AttributeError) as error:
            if not self._level or self._path.exists():
                log(LogSeverity.Warning, f"GpuAcc ignores its TuningFile {self._path}: {error}")
            return {}


def _candidates(step: Step, level: int) -> list[Group]:
    sizes, widths = _SEARCHES[level]
    return list(dict.fromkeys([default_group(step), *(_shaped(step, n, width) for n in sizes for width in widths)]))
