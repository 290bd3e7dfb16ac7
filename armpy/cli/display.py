"""Print a command's report. Names come from models, so no text is read as markup."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from typing import Any

import click
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from armpy.terminal import printable

json_option = click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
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
