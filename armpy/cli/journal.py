"""A batch's results: a line of JSON for each file, written as it finishes."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeAlias

import click

from armpy.system import SYSTEM

Record: TypeAlias = dict[str, Any]
_START = b'{"job": '


def _records(path: Path, job: str, restart: bool) -> list[Record]:
    """A last line with no end was cut off while it was written. A restart discards results, but no other file."""
    content = path.read_bytes()
    if restart and content.startswith(_START):
        return []
    *lines, torn = content.split(b"\n")
    try:
        records: list[Record] = [json.loads(line) for line in lines if line.strip()]
        jobs = {record["job"] for record in records if record["file"]}
        if not _START.startswith(torn[: len(_START)]):
            raise ValueError(torn)
    except (ValueError, TypeError, KeyError) as error:
        raise click.ClickException(f"{path} is not a file of results; choose another with --results") from error
    if restart:
        return []
    if jobs - {job}:
        raise click.ClickException(f"{path} is from another model or other options; choose another, or --restart")
    return records


@contextlib.contextmanager
def open_journal(
    path: Path, job: str, restart: bool, still_good: Callable[[Record], bool]
) -> Iterator[tuple[list[Record], Callable[[Record], None]]]:
    """Gives the earlier records that are still good, and a function that adds one. The others are dropped."""
    with path.open("a") as old:
        _lock(old, path)
        kept = list(filter(still_good, _records(path, job, restart)))
        draft = path.resolve().with_name(f".{path.name}.draft")
        with draft.open("w") as file:
            _lock(file, path)
            with contextlib.suppress(OSError):  # the file system may have no permissions
                draft.chmod(path.stat().st_mode)

            def add(record: Record) -> None:
                print(json.dumps({"job": job} | record), file=file, flush=True)

            for record in kept:
                add(record)
            draft.replace(path.resolve())
            yield kept, add


def _lock(file: Any, path: Path) -> None:
    if not SYSTEM.try_lock(file):
        raise click.ClickException(f"another batch is writing {path}")
