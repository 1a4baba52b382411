"""Lets a torch `DataLoader` iterate a loader or a stream, of which each worker gets a copy."""

import ctypes
import os
import sys
from collections.abc import Callable, Iterator
from typing import Any

from feedline import _extras, _warnings
from feedline._errors import ArgumentError, StateError
from feedline._frameworks import _ranks

_MOST_WORKERS = 510
#: Room for a loader's state, which grows by about ten bytes for each dataset of a mix.
_STATE_BYTES = 1 << 14
#: The version of `WorkerPass.state_dict`, which `docs/formats.md` describes.
_PASS_VERSION = 1
#: Indices into the cells of `SharedEpoch`: the epoch, the number of workers, how often the main process has
#: set the epoch, 1 + the epoch of an uncounted pass or else 0, and from there on each worker's own epoch.
_EPOCH, _WORKERS, _SETS, _BEGUN, _REACHED = range(5)


def _worker_info() -> Any:
    torch_data = _extras.imported("torch.utils.data")
    return torch_data and torch_data.get_worker_info()


def worker() -> tuple[int, int] | None:
    """The worker's id and the worker count in a `DataLoader`'s worker, and otherwise None."""
    return (info.id, info.num_workers) if (info := _worker_info()) else None


def is_workers_dataset(dataset: object) -> bool:
    """Whether this is a worker that iterates `dataset` itself, and not something that wraps it."""
    return bool(info := _worker_info()) and info.dataset is dataset


def _main_pid() -> int:
    """The id of the process that owns the `DataLoader`."""
    return int(sys.modules["multiprocessing"].parent_process().pid) if worker() else os.getpid()


class SharedEpoch:
    """The current epoch, which advances once every worker has finished its share, and outlives the workers.

    It is kept in cells of shared memory. Each rank has cells of its own, even if it inherited this object.
    """

    def __init__(self, epoch: int = 0) -> None:
        self._private = [epoch] + [0] * (_REACHED + _MOST_WORKERS - 1)
        self._shared: dict[int, Any] = {}
        self._states: dict[int, Any] = {}
        #: An epoch that this worker alone has moved to, valid until the main process next sets one.
        self._own: tuple[int, int] | None = None
        #: The frameworks' ranks in the process that pickled this. A spawned worker cannot ask them.
        self.framework_ranks: list[tuple[str, int, int]] = []
        #: Whether the main process counts the batches of new workers, and so ends the epoch itself.
        self.main_counts = False

    def __getstate__(self) -> dict[str, Any]:
        context = sys.modules.get("multiprocessing.context")
        if context is None or context.get_spawning_popen() is None:
            return {"_private": [self.current()]}
        shared = {
            "_shared": self._shared,
            "framework_ranks": _ranks.from_frameworks(),
            "main_counts": self.main_counts,
        }
        return {"_private": [self.current()], "_states": self._states, **shared}

    def __setstate__(self, state: dict[str, Any]) -> None:
        fresh = vars(SharedEpoch(state["_private"][_EPOCH]))
        vars(self).update(fresh | state, _private=fresh["_private"])

    def share(self) -> None:
        """Moves the cells to shared memory, which workers started from here on inherit."""
        if os.getpid() not in self._shared:
            from multiprocessing import sharedctypes

            cells = sharedctypes.RawArray(ctypes.c_uint64, len(self._private))
            cells[_EPOCH] = self.current()
            self._shared[os.getpid()] = cells
            self._states[os.getpid()] = sharedctypes.RawArray(ctypes.c_char, _STATE_BYTES)

    def publish(self, state: str) -> None:
        """Puts a loader's state where this process's running workers can read it."""
        if (buffer := self._states.get(os.getpid())) is not None:
            if len(state) >= _STATE_BYTES:
                _warnings.warn("this state is too large to reach running workers. Make their DataLoader anew")
                state = ""
            buffer.value = state.encode()

    def published(self) -> str:
        return str(self._states[_main_pid()].value.decode()) if _main_pid() in self._states else ""

    def _cells(self) -> Any:
        return self._shared.get(_main_pid(), self._private) if self._shared else self._private

    def _common(self) -> int:
        cells = self._cells()
        epoch = int(max(cells[_EPOCH], min(cells[_REACHED : _REACHED + cells[_WORKERS]], default=0)))
        # A rank that is forked later starts from this value.
        self._private[_EPOCH] = epoch
        return epoch

    def current(self) -> int:
        return self._own[0] if self._own and self._own[1] == self._cells()[_SETS] else self._common()

    def set(self, epoch: int) -> None:
        """Moves to `epoch`: for all workers if called in the main process, and in a worker for it alone."""
        cells = self._cells()
        if worker():
            self._own = epoch, cells[_SETS]
        else:
            cells[:] = [epoch, 0, cells[_SETS] + 1] + [0] * (len(cells) - _BEGUN)
            self._private[_EPOCH] = epoch

    def begin(self, workers: int) -> int:
        """Returns the epoch of a pass that `workers` share. Each gets the same, however late it asks."""
        if workers > _MOST_WORKERS:
            raise ArgumentError(f"num_workers must be {_MOST_WORKERS} at most, not {workers}")
        cells, epoch = self._cells(), self.current()
        if not self.main_counts:
            cells[_EPOCH], cells[_WORKERS], cells[_BEGUN] = self._common(), workers, epoch + 1
        return epoch

    def finish(self, worker: int, epoch: int) -> None:
        self._own = None
        if not self.main_counts:
            self._cells()[_REACHED + worker] = epoch + 1

    def restore(self, worker: int, workers: int, epoch: int) -> None:
        """Puts one worker back into `epoch`. The others do the same for themselves."""
        cells, self._own = self._cells(), None
        cells[_REACHED + worker], cells[_EPOCH] = epoch, epoch
        cells[_WORKERS], cells[_BEGUN] = workers, epoch + 1

    def uncounted(self) -> int | None:
        """The epoch of the latest pass, if workers read it and the main process did not count it."""
        return begun - 1 if (begun := int(self._cells()[_BEGUN])) else None

    def mark_counted(self) -> None:
        self._cells()[_BEGUN] = 0


