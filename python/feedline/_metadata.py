"""Converts the arguments and the results of `Dataset.column`, `join` and `resample`."""

import contextlib
import json
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline import _arguments, _native
from feedline._errors import ArgumentError, ArgumentTypeError, MissingFieldError


class NoTargetsError(MissingFieldError, AttributeError):
    """Lets `hasattr(data, "targets")` be false for data with no labels."""


def to_array(column: Any) -> NDArray[Any]:
    """An array of the engine's column. Text, and lists that differ in length, are held as objects."""
    if isinstance(column, _native.Memory):
        return np.asarray(column)
    if column and all(isinstance(value, list) for value in column):
        with contextlib.suppress(ValueError):
            if (stacked := np.array(column)).dtype.kind in "biuf":
                return stacked
    return np.fromiter(column, object, len(column))


def column(engine: _native.Dataset, member: str, dtype: Any, default: Any) -> NDArray[Any]:
    try:
        wanted = None if dtype is None else np.dtype(dtype)
        stand_in = None if default is None else json.dumps(np.asarray(default).tolist())
    except TypeError as error:
        raise ArgumentTypeError(f"column: dtype or default is of no use ({error})") from None
    as_text = wanted is not None and wanted.kind == "U"
    values = to_array(engine.column(_arguments.text("member", member), stand_in, as_text))
    if wanted is None or (as_text and values.dtype == object):
        return values
    with contextlib.suppress(TypeError, ValueError, OverflowError), np.errstate(invalid="ignore"):
        cast = values.astype(wanted)
        if wanted.kind not in "biu" or values.dtype == object or (cast == values).all():
            return cast
    raise ArgumentError(f"column: not all the values of {member!r} fit in {wanted}. Leave dtype out")


def weights(given: Any) -> list[float] | None:
    """A weight for each sample, or None for "balanced"."""
    if isinstance(given, str):
        _arguments.choice("weights", given, "balanced")
        return None
    array = np.asarray(given)
    if array.ndim != 1 or array.dtype.kind not in "biuf":
        raise ArgumentTypeError('resample takes "balanced", or a list with a weight for each sample')
    return list(array.astype(float).tolist())
