"""Arm NN's logging switch, on the `armpy` logger of Python's `logging`."""

from __future__ import annotations

import sys
from enum import IntEnum


class LogSeverity(IntEnum):
    Trace = 0
    Debug = 1
    Info = 2
    Warning = 3
    Error = 4
    Fatal = 5

    @property
    def level(self) -> int:
        return 10 * self or 5


def log(severity: LogSeverity, message: str) -> None:
    """Silent until the program imports `logging`, which is slow to import, and adds a handler."""
    if (logging := sys.modules.get("logging")) and (logger := logging.getLogger("armpy")).hasHandlers():
        logger.log(severity.level, "%s", message)


def ConfigureLogging(printToStandardOutput: bool, printToDebugOutput: bool, severity: LogSeverity) -> None:
    """Print messages of this severity and above. The debug output is standard error. Other handlers stay."""
    import logging

    logger = logging.getLogger("armpy")
    logger.setLevel(LogSeverity(severity).level)
    for old in [handler for handler in logger.handlers if handler.name == __name__]:
        logger.removeHandler(old)
    for wanted, stream in ((printToStandardOutput, sys.stdout), (printToDebugOutput, sys.stderr)):
        if wanted:
            handler = logging.StreamHandler(stream)
            handler.name = __name__
            handler.setFormatter(logging.Formatter("%(levelname)s: %(message)s"))
            logger.addHandler(handler)
