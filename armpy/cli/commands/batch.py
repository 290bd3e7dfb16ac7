"""`armpy batch`"""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Generator, Iterator
from importlib.util import find_spec
from pathlib import Path

import click

from armpy.cli.display import print_json, print_line, progress
from armpy.cli.inputs import INPUT_SUFFIXES, Reading, reading_options
from armpy.cli.jobs import Job, Outcome, Worker
from armpy.cli.journal import Record, open_journal
from armpy.cli.model import engine_options
from armpy.cli.options import FOLDER, NEW_FILE, json_option, model_argument
from armpy.cli.outputs import Reporting, reporting_options, save_outputs
from armpy.prediction.formats import load
from armpy.prediction.model import Engine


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

    It takes the pictures, .npy files and text files at any depth. A bad file is reported, the rest go on, and the
    status is then 1. Run it again to do only the files that are new, changed, unfinished or bad.
    """
    if results.exists() and not results.is_file():
        raise click.UsageError(f"--results must be a regular file, and {results} is not")
    if scheduler and not find_spec("distributed"):
        raise click.UsageError("--scheduler needs Dask: pip install 'armpy[dask]'")
    job = Job(load(path).standalone(), engine, reading, reporting, keeps_arrays=save is not None)
    worker = Worker(job)
    ours = [each.resolve() for each in (results, save, reporting.labels and reporting.labels.path) if each]
    stamps = {str(file.relative_to(folder)): _stamp(file) for file in _files(folder, pattern, ours)}
    if not stamps:
        raise click.ClickException(f"{folder} has no file that matches {pattern or ' '.join(INPUT_SUFFIXES)}")

    def still_good(record: Record) -> bool:
        if record["file"] not in stamps:
            return True
        has_files = not save or (save / record["file"]).is_dir()
        return "error" not in record and record.get("stamp") == stamps[record["file"]] and has_files

    failed: dict[str, str] = {}
    with open_journal(results, job.fingerprint(), restart, still_good) as (kept, add):

        def finish(outcome: Outcome) -> None:
            if "error" in outcome.report:
                failed[outcome.name] = outcome.report["error"]
            elif save:
                save_outputs(save / outcome.name, [value.name for value in worker.model.outputs], outcome.arrays)
            add({"file": outcome.name, "stamp": stamps[outcome.name]} | outcome.report)

        names = sorted(stamps.keys() - {record["file"] for record in kept})
        with contextlib.closing(_outcomes(worker, _contents(folder, names, finish), scheduler)) as outcomes:
            for outcome in progress(outcomes, "Running", len(names)):
                finish(outcome)
    done, earlier = len(names) - len(failed), len(stamps) - len(names)
    if as_json:
        print_json({"results": str(results), "done": done, "done_earlier": earlier, "failed": failed})
    else:
        for name, reason in sorted(failed.items()):
            print_line(f"Failed   {reason}" if reason.startswith(name) else f"Failed   {name}: {reason}")
        print_line(f"Files    {done} done, {earlier} done earlier, {len(failed)} failed")
        print_line(f"Results  {results}")
    if failed:
        raise click.ClickException(f"{len(failed)} of {len(stamps)} files failed")


def _files(folder: Path, pattern: str | None, left_out: list[Path]) -> Iterator[Path]:
    """Hidden files are left out. A broken link is kept, so that it is reported."""
    root = folder.resolve()
    for file in folder.rglob("*"):
        inner = file.relative_to(folder)
        wanted = inner.match(pattern) if pattern else file.suffix.lower() in INPUT_SUFFIXES
        hidden = any(part.startswith(".") for part in inner.parts)
        skipped = hidden or any(map((root / inner).is_relative_to, left_out))
        if wanted and not skipped and (file.is_file() or not file.exists()):
            yield file


def _stamp(file: Path) -> list[int]:
    status = file.stat() if file.exists() else file.lstat()
    return [status.st_size, status.st_mtime_ns]


def _contents(folder: Path, names: list[str], fail: Callable[[Outcome], None]) -> Iterator[tuple[str, bytes]]:
    for name in names:
        try:
            yield name, (folder / name).read_bytes()
        except OSError as error:
            fail(Outcome(name, {"error": f"{name} cannot be read: {error.strerror}"}))


def _outcomes(worker: Worker, files: Iterator[tuple[str, bytes]], scheduler: str | None) -> Generator[Outcome]:
    if not scheduler:
        yield from itertools.starmap(worker.process, files)
        return
    from armpy.cli.cluster import process_on_cluster  # Dask is optional, and slow to import

    yield from process_on_cluster(scheduler, worker.job, files)
