"""Turns what `Dataset.select` is given into a range, a mask or indices."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from feedline import _native, _warnings
from feedline._errors import ArgumentTypeError, OutOfRangeError


def selected(data: _native.Dataset, given: Iterable[int] | slice, size: int) -> _native.Dataset:
    wanted: Any = range(*given.indices(size)) if isinstance(given, slice) else given
    if isinstance(wanted, range):
        if wanted.step == 1 and 0 <= wanted.start <= wanted.stop <= size:
            return data.select_range(wanted.start, wanted.stop)
        wanted = np.arange(wanted.start, wanted.stop, wanted.step)
    chosen = np.asarray(
        list(wanted) if isinstance(wanted, Iterable) and not hasattr(wanted, "shape") else wanted
    )
    if chosen.dtype == bool and chosen.shape == (size,):
        return data.select_mask(np.packbits(chosen, bitorder="little").tobytes())
    if chosen.shape == (size,) and size > 2 and chosen.dtype.kind in "iu" and not (chosen >> 1).any():
        _warnings.warn(
            f"select: these {size} zeros and ones are taken as indices, giving only samples 0 and 1, "
            "over and over. If they are a mask, pass np.asarray(mask, bool)"
        )
    if chosen.ndim != 1 or (chosen.size and chosen.dtype.kind not in "iu"):
        raise ArgumentTypeError(
            f"select takes a list of whole numbers, a slice, or a mask of {size} booleans"
        )
    for index in (chosen.min(), chosen.max()) if chosen.size else ():
        if not -size <= int(index) < size:
            raise OutOfRangeError(f"select: index {index} is outside a dataset of {size} samples")
    return data.select((chosen.astype(np.int64) % max(size, 1)).tolist())
