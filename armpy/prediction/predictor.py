"""Read a model's inputs, run it, and report."""

from __future__ import annotations

import os
import time
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from armpy.errors import InvalidArgumentException, LayerValidationException
from armpy.prediction.drawing import draw_findings
from armpy.prediction.errors import InputError, OptionError
from armpy.prediction.formats import load
from armpy.prediction.formats.base import ModelFile
from armpy.prediction.inputs.geometry import Frame, Geometry
from armpy.prediction.inputs.reader import Feed, InputReader, Reading, Source
from armpy.prediction.labels import Labels
from armpy.prediction.model import Engine, Input, Model, input_position
from armpy.prediction.normalization import usual_normalizations
from armpy.prediction.outputs.reporter import Findings, Reporter, Reporting, Rows, View
from armpy.prediction.outputs.tensors import described
from armpy.value import Array, is_concrete

_SMALLEST_TELLING_SHARE = 0.05
_MOST_SHOWN = 5
_OPEN_SIZES = "The model leaves its inputs' sizes open: set them with --shape"


class Prediction(NamedTuple):
    """`report` is JSON's types. `arrays` are the outputs, with a first axis for a long sound's windows."""

    report: dict[str, Any]
    arrays: list[Array]
    drawing: Image.Image | None
    seconds: float


class Results(NamedTuple):
    """The outputs as stored, and the time of one run. `edges` are those of a long sound's windows."""

    arrays: list[Array]
    seconds: float
    edges: Array | None = None


def predict(
    model: str | os.PathLike[str] | bytes, *inputs: Source | Mapping[str, Source], **options: Any
) -> dict[str, Any]:
    """What `armpy run --json` reports, but for placement and times. Each of its notes is also a warning.

    An input is a path, a Pillow image or an array, and a mapping gives inputs by name. Options are as for `Predictor`.
    """
    report = Predictor(model, **options)(*inputs).report
    for note in report["notes"]:
        warnings.warn(note, stacklevel=2)
    return report


