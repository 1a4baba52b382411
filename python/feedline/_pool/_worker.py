"""A worker process, as its loader sees it."""

import collections
import contextlib
import mmap
import os
import signal
import socket
import warnings
from typing import Any

import numpy as np

from feedline._assembly import NO_ROW
from feedline._errors import WorkerError
from feedline._pool import _service
from feedline._stage import Stage


class Worker:
    """A fork of this process, so that functions and their data need no pickling."""

    def __init__(self, stage: Stage) -> None:
        #: The jobs that it has been sent and has not finished, from the oldest.
        self.jobs: collections.deque[Any] = collections.deque()
        self.connection, theirs = socket.socketpair()
        self._progress = np.frombuffer(mmap.mmap(-1, 16), np.int64)
        self._progress[0], self._seen, self._stalled = NO_ROW, 0, 0.0
        self._parent, self._ending = os.getpid(), ""
        _service.flush_output()
        with theirs, warnings.catch_warnings():
            # Python and JAX warn of any fork beside a thread, but a worker uses none of the parent's.
            warnings.filterwarnings("ignore", ".*fork")
            try:
                self._pid = os.fork()
            except OSError as error:
                self.connection.close()
                raise WorkerError(f"a worker did not start ({error}). Lower workers") from error
            if self._pid == 0:
                self.connection.close()
                _service.serve(stage, theirs, self._progress, self._parent)

    def fileno(self) -> int:
        return self.connection.fileno()

    @property
    def row(self) -> int:
        """The row of its oldest job that it is working on."""
        return int(self._progress[0])

    def stalled_for(self, waited: float) -> float:
        """The seconds that have been `waited` in all, since the worker last began a row."""
        seen, self._seen = self._seen, int(self._progress[1])
        self._stalled = self._stalled + waited if self.jobs and seen == self._seen else 0.0
        return self._stalled

    def ending(self, waits: bool = False) -> str:
        """How the process ended, or nothing if it is still running."""
        if not self._ending:
            try:
                pid, status = os.waitpid(self._pid, 0 if waits else os.WNOHANG)
            except ChildProcessError:
                self._ending = "ended"
            else:
                code = os.waitstatus_to_exitcode(status) if pid else None
                if code is not None:
                    self._ending = f"exited with {code}" if code >= 0 else f"was killed by {_name_of(-code)}"
        return self._ending

    def stop(self) -> None:
        if os.getpid() == self._parent and not self.ending():
            with contextlib.suppress(ProcessLookupError):
                os.kill(self._pid, signal.SIGKILL)
            self.ending(waits=True)
        self.connection.close()


def _name_of(number: int) -> str:
    return signal.Signals(number).name if number in set(signal.Signals) else f"signal {number}"
