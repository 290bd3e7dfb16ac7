"""A job on a Dask cluster. Files travel to the workers and results come back, so they need no shared disk."""

from __future__ import annotations

import contextlib
import itertools
import queue
import signal
import threading
import uuid
from collections.abc import Iterable, Iterator
from typing import Any, NoReturn

import click
from distributed import CancelledError, Client, Future, KilledWorker, WorkerPlugin, get_worker
from distributed.comm import get_address_host_port

from armpy.backends.registry import PLUG_IN_FAILURES, failure_text
from armpy.cli.jobs import Job, Outcome, Worker
from armpy.cli.shipping import ShippedBackends
from armpy.terminal import printable

_WAITING_PER_THREAD = 3
_SECONDS_BETWEEN_LOOKS = 1  # at the workers, while no result comes


class _Loader(WorkerPlugin):
    """Dask sets it up once on each worker, including those that join or restart later."""

    def __init__(self, job: Job) -> None:
        self._job = job
        paths = job.engine.dynamic_backends
        self._backends = ShippedBackends([paths[name] for name in job.engine.backends if name in paths])

    def setup(self, worker: Any) -> None:
        """A failure waits for the first task, since Dask tells no client about one on a worker that joins later."""
        self.loaded: Worker | str
        try:
            with self._backends.registered(worker.local_directory):
                self.loaded = Worker(self._job)
        except PLUG_IN_FAILURES as error:
            self.loaded = f"the worker at {worker.address} cannot load the job: {failure_text(error)}"

    def teardown(self, worker: object) -> None:
        self._backends.remove()


def _process(plugin: str, name: str, content: bytes) -> Outcome:
    loaded: Worker | str = get_worker().plugins[plugin].loaded
    if isinstance(loaded, str):
        raise click.ClickException(loaded)
    return loaded.process(name, content)


def process_on_cluster(address: str, job: Job, files: Iterable[tuple[str, bytes]]) -> Iterator[Outcome]:
    """One outcome for each file, as they finish. Dask runs again what a lost worker held."""
    try:
        get_address_host_port(address)  # a Client would take a minute to give up
    except ValueError as error:
        raise click.UsageError(f"--scheduler takes an address such as tcp://HOST:8786, not {address!r}") from error
    if job.engine.threads is None:  # Dask already runs a task on each core
        job = job._replace(engine=job.engine._replace(threads=1))
    plugin = f"armpy-{uuid.uuid4().hex}"
    with _stopping_in_order(), Client(address, set_as_default=False) as client:
        try:
            client.register_plugin(_Loader(job), plugin)
            yield from _outcomes(client, plugin, iter(files))
        finally:
            if client.status == "running":
                with contextlib.suppress(OSError, ValueError):  # the cluster is gone, or never got the plugin
                    client.unregister_worker_plugin(plugin)


@contextlib.contextmanager
def _stopping_in_order() -> Iterator[None]:
    """A signal that would end the process at once raises instead, so that the workers let go of the model."""

    def stop(number: int, frame: object) -> NoReturn:
        click.echo(f"armpy: stopped by {signal.Signals(number).name}", err=True)
        raise SystemExit(128 + number)

    with contextlib.ExitStack() as handlers:
        for number in (signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) == signal.SIG_DFL and threading.current_thread() is threading.main_thread():
                handlers.callback(signal.signal, number, signal.signal(number, stop))
        yield


def _outcomes(client: Client, plugin: str, files: Iterator[tuple[str, bytes]]) -> Iterator[Outcome]:
    finished, names, had_workers = queue.SimpleQueue[Future](), dict[object, str](), True
    while True:
        threads = sum(client.nthreads().values())
        for name, content in itertools.islice(files, max(_WAITING_PER_THREAD * max(threads, 1) - len(names), 0)):
            future = client.submit(_process, plugin, name, content, pure=False)
            names[future.key] = name
            future.add_done_callback(finished.put)
        if not names:
            return
        if had_workers and not threads:
            click.echo(printable(f"armpy: waiting for a worker to join {client.scheduler.address}"), err=True)
        had_workers = threads > 0
        try:
            batch = [finished.get(timeout=_SECONDS_BETWEEN_LOOKS)]
        except queue.Empty:
            continue
        for future in batch + [finished.get() for _ in range(finished.qsize())]:
            yield _outcome(names.pop(future.key), future)


def _outcome(name: str, future: Future) -> Outcome:
    try:
        outcome: Outcome = future.result()
    except KilledWorker:
        return Outcome(name, {"error": f"each worker that ran {name} died"})
    except CancelledError as error:
        raise click.ClickException(f"the cluster dropped {name}; run the command again to resume") from error
    return outcome
