"""Writing a file whole, or not at all."""

from __future__ import annotations

import contextlib
import errno
import os
from pathlib import Path
from typing import Any

from armpy.errors import FileNotFoundException


def write_whole(path: str | os.PathLike[str], *parts: Any) -> None:
    """A reader sees the old contents or the new, and never a part. One that has mapped the old keeps them."""
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():  # a device would be replaced
        raise OSError(errno.EINVAL, "it is not a regular file", os.fspath(path))
    partial = target.with_name(f".{target.name[:64]}.{os.urandom(8).hex()}")
    try:
        with open(partial, "xb") as file:
            with contextlib.suppress(OSError):  # there is no old file, or the file system has no permissions
                partial.chmod(target.stat().st_mode)
            file.writelines(parts)
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def save_file(path: str | os.PathLike[str], content: bytes) -> None:
    try:
        write_whole(path, content)
    except OSError as error:
        raise FileNotFoundException(f"cannot write {os.fspath(path)!r}: {error.strerror}") from error
