"""`armpy compare`"""

from __future__ import annotations

import contextlib
from pathlib import Path
from typing import Any

import click
import numpy as np

from armpy.cli.display import number, print_json, print_line, print_table, progress
from armpy.cli.inputs import Reading, Sources, reading_options, source_options
from armpy.cli.litert import run_in_litert
from armpy.cli.model import Engine, Model, engine_options
from armpy.cli.options import json_option, model_argument, words
from armpy.cli.outputs import plain
from armpy.cli.slices import Slices
from armpy.conformance.contract import float_tolerance
from armpy.frontend.files import read_file
from armpy.frontend.view import OperatorView, TensorView
from armpy.optimizer.placement import Preferences
from armpy.tflite import reader
from armpy.tflite.storage import HANDLE_TYPES
from armpy.value import Array, Value

_RANDOM = ("RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL", "MULTINOMIAL")
_DYNAMIC_RANGE_SHARE = 0.05
_STEPS_BY_WIDTH = {2: 16}


@click.command()
@model_argument
@source_options
@click.option("--against", default="CpuRef", show_default=True, metavar="ID,...", help="Other backends, or LiteRT.")
@click.option("--tolerance", type=click.FloatRange(0), default=1.0, help="Allow this many times the usual difference.")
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
    model = _loaded(path, engine)
    arrays = [feed.array for feed in sources.read(model.inputs, reading)]
    file = reader.Model(read_file(path))
    ours = Slices(file, Preferences(engine.backends, engine.by_backend()))
    theirs: Slices | _LiteRtTensors
    if against.lower() == "litert":
        interpreter, expected = run_in_litert(path, arrays, "reference", experimental_preserve_all_tensors=True)
        theirs = _LiteRtTensors(interpreter)
    else:
        other = engine._replace(backends=words(against), options={})
        expected = _loaded(path, other).run(arrays)
        theirs = Slices(file, Preferences(other.backends, other.by_backend()))
    rows, tensors = [], dict(zip(ours.subgraph.inputs, arrays, strict=True))
    for op in progress(ours.operators, "Comparing"):
        (results, backends), (wanted, _) = ours.run(op, tensors), theirs.run(op, tensors)
        for tensor, got, want in zip(op.outputs, results, wanted, strict=True):
            tensors[tensor.number] = got if want is None else want
            if want is not None and op.code not in _RANDOM:
                allowed = tolerance * _allowed(op, tensor.value, want)
                rows.append({"layer": str(op), "backends": backends, **_difference(tensor.value, got, want, allowed)})
    ends = zip(model.outputs, model.run(arrays), expected, strict=True)
    first = next((row["layer"] for row in rows if row["differs"]), None)
    report = {"model": str(path), "against": against, "first_difference": first, "layers": rows}
    report["outputs"] = [_difference(value, got, want) for value, got, want in ends]
    if as_json:
        print_json(report)
    else:
        _print(report, layers)
    if first:
        raise click.ClickException(f"the first layer that differs from {against}'s is {first}")


def _loaded(path: Path, engine: Engine) -> Model:
    """Falling back would compare a backend with itself."""
    model = Model(path, engine)
    if reason := model.optimized.program.preferences.unavailable.get(engine.backends[0]):
        raise click.ClickException(f"{engine.backends[0]} is unavailable: {reason}")
    return model


class _LiteRtTensors:
    """Answers as `Slices` does, from a finished run. A result that LiteRT does not show is None."""

    def __init__(self, interpreter: Any) -> None:
        self._interpreter = interpreter

    def run(self, op: OperatorView, tensors: object) -> tuple[list[Array | None], list[str]]:
        return list(map(self._read, op.outputs)), []

    def _read(self, tensor: TensorView) -> Array | None:
        with contextlib.suppress(ValueError):
            array = np.asarray(self._interpreter.get_tensor(tensor.number))
            return array if array.dtype == tensor.value.dtype and tensor.type_name not in HANDLE_TYPES else None
        return None


def _allowed(op: OperatorView, value: Value, want: Array) -> float:
    if value.quantization:
        return _STEPS_BY_WIDTH.get(want.itemsize, 1)
    if want.dtype.kind in "biuO":
        return 0
    weights = [tensor.value for tensor in op.inputs[1:] if tensor and tensor.value.is_constant]
    if any(each.quantization for each in weights):  # each engine quantizes the activations in its own way
        return _DYNAMIC_RANGE_SHARE * float(np.abs(want[np.isfinite(want)]).max(initial=0))
    return float_tolerance(want)


def _difference(value: Value, got: Array, want: Array, allowed: float | None = None) -> dict[str, Any]:
    """The largest, in steps if the tensor is quantized. NaN equals NaN, and other shapes or strings are far apart."""
    if got.shape != want.shape or want.dtype == object:
        gap = 0.0 if np.array_equal(got, want) else np.inf
    elif want.dtype.kind in "iu":
        gap = int((np.maximum(got, want) - np.minimum(got, want)).view(f"u{want.itemsize}").max(initial=0))
    else:
        with np.errstate(all="ignore"):
            a, b = got.astype(np.complex128), want.astype(np.complex128)
            gaps = np.abs(a - b)[(a != b) & ~(np.isnan(a) & np.isnan(b))]
        gap = np.inf if np.isnan(gaps).any() else float(gaps.max(initial=0))
    found = {"tensor": value.name, "difference": plain(gap), "quantized": bool(value.quantization)}
    return found if allowed is None else found | {"allowed": plain(allowed), "differs": bool(gap > allowed)}


def _print(report: dict[str, Any], every_layer: bool) -> None:
    def amount(row: dict[str, Any], key: str) -> str:
        return number(row[key]) + ("" if not row["quantized"] else " step" if row[key] == 1 else " steps")

    if rows := [row for row in report["layers"] if every_layer or row["differs"]]:
        cells = [[r["layer"], ", ".join(r["backends"]), amount(r, "difference"), amount(r, "allowed")] for r in rows]
        print_table(["Layer", "Backend", "Difference", "Allowed"], cells, words=["Layer", "Backend"])
        print_line()
    for row in report["outputs"]:
        print_line(f"Output   {row['tensor']}: the whole runs are at most {amount(row, 'difference')} apart")
    differing = sum(row["differs"] for row in report["layers"])
    print_line(f"Layers   {differing} of {len(report['layers'])} results differ from {report['against']}'s")
