"""Collates samples that Python code has made into a batch, and splits a batch back into samples."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from feedline import _tables
from feedline._errors import ArgumentError

#: A stacked array is aligned to this many bytes, like the engine's own.
_ALIGNMENT = 64
_COMMON_TYPES = {int, float, bool, str, bytes, np.ndarray}


def collate(samples: list[Any]) -> Any:
    """Batches what `map` returned: dicts by key, tuples by position, and other values as one column."""
    are_dicts = all(isinstance(sample, Mapping) for sample in samples)
    if are_dicts or all(isinstance(sample, tuple) and len(sample) == len(samples[0]) for sample in samples):
        return by_column(samples, stack)
    return stack(samples)


def by_column(samples: list[Any], join: Callable[[list[Any]], Any]) -> Any:
    """Turns dicts into a dict, or sequences into a tuple, with `join` applied to each column's values."""
    if isinstance(samples[0], Mapping):
        return {name: join(values) for name, values in transpose(samples).items()}
    return tuple(join(list(values)) for values in zip(*samples, strict=True))


def transpose(samples: list[Mapping[Any, Any]], always: Sequence[str] = ()) -> dict[Any, list[Any]]:
    """A list for each key of `always` and of the samples, with None where a sample lacks the key."""
    names = dict.fromkeys([*always, *(name for sample in samples for name in sample)])
    return {name: [sample.get(name) for sample in samples] for name in names}


def uncollate(batch: Any) -> list[Any]:
    """The samples of a dict or a sequence of columns."""
    if isinstance(batch, Mapping):
        return [dict(zip(batch, row, strict=True)) for row in zip(*batch.values(), strict=True)]
    return list(zip(*batch, strict=True))


def stack(values: list[Any]) -> Any:
    """Stacks numbers and arrays into one aligned array. A column with any other value stays a list."""
    # The common types skip these checks, which would otherwise run for every row.
    if not {type(value) for value in values} <= _COMMON_TYPES:
        values = list(map(_tables.plain, values))
        if any(map(_tables.is_missing, values)):
            return values
    if not all(isinstance(value, int | float) or hasattr(value, "__array__") for value in values):
        return values
    arrays = [np.asarray(value) for value in values]
    if any(array.dtype.kind not in "biufc" for array in arrays):
        return values
    if len(shapes := sorted({array.shape for array in arrays})) > 1:
        raise ArgumentError(
            f"a decode or map function gave arrays of shapes {shapes[0]} and {shapes[1]}, which cannot be "
            "stacked. Pad them to one shape, or return a list"
        )
    dtype = np.result_type(*{array.dtype for array in arrays})
    size = len(arrays) * arrays[0].size * dtype.itemsize
    memory = np.empty(size + _ALIGNMENT, np.uint8)
    out = memory[-memory.ctypes.data % _ALIGNMENT :][:size].view(dtype).reshape(len(arrays), *arrays[0].shape)
    return np.stack(arrays, out=out)
