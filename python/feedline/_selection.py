"""Turns what `Dataset.select` is given into indices."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from feedline import _warnings
from feedline._errors import ArgumentTypeError, OutOfRangeError


def indices(given: Iterable[int] | slice, size: int) -> list[int]:
    wanted: Any = np.arange(*given.indices(size)) if isinstance(given, slice) else given
    chosen = np.asarray(
        list(wanted) if isinstance(wanted, Iterable) and not hasattr(wanted, "shape") else wanted
    )
    if chosen.dtype == bool and chosen.shape == (size,):
        chosen = np.flatnonzero(chosen)
    elif chosen.shape == (size,) and size > 2 and chosen.dtype.kind in "iu" and not (chosen >> 1).any():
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
    found: list[int] = (chosen.astype(np.int64) % max(size, 1)).tolist()
    return found
