"""Saves and loads checkpoints on all ranks together. The engine writes and reads; the ranks agree here."""

import contextlib
import json
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from feedline import _native, _tree
from feedline._errors import ArgumentError, Error, StorageError
from feedline._frameworks import _collectives, _shards, _tensors

_Shard = tuple[str, list[int], list[int], _native.Tensor, bool]


class _Together:
    """Puts off one rank's error until all ranks can raise, so that none is left waiting in a collective."""

    def __init__(self, group: _collectives.Group) -> None:
        self._group = group
        self.failure: BaseException | None = None

    @contextlib.contextmanager
    def attempt(self) -> Iterator[None]:
        try:
            yield
        except (Error, MemoryError, Warning) as error:
            self.failure = self.failure or error

    def largest(self, *numbers: int) -> list[int]:
        """As `Group.largest`, but raises on every rank if any has failed."""
        failed, *largest = self._group.largest(self._group.rank if self.failure else -1, *numbers)
        if self.failure:
            raise self.failure
        if failed >= 0:
            raise StorageError(
                f"rank {failed} could not save or load its part of a checkpoint. See its error"
            )
        return largest


def _checksum(text: str) -> int:
    return _native.checksum(np.frombuffer(text.encode(errors="replace"), np.uint8))


def _identity(value: Any) -> str:
    return f"{value.dtype} {tuple(value.shape)} {_native.checksum(_tensors.stored_bytes(value))}"


def _shards_of(value: Any) -> list[tuple[list[int], _native.Tensor]]:
    return [(start, _tensors.snapshot(part)) for start, part in _shards.to_write(value)]


def save(
    engine: _native.Checkpoints,
    group: _collectives.Group,
    wait: Callable[[], None],
    flat: _tree.Flattened,
    step: int,
    scores: Mapping[str, float | None],
    timeout: float,
) -> None:
    """Calls `wait` for the last save, and begins this rank's part of the next."""
    together, tensors = _Together(group), flat.tensors()
    sharded = dict.fromkeys(name for name, value in tensors.items() if _shards.is_sharded(value))
    own: dict[str, Any] = {
        "step": step,
        "state": _checksum(flat.json),
        "names": _checksum(repr(sorted(tensors))),
    }
    shards: list[_Shard] = []
    with together.attempt(), ThreadPoolExecutor(1) as pool:
        wait()
        # Making the folder takes a few requests, which need not hold up the copying.
        folder = None if group.rank else pool.submit(engine.begin_sharded, step, group.size)
        for name in sharded:
            shape = list(tensors[name].shape)
            shards += [(name, shape, start, copy, False) for start, copy in flat.apply(_shards_of, name)]
        own["plain"] = {name: flat.apply(_identity, name) for name in tensors if name not in sharded}
        own["folder"] = folder and folder.result()
    first = group.broadcast(None if together.failure else own)

    with together.attempt():
        if first and first["step"] != step:
            raise ArgumentError(
                f"this rank saves step {step}, but rank 0 step {first['step']}. Give all the same"
            )
        for name, identity in own["plain"].items() if first and not together.failure else ():
            if group.rank == 0 or identity != first["plain"].get(name):
                copy = flat.apply(_tensors.snapshot, name)
                shards.append((name, copy.shape(), [0] * len(copy.shape()), copy, group.rank > 0))
    (names_differ,) = together.largest(int(bool(first) and own["names"] != first["names"]))

    about = (
        step,
        scores,
        first["folder"],
        group.rank,
        group.size,
        list(tensors) if names_differ else None,
        timeout,
    )
    state = None if group.rank and own["state"] == first["state"] else flat.json
    engine.save_sharded(json.dumps(about), state, shards)


def load_together(group: _collectives.Group, load: Callable[[str, int], Any], which: str, step: int) -> Any:
    """Calls `load` until all ranks have the same step. Each reads other files, and may meet other damage."""
    together, found = _Together(group), None
    while True:
        with together.attempt():
            found = load(which, step)
        own = json.loads(found[0])["step"] if found else -1
        highest, lowest = together.largest(own, -own)
        if highest == -lowest:
            return found
        if which in ("best", "step") or lowest > 0:
            raise StorageError(
                "the ranks found different checkpoints. Make sure that all see the same folder"
            )
        which, step = "at most", -lowest
