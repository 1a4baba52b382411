"""Collates samples that Python code has made into a batch, and splits a batch back into samples."""

import contextlib
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from feedline import _tables
from feedline._arrays import aligned
from feedline._errors import ArgumentError

_COMMON_TYPES = {int, float, bool, str, bytes, np.ndarray}
_SCALAR_TYPES: list[Any] = [int, float, bool, *(np.dtype(code).type for code in "?bhilqBHILQefdFD")]
#: The dtype of a column whose values all have one of those types.
_SCALAR_DTYPES = {kind: np.dtype(kind) for kind in _SCALAR_TYPES}


def collate(samples: list[Any], joins: Mapping[Any, Callable[[list[Any]], Any]]) -> Any:
    """Batches what `map` returned: dicts by key, tuples by position, and other values as one column.

    `joins` has a function for each name or position whose rows are not just stacked.
    """
    kinds = set(map(type, samples))
    are_dicts = all(issubclass(kind, Mapping) for kind in kinds)
    if are_dicts or (all(issubclass(kind, tuple) for kind in kinds) and len(set(map(len, samples))) == 1):
        columns = by_column(samples, list)
        if are_dicts:
            return {name: joins.get(name, stack)(rows) for name, rows in columns.items()}
        return tuple(joins.get(at, stack)(rows) for at, rows in enumerate(columns))
    return stack(samples)


def by_column(samples: list[Any], join: Callable[[list[Any]], Any]) -> Any:
    """Turns dicts into a dict, or sequences into a tuple, with `join` applied to each column's values."""
    if isinstance(samples[0], Mapping):
        return {name: join(values) for name, values in transpose(samples).items()}
    return tuple(join(list(values)) for values in zip(*samples, strict=True))


def transpose(samples: list[Mapping[Any, Any]], always: Sequence[str] = ()) -> dict[Any, list[Any]]:
    """A list for each key of `always` and of the samples, with None where a sample lacks the key."""
    names = dict.fromkeys(itertools.chain(always, *samples))
    return {name: [sample.get(name) for sample in samples] for name in names}


def uncollate(batch: Any) -> list[Any]:
    """The samples of a dict or a sequence of columns."""
    if isinstance(batch, Mapping):
        return [dict(zip(batch, row, strict=True)) for row in zip(*batch.values(), strict=True)]
    return list(zip(*batch, strict=True))


def stack(values: list[Any]) -> Any:
    """Stacks numbers and arrays into one aligned array. A column with any other value stays a list."""
    # The types are looked at once for the column, since a check for each row would cost more than most maps.
    kinds = set(map(type, values))
    if len(kinds) == 1 and (scalar := _SCALAR_DTYPES.get(type(values[0]))) is not None:
        # An integer beyond int64 takes the general way.
        with contextlib.suppress(OverflowError):
            numbers = aligned(scalar, (len(values),))
            numbers[:] = values
            return numbers
    if not kinds <= _COMMON_TYPES:
        values = list(map(_tables.plain, values))
        if any(map(_tables.is_missing, values)):
            return values
    arrays = values
    if kinds != {np.ndarray}:
        if not all(isinstance(value, int | float) or hasattr(value, "__array__") for value in values):
            return values
        arrays = list(map(np.asarray, values))
    dtypes = {array.dtype for array in arrays}
    if any(dtype.kind not in "biufc" and dtype.name != "bfloat16" for dtype in dtypes):
        return values
    if len(shapes := sorted({array.shape for array in arrays})) > 1:
        raise ArgumentError(
            f"a decode or map function gave arrays of shapes {shapes[0]} and {shapes[1]}, which cannot be "
            "stacked. Pad them to one shape, return a list, or give the loader a collate_fn. If they are "
            "token ids, call tokenized() on the dataset"
        )
    (shape,) = shapes
    out = aligned(np.result_type(*dtypes), (len(arrays), *shape))
    if not shape:
        return np.stack(arrays, out=out)
    # `np.stack` would give each array a new axis, in a Python loop.
    np.concatenate(arrays, out=out.reshape(len(arrays) * shape[0], *shape[1:]))
    return out


def pad_ends(value: float, rows: list[Any]) -> Any:
    """Stacks sounds, with their last axes padded to the longest, unless a map has made them no arrays."""
    if not all(isinstance(row, np.ndarray) and row.ndim and row.dtype == rows[0].dtype for row in rows):
        return stack(rows)
    if len(shapes := sorted({row.shape[:-1] for row in rows})) > 1:
        raise ArgumentError(
            f"the sounds of a batch have {shapes[0]} and {shapes[1]} channels. Make the field mono"
        )
    out = aligned(rows[0].dtype, (len(rows), *shapes[0], max(row.shape[-1] for row in rows)))
    for place, row in zip(out, rows, strict=True):
        place[..., : row.shape[-1]], place[..., row.shape[-1] :] = row, value
    return out
