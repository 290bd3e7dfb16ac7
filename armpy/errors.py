"""Arm NN's exception names, under one base."""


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


class MemoryImportException(ArmnnException):
    """An array cannot serve as an input in place."""


class MemoryExportException(ArmnnException):
    """An array cannot serve as an output in place."""


class WrongTypeException(InvalidArgumentException, TypeError):
    """An array has another type than its tensor. PyArmNN raises TypeError for this."""


class WrongSizeException(InvalidArgumentException, ValueError):
    """An array has another shape than its tensor. PyArmNN raises ValueError for this."""
