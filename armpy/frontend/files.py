"""A model's bytes, which nothing may change once it is loaded."""

from __future__ import annotations

import contextlib
import io
import os
import stat
from collections.abc import Iterator
from typing import Any

from armpy.errors import FileNotFoundException
from armpy.system import HUGE_PAGE, SYSTEM
from armpy.value import round_up


@contextlib.contextmanager
def opened(path: str | bytes | os.PathLike[Any]) -> Iterator[io.BufferedReader]:
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):
            raise FileNotFoundException(f"Could not open {os.fsdecode(path)!r}: it is not a regular file")
        with open(path, "rb") as file:
            yield file
    except (OSError, ValueError) as error:
        reason = error.strerror if isinstance(error, OSError) else error
        raise FileNotFoundException(f"Could not open {os.fsdecode(path)!r}: {reason}") from error


def large_buffer(size: int) -> memoryview:
    """Page faults are most of the cost of reading, and huge pages cut it to a third."""
    return memoryview(SYSTEM.map_pages(size + 1 if size < HUGE_PAGE // 2 else round_up(size, HUGE_PAGE)))


def read_file(path: str | bytes | os.PathLike[Any]) -> memoryview:
    """The file's bytes. They are read, not mapped, so that a later change to the file cannot reach the model."""
    with opened(path) as file:
        if (size := os.fstat(file.fileno()).st_size) < HUGE_PAGE // 2:
            return memoryview(file.read())
        memory = large_buffer(size)
        return memory[: file.readinto(memory)]


def unchanging(content: Any) -> bytes:
    """A buffer's bytes, copied if its owner could still change them."""
    return content if type(content) is bytes else memoryview(content).tobytes()
