"""The names of a model's classes."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from armpy.prediction.errors import InputError, OptionError

_MOST_CLASSES = 1 << 20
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
        self.source, self.lines, self._is_exact = source, [line.strip() for line in lines], is_exact
        if not is_exact:
            self.lines = "\n".join(self.lines).strip().split("\n")
        self._names = self.lines if is_exact else _without_numbers(list(filter(None, self.lines)))
        self.count = len(self._names)
        if not any(self._names):
            raise InputError(f"{source} has no labels")

    @classmethod
    def from_file(cls, path: str | os.PathLike[str]) -> Labels:
        return cls(str(path), lines_of(str(path), Path(path).read_bytes()))

    @classmethod
    def from_names(cls, source: str, names: Iterable[Any] | Mapping[Any, Any]) -> Labels:
        """In the order of their classes, or by their classes' numbers."""
        if isinstance(names, Mapping):
            numbered = {int(number): name for number, name in names.items()}
            if (last := max(numbered, default=-1)) >= _MOST_CLASSES:
                raise InputError(f"{source} names class {last}")
            names = [numbered.get(number, "") for number in range(last + 1)]
        return cls(source, map(str, names), is_exact=True)

    def names(self, classes: int | None, has_background: bool = False) -> list[str]:
        """A first line for the background is skipped if the model has no class for it, as is a closing note."""
        names = self._names
        if classes is None:
            return names[1:] if not (has_background or self._is_exact) and _BACKGROUND.search(names[0]) else names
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
