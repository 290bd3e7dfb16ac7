"""Arm NN's exception names, under one base."""

import errno
import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class ArmnnException(RuntimeError):
    """The base of everything that armpy raises."""


class BackendUnavailableException(ArmnnException):
    """A backend is unknown, or cannot work on this machine."""


class ClRuntimeUnavailableException(BackendUnavailableException):
    """There is no usable OpenCL device."""


class InvalidArgumentException(ArmnnException):
    """A call's argument, or a value in an input tensor, is wrong."""


class FileNotFoundException(ArmnnException):
    """A file cannot be opened."""


class ParseException(ArmnnException):
    """A model file is damaged, or holds something that armpy cannot translate."""


class UnimplementedException(ArmnnException):
    """A backend cannot run a layer. The text is the reason."""


class LayerValidationException(ArmnnException):
    """A layer's descriptor, shapes or types do not fit together."""


class GraphValidationException(ArmnnException):
    """The layers do not form a runnable graph."""


class RuntimeException(ArmnnException):
    """A loaded network failed to run."""


class OutOfMemoryException(RuntimeException, MemoryError):
    """The process cannot have the memory that a network needs."""


class MemoryImportException(ArmnnException):
    """An array cannot serve as an input in place."""


class MemoryExportException(ArmnnException):
    """An array cannot serve as an output in place."""


class WrongTypeException(InvalidArgumentException, TypeError):
    """An array has another type than its tensor. PyArmNN raises TypeError for this."""


class WrongSizeException(InvalidArgumentException, ValueError):
    """An array has another shape than its tensor. PyArmNN raises ValueError for this."""


def allocates(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """For calls whose memory a model decides: a failed allocation or mapping becomes OutOfMemoryException."""

    @functools.wraps(function)
    def guarded(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        try:
            return function(*arguments, **keywords)
        except (MemoryError, OSError) as error:
            raise_if_out_of_memory(error)
            raise

    return guarded


def raise_if_out_of_memory(error: MemoryError | OSError) -> None:
    """The same for an `except` clause, which costs a run nothing."""
    if not isinstance(error, ArmnnException) and getattr(error, "errno", errno.ENOMEM) == errno.ENOMEM:
        raise OutOfMemoryException(f"there is not enough memory for the network. {error}".strip()) from error
