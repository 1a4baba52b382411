"""webdataset's error handlers. Returning true skips the sample, and returning false ends the pass."""

import warnings
from collections.abc import Callable

Handler = Callable[[Exception], object]


def reraise_exception(error: Exception) -> bool:
    """Raises the error. This is the default handler."""
    raise error


def ignore_and_continue(error: Exception) -> bool:
    """Skips the sample silently."""
    return True


def ignore_and_stop(error: Exception) -> bool:
    """Ends the pass silently."""
    return False


def warn_and_continue(error: Exception) -> bool:
    """Warns, and skips the sample."""
    warnings.warn(repr(error), stacklevel=2)
    return True


def warn_and_stop(error: Exception) -> bool:
    """Warns, and ends the pass."""
    return not warn_and_continue(error)
