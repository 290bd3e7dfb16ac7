"""A model's bytes, which nothing may change once it is loaded."""

from __future__ import annotations

import contextlib
import mmap
import os
import stat
from typing import Any

from armpy.errors import FileNotFoundException
from armpy.value import divide_up

_HUGE_PAGE = 1 << 21


def read_file(path: str | bytes | os.PathLike[Any]) -> memoryview:
    """The file's bytes. They are read, not mapped, so that a later change to the file cannot reach the model."""
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            raise FileNotFoundException(f"Could not open {os.fsdecode(path)!r}: it is not a regular file")
        with open(path, "rb") as file:
            if status.st_size < _HUGE_PAGE // 2:
                return memoryview(file.read())
            # Page faults are most of the cost of reading, and huge pages cut it to a third.
            memory = mmap.mmap(-1, divide_up(status.st_size, _HUGE_PAGE) * _HUGE_PAGE, mmap.MAP_PRIVATE)
            with contextlib.suppress(OSError):
                memory.madvise(mmap.MADV_HUGEPAGE)
            return memoryview(memory)[: file.readinto(memory)]
    except (OSError, ValueError) as error:
        reason = error.strerror if isinstance(error, OSError) else error
        raise FileNotFoundException(f"Could not open {os.fsdecode(path)!r}: {reason}") from error


def unchanging(content: Any) -> bytes:
    """A buffer's bytes, copied if its owner could still change them."""
    return content if type(content) is bytes else memoryview(content).tobytes()
