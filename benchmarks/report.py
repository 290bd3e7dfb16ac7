"""What the benchmarks print and save."""

import json
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar

import click
from rich.console import Console
from rich.progress import track

import armpy
from armpy.cli.display import print_line
from armpy.system import SYSTEM

Item = TypeVar("Item")
OUTPUT_FILE = click.Path(dir_okay=False, writable=True, path_type=Path)
json_option = click.option("--json", "json_path", type=OUTPUT_FILE, help="Also save the figures here.")


def with_progress(items: Sequence[Item], description: str) -> Iterable[Item]:
    """The bar is drawn between items only: a thread that refreshed it would take time from the engines."""
    console = Console(stderr=True)
    return track(
        items, description, console=console, auto_refresh=False, transient=True, disable=not console.is_terminal
    )


def print_markdown(headers: Sequence[str], rows: Iterable[Sequence[str]], words: int = 1) -> None:
    """The first `words` columns are aligned left. The others hold numbers."""
    cells = [[cell.replace("|", r"\|") for cell in row] for row in (headers, *rows)]
    widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * (width - 1) + ("-" if i < words else ":") for i, width in enumerate(widths)])
    for row in cells:
        padded = (f"{cell:{'<' if i < words else '>'}{widths[i]}}" for i, cell in enumerate(row))
        print_line(f"| {' | '.join(padded)} |")
    print_line()


def save_json(path: Path | None, results: Any) -> None:
    if path:
        versions = {"armpy": armpy.__version__, "LiteRT": version("ai-edge-litert")}
        path.write_text(
            json.dumps({"processor": SYSTEM.processor(), "versions": versions, "results": results}, indent=2)
        )
