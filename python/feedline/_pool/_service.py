"""The life of a worker process: it takes jobs from its loader, and sends back their results.

A job is a `Decoded` batch to assemble, or a list of a sequence's items to get. A reply is `DONE` or `FAILED`
with the outcome, or `ASKS` with a call to the engine, to which the loader sends an `Answer`.
"""

import collections
import contextlib
import dataclasses
import gc
import os
import pickle
import signal
import socket
import sys
import traceback
from typing import Any, NoReturn

from feedline import _extras, _native, _seeding
from feedline._assembly import NO_ROW, Decoded
from feedline._errors import ArgumentTypeError
from feedline._pool import _channel
from feedline._schema import failure_message
from feedline._stage import Stage

DONE, FAILED, ASKS = range(3)
#: A request for an item: its dataset of the mix, its index and its seed.
Wanted = tuple[int, int, int | None]


class WorkerTraceback(Exception):
    """Shows where in a worker an exception was raised."""


@dataclasses.dataclass
class Raised:
    """An exception on its way from a worker."""

    pickled: bytes
    name: str
    trace: str

    @staticmethod
    def of(error: Exception) -> "Raised":
        pickled = b""
        with contextlib.suppress(Exception):
            pickled = pickle.dumps(error)
        return Raised(pickled, f"{type(error).__name__}: {error}", "".join(traceback.format_exception(error)))

    def exception(self) -> Exception:
        """A copy of the exception or, if that cannot be made, one that names it."""
        error: Exception = RuntimeError(self.name)
        with contextlib.suppress(Exception):
            error = pickle.loads(self.pickled)
        error.__cause__ = WorkerTraceback(f"\n{self.trace}")
        return error


@dataclasses.dataclass
class Answer:
    """The engine's answer to a worker. None means that it refused, and that the batch has failed."""

    decoded: Decoded | None


class _RefusedError(Exception):
    """Ends the assembly of a batch whose error the loader already has."""


def flush_output() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(AttributeError, OSError, ValueError):
            stream.flush()


class _Service:
    """Does the jobs, and stands in for the engine meanwhile."""

    def __init__(self, stage: Stage, connection: socket.socket, progress: Any) -> None:
        self._stage, self._connection, self._progress = stage, connection, progress
        #: Jobs that arrived while an answer was awaited.
        self._early: collections.deque[Any] = collections.deque()

    def begin(self, row: int) -> None:
        self._progress[0] = row
        self._progress[1] += 1

    def _ask(self, method: str, *arguments: Any) -> Decoded:
        _channel.send(self._connection, (ASKS, (method, arguments)))
        while not isinstance(message := _channel.receive(self._connection), Answer):
            self._early.append(message)
        if message.decoded is None:
            raise _RefusedError
        return message.decoded

    def substitute(self, row: int, error: Exception) -> Decoded:
        return self._ask("substitute", row, Raised.of(error), failure_message(error))

    def refuse_shapes(self, field: int, examples: dict[int, str]) -> None:
        self._ask("refuse_shapes", field, examples)

    def _item(self, at: int, wanted: Wanted) -> Any:
        self.begin(at)
        source, index, seed = wanted
        try:
            return self._stage.schemas[source].in_memory(index, seed)
        except Exception as error:
            return Raised.of(error)

    def _do(self, job: Decoded | list[Wanted]) -> None:
        if isinstance(job, Decoded):
            result: Any = self._stage.assembler.run(job, self)
        else:
            result = [self._item(at, wanted) for at, wanted in enumerate(job)]
        self.begin(NO_ROW)
        flush_output()
        try:
            _channel.send(self._connection, (DONE, result))
        except (AttributeError, TypeError, pickle.PicklingError) as error:
            raise ArgumentTypeError(
                f"a batch cannot leave its worker ({error}). Return what pickle takes, or leave workers out"
            ) from error

    def run(self) -> NoReturn:
        while True:
            job = self._early.popleft() if self._early else _channel.receive(self._connection)
            try:
                self._do(job)
            except Exception as error:
                flush_output()
                _channel.send(self._connection, (FAILED, Raised.of(error)))


def serve(stage: Stage, connection: socket.socket, progress: Any, parent: int) -> NoReturn:
    """Runs in a process that has just been forked. `progress` gets the current row, and a count of rows."""
    status = 1
    try:
        # A terminal and a scheduler signal the whole group, and the training process decides what follows.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.SIG_IGN)
        signal.set_wakeup_fd(-1)
        # The parent's garbage is not this process's to finalise.
        gc.freeze()
        _native.exit_with_parent(parent)
        if torch := _extras.imported("torch"):
            torch.set_num_threads(1)
        with _seeding.borrowed_generators():
            _Service(stage, connection, progress).run()
    except (EOFError, ConnectionError):
        status = 0
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(status)
