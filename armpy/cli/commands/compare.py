"""`armpy compare`"""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click
import numpy as np

from armpy.cli.differences import amount, largest_difference
from armpy.cli.display import print_json, print_line, print_table
from armpy.cli.inputs import Sources, reading_options, source_options
from armpy.cli.model import engine_options
from armpy.cli.options import Real, json_option, model_argument, words
from armpy.cli.peers import PEERS, peer_of
from armpy.cli.slices import SLICED_FORMATS, Compared, Other, compare_operators
from armpy.conformance.contract import float_tolerance
from armpy.prediction.formats import load
from armpy.prediction.inputs.reader import Reading
from armpy.prediction.model import Engine, Model
from armpy.prediction.outputs.tensors import plain

_DYNAMIC_RANGE_SHARE = 0.05
_STEPS_BY_WIDTH = {2: 16}


@click.command()
@model_argument
@source_options
@click.option(
    "--against", default="CpuRef", show_default=True, metavar="ID,...", help="Other backends, LiteRT or ONNXRuntime."
)
@click.option("--tolerance", type=Real(0), default=1.0, help="Allow this many times the usual difference.")
@click.option("--layers", is_flag=True, help="List every layer, not only those that differ.")
@reading_options
@engine_options
@json_option
def compare(
    path: Path,
    sources: Sources,
    against: str,
    tolerance: float,
    layers: bool,
    reading: Reading,
    engine: Engine,
    as_json: bool,
) -> None:
    """Name the first layer where two backends differ.

    Each operator runs alone, on the inputs that it had in the run that it is compared against, so that rounding does
    not add up. The status is 1 if a layer differs. The inputs are as for `armpy run`.
    """
    file = load(path)
    model, arrays = sources.loaded(file, engine, reading)
    _check_available(model)
    other: Other
    if named := next((kind for kind in PEERS.values() if _plain(kind.name) == _plain(against)), None):
        if not isinstance(peer := peer_of(model), named):
            raise click.UsageError(f"{named.name} does not run {file.format} models")
        expected, other = peer.trace(arrays)
    else:
        other = engine._replace(backends=words(against), options={}, fast_math=False)
        _check_available(theirs := Model(file, other))
        expected = theirs.run(arrays)
    ends = [
        Compared(f"output {value.name}", list(engine.backends), value, got, want, bool(value.quantization))
        for value, got, want in zip(model.outputs, model.run(arrays), expected, strict=True)
    ]
    rows = [
        {"layer": each.layer, "backends": each.backends} | _difference(each, tolerance * _allowed(each))
        for each in (compare_operators(model, arrays, other) if file.format in SLICED_FORMATS else ends)
    ]
    first = next((row["layer"] for row in rows if row["differs"]), None)
    report = {"model": str(path), "against": against, "first_difference": first, "layers": rows}
    report["outputs"] = list(map(_difference, ends))
    if as_json:
        print_json(report)
    else:
        _print(report, layers)
    if first:
        raise click.ClickException(f"the first layer that differs from {against}'s is {first}")


def _plain(name: str) -> str:
    return name.lower().replace(" ", "")


def _check_available(model: Model) -> None:
    """Falling back would compare a backend with itself."""
    first = model.engine.backends[0]
    if reason := model.optimized.program.preferences.unavailable.get(first):
        raise click.ClickException(f"{first} is unavailable: {reason}")


def _allowed(compared: Compared) -> float:
    want = compared.want
    if compared.is_quantized:
        return _STEPS_BY_WIDTH.get(want.itemsize, 1)
    if want.dtype.kind in "biuO":
        return 0
    if compared.has_quantized_weights:  # each engine quantizes the activations in its own way
        return _DYNAMIC_RANGE_SHARE * float(np.abs(want[np.isfinite(want)]).max(initial=0))
    return float_tolerance(want)


def _difference(compared: Compared, allowed: float | None = None) -> dict[str, Any]:
    gap = largest_difference(compared.got, compared.want)
    found = {"tensor": compared.value.name, "difference": plain(gap), "quantized": compared.is_quantized}
    return found if allowed is None else found | {"allowed": plain(allowed), "differs": bool(gap > allowed)}


def _print(report: dict[str, Any], every_layer: bool) -> None:
    if rows := [row for row in report["layers"] if every_layer or row["differs"]]:
        cells = [
            [
                r["layer"],
                ", ".join(r["backends"]),
                amount(r["difference"], r["quantized"]),
                amount(r["allowed"], r["quantized"]),
            ]
            for r in rows
        ]
        print_table(["Layer", "Backend", "Difference", "Allowed"], cells, words=["Layer", "Backend"])
        print_line()
    for row in report["outputs"]:
        print_line(
            f"Output   {row['tensor']}: the whole runs are at most {amount(row['difference'], row['quantized'])} apart"
        )
    differing = sum(row["differs"] for row in report["layers"])
    print_line(f"Layers   {differing} of {len(report['layers'])} results differ from {report['against']}'s")
