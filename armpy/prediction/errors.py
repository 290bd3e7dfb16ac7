"""Why a prediction cannot be made. The messages name options as the command line spells them."""

from armpy.errors import InvalidArgumentException


class InputError(InvalidArgumentException):
    """One file or array is unreadable, or does not suit the model."""


class OptionError(InvalidArgumentException):
    """An option does not suit the model, whatever the input."""
