"""`armpy convert`"""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Collection
from pathlib import Path
from typing import Any

import click
import numpy as np

from armpy.armnn.serializer import serialized
from armpy.cli.differences import amount, largest_difference
from armpy.cli.display import print_json, print_line, size, typed
from armpy.cli.inputs import Sources, reading_options, source_options
from armpy.cli.model import shape_option, signature_option
from armpy.cli.options import EXISTING_FILE, NEW_FILE, WritingCommand, json_option
from armpy.cli.peers import LiteRt
from armpy.export.edges import to_channels_last
from armpy.export.graph import Written
from armpy.files import save_file
from armpy.layers.boundary import Input, Output
from armpy.prediction.formats import load
from armpy.prediction.formats.base import ModelFile
from armpy.prediction.formats.tflite import TfLiteFile
from armpy.prediction.formats.tflite_metadata import PROPERTIES_FILE
from armpy.prediction.inputs.reader import Reading
from armpy.prediction.model import Engine, Model, input_position
from armpy.prediction.outputs.tensors import described, plain
from armpy.rewrites.transposes import permuted, ranked
from armpy.tflite.attachments import with_attachments
from armpy.tflite.exporter.models import rewritten
from armpy.tflite.exporter.networks import exported
from armpy.value import Array, Shape, Value, is_concrete

_WRITERS = {".tflite": exported, ".armnn": serialized}


@click.command(cls=WritingCommand)
@click.argument("source", type=EXISTING_FILE)
@click.argument("target", type=NEW_FILE)
@source_options
@shape_option
@click.option("--channels-last", is_flag=True, help="Move axis 1 of channels-first inputs and outputs to the end.")
@signature_option
@reading_options
@json_option
def convert(
    source: Path,
    target: Path,
    sources: Sources,
    shapes: dict[str, Shape],
    channels_last: bool,
    signature: str | None,
    reading: Reading,
    as_json: bool,
) -> None:
    """Write a model as .tflite or .armnn.

    Both models then run on the same inputs, which are as for `armpy run` on SOURCE, and the report says how far apart
    their results are. An open batch becomes 1, and other open dimensions need --shape.
    """
    if (suffix := target.suffix.lower()) not in _WRITERS:
        raise click.UsageError(f"the target's name must end in {' or '.join(_WRITERS)}")
    file = load(source)
    file.check_signature(signature)
    is_rewritten = isinstance(file, TfLiteFile) and suffix == ".tflite"
    content, moved = _written(file, signature, suffix, shapes, channels_last)
    converted = Model(load(content), Engine(signature=signature if is_rewritten else None))
    original, arrays = sources.loaded(
        file, Engine(shapes=_fixed_shapes(converted, moved), signature=signature), reading
    )
    ends = [_relaid(x) if index in moved else x for index, x in enumerate([*arrays, *original.run(arrays)])]
    arrays, expected = ends[: len(arrays)], ends[len(arrays) :]
    results = {"armpy": converted.run(arrays)}
    notes = _metadata_notes(original, converted)
    if suffix == ".tflite" and LiteRt.is_installed():
        try:
            results[LiteRt.name] = LiteRt(converted).results(arrays)
        except click.ClickException as error:
            notes.append(error.message)
    save_file(target, content)
    report = {
        "source": str(source),
        "target": str(target),
        "bytes": len(content),
        "operators": dict(Counter(converted.file.contents(None).operators).most_common()),
        "inputs": [described(each.value, each.value) for each in converted.inputs],
        "outputs": [
            described(value, value) | _distances(value, want, {engine: got[index] for engine, got in results.items()})
            for index, (value, want) in enumerate(zip(converted.outputs, expected, strict=True))
        ],
        "notes": notes,
    }
    if as_json:
        print_json(report)
    else:
        _print(report)


def _written(
    file: ModelFile, signature: str | None, suffix: str, shapes: dict[str, Shape], channels_last: bool
) -> Written:
    network, inputs, outputs = file.parse(signature)
    given = {input_position(key, inputs): shape for key, shape in shapes.items()}
    if isinstance(file, TfLiteFile) and suffix == ".tflite":
        return rewritten(file.model, given, channels_last, file.subgraph(signature).number)
    for kind, names in ((Input, inputs), (Output, outputs)):
        for layer, name in zip((layer for layer in network.layers if layer.kind is kind), names, strict=True):
            layer.name = name
    content, moved = _WRITERS[suffix](network, given, channels_last)
    if suffix == ".tflite" and (properties := file.properties()):
        content = with_attachments(content, {PROPERTIES_FILE: json.dumps(properties).encode()})
    return Written(content, moved)


def _metadata_notes(original: Model, converted: Model) -> list[str]:
    old, kept = original.metadata, converted.metadata.summary()
    lost = [key for key, said in old.summary().items() if said != kept.get(key) and key not in ("notes", *old.about)]
    note = f"the target lacks the source's metadata for {', '.join(lost).replace('_', ' ')}"
    return [*old.notes, note] if lost else [*old.notes]


def _fixed_shapes(converted: Model, moved: Collection[int]) -> dict[str, Shape]:
    """Those of the target's inputs, by position, with their axes as the source has them."""
    shapes = {}
    for position, (value, signature) in enumerate(converted.inputs):
        if is_concrete(signature):
            order = ranked(to_channels_last(value.rank)) if position in moved else tuple(range(value.rank))
            shapes[str(position)] = permuted(value.shape, order)
    return shapes


def _relaid(array: Array) -> Array:
    return np.ascontiguousarray(array.transpose(to_channels_last(array.ndim)))


def _distances(value: Value, want: Array, results: dict[str, Array]) -> dict[str, Any]:
    """The largest value gives a float's distance its scale."""
    finite = np.abs(want[np.isfinite(want)]) if want.dtype.kind in "fc" else np.zeros(0)
    return {
        "quantized": bool(value.quantization),
        "largest": plain(float(finite.max())) if finite.size else None,
        "distance": {engine: plain(largest_difference(got, want)) for engine, got in results.items()},
    }


def _print(report: dict[str, Any]) -> None:
    print_line(f"Wrote    {report['target']}, {size(report['bytes'])}")
    print_line(f"Layers   {', '.join(f'{count} {name}' for name, count in report['operators'].items()) or 'none'}")
    for given in report["inputs"]:
        print_line(f"Input    {typed(given)}")
    for output in report["outputs"]:
        gaps = " and ".join(f"{amount(gap, output['quantized'])} in {name}" for name, gap in output["distance"].items())
        scale = "" if output["largest"] is None else f", whose largest is {amount(output['largest'], False)}"
        print_line(f"Output   {typed(output)}")
        print_line(f"Distance at most {gaps} from the source's result{scale}")
    for note in report["notes"]:
        print_line(f"Note     {note}")
