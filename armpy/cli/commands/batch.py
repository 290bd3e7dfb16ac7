"""`armpy batch`"""

from __future__ import annotations

import contextlib
import os
from collections import Counter
from collections.abc import Callable, Generator, Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import click

from armpy.backends.cpu.machine import thread_count
from armpy.cli.display import print_json, print_line, progress
from armpy.cli.folders import choose_files
from armpy.cli.inputs import reading_options
from armpy.cli.jobs import Job, Outcome, Worker
from armpy.cli.journal import Record, open_journal
from armpy.cli.model import engine_options
from armpy.cli.options import FOLDER, NEW_FILE, json_option, model_argument
from armpy.cli.outputs import print_notes, reporting_options
from armpy.prediction.formats import load
from armpy.prediction.inputs.reader import Reading, kind_of
from armpy.prediction.inputs.scaling import scaling_by_type
from armpy.prediction.model import Engine
from armpy.prediction.normalization import NORMALIZATIONS
from armpy.prediction.outputs.reporter import Reporting
from armpy.prediction.outputs.tensors import output_paths, save_outputs

_TRIED_PICTURES = 4
_MOST_NOTES = 3


@click.command()
@model_argument
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--glob", "pattern", metavar="PATTERN", help="Only the files that match, such as '*.jpg'.")
@click.option("--results", type=NEW_FILE, default="results.jsonl", show_default=True, help="Gets a line for each file.")
@click.option("--restart", is_flag=True, help="Discard the earlier results. Otherwise it resumes.")
@click.option("--save", type=FOLDER, help="Also write each file's outputs as .npy files under this folder.")
@click.option("--scheduler", metavar="ADDRESS", help="Run on the Dask cluster at this address.")
@reading_options
@reporting_options
@engine_options
@json_option
def batch(
    path: Path,
    folder: Path,
    pattern: str | None,
    results: Path,
    restart: bool,
    save: Path | None,
    scheduler: str | None,
    reading: Reading,
    reporting: Reporting,
    engine: Engine,
    as_json: bool,
) -> None:
    """Run a model on each file in a folder.

    It takes the pictures, sounds, .npy files and text files that suit the model, at any depth. A bad file is
    reported, the rest go on, and the status is then 1. Run it again to do only the files that are new, changed,
    unfinished or bad.
    """
    if results.exists() and not results.is_file():
        raise click.UsageError(f"--results must be a regular file, and {results} is not")
    if save and save.resolve() == folder.resolve():
        raise click.UsageError(f"--save makes a folder with each input's name, so it cannot be {folder} itself")
    if scheduler and not find_spec("distributed"):
        raise click.UsageError("--scheduler needs Dask: pip install 'armpy[dask]'")
    threads = thread_count(engine.threads or 0)
    job = Job(
        load(path).standalone(), engine if scheduler else engine._replace(threads=1), reading, reporting, bool(save)
    )
    worker = Worker(job)
    ours = [Path(each) for each in (path, results, save, reporting.labels and reporting.labels.source) if each]
    chosen, passed_over = choose_files(folder, pattern, ours, worker.predictor.readers[0])
    stamps = {name: _stamp(folder / name) for name in chosen}
    if not stamps:
        wanted = (
            f"matches {pattern}" if pattern else f"suits the model's input, {worker.predictor.model.inputs[0].value}"
        )
        raise click.ClickException(f"{folder} has no file that {wanted}{_endings(passed_over, '; it has ')}")
    no_inputs = set() if pattern else set(passed_over)

    def still_good(record: Record) -> bool:
        if record["file"] not in stamps:
            return not ("error" in record and record["file"] in no_inputs)
        has_files = not save or (save / record["file"]).is_dir()
        is_whole = kind_of(record["file"]) != "sound" or "seconds" in record  # without it, only one window was scored
        return "error" not in record and record.get("stamp") == stamps[record["file"]] and has_files and is_whole

    failed, notes = dict[str, str](), Counter[str]()
    fingerprint = job.fingerprint(worker.predictor.model.metadata.threshold)
    with open_journal(results, fingerprint, restart, still_good) as (kept, add):

        def finish(outcome: Outcome) -> None:
            notes.update(outcome.report.get("notes", ()))
            if "error" in outcome.report:
                failed[outcome.name] = outcome.report["error"]
            elif save:
                save_outputs(output_paths(save / outcome.name, worker.predictor.model.outputs), outcome.arrays)
            add({"file": outcome.name, "stamp": stamps[outcome.name]} | outcome.report)

        names = sorted(stamps.keys() - {record["file"] for record in kept})
        doubts = _doubts(worker, folder, names)
        if earlier_reading := _earlier_reading(worker, kept, doubts["notes"]):
            worker = Worker(job._replace(reading=earlier_reading))
        with contextlib.closing(_outcomes(worker, _contents(folder, names, finish), scheduler, threads)) as outcomes:
            for outcome in progress(outcomes, "Running", len(names)):
                finish(outcome)
    doubts["notes"] += [note for note, _ in notes.most_common(_MOST_NOTES)]
    if len(notes) > _MOST_NOTES:
        doubts["notes"].append(f"{len(notes) - _MOST_NOTES} more notes are in the results")
    done, earlier = len(names) - len(failed), len(stamps) - len(names)
    if as_json:
        counts = {"done": done, "done_earlier": earlier, "failed": failed, "passed_over": len(passed_over)}
        print_json({"results": str(results), **counts, **doubts})
    else:
        for name, reason in sorted(failed.items()):
            print_line(f"Failed   {reason}" if reason.startswith(name) else f"Failed   {name}: {reason}")
        print_notes(doubts)
        rest = f"{len(failed)} failed, {len(passed_over)} passed over{_endings(passed_over, ': ')}"
        print_line(f"Files    {done} done, {earlier} done earlier, {rest}")
        print_line(f"Results  {results}")
    if failed:
        raise click.ClickException(f"{len(failed)} of {len(stamps)} files failed")


