"""What a batch does to each file, here or on a worker of a cluster."""

from __future__ import annotations

import collections
import hashlib
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar

import numpy as np

from armpy.errors import ArmnnException
from armpy.prediction.errors import OptionError
from armpy.prediction.inputs.reader import Feed, File, Reading
from armpy.prediction.model import Engine
from armpy.prediction.outputs.reporter import DEFAULT_THRESHOLD, Reporting
from armpy.prediction.predictor import Predictor, Results
from armpy.value import Array

T = TypeVar("T")
_WAITING_PER_THREAD = 2
_GROUP_SECONDS = 0.04
_GROUP_BYTES = 2 << 20
_LARGEST_GROUP = 16
_KEPT_BYTES = 30 << 20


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
        fast_math = bool(self.engine.by_backend().get("CpuAcc", {}).get("FastMathEnabled"))
        later = zip(names, [self.engine.signature, fast_math, *more_reading, *more_reporting], strict=True)
        text += "".join(f" {name}={value!r}" for name, value in later if value != defaults[name])
        if threshold == DEFAULT_THRESHOLD and models_threshold not in (None, threshold):
            text += f" {threshold=}"
        digest = hashlib.sha256(self.model)
        digest.update(text.encode())
        return digest.hexdigest()[:16]


class Outcome(NamedTuple):
    """`report` has only "error" if the file is bad."""

    name: str
    report: dict[str, Any]
    arrays: list[Array] = []


class Worker:
    def __init__(self, job: Job) -> None:
        self.job, self._seconds_a_file = job, _GROUP_SECONDS
        self.predictor = Predictor(
            job.model, **job.engine._asdict(), **job.reading._asdict(), **job.reporting._asdict()
        )
        if (count := len(self.predictor.readers)) != 1:
            raise OptionError(f"a batch needs a model with one input, and this has {count}")

    def process(self, name: str, content: bytes, check_guess: bool = False) -> Outcome:
        return self._process_group([File(name, content)], check_guess)[0]

    def process_all(self, files: Iterable[tuple[str, bytes]], threads: int) -> Iterator[Outcome]:
        """In order. Each thread takes whole files, so one decodes while another runs the model. Both free the GIL."""
        np.empty(_KEPT_BYTES, np.uint8)  # having freed so much, glibc keeps a group's pages for the next group
        pool, waiting = ThreadPoolExecutor(threads), collections.deque[Future[list[Outcome]]]()
        try:
            for group in self._groups(files):
                waiting.append(pool.submit(self._process_group, group))
                if len(waiting) > _WAITING_PER_THREAD * threads:
                    yield from waiting.popleft().result()
            while waiting:
                yield from waiting.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)

    def _groups(self, files: Iterable[tuple[str, bytes]]) -> Iterator[list[File]]:
        """Only files that are small and quick share a group, so it holds little memory and delays no result."""
        group: list[File] = []
        for name, content in files:
            group.append(File(name, content))
            is_large = sum(len(file.content) for file in group) > _GROUP_BYTES
            if is_large or len(group) >= min(_GROUP_SECONDS / self._seconds_a_file, _LARGEST_GROUP):
                yield group
                group = []
        if group:
            yield group

    def _process_group(self, files: Sequence[File], check_guess: bool = False) -> list[Outcome]:
        """Each step is done for all of them in turn, since a model's run leaves none of Python in the caches.

        A bad file is an outcome. Options that do not suit the model would fail for every file, and are raised.
        """
        start, outcomes = time.perf_counter(), dict[int, Outcome]()

        def each(step: Callable[[int], T]) -> dict[int, T]:
            done = {}
            for number in [number for number in range(len(files)) if number not in outcomes]:
                try:
                    done[number] = step(number)
                except OptionError:
                    raise
                except (ArmnnException, MemoryError) as error:
                    outcomes[number] = Outcome(
                        files[number].name, {"error": str(error) or "there is not enough memory"}
                    )
            return done

        feeds = each(lambda n: self.predictor.readers[0].read(files[n]))
        results = each(lambda n: self.predictor.infer([feeds[n]]))
        outcomes.update(each(lambda n: self._outcome(files[n].name, feeds[n], results[n], check_guess)))
        self._seconds_a_file = (time.perf_counter() - start) / len(files)
        return [outcomes[number] for number in range(len(files))]

    def _outcome(self, name: str, feed: Feed, results: Results, check_guess: bool) -> Outcome:
        prediction = self.predictor.report([feed], results, False, check_guess)
        report = {
            key: value for key, value in prediction.report.items() if key != "inputs" and (value or key != "notes")
        }
        if feed.picture:
            report |= {"normalization": feed.picture.scaling.normalization.name, "fit": feed.picture.fit}
        elif feed.windows:
            report["seconds"] = feed.windows.edges.item(-1)
        return Outcome(name, report, prediction.arrays if self.job.keeps_arrays else [])
