"""What a batch does to each file, here or on a worker of a cluster."""

from __future__ import annotations

import hashlib
from typing import Any, NamedTuple

import click

from armpy.cli.inputs import Reading
from armpy.cli.outputs import Reporting
from armpy.errors import ArmnnException
from armpy.prediction.formats import load
from armpy.prediction.model import Engine, Model
from armpy.value import Array


class Job(NamedTuple):
    """All that a worker needs. It pickles."""

    model: bytes
    engine: Engine
    reading: Reading
    reporting: Reporting
    keeps_arrays: bool

    def fingerprint(self) -> str:
        """It covers what decides the results. Threads and backends may change between the parts of a job."""
        labels, *rest = self.reporting
        settings: tuple[object, ...] = (
            self.engine.shapes,
            self.reading,
            labels and labels.lines,
            rest,
            self.keeps_arrays,
        )
        settings += (self.engine.signature,) if self.engine.signature else ()
        return hashlib.sha256(self.model + repr(settings).encode()).hexdigest()[:16]


class Outcome(NamedTuple):
    """`report` has only "error" if the file is bad."""

    name: str
    report: dict[str, Any]
    arrays: list[Array] = []


class Worker:
    def __init__(self, job: Job) -> None:
        self.job, self.model = job, Model(load(job.model), job.engine)
        if len(self.model.inputs) != 1:
            raise click.UsageError(f"a batch needs a model with one input, and this has {len(self.model.inputs)}")
        job.reading.normalization()

    def process(self, name: str, content: bytes) -> Outcome:
        """A bad file is an outcome. Options that do not suit the model would fail for every file, and are raised."""
        job, model = self.job, self.model
        try:
            results = model.run([job.reading.read(name, content, model.inputs[0]).array])
        except click.UsageError:
            raise
        except (click.ClickException, ArmnnException, MemoryError) as error:
            return Outcome(name, {"error": str(error) or "there is not enough memory"})
        arrays = job.reporting.shown(model, results) if job.keeps_arrays else []
        return Outcome(name, job.reporting.report(model, results), arrays)