class Predictor:
    """A model that is loaded once, for any number of predictions from any threads.

    The options are the command line's, as the fields of `Engine`, `Reading` and `Reporting` name them.
    `labels` is a path, a list of names, or a mapping from classes' numbers to names.
    """

    def __init__(self, model: str | os.PathLike[str] | bytes | ModelFile, **options: Any) -> None:
        if unknown := options.keys() - {*Engine._fields, *Reading._fields, *Reporting._fields}:
            raise TypeError(f"there is no option {min(unknown)!r}")
        if isinstance(labels := options.get("labels"), (str, os.PathLike)):
            options["labels"] = Labels.from_file(labels)
        elif labels is not None and not isinstance(labels, Labels):
            options["labels"] = Labels.from_names("the list", labels)
        for name in ("mean", "std"):
            options[name] = [] if options.get(name) is None else np.ravel(options[name]).tolist()
        engine, reading, reporting = (_group(kind, options) for kind in (Engine, Reading, Reporting))
        reading.check()
        reporting.check()
        self.model = Model(model if isinstance(model, ModelFile) else load(model), engine)
        self.readers = [InputReader(self.model, position, reading) for position in range(len(self.model.inputs))]
        self.reporter = Reporter(self.model, reporting)

    def __call__(self, *inputs: Source | Mapping[str, Source], draw: bool = False) -> Prediction:
        return self.run(self.read(*inputs), draw)

    def read(self, *inputs: Source | Mapping[str, Source]) -> list[Feed]:
        """Those with no name go, in order, to the inputs that are not named. With none at all, the data is made up."""
        named = [pair for each in inputs if isinstance(each, Mapping) for pair in each.items()]
        unnamed = [each for each in inputs if not isinstance(each, Mapping)]
        if not (named or unnamed):
            return self._made_up()
        values = [each.value for each in self.model.inputs]
        sources = {input_position(str(key), [value.name for value in values]): source for key, source in named}
        rest = [position for position in range(len(values)) if position not in sources]
        if len(sources) != len(named):
            raise OptionError("one of the model's inputs is given twice")
        if len(rest) != len(unnamed):
            wanted = [f"{values[position].name!r} ({values[position]})" for position in rest[:_MOST_SHOWN]]
            wanted += [f"and {len(rest) - _MOST_SHOWN} more"] * (len(rest) > _MOST_SHOWN)
            raise OptionError(
                f"give a file for each of the model's {'other ' * bool(named)}inputs, which is {len(rest)} and not "
                f"{len(unnamed)}: {', '.join(wanted) or 'none'}"
            )
        sources.update(zip(rest, unnamed, strict=True))
        return [reader.read(sources[position]) for position, reader in enumerate(self.readers)]

    def run(self, feeds: Sequence[Feed], draw: bool = False) -> Prediction:
        if draw and not any(feed.picture for feed in feeds):
            raise OptionError("--draw needs a picture among the inputs")
        return self.report(feeds, self.infer(feeds), draw, check_guess=True)

    def infer(self, feeds: Sequence[Feed]) -> Results:
        start = time.perf_counter()
        if windows := next((feed.windows for feed in feeds if feed.windows and len(feed.windows.arrays) > 1), None):
            return Results(self._run_windows(feeds), (time.perf_counter() - start) / len(windows.arrays), windows.edges)
        return Results(self.model.run([feed.array for feed in feeds]), time.perf_counter() - start)

    def report(self, feeds: Sequence[Feed], results: Results, draw: bool, check_guess: bool) -> Prediction:
        """With `check_guess`, a normalization that is a guess is held against the other usual ones."""
        picture, view = next((feed.picture for feed in feeds if feed.picture), None), self._view(feeds)
        if results.edges is not None:
            findings = self.reporter.report_windows(results.arrays, results.edges)
        else:
            findings = self.reporter.report(results.arrays, view, draw)
            if check_guess and picture and not picture.scaling.source:
                self._check_guess(feeds, view, draw, findings)
        pairs = zip(self.model.inputs, feeds, strict=True)
        inputs = [described(each.value, feed.array) | {"origin": feed.origin} for each, feed in pairs]
        notes = [*self.model.metadata.notes, *(note for feed in feeds for note in feed.notes), *findings.notes]
        drawing = draw_findings(picture, findings) if draw and picture else None
        report = {"inputs": inputs, **findings.report, "notes": list(dict.fromkeys(notes))}
        return Prediction(report, self.reporter.shown(results.arrays), drawing, results.seconds)

    def plan_usual_shapes(self) -> None:
        """A model that leaves sizes open has no plan, and so no placement, until it is given some."""
        try:
            self.model.optimized.program.prepare([reader.usual_shape for reader in self.readers])
        except LayerValidationException as error:
            raise OptionError(f"{error}. {_OPEN_SIZES}") from error

    def _made_up(self) -> list[Feed]:
        """Where the sizes are made up too, they are tried, so that a failure can say so."""
        self.plan_usual_shapes()
        feeds = [reader.made_up() for reader in self.readers]
        if not all(is_concrete(each.value.shape) for each in self.model.inputs):
            try:
                self.infer(feeds)
            except (InvalidArgumentException, LayerValidationException) as error:
                raise OptionError(f"{error}. {_OPEN_SIZES}, or give it files") from error
        return feeds

    def _view(self, feeds: Sequence[Feed]) -> View:
        """The first picture, or else the first tensor in the shape of one."""
        for reader, feed in sorted(zip(self.readers, feeds, strict=True), key=lambda pair: not pair[1].picture):
            shape = feed.array.shape
            geometry = reader.geometry and Geometry.of(Input(reader.wanted.value.like(shape), shape))
            if geometry and (picture := feed.picture):
                return View(geometry, picture.frame, picture.pixels, picture.scaling.normalization)
            if geometry and geometry.rank == 4:
                return View(geometry, Frame(geometry.width, geometry.height))
        return View()

    def _run_windows(self, feeds: Sequence[Feed]) -> list[Array]:
        """State carries over from each window to the next. Inputs that are not sounds stay the same."""
        counts = {len(feed.windows.arrays) for feed in feeds if feed.windows}
        if len(counts) > 1:
            raise InputError(f"the sounds fill {min(counts)} and {max(counts)} windows; give sounds of one length")
        calls = ([f.windows.arrays[n] if f.windows else f.array for f in feeds] for n in range(min(counts)))
        outputs = list(zip(*self.model.run_in_turn(calls), strict=True))
        if any(array.shape != each[0].shape for each in outputs for array in each):
            raise InputError("the outputs' shapes differ between windows; give a sound no longer than the input")
        return list(map(np.stack, outputs))

    def _check_guess(self, feeds: Sequence[Feed], view: View, draw: bool, findings: Findings) -> None:
        assert view.geometry and view.normalization
        guess = f"the model does not say how its pixels are scaled, and {view.normalization.name} is a guess"
        if (answer := _answer(findings.report)) is None:
            findings.notes.append(f"{guess}; --normalize settles it")
            return
        answers = {view.normalization.name: answer}
        for other in usual_normalizations(view.geometry.channels):
            if other.name not in answers:
                arrays = [
                    reader.normalized(picture.pixels, other)
                    if (picture := feed.picture) and not picture.scaling.source
                    else feed.array
                    for reader, feed in zip(self.readers, feeds, strict=True)
                ]
                answers[other.name] = _answer(self.reporter.report(self.model.run(arrays), view, draw).report) or []
        if len({tuple(sorted(row["class"] for row in rows)) for rows in answers.values()}) > 1:
            findings.report["alternatives"] = {name: rows[:_MOST_SHOWN] for name, rows in answers.items()}
            findings.notes.append(f"{guess}. The usual scalings give different answers; --normalize settles it")


def _group(kind: Any, options: Mapping[str, Any]) -> Any:
    return kind(**{name: options[name] for name in kind._fields if name in options})


def _answer(report: dict[str, Any]) -> Rows | None:
    """The classes that a report comes down to, or None if it has none."""
    if "regions" in report:
        return [row for row in report["regions"] if row["share"] >= _SMALLEST_TELLING_SHARE]
    if "detections" in report:
        return [{key: row[key] for key in ("class", "score", "label") if key in row} for row in report["detections"]]
    return [output["top"][0] for output in report["outputs"] if "top" in output] or None
