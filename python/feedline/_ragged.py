"""Columns whose rows differ in length, and their padding."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from feedline._arrays import aligned

_Array = np.ndarray[Any, Any]


class Ragged:
    """Rows that lie end to end in `values`. Each starts at its offset, and ends at the next one."""

    def __init__(self, values: Any, offsets: Sequence[int] | _Array) -> None:
        self.values, self.offsets = np.asarray(values), np.asarray(offsets)

    @staticmethod
    def of(rows: Sequence[Any], dtype: Any = np.int64) -> "Ragged":
        arrays = [np.asarray(row, dtype) for row in rows]
        return Ragged(np.concatenate(arrays), np.cumsum([0, *map(len, arrays)]))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, row: int) -> _Array:
        return self.values[self.offsets[row] : self.offsets[row + 1]]

    def __iter__(self) -> Iterator[_Array]:
        return map(self.__getitem__, range(len(self)))

    def padded(self, value: float) -> tuple[_Array, _Array]:
        """The rows, padded on the right to the longest, and a mask that is 1 where they are not padding."""
        lengths = np.diff(self.offsets)
        is_real = np.arange(lengths.max()) < lengths[:, None]
        rows, mask = aligned(self.values.dtype, is_real.shape), aligned(np.dtype(np.int64), is_real.shape)
        rows.fill(value)
        rows[is_real], mask[:] = self.values, is_real
        return rows, mask
