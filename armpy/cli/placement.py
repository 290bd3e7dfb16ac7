"""Which backend runs what, for a report."""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import Any

from armpy.cli.display import print_line
from armpy.prediction.model import Model


def placement_summary(model: Model) -> dict[str, Any]:
    layers: dict[str, Counter[str]] = defaultdict(Counter)
    unavailable = model.optimized.program.preferences.unavailable
    refusals = {f"{name} is unavailable: {reason}": None for name, reason in unavailable.items()}
    for record in model.optimized.GetPlacement():
        if record.backend:
            layers[record.backend][record.type] += 1
        for name in record.refusals.keys() - unavailable:
            refusals[f"{name} refused {record.type}: {record.refusals[name]}"] = None
    return {"backends": {name: dict(counts.most_common()) for name, counts in layers.items()}, "refusals": [*refusals]}


def print_placement(report: dict[str, Any]) -> None:
    for name, counts in report["backends"].items():
        print_line(f"{name:8} {counted(counts)}")
    for refusal in report["refusals"]:
        print_line(f"Note     {refusal}")


def counted(counts: dict[str, int]) -> str:
    return ", ".join(f"{count} {kind}" for kind, count in counts.items())
