"""The base of the compatibility datasets: a source of items and a chain of stages, sharded on demand."""

import copy
import dataclasses
import functools
import itertools
import random
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from feedline import _native, _warnings
from feedline._frameworks import _install, _ranks, _workers
from feedline.compat._handlers import Handler

_Self = TypeVar("_Self", bound="Stream")


@dataclasses.dataclass(frozen=True)
class Share:
    """Says which epoch is being read, and by which rank and worker."""

    epoch: int
    rank: int
    world_size: int
    worker: int
    workers: int
    seed: int
    shuffle: bool

    def of(self, items: Iterable[Any]) -> Iterator[Any]:
        """The items that fall to this rank and worker, when all take them round-robin."""
        return itertools.islice(
            items, self.worker * self.world_size + self.rank, None, self.workers * self.world_size
        )

    def random(self, *purpose: int) -> random.Random:
        """A generator for this epoch. Without `purpose` it is the same on every rank and worker."""
        return random.Random(str((self.seed, self.epoch, *purpose)))


Source = Callable[[Share], Iterable[Any]]
Stage = Callable[[Iterator[Any], Share], Iterable[Any]]


class Stream(_workers.TorchIterable):
    """A source and its stages. A method that adds a stage returns a new stream."""

    def __init__(self, source: Source, *, by_rank: bool, by_worker: bool = True, seed: int = 0) -> None:
        self._source, self._stages, self._epochs = source, tuple[Stage, ...](), _workers.SharedEpoch()
        self._by_rank, self._by_worker, self._seed, self._shuffle = by_rank, by_worker, seed, False
        self._given_rank: tuple[int | None, int | None] = (None, None)
        #: `_cycles` is the passes over the source in an epoch, and `_limit` the most items. None is no end.
        self._cycles: int | None = 1
        self._limit: int | None = None
        self._register()

    def _register(self) -> None:
        self._repeats = _warnings.Repeats(
            self._epochs.current, "Call set_epoch before each loop, or use with_epoch"
        )
        _install.register(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._register()

    def _changed(self: _Self, **changes: Any) -> _Self:
        other = object.__new__(type(self))
        vars(other).update(vars(self), _epochs=copy.copy(self._epochs), **changes)
        other._register()
        return other

    def _then(self: _Self, stage: Callable[..., Iterable[Any]], *arguments: Any) -> _Self:
        """A copy of this stream with `stage(*arguments, items, share)` added at the end."""
        return self._changed(_stages=(*self._stages, functools.partial(stage, *arguments)))

    def set_epoch(self, epoch: int) -> None:
        """Sets the epoch. It advances by itself when a pass ends, so call this if you leave passes early."""
        self._epochs.set(epoch)
        self._repeats.forget()

    def _ranks(self) -> tuple[int, int]:
        known = _ranks.from_frameworks() + (self._epochs.framework_ranks if _workers.worker() else [])
        return _native.find_rank(*self._given_rank, known) if self._by_rank else (0, 1)

    def _pass(self, share: Share, on_last: Callable[[], object]) -> Iterator[Any]:
        items: Iterable[Any] = _notify_before_last(self._source(share), on_last)
        for stage in self._stages:
            items = stage(iter(items), share)
        return iter(items)

    def __iter__(self) -> Iterator[Any]:
        return _workers.WorkerPass(self, self._read, *(_workers.worker() or (0, 1)))

    def _dataloader_iter(self, dataloader: Any, start: Callable[[], Iterator[Any]]) -> Iterator[Any]:
        return self._checked(start)

    def _read(self, epoch: int, used: int, finish: Callable[[], None]) -> Iterator[Any]:
        """Resumes by running the stages again on the first `used` items, since they save no position."""
        return self._checked(lambda: itertools.islice(self._items(epoch, finish), used, None))

    def _checked(self, start: Callable[[], Iterator[Any]]) -> Iterator[Any]:
        """Starts a pass, after raising or warning about anything that would leave samples unread."""
        world_size = self._ranks()[1]
        _install.refuse_second_sharding(lambda: world_size)
        if _workers.worker():
            return start()
        if world_size > 1 and None in self._given_rank and (warning := _ranks.spmd_warning()):
            _warnings.warn(warning)
        if not self._shuffle:
            return start()
        dropped = self._repeats.begin()
        return _warnings.CountingIterator(start(), dropped)

    def _items(self, epoch: int, finish: Callable[[], None]) -> Iterator[Any]:
        worker = (self._by_worker and _workers.worker()) or (0, 1)
        share = Share(epoch, *self._ranks(), *worker, self._seed, self._shuffle)
        # A loop that counts its steps never asks for the end, so the last item ends the epoch.
        if self._cycles == 1 and self._limit is None:
            yield from self._pass(share, finish)
            return
        finish()
        yield from itertools.islice(self._repeated(share), self._limit)

    def _repeated(self, share: Share) -> Iterator[Any]:
        for cycle in itertools.islice(itertools.count(), self._cycles):
            is_empty = True
            for item in self._pass(dataclasses.replace(share, epoch=share.epoch + (cycle << 32)), tuple):
                is_empty = False
                yield item
            if is_empty:
                return


def _notify_before_last(items: Iterable[Any], on_last: Callable[[], object]) -> Iterator[Any]:
    """Calls `on_last` just before yielding the last item. An error still follows the items before it."""
    buffer: list[Any] = []
    try:
        for item in items:
            yield from buffer
            buffer = [item]
    except Exception:
        yield from buffer
        raise
    on_last()
    yield from buffer


def each(
    function: Callable[[Any], Iterable[Any]], handler: Handler, items: Iterator[Any], share: Share
) -> Iterator[Any]:
    """The stage that replaces each item with the items that `function` returns for it."""
    for item in items:
        try:
            results = function(item)
        except Exception as error:
            if handler(error):
                continue
            return
        yield from results


def piped(
    function: Callable[[Iterator[Any]], Iterable[Any]], items: Iterator[Any], share: Share
) -> Iterable[Any]:
    return function(items)


def filtered(predicate: Callable[[Any], object], items: Iterator[Any], share: Share) -> Iterator[Any]:
    return filter(predicate, items)


def listed(size: int, partial: bool, items: Iterator[Any], share: Share) -> Iterator[list[Any]]:
    while (batch := list(itertools.islice(items, size))) and (partial or len(batch) == size):
        yield batch


def buffer_shuffled(size: int, is_shared: bool, items: Iterator[Any], share: Share) -> Iterator[Any]:
    """Shuffles through a buffer. `is_shared` gives all readers one order, as sharding later needs."""
    rng = share.random() if is_shared else share.random(share.rank, share.worker)
    buffer = list(itertools.islice(items, size))
    for item in items:
        at = rng.randrange(size)
        yield buffer[at]
        buffer[at] = item
    rng.shuffle(buffer)
    yield from buffer
