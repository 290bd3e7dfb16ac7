"""Writing the files that several processes share."""

from __future__ import annotations

import os
import threading
from pathlib import Path


def write_whole(path: Path, contents: bytes) -> None:
    """A reader sees the old contents or the new, and never a part."""
    partial = path.with_name(f"{path.name}.{os.getpid()}.{threading.get_ident()}")
    try:
        partial.write_bytes(contents)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
