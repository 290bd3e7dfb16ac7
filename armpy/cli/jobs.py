"""What a batch does to each file, here or on a worker of a cluster."""

from __future__ import annotations

import collections
import hashlib
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

from armpy.errors import ArmnnException
from armpy.prediction.errors import OptionError
from armpy.prediction.inputs.reader import File, Reading
from armpy.prediction.model import Engine
from armpy.prediction.outputs.reporter import DEFAULT_THRESHOLD, Reporting
from armpy.prediction.predictor import Predictor
from armpy.value import Array

_WAITING_PER_THREAD = 4


class Job(NamedTuple):
    """All that a worker needs. It pickles."""

    model: bytes
    engine: Engine
    reading: Reading
    reporting: Reporting
    keeps_arrays: bool

    def fingerprint(self, models_threshold: float | None) -> str:
        """It covers what decides the results. Threads and backends may change between the parts of a job.

        Stored results hold it, so its text is fixed: a new option adds to it only where it is set.
        """
        normalize, mean, std, quantize, *more_reading = self.reading
        labels, top, threshold, dequantize, *more_reporting = self.reporting
        reading = f"Reading({normalize=}, {mean=}, {std=}, {quantize=})"
        reporting = [top, DEFAULT_THRESHOLD if threshold is None else threshold, dequantize]
        text = (
            f"({self.engine.shapes}, {reading}, {labels.lines if labels else None}, {reporting}, {self.keeps_arrays})"
        )
        names = ["signature", "fast_math", *Reading._fields[4:], *Reporting._fields[4:]]
        defaults = Engine._field_defaults | Reading._field_defaults | Reporting._field_defaults
        later = zip(names, [self.engine.signature, self.engine.fast_math, *more_reading, *more_reporting], strict=True)
        text += "".join(f" {name}={value!r}" for name, value in later if value != defaults[name])
        if threshold == DEFAULT_THRESHOLD and models_threshold not in (None, threshold):
            text += f" {threshold=}"
        return hashlib.sha256(self.model + text.encode()).hexdigest()[:16]


class Outcome(NamedTuple):
    """`report` has only "error" if the file is bad."""

    name: str
    report: dict[str, Any]
    arrays: list[Array] = []


class Worker:
    def __init__(self, job: Job) -> None:
        self.job = job
        self.predictor = Predictor(
            job.model, **job.engine._asdict(), **job.reading._asdict(), **job.reporting._asdict()
        )
        if (count := len(self.predictor.readers)) != 1:
            raise OptionError(f"a batch needs a model with one input, and this has {count}")

    def process(self, name: str, content: bytes, check_guess: bool = False) -> Outcome:
        """A bad file is an outcome. Options that do not suit the model would fail for every file, and are raised."""
        try:
            (feed,) = self.predictor.read(File(name, content))
            prediction = self.predictor.run([feed], check_guess=check_guess)
        except OptionError:
            raise
        except (ArmnnException, MemoryError) as error:
            return Outcome(name, {"error": str(error) or "there is not enough memory"})
        report = {
            key: value for key, value in prediction.report.items() if key != "inputs" and (value or key != "notes")
        }
        if feed.picture:
            report |= {"normalization": feed.picture.scaling.normalization.name, "fit": feed.picture.fit}
        elif feed.windows:
            report["seconds"] = feed.windows.edges.item(-1)
        return Outcome(name, report, prediction.arrays if self.job.keeps_arrays else [])

    def process_all(self, files: Iterable[tuple[str, bytes]], threads: int) -> Iterator[Outcome]:
        """In order. Each thread takes whole files, so one decodes while another runs the model. Both free the GIL."""
        pool, waiting = ThreadPoolExecutor(threads), collections.deque[Future[Outcome]]()
        try:
            for name, content in files:
                waiting.append(pool.submit(self.process, name, content))
                if len(waiting) > _WAITING_PER_THREAD * threads:
                    yield waiting.popleft().result()
            while waiting:
                yield waiting.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)
