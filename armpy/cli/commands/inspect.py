"""`armpy inspect`"""

from __future__ import annotations

import contextlib
import io
import shutil
import subprocess
import textwrap
from collections import Counter
from pathlib import Path
from typing import Any

import click

from armpy.cli.display import number, print_json, print_line, print_table, size, typed
from armpy.cli.model import engine_options
from armpy.cli.options import NEW_FILE, WritingCommand, json_option, model_argument
from armpy.cli.placement import counted, placement_summary, print_placement
from armpy.errors import ArmnnException
from armpy.prediction.errors import OptionError
from armpy.prediction.formats import load
from armpy.prediction.formats.base import ModelFile
from armpy.prediction.model import Engine, Model
from armpy.prediction.outputs.tensors import described, plain
from armpy.prediction.predictor import Predictor
from armpy.value import UNKNOWN_SHAPE, Shape, Value, is_concrete

_DRAWN_SUFFIXES = (".svg", ".png", ".pdf")
_LONGEST_TEXT = 200


@click.command(cls=WritingCommand)
@model_argument
@click.option("--layers", is_flag=True, help="List every layer, not only those that a backend refused.")
@click.option("--graph", type=NEW_FILE, help="Draw the graph: to a .dot file or, with Graphviz, .svg, .png or .pdf.")
@engine_options
@json_option
def inspect(path: Path, layers: bool, graph: Path | None, engine: Engine, as_json: bool) -> None:
    """Show a model's tensors, metadata, operators, placement and memory.

    It does not run the model. Of one that cannot be loaded, it shows what the file says, and then the reason.
    """
    file = load(path)
    file.check_signature(engine.signature)
    report, failure = {"model": str(path), **_recorded(file, engine.signature)}, None
    try:
        predictor = Predictor(file, **engine._asdict())
    except ArmnnException as error:
        report["error"], failure = str(error), error
    else:
        model = predictor.model
        with contextlib.suppress(OptionError):
            predictor.plan_usual_shapes()
        report["inputs"] = [_tensor(*each) for each in model.inputs]
        pairs = zip(model.outputs, report["outputs"], strict=True)
        report["outputs"] = [recorded if v.shape == UNKNOWN_SHAPE else _tensor(v) for v, recorded in pairs]
        report["layers"] = [record._asdict() for record in model.optimized.GetPlacement()]
        report["memory"] |= _planned_memory(model)
        report |= placement_summary(model)
        if graph:
            _draw(model, graph)
    if as_json:
        print_json(report)
    else:
        _print(report, layers)
    if failure:
        raise failure


def _recorded(file: ModelFile, signature: str | None) -> dict[str, Any]:
    contents = file.contents(signature)
    return {
        "inputs": list(map(_tensor, contents.inputs)),
        "outputs": list(map(_tensor, contents.outputs)),
        "signatures": dict(file.signatures),
        "metadata": file.metadata(signature).summary(),
        "subgraphs": contents.subgraphs,
        "operators": dict(Counter(contents.operators).most_common()),
        "memory": {"file": len(file.data), "constants": contents.constant_bytes},
    }


def _tensor(value: Value, signature: Shape | None = None) -> dict[str, Any]:
    found = described(value, value) | ({"shape": None} if value.shape == UNKNOWN_SHAPE else {})
    if signature and signature != value.shape:
        found["shape_signature"] = signature
    if value.quantization:
        found |= {"scale": plain(value.scale), "zero_point": value.zero_point}
    return found


def _planned_memory(model: Model) -> dict[str, int]:
    """For the parts that are planned before any data is seen."""
    latest = [fitted for planner in model.optimized.program.planners if (fitted := planner.latest)]
    tables = [
        layer.descriptor.m_Compiled for each in latest for on, layer in each.concrete.placed_layers if on.runs_natively
    ]
    made = [value for fitted in latest for layer in fitted.graph.layers for value in layer.outputs]
    return {
        "inputs": sum(_sizes([each.value for each in model.inputs])),
        "outputs": sum(_sizes(model.outputs)),
        "largest_tensor": max(_sizes(made), default=0),
        "arenas": sum(table.arena_bytes for table in tables),
    }


def _sizes(values: list[Value]) -> list[int]:
    return [value.nbytes for value in values if is_concrete(value.shape)]


def _draw(model: Model, path: Path) -> None:
    if path.suffix.lower() not in _DRAWN_SUFFIXES:
        model.optimized.SerializeToDot(path)
        return
    if not (dot := shutil.which("dot")):
        raise click.ClickException(f"drawing {path} needs Graphviz's dot; install it, or ask for a .dot file")
    model.optimized.SerializeToDot(text := io.StringIO())
    drawn = subprocess.run([dot, f"-T{path.suffix[1:].lower()}"], input=text.getvalue().encode(), capture_output=True)
    if drawn.returncode:
        raise click.ClickException(f"dot failed: {drawn.stderr.decode(errors='replace').strip()}")
    path.write_bytes(drawn.stdout)


def _said(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key.replace('_', ' ')} {_said(each)}" for key, each in value.items())
    if isinstance(value, (list, tuple)):
        return " ".join(map(_said, value))
    return textwrap.shorten(number(value), _LONGEST_TEXT)


def _print(report: dict[str, Any], every_layer: bool) -> None:
    subgraphs = f", with {report['subgraphs']} subgraphs" if report["subgraphs"] > 1 else ""
    print_line(f"Model    {Path(report['model']).name}{subgraphs}")
    for side in ("Input", "Output"):
        for tensor in report[f"{side.lower()}s"]:
            resizable = f", resizable as {list(tensor['shape_signature'])}" if "shape_signature" in tensor else ""
            scaled = (
                f", scale {float(tensor['scale']):g}, zero point {tensor['zero_point']}" if "scale" in tensor else ""
            )
            print_line(f"{side:8} {typed(tensor)}{resizable}{scaled}")
    for key, names in report["signatures"].items():
        print_line(f"Call     {key}({', '.join(names['inputs'])}) gives {', '.join(names['outputs'])}")
    for key, said in report["metadata"].items():
        print_line(f"Metadata {key.replace('_', ' ')}: {_said(said)}")
    print_line(f"File     {counted(report['operators'])}")
    print_line("Memory   " + ", ".join(f"{k.replace('_', ' ')} {size(v)}" for k, v in report["memory"].items()))
    if "layers" not in report:
        return
    print_placement(report | {"refusals": []})
    rows = [
        [name, kind, backend or "chosen on the first run", "; ".join(map(": ".join, refusals.items()))]
        for name, kind, backend, refusals in map(dict.values, report["layers"])
        if every_layer or refusals
    ]
    if rows:
        print_line()
        headers = ["Layer", "Type", "Backend", "Refusals"]
        print_table(headers, rows, words=headers)
