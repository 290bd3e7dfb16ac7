"""`armpy conform`"""

from __future__ import annotations

import functools
import traceback
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any

import click

from armpy.backends.registry import why_unavailable
from armpy.cli.display import print_json, print_line, print_table, progress
from armpy.cli.model import dynamic_backends_option
from armpy.cli.options import json_option
from armpy.cli.peers import LiteRt
from armpy.conformance import routes
from armpy.conformance.calls import layer_cases

_OUTCOMES = ("passed", "failed", "refused")
_SHOWN_FAILURES = 5


@click.command()
@click.argument("backend")
@click.option("--match", default="", metavar="TEXT", help="Only the cases whose names contain this.")
@click.option("--operators", is_flag=True, help="Also hold TFLite models to LiteRT's results. Needs ai-edge-litert.")
@dynamic_backends_option
@json_option
def conform(backend: str, match: str, operators: bool, as_json: bool) -> None:
    """Run armpy's layer cases on a backend.

    A case that the backend refuses falls back to CpuRef, and is no failure.
    """
    if not __debug__:
        raise click.UsageError("the cases are assertions, which Python's -O switch removes")
    if reason := why_unavailable(backend):
        raise click.ClickException(f"{backend} is unavailable: {reason}")
    chosen = [(name, check) for name, check in _checks(operators).items() if match in name]
    if not chosen:
        raise click.UsageError(f"no case has {match!r} in its name")
    report: dict[str, Any] = {"backend": backend, "passed": [], "failed": {}, "refused": []}
    for name, check in progress(chosen, backend):
        try:
            report["passed" if check(backend) else "refused"].append(name)
        except Exception:
            report["failed"][name] = traceback.format_exc()
    (print_json if as_json else _print)(report)
    if report["failed"]:
        raise click.ClickException(f"{backend} failed {len(report['failed'])} of {len(chosen)} cases")
    if not report["passed"]:
        raise click.ClickException(f"{backend} refused every case, so nothing was tested")


def _checks(operators: bool) -> dict[str, Callable[[str], bool]]:
    checks: dict[str, Callable[[str], bool]] = {
        f"layers/{case.name}": functools.partial(routes.check, case) for case in layer_cases()
    }
    if operators:
        if not LiteRt.is_installed():
            raise click.UsageError("--operators needs LiteRT: pip install ai-edge-litert")
        from armpy.conformance.cases import operator_cases

        checks |= {f"operators/{case.name}": case.check for case in operator_cases()}
    return checks


def _print(report: dict[str, Any]) -> None:
    for position, (name, trace) in enumerate(report["failed"].items()):
        print_line(f"FAILED {name}")
        if position < _SHOWN_FAILURES:
            for line in [*trace.splitlines(), ""]:
                print_line(line)
    families: dict[str, Counter[str]] = defaultdict(Counter)
    for outcome in _OUTCOMES:
        for name in report[outcome]:
            families[name.partition(".")[0]][outcome] += 1
    rows = [[family, *(counts[outcome] for outcome in _OUTCOMES)] for family, counts in sorted(families.items())]
    rows.append(["all", *(len(report[outcome]) for outcome in _OUTCOMES)])
    print_table(["Family", *map(str.title, _OUTCOMES)], rows, words=["Family"])
