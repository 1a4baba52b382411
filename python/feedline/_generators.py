"""Makes the NumPy generator that a user's function gets with `rng=True`."""

import functools
from typing import Any

import numpy as np
from numpy.random import PCG64, Generator, SeedSequence

from feedline import _native


def generator(stage: int, function: int, seed: int) -> Generator:
    """`Generator(PCG64([stage, function, seed]))`, in a tenth of the time."""
    return Generator(PCG64(_LazySeedSequence([stage, function, seed])))


def _forwarded(name: str) -> Any:
    return property(lambda self: getattr(self._real, name))


class _LazySeedSequence(SeedSequence):
    """Seeds one `PCG64` natively. Later uses, such as `spawn` or pickling, go to NumPy's own sequence."""

    def __init__(self, entropy: list[int]) -> None:
        self._entropy, self._has_seeded = entropy, False

    @functools.cached_property
    def _real(self) -> SeedSequence:
        return SeedSequence(self._entropy)

    def generate_state(self, n_words: int, dtype: Any = np.uint32) -> Any:
        if self._has_seeded or n_words != 4 or dtype is not np.uint64:
            return self._real.generate_state(n_words, dtype)
        self._has_seeded = True
        return np.frombuffer(_native.pcg64_seed(*self._entropy), dtype)

    entropy = _forwarded("entropy")
    n_children_spawned = _forwarded("n_children_spawned")
    pool = _forwarded("pool")
    pool_size = _forwarded("pool_size")
    spawn = _forwarded("spawn")
    spawn_key = _forwarded("spawn_key")
    state = _forwarded("state")

    def __repr__(self) -> str:
        return repr(self._real)

    def __reduce__(self) -> Any:
        return self._real.__reduce__()
