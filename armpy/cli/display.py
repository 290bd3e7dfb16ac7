"""Print a command's report. Names come from models, so no text is read as markup."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

import click
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from armpy.terminal import printable

T = TypeVar("T")
_PIPE_WIDTH = 1000


def print_json(report: Any) -> None:
    click.echo(json.dumps(report, indent=2))


def print_line(text: str = "") -> None:
    click.echo(printable(text))


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]], words: Sequence[str] = ()) -> None:
    """The columns in `words` are aligned left, and may wrap. The others hold numbers."""
    columns = [Column(h, overflow="fold") if h in words else Column(h, justify="right", no_wrap=True) for h in headers]
    table = Table(*columns, box=None)
    for row in rows:
        table.add_row(*(Text(printable(str(cell))) for cell in row))
    Console(width=None if Console().is_terminal else _PIPE_WIDTH).print(table)


def duration(seconds: float) -> str:
    if seconds < 1e-3:
        return f"{seconds * 1e6:.1f} us"
    return f"{seconds * 1e3:.2f} ms" if seconds < 1 else f"{seconds:.2f} s"


def size(count: int) -> str:
    if count < 1 << 20:
        return f"{count} B" if count < 1 << 10 else f"{count / (1 << 10):.1f} KiB"
    return f"{count / (1 << 20):.1f} MiB"


def number(element: Any) -> str:
    return f"{element:.4g}" if isinstance(element, float) else str(element)


def typed(tensor: dict[str, Any]) -> str:
    return f"{tensor['name']}: {tensor['type']}{'[?]' if tensor['shape'] is None else list(tensor['shape'])}"


def progress(items: Iterable[T], title: str, total: int | None = None) -> Iterable[T]:
    """A bar on standard error, if that is a terminal."""
    if not sys.stderr.isatty():
        return items
    from rich.progress import track

    return track(items, printable(title), total, console=Console(stderr=True), transient=True, refresh_per_second=4)
