"""Seeds the global generators of Python, NumPy and torch for each sample, so that their draws resume too."""

import contextlib
import contextvars
import random
from collections.abc import Iterator

import numpy as np

from feedline import _extras

#: What a seed is for, so that the functions that run on one sample draw apart.
ITEM, SAMPLE, BATCH = range(1, 4)
#: Whether the generators have been saved, and so may be seeded.
_are_borrowed = contextvars.ContextVar("are_borrowed", default=False)


@contextlib.contextmanager
def borrowed_generators() -> Iterator[None]:
    """Makes `seed` work inside the block, and puts the generators back after it."""
    torch = _extras.imported("torch")
    states = random.getstate(), np.random.get_state(legacy=False), torch and torch.get_rng_state()
    token = _are_borrowed.set(True)
    try:
        yield
    finally:
        _are_borrowed.reset(token)
        random.setstate(states[0])
        np.random.set_state(states[1])
        if torch:
            torch.set_rng_state(states[2])


def seed(purpose: int, sample: int) -> None:
    """Seeds the generators if they are borrowed. All three use one algorithm, so each gets another key."""
    if _are_borrowed.get():
        random.seed(purpose << 64 | sample)
        np.random.seed([purpose, sample >> 32, sample & 0xFFFFFFFF, 0])
        if torch := _extras.imported("torch"):
            torch.default_generator.manual_seed(random.getrandbits(64))