#: Starts a pass. Takes the epoch, the first position, and a callback for just before the last item.
Read = Callable[[int, int, Callable[[], None]], Iterator[Any]]


class WorkerPass:
    """One worker's items of an epoch. Its position starts at `first`, and moves `stride` for each item.

    torchdata's `StatefulDataLoader` saves and restores it through `state_dict` and `load_state_dict`.
    """

    def __init__(
        self, owner: "TorchIterable", read: Read, worker: int, workers: int, first: int = 0, stride: int = 1
    ) -> None:
        self._epochs, self._read, self._worker, self._workers = owner._epochs, read, worker, workers
        self._position, self._stride = first, stride
        # A dataset that wraps the owner may start the next epoch without waiting for the other workers.
        self._is_wrapped = bool(_worker_info()) and not is_workers_dataset(owner)
        self._epoch: int | None = None
        self._items: Iterator[Any] | None = None
        self._finished = [False]

    def __iter__(self) -> "WorkerPass":
        return self

    def __next__(self) -> Any:
        if self._items is None:
            if self._epoch is None:
                self._epoch = self._epochs.begin(self._workers)
            self._items = self._read(self._epoch, self._position, self._finisher(self._epoch))
        item = next(self._items)
        self._position += self._stride
        return item

    def _finisher(self, epoch: int) -> Callable[[], None]:
        """The end-of-pass callback. It holds no reference to `self`, so dropping that stops the reading."""
        epochs, worker, is_wrapped, finished = self._epochs, self._worker, self._is_wrapped, self._finished

        def finish() -> None:
            finished[0] = True
            epochs.finish(worker, epoch)
            if is_wrapped:
                epochs.set(epoch + 1)

        return finish

    def close(self) -> None:
        self._items = iter(())

    def state_dict(self) -> dict[str, Any]:
        epoch = self._epochs.current() if self._epoch is None else self._epoch
        return {
            "version": _PASS_VERSION,
            "epoch": epoch,
            "position": self._position,
            "finished": self._finished[0],
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if (version := state.get("version")) != _PASS_VERSION:
            raise StateError(
                f"this worker's state has version {version!r}, but this feedline reads version "
                f"{_PASS_VERSION}. Upgrade feedline, or load what a StatefulDataLoader of this data saved"
            )
        self._epoch, self._position = state["epoch"], state["position"]
        self._epochs.restore(self._worker, self._workers, state["epoch"])
        if state["finished"]:
            self._finisher(state["epoch"])()


class TorchIterable:
    """A base that passes for an `IterableDataset` without importing torch, which may be imported later."""

    _epochs: SharedEpoch

    @property  # type: ignore[misc]
    def __class__(self) -> type[Any]:
        """Registers with torch when `isinstance` asks, which a `DataLoader` does before starting workers."""
        if (torch_data := _extras.imported("torch.utils.data")) and "_epochs" in vars(self):
            torch_data.IterableDataset.register(type(self))
            self._epochs.share()
        return type(self)

    def _dataloader_iter(self, dataloader: Any, start: Callable[[], Iterator[Any]]) -> Iterator[Any]:
        """Returns the iterator for a `DataLoader` with workers. `start` makes its ordinary one."""
        raise NotImplementedError
