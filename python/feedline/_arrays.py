"""Turns the engine's columns into NumPy arrays."""

import math
from typing import Any

import numpy as np

from feedline import _extras, _native

_ALIGNMENT = 64
#: What holds bfloat16 values where NumPy has not been taught that type.
_TWO_BYTES = np.dtype("V2")


class Rows(list[Any]):
    """A column with arrays of its own for each row. Unlike those in a user's list, they become tensors."""


def is_bfloat16(array: Any) -> bool:
    return bool(array.dtype == _TWO_BYTES or array.dtype.name == "bfloat16")


def _array(memory: _native.Memory, for_numpy: bool) -> Any:
    array = np.asarray(memory)
    if array.dtype.kind == "V" and for_numpy:
        return array.view(_extras.require("ml_dtypes", "bfloat16").bfloat16)
    return array


def _column(column: Any, for_numpy: bool) -> Any:
    if isinstance(column, _native.Memory):
        return _array(column, for_numpy)
    if not isinstance(column, tuple):
        return column
    if isinstance(column[0], dict):
        return Rows({name: np.asarray(memory) for name, memory in row.items()} for row in column)
    return Rows(_array(memory, for_numpy) for memory in column)


def columns_of(batch: _native.Batch, for_numpy: bool = True) -> list[Any]:
    """Takes the columns out of `batch`, an array or a list for each field. This works only once.

    Arrays that only pass through to a framework with a bfloat16 of its own are not `for_numpy`.
    """
    return [_column(column, for_numpy) for column in batch.take_columns()]


def rows_of(columns: list[Any]) -> list[tuple[Any, ...]]:
    """The rows. Integers narrower than int64 stay NumPy scalars, so that they keep their type in a map."""
    return list(zip(*map(_values, columns), strict=True))


def _values(column: Any) -> Any:
    is_plain = isinstance(column, np.ndarray) and column.ndim == 1 and column.dtype in (np.int64, np.bool_)
    return column.tolist() if is_plain else column


def aligned(dtype: np.dtype[Any], shape: tuple[int, ...]) -> np.ndarray[Any, Any]:
    """An array that is not filled yet, and is aligned like the engine's own."""
    size = math.prod(shape) * dtype.itemsize
    memory = np.empty(size + _ALIGNMENT, np.uint8)
    return memory[-memory.ctypes.data % _ALIGNMENT :][:size].view(dtype).reshape(shape)
