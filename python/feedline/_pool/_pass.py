"""A pass whose functions run in workers, some batches ahead of the training loop.

The thread that asks for a batch does all the talking. Batches are committed only as they are handed out, so
the loader's position, its errors and its skipped samples are those of a pass without workers.
"""

import collections
import contextlib
import dataclasses
import selectors
import time
import weakref
from typing import Any

from feedline import _native, _seeding
from feedline._assembly import NO_ROW
from feedline._errors import WorkerError
from feedline._pool import _channel
from feedline._pool._service import ASKS, DONE, Answer, Raised
from feedline._pool._worker import Worker
from feedline._stage import BatchEngine, Stage, StagedPass

#: A worker has its next batch at hand while it assembles one.
_BATCHES_FOR_EACH = 2
#: With few enough jobs under way, the socket always has room for one more.
_MOST_JOBS = 16
#: The seconds between looks at the engine, while it may have work for the workers, and at other times.
_SHORT_WAIT, _LONG_WAIT = 0.002, 0.1


@dataclasses.dataclass
class _Assembly:
    """A batch that has been taken from the engine, and has not been handed out."""

    batch: _native.Batch
    is_done: bool = False
    result: Any = None
    error: Exception | None = None


def _stop(workers: list[Worker]) -> None:
    for worker in workers:
        worker.stop()


class PooledPass(StagedPass):
    def __init__(self, stage: Stage, source: _native.Pass, data: _native.Dataset) -> None:
        super().__init__(stage, source, data)
        self._workers: list[Worker] = []
        self._stop = weakref.finalize(self, _stop, self._workers)
        self._ahead: collections.deque[_Assembly] = collections.deque()
        #: Requests for a sequence's items that no worker has been sent.
        self._requests: list[_native.Request] = []

    def start(self) -> None:
        """Forks before the engine's threads start. Each pass forks anew, and so sees the program as it is."""
        while self._stop.alive and len(self._workers) < (self.stage.functions.workers or 0):
            self._workers.append(Worker(self.stage))
        super().start()

    def close(self, reason: str) -> None:
        super().close(reason)
        self._stop()

    def wait(self) -> _native.Batch | None:
        try:
            return self._wait()
        except (OSError, ValueError, WorkerError):
            # If another thread has closed the pass, this raises the error that says so.
            if not self._stop.alive:
                self.source.start()
            raise

    def _wait(self) -> _native.Batch | None:
        patience = 0.0
        while True:
            self.source.time_callbacks(True)
            self._receive(patience)
            self._send_requests()
            while self._has_room() and (batch := self.source.poll_ahead()):
                self._send(batch)
            if self._ahead and self._ahead[0].is_done:
                self.source.time_callbacks(False)
                return self._ahead[0].batch
            if not self._ahead:
                # Only now may the engine's own error be raised.
                is_idle = not any(worker.jobs for worker in self._workers)
                batch, is_over = self.source.poll(_LONG_WAIT if is_idle else 0)
                if is_over:
                    return None
                if batch:
                    self._send(batch)
            is_busy = any(worker.jobs for worker in self._workers)
            patience = 0 if not is_busy else _SHORT_WAIT if self._has_room() else _LONG_WAIT

    def assemble(self, batch: _native.Batch) -> Any:
        done = self._ahead.popleft()
        if not self.stage.assembler.has_functions:
            return super().assemble(batch)
        if done.error is not None:
            raise done.error
        assembled, warnings = done.result
        self.stage.warn(batch.warnings() + warnings)
        return assembled

    def _has_room(self) -> bool:
        most = _BATCHES_FOR_EACH * len(self._workers) if self.stage.assembler.has_functions else 1
        return len(self._ahead) < most

    def _least_busy(self) -> Worker:
        return min(self._workers, key=lambda worker: len(worker.jobs))

    def _post(self, worker: Worker, message: Any) -> None:
        # The death of a worker is reported when it is next listened to.
        with contextlib.suppress(ConnectionError):
            _channel.send(worker.connection, message)

    def _send(self, batch: _native.Batch) -> None:
        job, worker = _Assembly(batch, is_done=not self.stage.assembler.has_functions), self._least_busy()
        self._ahead.append(job)
        if not job.is_done:
            worker.jobs.append(job)
            self._post(worker, self.stage.decoded(batch))

    def _send_requests(self) -> None:
        self._requests += self.source.take_requests()
        size = 1 + len(self._requests) // (_MOST_JOBS // 4 * len(self._workers))
        while self._requests and len((worker := self._least_busy()).jobs) < _MOST_JOBS:
            job, self._requests = self._requests[:size], self._requests[size:]
            worker.jobs.append(job)
            self._post(worker, [request.item() for request in job])

    def _receive(self, patience: float) -> None:
        """Takes the replies that come within `patience` seconds, and raises if a worker has died or hangs."""
        began, timeout = time.monotonic(), self.stage.functions.timeout
        with selectors.PollSelector() as selector:
            for worker in self._workers:
                selector.register(worker, selectors.EVENT_READ, worker)
            while ready := selector.select(patience - (time.monotonic() - began)):
                for key, _ in ready:
                    self._take_reply(key.data)
                patience = 0
        # Time for which the whole job was suspended does not count.
        waited = min(time.monotonic() - began, 2 * _LONG_WAIT)
        for worker in self._workers:
            if worker.ending():
                raise self._death_of(worker)
            if 0 < timeout < worker.stalled_for(waited):
                raise WorkerError(
                    f"{self._place(worker)}a worker has made no progress for {timeout:g} seconds. "
                    "Mend the function, or raise timeout"
                )

    def _take_reply(self, worker: Worker) -> None:
        try:
            kind, content = _channel.receive(worker.connection)
        except EOFError:
            worker.stop()
            raise self._death_of(worker) from None
        if kind == ASKS:
            return self._answer(worker, *content)
        if isinstance(job := worker.jobs.popleft(), _Assembly):
            job.is_done = True
            job.result, job.error = (
                (content, None) if kind == DONE else (None, job.error or content.exception())
            )
        elif kind == DONE:
            for request, item in zip(job, content, strict=True):
                request.answer(item.exception() if isinstance(item, Raised) else item)
        else:
            raise content.exception()

    def _answer(self, worker: Worker, method: str, arguments: tuple[Any, ...]) -> None:
        """Calls the engine for a worker. If it refuses, the error waits for that batch's turn."""
        job, decoded = worker.jobs[0], None
        given = [one.exception() if isinstance(one, Raised) else one for one in arguments]
        try:
            with _seeding.borrowed_generators():
                decoded = getattr(BatchEngine(self, job.batch), method)(*given)
        except Exception as error:
            job.error = error
        self._post(worker, Answer(decoded))

    def _place(self, worker: Worker) -> str:
        """Names the sample that `worker` is at, as the start of a message."""
        job = worker.jobs[0] if worker.jobs else None
        if isinstance(job, _Assembly):
            place = self.data.describe(job.batch, max(worker.row, 0) % len(job.batch.sources()))
            return f"the batch that starts with {place}: " if worker.row == NO_ROW else f"{place}: "
        return f"<sequence>: {job[max(worker.row, 0) % len(job)].item()[1]}: " if job else ""

    def _death_of(self, worker: Worker) -> WorkerError:
        hint = "It may have run out of memory. " if "SIGKILL" in worker.ending() else ""
        return WorkerError(
            f"{self._place(worker)}a worker {worker.ending()}. {hint}"
            "Pass workers=0 to run the functions in this process, and see why"
        )
