"""Views of a read-only `np.memmap`, which a dataset reads in place and pickles as a path."""

import mmap
import os
from typing import Any

import numpy as np

from feedline._errors import NotFoundError, StorageError

_Array = np.ndarray[Any, Any]


def _address(array: _Array) -> int:
    return int(array.__array_interface__["data"][0])


def _version(path: str) -> tuple[int, int] | None:
    """The file's size and inode, which show whether it was replaced, or None if it is gone."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_size, status.st_ino


class MemmapView:
    """A view of a file, with any strides and byte order."""

    def __init__(self, array: _Array, whole: "np.memmap[Any, Any]") -> None:
        self.array, self._path = array, str(whole.filename or "")
        self._offset = whole.offset + _address(array) - _address(whole)
        self._version = _version(self._path)

    @staticmethod
    def of(array: Any) -> "MemmapView | None":
        """Wraps `array` if it is a numeric view of a read-only memmap, and otherwise returns None."""
        if not isinstance(array, np.ndarray) or isinstance(array, np.ma.MaskedArray):
            return None
        whole: Any = array
        while not isinstance(base := getattr(whole, "base", None), mmap.mmap | None):
            whole = base
        # A copy-on-write mapping may hold what its file does not.
        is_mapped = isinstance(whole, np.memmap) and base is not None and whole.mode != "c"
        is_plain = array.dtype.kind in "biuf" and array.itemsize <= 8 and array.ndim > 0 and array.size > 0
        return (
            MemmapView(np.asarray(array), whole)
            if is_mapped and is_plain and not array.flags.writeable
            else None
        )

    def span(self) -> tuple[_Array, int]:
        """The bytes from the array's lowest address to its highest, and the offset of its first element."""
        array = self.array
        rising = array[tuple(slice(None, None, -1 if stride < 0 else 1) for stride in array.strides)]
        size = sum((axis - 1) * stride for axis, stride in zip(rising.shape, rising.strides, strict=True))
        lowest = rising[(slice(1),) * array.ndim].reshape(1).view(np.uint8)
        memory = np.lib.stride_tricks.as_strided(lowest, (size + array.itemsize,), (1,), writeable=False)
        return memory, _address(array) - _address(rising)

    def __reduce__(self) -> tuple[Any, ...]:
        array, version = self.array, _version(self._path)
        if version is None or version != self._version:
            # The file was deleted or replaced, so the values themselves have to be pickled.
            return np.asarray, (np.ascontiguousarray(array, array.dtype.newbyteorder("<")),)
        return _reopen, (self._path, version[0], self._offset, array.shape, array.strides, array.dtype.str)


def _reopen(
    path: str, size: int, offset: int, shape: tuple[int, ...], strides: tuple[int, ...], dtype: str
) -> MemmapView | None:
    if (version := _version(path)) is None:
        raise NotFoundError(f"{path}: the pickled dataset maps this file, which is not there. Put it back")
    if version[0] != size:
        raise StorageError(f"{path}: it has changed since the dataset was pickled. Make the dataset anew")
    return MemmapView.of(np.ndarray(shape, dtype, np.memmap(path, mode="r"), offset, strides))
