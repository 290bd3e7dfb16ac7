"""Pieces of command lines that several commands share."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeAlias

import click

Decorator: TypeAlias = Callable[[Callable[..., Any]], Callable[..., Any]]
EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
NEW_FILE = click.Path(dir_okay=False, path_type=Path)
FOLDER = click.Path(file_okay=False, path_type=Path)

model_argument = click.argument("path", metavar="MODEL", type=EXISTING_FILE)
json_option = click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")


class Real(click.FloatRange):
    """NaN would pass for a member of any range."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if math.isnan(number := super().convert(value, param, ctx)):
            self.fail(f"{value} is not a number.", param, ctx)
        return number


def grouped(name: str, kind: Any, *options: Decorator) -> Decorator:
    """Adds options, whose values reach the command as one parameter: a NamedTuple with a field for each."""

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(command)
        def gather(**values: Any) -> Any:
            group = kind(*map(values.pop, kind._fields))
            return command(**values, **{name: group})

        decorated: Callable[..., Any] = gather
        for option in reversed(options):
            decorated = option(decorated)
        return decorated

    return decorate


def assignments(convert: Callable[[str], Any]) -> Callable[[click.Context, click.Parameter, Any], dict[str, Any]]:
    """The callback of a repeatable NAME=VALUE option."""

    def parse(context: click.Context, parameter: click.Parameter, texts: tuple[str, ...]) -> dict[str, Any]:
        pairs = [text.partition("=") for text in texts]
        if not all(name and value for name, _, value in pairs):
            raise click.BadParameter(f"it takes {parameter.metavar}")
        if len({name for name, _, _ in pairs}) < len(pairs):
            raise click.BadParameter("a name is given twice")
        return {name: convert(value) for name, _, value in pairs}

    return parse


def words(text: str | None) -> list[str]:
    return (text or "").replace(",", " ").split()


class WritingCommand(click.Command):
    """It refuses to write a NEW_FILE over a file that it reads."""

    def invoke(self, ctx: click.Context) -> Any:
        check_not_read(ctx, _paths([ctx.params[str(each.name)] for each in self.params if each.type is NEW_FILE]))
        return super().invoke(ctx)


def check_not_read(context: click.Context, written: Iterable[Path]) -> None:
    given = [context.params.get(str(each.name)) for each in context.command.params if each.type is not NEW_FILE]
    read = [path for path in _paths(given) if path.is_file()]
    for path in written:
        if path.is_file() and any(map(path.samefile, read)):
            raise click.UsageError(f"{path} is a file that the command reads, and is never overwritten")


def _paths(given: Any) -> list[Path]:
    if isinstance(given, (list, tuple, dict)):
        return [path for each in (given.values() if isinstance(given, dict) else given) for path in _paths(each)]
    return [given] if isinstance(given, Path) else []
