"""Being iterated by a torch `DataLoader`, whose workers each get a copy."""

import ctypes
import os
import sys
from typing import Any

from feedline._errors import ArgumentError
from feedline.integrations import _ranks

_MOST_WORKERS = 510


def worker() -> tuple[int, int] | None:
    """In a `DataLoader`'s worker, its number and how many there are."""
    torch_data = _ranks.imported("torch.utils.data")
    info = torch_data and torch_data.get_worker_info()
    return (info.id, info.num_workers) if info else None


def _host() -> int:
    """The process that owns the `DataLoader`."""
    return int(sys.modules["multiprocessing"].parent_process().pid) if worker() else os.getpid()


class Epochs:
    """The current epoch, which advances once every worker has finished its share, and outlives the workers.

    Its cells are the epoch, the number of workers, and the epoch that each has reached. Each rank has
    cells of its own, even if it inherited this object.
    """

    def __init__(self, epoch: int = 0) -> None:
        self._private = [epoch, 0, 0]
        self._shared: dict[int, Any] = {}
        #: What the frameworks said of the rank where this was pickled. A spawned worker cannot ask them.
        self.reports: list[tuple[str, int, int]] = []

    def __getstate__(self) -> dict[str, Any]:
        context = sys.modules.get("multiprocessing.context")
        is_spawning = context is not None and context.get_spawning_popen() is not None
        state = vars(Epochs(self.current()))
        return state | {"_shared": self._shared, "reports": _ranks.reports()} if is_spawning else state

    def share(self) -> None:
        """Moves the cells to memory that workers started from now on will have too."""
        if os.getpid() not in self._shared:
            from multiprocessing import sharedctypes

            cells = sharedctypes.RawArray(ctypes.c_uint64, 2 + _MOST_WORKERS)
            cells[0] = self.current()
            self._shared[os.getpid()] = cells

    def _cells(self) -> Any:
        return self._shared.get(_host(), self._private) if self._shared else self._private

    def current(self) -> int:
        cells = self._cells()
        epoch = int(max(cells[0], min(cells[2 : 2 + cells[1]], default=0)))
        # What a forked rank starts from.
        self._private[0] = epoch
        return epoch

    def set(self, epoch: int) -> None:
        cells = self._cells()
        cells[:] = [epoch] + [0] * (len(cells) - 1)
        self._private[0] = epoch

    def begin(self, workers: int) -> int:
        """The epoch of a pass that `workers` share. It is the same for each, whenever that asks."""
        if workers > _MOST_WORKERS:
            raise ArgumentError(f"num_workers must be {_MOST_WORKERS} at most, not {workers}")
        cells, epoch = self._cells(), self.current()
        cells[0], cells[1] = epoch, min(workers, len(cells) - 2)
        return epoch

    def finish(self, worker: int, epoch: int) -> None:
        cells = self._cells()
        cells[2 + min(worker, len(cells) - 3)] = epoch + 1


class Streamed:
    """Counts as an `IterableDataset`, without importing torch and whichever of the two is imported first."""

    _epochs: Epochs

    @property  # type: ignore[misc]
    def __class__(self) -> type[Any]:
        """`isinstance` asks for this, so a `DataLoader` gets here before it starts any worker."""
        if (torch_data := _ranks.imported("torch.utils.data")) and "_epochs" in vars(self):
            torch_data.IterableDataset.register(type(self))
            self._epochs.share()
        return type(self)
