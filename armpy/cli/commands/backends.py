"""`armpy backends`"""

from __future__ import annotations

from typing import Any

import click

from armpy.backends.cpu.machine import chosen_variant, runnable_instruction_sets, thread_count
from armpy.backends.registry import BackendRegistryInstance, create_backend
from armpy.cli.display import print_json, print_table
from armpy.cli.model import dynamic_backends_option
from armpy.cli.options import json_option
from armpy.errors import ArmnnException


@click.command()
@dynamic_backends_option
@json_option
def backends(as_json: bool) -> None:
    """List the backends, and why any is unavailable."""
    report = list(map(_backend, BackendRegistryInstance().GetBackendIds()))
    if as_json:
        print_json(report)
    else:
        rows = [[each["id"], "yes" if each["available"] else "no", each["notes"]] for each in report]
        headers = ["Backend", "Available", "Notes"]
        print_table(headers, rows, words=headers)


def _backend(backend_id: str) -> dict[str, Any]:
    try:
        capabilities = dict(create_backend(backend_id).GetCapabilities())
    except ArmnnException as error:
        return {"id": backend_id, "available": False, "notes": str(error), "capabilities": {}}
    notes = _cpu_notes() if backend_id == "CpuAcc" else ""
    return {"id": backend_id, "available": True, "notes": notes, "capabilities": capabilities}


def _cpu_notes() -> str:
    chosen = chosen_variant().name
    others = ", ".join(name for name in runnable_instruction_sets() if name != chosen)
    return f"{chosen} kernels, threads: {thread_count(0)}" + (f"; ARMPY_ISA may choose {others}" if others else "")
