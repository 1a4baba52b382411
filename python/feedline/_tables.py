"""Recognises values from pandas, Arrow, Polars and masked arrays, and the ways they mark missing data."""

import math
from typing import Any

import numpy as np


def library_of(value: Any) -> str | None:
    """The name of the table library that defines the type of `value`, if any does."""
    name = type(value).__module__.partition(".")[0]
    return name if name in ("pandas", "pyarrow", "polars") else None


def column_names(value: Any) -> list[Any] | None:
    """The names of the columns, if `value` is a data frame or an Arrow table."""
    if library_of(value) is None or len(getattr(value, "shape", ())) != 2 or not hasattr(value, "columns"):
        return None
    return list(value.column_names if library_of(value) == "pyarrow" else value.columns)


def plain(value: Any) -> Any:
    """Converts an Arrow scalar or array to a Python or NumPy value. Other values pass unchanged."""
    if library_of(value) != "pyarrow" or column_names(value) is not None:
        return value
    if not hasattr(value, "as_py"):
        numbers = None if value.null_count else np.asarray(value)
        return numbers if numbers is not None and numbers.dtype.kind in "biuf" else value.to_pylist()
    if not value.is_valid:
        return None
    if hasattr(value, "to_numpy"):
        return value.to_numpy()
    # A list of numbers becomes an array, to keep its dtype.
    inner = plain(value.values) if hasattr(value.type, "value_field") else None
    return inner if isinstance(inner, np.ndarray) else value.as_py()


def is_nan(value: Any) -> bool:
    return isinstance(value, float | np.floating) and math.isnan(value)


def is_missing(value: Any) -> bool:
    """Whether `value` is None, NA or NaT, or is masked in any part. NaN is for the caller to judge."""
    if isinstance(value, np.datetime64 | np.timedelta64):
        return bool(np.isnat(value))
    if isinstance(value, np.ma.MaskedArray):
        return bool(np.ma.is_masked(value))
    return value is None or (type(value).__name__ in ("NAType", "NaTType") and library_of(value) == "pandas")
