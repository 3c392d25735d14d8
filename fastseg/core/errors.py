"""The errors that fastseg raises. Each message is one line that names the cause."""


class FastsegError(Exception):
    """Base of every error that fastseg raises on purpose."""


class InputError(FastsegError, ValueError):
    """An image, label, start, data set or setting cannot be used."""


class ArgumentTypeError(InputError, TypeError):
    """An argument in Python is of the wrong type. The message names the argument."""


class ModelError(FastsegError, ValueError):
    """A model file is damaged, foreign or of a newer format."""


class OutputError(FastsegError, OSError):
    """A result cannot be written."""


class MissingExtraError(FastsegError, ImportError):
    """An optional dependency is not installed."""


class Cancelled(BaseException):
    """Raise this from a `progress` function to stop a long call. Like an interrupt, it is no case's failure."""
