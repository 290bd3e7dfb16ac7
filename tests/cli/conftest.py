import json
from pathlib import Path
from typing import NamedTuple

import pytest

from armpy import cli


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
