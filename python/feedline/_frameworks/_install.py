"""Installs the patches that loaders need in other libraries. They change nothing for other data."""

import functools
import sys
import traceback
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from feedline import _extras
from feedline._errors import ArgumentError
from feedline._frameworks import _hooks, _workers

#: For each module's name, the function that patches it. `feedline/__init__.py` adds those for Hugging Face.
PATCHES: dict[str, Callable[[Any], None]] = {
    "torch.utils.data": lambda module: _hooks.intercept(module.DataLoader, "__iter__", _iter)
}
_live: "weakref.WeakSet[_workers.TorchIterable]" = weakref.WeakSet()


def register(dataset: _workers.TorchIterable) -> None:
    """Tracks a new loader or stream. The first one installs the patches."""
    _live.add(dataset)
    _install()


@functools.cache
def _install() -> None:
    for name, patch in PATCHES.items():
        _hooks.when_imported(name, patch)


def _iter(original: Callable[[Any], Iterator[Any]], dataloader: Any) -> Iterator[Any]:
    """Wraps `DataLoader.__iter__`, so that a loader knows when workers are about to read it."""
    if not dataloader.num_workers:
        return original(dataloader)
    # The dataset may wrap any live loader, so all of them share their epochs with the workers.
    for one in list(_live):
        one._epochs.share()
    if issubclass(type(dataloader.dataset), _workers.TorchIterable):
        ours: _workers.TorchIterable = dataloader.dataset
        return ours._dataloader_iter(dataloader, functools.partial(original, dataloader))
    return original(dataloader)


def _is_accelerate_sharding() -> bool:
    """Whether one of Accelerate's classes that shard an iterable dataset is on the call stack."""
    if not (module := _extras.imported("accelerate.data_loader")):
        return False
    sharders = module.DataLoaderDispatcher, module.IterableDatasetShard
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()) if frame.f_globals is vars(module))
    return any(issubclass(type(frame.f_locals.get("self")), sharders) for frame in frames)


def refuse_second_sharding(world_size: Callable[[], int]) -> None:
    """Raises if Accelerate is about to shard data that is one rank's share already."""
    if _is_accelerate_sharding() and world_size() > 1:
        raise ArgumentError(
            "Accelerate is sharing out a dataset that wraps one rank's share of the data, so most samples "
            "would never be seen. Give prepare() or the Trainer the loader itself, with your own steps in "
            "Dataset.map or a collate function; or leave this DataLoader out of prepare()"
        )
