"""The files that follow a .tflite model as a ZIP archive, such as its labels. Nothing is written to disk."""

from __future__ import annotations

import contextlib
import io
import zipfile
import zlib
from collections.abc import Mapping

from armpy.limits import MAX_PACKED_BYTES

_DIRECTORY_END = b"PK\x05\x06"
_DIRECTORY_END_BYTES = 1 << 17  # with the longest comment


class Attachments:
    """It unpacks no more than `limit` bytes in all."""

    def __init__(self, model: memoryview, limit: int = MAX_PACKED_BYTES) -> None:
        self._limit, self._unpacked, self._zip = limit, 0, None
        with contextlib.suppress(zipfile.BadZipFile, ValueError, NotImplementedError):  # most models have none
            if _DIRECTORY_END in bytes(model[-_DIRECTORY_END_BYTES:]):  # the copy below would slow each load
                self._zip = zipfile.ZipFile(io.BytesIO(model[-2 * limit :]))
        self.names = dict.fromkeys(self._zip.namelist() if self._zip else ()).keys()

    def read(self, name: str) -> bytes:
        """It raises ValueError for one that is missing, damaged or too large."""
        if self._zip is None or name not in self.names:
            raise ValueError(f"{name} is not packed in it")
        entry = self._zip.getinfo(name)
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # zipfile bounds only these
            raise ValueError(f"{name} is neither stored nor deflated")
        if self._unpacked + entry.file_size > self._limit:
            raise ValueError(f"its packed files hold more than {self._limit} bytes")
        self._unpacked += entry.file_size
        try:
            with self._zip.open(entry) as file:
                return file.read(entry.file_size)
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OverflowError) as error:
            raise ValueError(f"{name} is damaged: {error}") from error


def with_attachments(model: bytes, files: Mapping[str, bytes]) -> bytes:
    """They are stored, since the metadata's rules allow no compression."""
    if not files:
        return model
    with zipfile.ZipFile(result := io.BytesIO(model), "a") as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content)
    return result.getvalue()
