import json
from pathlib import Path
from typing import NamedTuple

import pytest

from armpy import cli
from armpy.conformance.builder import ModelBuilder


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out, parse_constant=pytest.fail)

    def failure(self):
        """The one line of a run that failed."""
        assert self.status != 0
        assert not self.out
        (line,) = self.err.splitlines()
        return line


@pytest.fixture
def armpy(capsys):
    def call(*arguments):
        try:
            cli.main([str(argument) for argument in arguments])
        except SystemExit as stop:
            return Result(stop.code, *capsys.readouterr())
        return Result(0, *capsys.readouterr())

    return call


@pytest.fixture
def digits():
    return Path(cli.__file__).parent / "data" / "digits.tflite"


@pytest.fixture
def seven(digits):
    return digits.with_name("seven.png")


@pytest.fixture
def echo(tmp_path):
    """Writes a model whose output is its input as two rows, and returns its path."""

    def write(shape, type="float32", **traits):
        model = ModelBuilder()
        model.op("RESHAPE", [model.input(shape, type, **traits), [2, -1]])
        (tmp_path / "echo.tflite").write_bytes(model.build())
        return tmp_path / "echo.tflite"

    return write


@pytest.fixture
def write(tmp_path):
    """Writes text, bytes or a built model, and returns the path."""

    def call(name, content):
        data = content.build() if isinstance(content, ModelBuilder) else content
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(data.encode() if isinstance(data, str) else data)
        return tmp_path / name

    return call
