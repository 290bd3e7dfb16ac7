"""Which of a folder's files a batch takes."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from armpy.prediction.errors import InputError, OptionError
from armpy.prediction.inputs.reader import InputReader, kind_of

MEDIA = ("picture", "sound")


def choose_files(
    folder: Path, pattern: str | None, ours: Sequence[Path], reader: InputReader
) -> tuple[list[str], list[str]]:
    """The names of those to run, and of those passed over. `ours` are the job's own files and folders."""
    names = sorted(_names(folder, ours))
    if pattern:
        chosen = sorted(_matches(folder, pattern).intersection(names))
    else:
        chosen = [name for name in names if reader.takes(kind_of(name))]
        media = [name for name in chosen if kind_of(name) in MEDIA]
        stems = {_stem(name) for name in media}
        chosen = [name for name in chosen if not (media and _is_sidecar(folder, name, stems, reader))]
    return chosen, sorted({*names} - {*chosen})


def _names(folder: Path, ours: Sequence[Path]) -> Iterator[str]:
    """Hidden files are left out. A broken link is kept, so that it is reported.

    So is a folder that is not searched, being a link or unreadable. Its name ends with a slash.
    """
    root, left_out = str(folder.resolve()), {str(path.resolve()) for path in ours}
    for parent, folders, files in os.walk(root):
        for listed in (folders, files):
            listed[:] = [name for name in listed if name[0] != "." and os.path.join(parent, name) not in left_out]
        start = os.path.join(parent, "")[len(root) :].lstrip(os.sep)
        for name in files:
            if os.path.isfile(path := os.path.join(parent, name)) or not os.path.exists(path):
                yield start + name
        for name in folders:
            if os.path.islink(path := os.path.join(parent, name)) or not os.access(path, os.R_OK | os.X_OK):
                yield start + name + os.sep


def _matches(folder: Path, pattern: str) -> set[str]:
    try:
        return {str(path.relative_to(folder)) for path in folder.rglob(pattern)}
    except (ValueError, NotImplementedError) as error:
        raise OptionError(f"--glob takes a pattern within the folder, such as '*.jpg': {error}") from error


def _stem(name: str) -> str:
    return os.path.basename(name).partition(".")[0]


def _is_sidecar(folder: Path, name: str, stems: set[str], reader: InputReader) -> bool:
    """Among pictures or sounds: text, or an array named as one of them is, that is no input for the model."""
    kind = kind_of(name)
    if kind in MEDIA or (kind == "array" and _stem(name) not in stems):
        return False
    try:
        reader.read(folder / name)
    except InputError:
        return True
    except OSError:
        return False  # the job reports it
    return False