def _endings(names: list[str], lead: str) -> str:
    counts = Counter(
        "linked or unreadable folder" if name.endswith(os.sep) else Path(name).suffix.lower() or "with no ending"
        for name in names
    )
    return lead + ", ".join(f"{count} {ending}" for ending, count in counts.most_common(5)) if names else ""


def _doubts(worker: Worker, folder: Path, names: list[str]) -> dict[str, Any]:
    """A normalization that is a guess is held against the others once for the job, on a few of its pictures."""
    reader, pictures = worker.predictor.readers[0], [name for name in names if kind_of(name) == "picture"]
    if pictures and reader.geometry and not reader.scaling.source:
        for name, content in _contents(folder, pictures[:: -(-len(pictures) // _TRIED_PICTURES)], lambda _: None):
            report = worker.process(name, content, check_guess=True).report
            if notes := [note for note in report.get("notes", ()) if "--normalize" in note]:
                alternatives = {key: report[key] for key in report.keys() & {"alternatives"}}
                return {"notes": [f"on {name}, {notes[0]}" if alternatives else notes[0]], **alternatives}
    return {"notes": []}


def _earlier_reading(worker: Worker, kept: list[Record], notes: list[str]) -> Reading | None:
    """All of a job's pictures are read in one way. This is the way of those done so far, if it is not the default."""
    reader, reading = worker.predictor.readers[0], worker.job.reading
    record = next((each for each in kept if "error" not in each and kind_of(each["file"]) == "picture"), None)
    if not record or not reader.geometry:
        return None
    by_type = scaling_by_type(reader.wanted.value, reader.geometry.channels).normalization
    now, fit = reader.scaling.normalization, record.get("fit", "stretch")
    name = record.get("normalization", (reading.normalization() or by_type).name)
    if (name, fit) == (now.name, reader.fit):
        return None
    notes.append(
        f"the earlier results are with --fit {fit} and {name} normalization, so the rest are too; "
        f"--restart does all with --fit {reader.fit} and {now.name} normalization"
    )
    earlier = (NORMALIZATIONS | {by_type.name: by_type, now.name: now}).get(name, now)
    return reading._replace(normalize=earlier, mean=(), std=(), fit=fit)


def _stamp(file: Path) -> list[int]:
    """A file that cannot be reached has none. Reading it then tells why."""
    try:
        status = file.stat()
    except OSError:
        return []
    return [status.st_size, status.st_mtime_ns]


def _contents(folder: Path, names: list[str], fail: Callable[[Outcome], None]) -> Iterator[tuple[str, bytes]]:
    for name in names:
        try:
            yield name, (folder / name).read_bytes()
        except OSError as error:
            fail(Outcome(name, {"error": f"{name} cannot be read: {error.strerror}"}))


def _outcomes(
    worker: Worker, files: Iterator[tuple[str, bytes]], scheduler: str | None, threads: int
) -> Generator[Outcome]:
    if not scheduler:
        yield from worker.process_all(files, threads)
        return
    from armpy.cli.cluster import process_on_cluster  # Dask is optional, and slow to import

    yield from process_on_cluster(scheduler, worker.job, files)
