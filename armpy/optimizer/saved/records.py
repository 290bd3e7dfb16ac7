"""The file: a list of records, each with a checksum. It is only ever appended to or replaced, so it can be mapped."""

from __future__ import annotations

import contextlib
import errno
import mmap
import os
import stat
import struct
import weakref
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from xxhash import xxh3_64_digest, xxh3_128, xxh3_128_digest

from armpy._kernels.copies import same_bytes
from armpy.system import SYSTEM
from armpy.value import round_up

_MAGIC = b"ARMPYPL1"
_HEADER = struct.Struct("8s16s16s16sQQ")
_HEADER_BYTES = _HEADER.size + 8  # with its own checksum
_CHUNK = 128 << 10  # bytes, which stay in the L2 cache
ALIGNMENT = 64
PAGE = 64 << 10  # the largest of any machine that may meet the file


class Record(NamedTuple):
    """`source` stands for the model, the options and the machine, and `digest` for the contents."""

    source: bytes
    key: bytes
    digest: bytes
    start: int
    size: int


class NewRecord(NamedTuple):
    source: bytes
    key: bytes
    parts: Sequence[Any]
    """Buffers of bytes, end to end."""

    def digest(self) -> bytes:
        hasher = xxh3_128()
        for part in self.parts:
            hasher.update(part)
        return hasher.digest()


class Records:
    """The file as it was when it was opened. One that is missing or unreadable has none."""

    def __init__(self, path: str) -> None:
        self.by_key: dict[bytes, list[Record]] = {}
        self.status: tuple[int, ...] = ()
        self.size, self.start = 0, b""
        self.is_whole = False
        """Whether the file ends with its last record."""
        self.is_damaged = False
        self._verified: set[Record] = set()
        with contextlib.suppress(OSError, ValueError):
            self.descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # a pipe would make it wait
            weakref.finalize(self, os.close, self.descriptor)
            if stat.S_ISREG((status := os.fstat(self.descriptor)).st_mode):
                self.status, self.size = status_of(status), status.st_size
                self._mapping = mmap.mmap(self.descriptor, self.size, prot=mmap.PROT_READ)
                self._view, self.start = memoryview(self._mapping), os.pread(self.descriptor, 8, 0)
                self._scan()

    def _scan(self) -> None:
        place = 0
        while len(header := os.pread(self.descriptor, _HEADER_BYTES, place)) == _HEADER_BYTES:
            magic, *fields = _HEADER.unpack_from(header)
            record, is_sound = Record(*fields), xxh3_64_digest(header[: _HEADER.size]) == header[_HEADER.size :]
            if not (is_sound and magic == _MAGIC and place < record.start <= self.size - record.size):
                return
            self.by_key.setdefault(record.key, []).append(record)
            place = record.start + record.size
        self.is_whole = place == self.size

    def contents(self, record: Record) -> memoryview | None:
        """None once any record has been found damaged, so that the file is rebuilt."""
        view = self._view[record.start : record.start + record.size]
        if record not in self._verified:
            self.is_damaged = self.is_damaged or xxh3_128_digest(view) != record.digest
            self._verified.add(record)
        return None if self.is_damaged else view

    def first(self, key: bytes) -> memoryview | None:
        return self.contents(self.by_key[key][0]) if key in self.by_key else None

    def same_as(self, file: Any) -> tuple[Record, memoryview] | None:
        """The record that has just the bytes of this file, and its contents."""
        size, chunk = os.fstat(file.fileno()).st_size, memoryview(bytearray(_CHUNK))
        for record, *_ in self.by_key.values():
            if record.size == size and record.key == record.digest:
                view = self._view[record.start : record.start + size]
                file.seek(0)
                if all(same_bytes(chunk[: file.readinto(chunk)], view[n : n + _CHUNK]) for n in range(0, size, _CHUNK)):
                    self.release(record)
                    return record, view
        return None

    def release(self, record: Record) -> None:
        """Take a record that starts on a page out of the process's memory, until it is read again."""
        SYSTEM.release_pages(self._mapping, record.start, record.size)


def status_of(status: os.stat_result) -> tuple[int, ...]:
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns


def encoded(records: Sequence[NewRecord], place: int) -> list[Any]:
    """The bytes to write at this place in the file. A large record starts on a page, so that it can be mapped alone."""
    parts: list[Any] = []
    for record in records:
        size = sum(memoryview(part).nbytes for part in record.parts)
        start = round_up(place + _HEADER_BYTES, PAGE if size >= PAGE else ALIGNMENT)
        header = _HEADER.pack(_MAGIC, record.source, record.key, record.digest(), start, size)
        parts += [(header + xxh3_64_digest(header)).ljust(start - place, b"\0"), *record.parts]
        place = start + size
    return parts


@contextlib.contextmanager
def locked(path: str) -> Iterator[Any]:
    """The file, to append to. It raises BlockingIOError if another process is writing it."""
    with open(os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NONBLOCK, 0o666), "ab") as file:
        if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
            raise OSError(errno.EINVAL, "it is not a regular file")
        if not SYSTEM.try_lock(file):
            raise BlockingIOError
        yield file
