"""An engine with a model open, in a process of its own, so that it shares no threads, caches or heap."""

import compileall
import contextlib
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

import numpy as np

import armpy
from armpy.value import Array


def compile_bytecode() -> None:
    """As pip does for each engine that it installs. A checkout would otherwise be timed compiling its source."""
    compileall.compile_dir(Path(armpy.__file__).parent, quiet=1)


class EngineError(RuntimeError):
    """The engine refused the model, or crashed on it."""


class Worker:
    def __init__(self, process: "subprocess.Popen[str]", log: IO[str]) -> None:
        self._process, self._log = process, log
        self.first_result, self.memory = map(float, self._line().split())
        """Seconds and growth in resident bytes, from opening the file to the first result."""

    def begin(self, method: str, duration: float) -> None:
        """Start one of serve.py's measurements."""
        print(method, duration, file=self._process.stdin, flush=True)

    def result(self) -> float:
        return float(self._line())

    def seconds_per_call(self, duration: float) -> float:
        self.begin("time", duration)
        return self.result()

    def _line(self) -> str:
        assert self._process.stdout
        if line := self._process.stdout.readline():
            return line
        status = self._process.wait()
        self._log.seek(0)
        raise EngineError(f"exit status {status}: {self._log.read().strip()[-500:]}")


@contextlib.contextmanager
def start_worker(engine: str, model: Path, threads: int, inputs: Sequence[Array]) -> Iterator[Worker]:
    with tempfile.NamedTemporaryFile(suffix=".npz") as arrays, tempfile.TemporaryFile("w+") as log:
        np.savez(arrays.name, *inputs)
        command = [sys.executable, str(Path(__file__).with_name("serve.py")), engine, str(model), str(threads)]
        pipe = subprocess.PIPE
        with subprocess.Popen([*command, arrays.name], stdin=pipe, stdout=pipe, stderr=log, text=True) as process:
            yield Worker(process, log)
