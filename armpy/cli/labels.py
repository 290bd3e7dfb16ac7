"""Class names from a text file."""

from __future__ import annotations

import re
from pathlib import Path

import click

_BACKGROUND = re.compile(r"background|dummy|\?\?\?", re.IGNORECASE)


def read_labels(path: Path, classes: int) -> list[str]:
    """One name a line. A first line for the background is skipped if the model has no class for it."""
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        raise click.ClickException(f"{path} is not UTF-8 text; save it as that") from error
    names = [line.strip() for line in text.split("\n") if line.strip()]
    if len(names) == classes + 1 and _BACKGROUND.search(names[0]):
        return names[1:]
    if len(names) != classes:
        raise click.ClickException(f"{path} has {len(names)} labels, and the model has {classes} classes")
    return names
