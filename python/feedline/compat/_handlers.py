"""webdataset's answers to an error: true goes on without the sample, and false ends the pass."""

import warnings
from collections.abc import Callable

Handler = Callable[[Exception], object]


def reraise_exception(error: Exception) -> bool:
    raise error


def ignore_and_continue(error: Exception) -> bool:
    return True


def ignore_and_stop(error: Exception) -> bool:
    return False


def warn_and_continue(error: Exception) -> bool:
    warnings.warn(repr(error), stacklevel=2)
    return True


def warn_and_stop(error: Exception) -> bool:
    return not warn_and_continue(error)
