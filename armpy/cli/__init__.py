"""The `armpy` command. Each module of `commands` defines the subcommand of its name."""

from __future__ import annotations

import atexit
import gc
import importlib
import io
import pkgutil
import sys
from collections.abc import Sequence
from typing import NoReturn

import click

from armpy.cli import commands
from armpy.errors import ArmnnException
from armpy.garbage import defers_collection
from armpy.terminal import printable
from armpy.version import __version__


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [module.name for module in pkgutil.iter_modules(commands.__path__)]

    @defers_collection
    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = getattr(importlib.import_module(f"{commands.__name__}.{cmd_name}"), cmd_name)
        return command


@click.group(cls=_Commands, invoke_without_command=True, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__)
@click.pass_context
def armpy(context: click.Context) -> None:
    """Run and measure TFLite and ONNX models."""
    if context.invoked_subcommand is None:
        click.echo(context.get_help())


def main(arguments: Sequence[str] | None = None) -> None:
    """Any failure is one line on standard error, and a status that is not zero."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a label need not fit the locale's encoding
    atexit.register(gc.freeze)  # the collections at exit would take longer than most models do to load
    try:
        armpy.main(arguments, "armpy", standalone_mode=False)
    except click.ClickException as error:
        _fail(error.format_message(), error.exit_code)
    except (ArmnnException, OSError) as error:
        from armpy.prediction.errors import OptionError  # that package is most of a command's start-up

        _fail(str(error), click.UsageError.exit_code if isinstance(error, OptionError) else 1)
    except MemoryError:
        _fail("there is not enough memory", 1)
    except click.Abort:
        _fail("interrupted", 130)


def _fail(message: str, status: int) -> NoReturn:
    click.echo(f"armpy: {printable(message)}", err=True)
    sys.exit(status)
