"""The same work in each loader: shuffled photos to float32 NCHW batches, on two cores.

Each contender sets its loader up, and returns an iterator that has not read anything yet. The recipes are
"train" (a random resized crop, a flip, normalising), "eval" (a resize to 256, the middle 224, normalising)
and "rotate" (a bicubic resize to 224, a flip, a rotation by up to 10 degrees).
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

BATCH = 64
Batches = Iterator[Any]


@dataclass(frozen=True)
class Task:
    #: Shards, a folder or arrays: whichever the contender's own manual uses.
    source: Any
    samples: int
    recipe: str = "train"
    options: Any = None


def lazily(batches: Any) -> Batches:
    """Yields the images of each batch. As a generator, it starts no worker until the first request."""
    for images, _ in batches() if callable(batches) else batches:
        yield images
