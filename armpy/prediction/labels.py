"""The names of a model's classes."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from pathlib import Path

from armpy.prediction.errors import InputError, OptionError

_BACKGROUND = re.compile(r"background|dummy|\?\?\?", re.IGNORECASE)
_NUMBERED = re.compile(r"(\d{1,6})[\s:,]+(\S.*)")


def lines_of(name: str, content: bytes) -> list[str]:
    try:
        return [line.decode("utf-8-sig") for line in content.splitlines()]
    except UnicodeDecodeError as error:
        raise InputError(f"{name} is not UTF-8 text; save it as that") from error


class Labels:
    """A name on each line, which may start with the class's number if the first is 0."""

    def __init__(self, source: str, lines: Iterable[str], is_exact: bool = False) -> None:
        """With `is_exact`, line n is the name of class n, whatever it looks like."""
        self.source, self.lines = source, [line.strip() for line in lines]
        if not is_exact:
            self.lines = "\n".join(self.lines).strip().split("\n")
        self._names = self.lines if is_exact else _without_numbers(list(filter(None, self.lines)))
        self.count = len(self._names)
        if not any(self._names):
            raise InputError(f"{source} has no labels")

    @classmethod
    def from_file(cls, path: str | os.PathLike[str]) -> Labels:
        return cls(str(path), lines_of(str(path), Path(path).read_bytes()))

    def names(self, classes: int | None, has_background: bool = False) -> list[str]:
        """A first line for the background is skipped if the model has no class for it, as is a closing note."""
        names = self._names
        if classes is None:
            return names[1:] if names and not has_background and _BACKGROUND.search(names[0]) else names
        if len(names) == classes + 1 and _BACKGROUND.search(names[0]):
            return names[1:]
        if len(names) == classes:
            return names
        if len(self.lines) == classes:  # a blank line stands for a class with no name
            return self.lines
        if [*self.lines, ""].index("") != classes:
            raise OptionError(f"{self.source} has {len(names)} labels, and the model has {classes} classes")
        return names[:classes]


def _without_numbers(lines: list[str]) -> list[str]:
    """A number that is left out, as in COCO's list, gets no name."""
    numbered = {int(match[1]): match[2] for line in lines if (match := _NUMBERED.fullmatch(line))}
    if len(numbered) != len(lines) or 0 not in numbered:
        return lines
    return [numbered.get(number, "") for number in range(max(numbered) + 1)]
