"""Text files: class names, and a tensor's elements."""

from __future__ import annotations

import re
from pathlib import Path

import click
import numpy as np

from armpy.value import Array

_BACKGROUND = re.compile(r"background|dummy|\?\?\?", re.IGNORECASE)
_NUMBERED = re.compile(r"(\d{1,6})[\s:,]+(\S.*)")
_ELEMENT = re.compile(r'[^\s,;"]+')


def lines_of(name: str, content: bytes) -> list[str]:
    try:
        return [line.decode("utf-8-sig") for line in content.splitlines()]
    except UnicodeDecodeError as error:
        raise click.ClickException(f"{name} is not UTF-8 text; save it as that") from error


def read_numbers(name: str, content: bytes) -> Array:
    """Separated by spaces, commas, semicolons or lines, with comments as `np.savetxt` writes them.

    Integers never pass through floats.
    """
    numbers: list[float] = []
    for line_number, line in enumerate(lines_of(name, content), 1):
        for word in _ELEMENT.findall(line.partition("# ")[0]):
            try:
                numbers.append(int(word) if word.lstrip("+-").isdecimal() else float(word))
            except ValueError:
                raise click.ClickException(f"{name}, line {line_number}: {word[:40]!r} is not a number") from None
    return np.array(numbers)


class Labels:
    """A name on each line, which may start with the class's number if the first is 0."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.lines = "\n".join(line.strip() for line in lines_of(str(path), path.read_bytes())).strip().split("\n")

    def names(self, classes: int | None, has_background: bool) -> list[str]:
        """A first line for the background is skipped if the model has no class for it, as is a closing note."""
        lines = _without_numbers(list(filter(None, self.lines)))
        if classes is None:
            return lines[1:] if lines and not has_background and _BACKGROUND.search(lines[0]) else lines
        if len(lines) == classes + 1 and _BACKGROUND.search(lines[0]):
            return lines[1:]
        if len(lines) != classes and [*self.lines, ""].index("") != classes:
            raise click.ClickException(f"{self.path} has {len(lines)} labels, and the model has {classes} classes")
        return lines[:classes]


def _without_numbers(lines: list[str]) -> list[str]:
    """A number that is left out, as in COCO's list, gets no name."""
    numbered = {int(match[1]): match[2] for line in lines if (match := _NUMBERED.fullmatch(line))}
    if len(numbered) != len(lines) or 0 not in numbered:
        return lines
    return [numbered.get(number, "") for number in range(max(numbered) + 1)]
