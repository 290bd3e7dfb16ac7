"""A job on a Dask cluster. Files travel to the workers and results come back, so they need no shared disk."""

from __future__ import annotations

import contextlib
import itertools
import uuid
from collections.abc import Iterable, Iterator

import click
from distributed import CancelledError, Client, Future, KilledWorker, WorkerPlugin, as_completed, get_worker
from distributed.comm import get_address_host_port

from armpy.cli.jobs import Job, Outcome, Worker

_WAITING_PER_THREAD = 3


class _Loader(WorkerPlugin):
    """Dask sets it up once on each worker, including those that join or restart later."""

    def __init__(self, job: Job) -> None:
        self._job = job

    def setup(self, worker: object) -> None:
        self.loaded = Worker(self._job)


def _process(plugin: str, name: str, content: bytes) -> Outcome:
    loaded: Worker = get_worker().plugins[plugin].loaded
    return loaded.process(name, content)


def process_on_cluster(address: str, job: Job, files: Iterable[tuple[str, bytes]]) -> Iterator[Outcome]:
    """One outcome for each file, as they finish. Dask runs again what a lost worker held."""
    try:
        get_address_host_port(address)  # a Client would take a minute to give up
    except ValueError as error:
        raise click.UsageError(f"--scheduler takes an address such as tcp://HOST:8786, not {address!r}") from error
    if job.engine.threads is None:  # Dask already runs a task on each core
        job = job._replace(engine=job.engine._replace(threads=1))
    plugin, files = f"armpy-{uuid.uuid4().hex}", iter(files)
    with Client(address, set_as_default=False) as client:
        client.register_plugin(_Loader(job), plugin)
        try:
            finished, names = as_completed(loop=client.loop), dict[object, str]()
            while True:
                room = _WAITING_PER_THREAD * max(sum(client.nthreads().values()), 1) - len(names)
                for name, content in itertools.islice(files, max(room, 0)):
                    future = client.submit(_process, plugin, name, content, pure=False)
                    names[future.key] = name
                    finished.add(future)
                if not names:
                    return
                for future in finished.next_batch():
                    yield _outcome(names.pop(future.key), future)
        finally:
            if client.status == "running":
                with contextlib.suppress(OSError):
                    client.unregister_worker_plugin(plugin)


def _outcome(name: str, future: Future) -> Outcome:
    try:
        outcome: Outcome = future.result()
    except KilledWorker:
        return Outcome(name, {"error": f"each worker that ran {name} died"})
    except CancelledError as error:
        raise click.ClickException(f"the cluster dropped {name}; run the command again to resume") from error
    return outcome
