"""The process group of a job, with the collectives that training needs, on torch or MindSpore."""

import contextlib
import datetime
import importlib.util
import os
from collections.abc import Iterator
from typing import Any

import numpy as np

import feedline as fl
from feedline import _commands, _extras

_RENDEZVOUS_TIMEOUT = datetime.timedelta(minutes=30)


@contextlib.contextmanager
def _stdout_to_stderr() -> Iterator[None]:
    """Redirects standard output, which is for results, because Gloo prints its start-up there."""
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        os.dup2(saved, 1)
        os.close(saved)


class Group:
    """The group of a single process, and the base of the others."""

    def __init__(self, rank: int = 0, size: int = 1) -> None:
        self.rank, self.size = rank, size

    def sum(self, values: Any) -> Any:
        """Sums an array over the ranks. Every rank must call this as often as the others."""
        return values

    def gather(self, values: Any) -> Any:
        """Concatenates the ranks' rows, in rank order."""
        table = np.zeros((self.size, *values.shape))
        table[self.rank] = values
        return self.sum(table).reshape(-1, *values.shape[1:])

    def average(self, arrays: list[Any]) -> list[Any]:
        """Averages each array over the ranks, all in one collective."""
        flat = self.sum(np.concatenate([array.ravel() for array in arrays])) / np.float32(self.size)
        pieces = np.split(flat, np.cumsum([array.size for array in arrays])[:-1])
        return [piece.reshape(array.shape) for piece, array in zip(pieces, arrays, strict=True)]

    def leave(self) -> None:
        pass


class TorchGroup(Group):
    def __init__(self, rank: int, size: int, init_method: str | None) -> None:
        super().__init__(rank, size)
        self._torch = _extras.require("torch")
        if init_method is None and not {"MASTER_ADDR", "MASTER_PORT"} <= set(os.environ):
            # ModelArts lists the job's machines in this variable.
            first = os.environ.get("VC_WORKER_HOSTS", "127.0.0.1").split(",")[0]
            init_method = (
                f"tcp://{os.environ.get('MASTER_ADDR', first)}:{os.environ.get('MASTER_PORT', 29500)}"
            )
        backend = "cpu:gloo,cuda:nccl" if self._torch.cuda.is_available() else "gloo"
        try:
            with _stdout_to_stderr():
                self._torch.distributed.init_process_group(
                    backend, init_method, _RENDEZVOUS_TIMEOUT, size, rank
                )
        except (RuntimeError, ValueError) as error:
            raise fl.ArgumentError(
                f"rank {rank} of {size} did not meet the others ({error}). Start them all, "
                "with one --init_method"
            ) from error

    def sum(self, values: Any) -> Any:
        total = self._torch.tensor(values, device="cpu")
        self._torch.distributed.all_reduce(total)
        return total.numpy()

    def leave(self) -> None:
        self._torch.distributed.destroy_process_group()


class MindSporeGroup(Group):
    def __init__(self, rank: int, size: int) -> None:
        super().__init__(rank, size)
        self._mindspore = _extras.require("mindspore")
        try:
            self._mindspore.communication.init()
        except (RuntimeError, ValueError) as error:
            raise fl.ArgumentError(
                f"rank {rank} of {size} did not meet the others ({_commands.first_line(error)}). "
                "Start the job with msrun"
            ) from error

    def _reduce(self, values: Any) -> Any:
        return self._mindspore.ops.AllReduce()(self._mindspore.Tensor(values)).asnumpy()

    def sum(self, values: Any) -> Any:
        if values.dtype == np.float32:
            return self._reduce(values)
        # MindSpore's collectives lack float64, so counts travel in two parts that float32 holds exactly.
        high, low = self._reduce(np.stack(np.divmod(values, 4096)).astype(np.float32)).astype(np.float64)
        return high * 4096 + low


def join(framework: str, rank: int, size: int, init_method: str | None) -> Group:
    if size == 1:
        return Group()
    has_own_launcher = any(name in os.environ for name in ("MS_ROLE", "RANK_TABLE_FILE", "OMPI_COMMAND"))
    if framework == "mindspore" and (has_own_launcher or not importlib.util.find_spec("torch")):
        return MindSporeGroup(rank, size)
    return TorchGroup(rank, size, init_method)
