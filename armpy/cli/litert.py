"""LiteRT as a baseline, for the commands that can use it if it is installed."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import click

from armpy.value import Array


def has_litert() -> bool:
    return find_spec("ai_edge_litert") is not None


def run_in_litert(path: Path, arrays: Sequence[Array], kernels: str, **options: Any) -> tuple[Any, list[Array]]:
    """An interpreter that has run once, and its results."""
    if not has_litert():
        raise click.UsageError("this needs LiteRT: pip install ai-edge-litert")
    from armpy.conformance.compare import open_in_litert, run

    try:
        with warnings.catch_warnings(action="ignore"):
            interpreter = open_in_litert(path.read_bytes(), kernels, **options)
        return interpreter, run(interpreter, arrays)
    except (ValueError, RuntimeError) as error:
        raise click.ClickException(f"LiteRT cannot run the model: {error}") from error
