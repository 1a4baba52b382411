"""The iterator for one pass over a loader."""

import atexit
import threading
import weakref
from collections.abc import Callable
from typing import Any

from feedline import _native
from feedline._errors import ClosedError
from feedline._stage import StagedPass

_live: "weakref.WeakSet[BatchIterator]" = weakref.WeakSet()
_exiting = threading.Event()


class BatchIterator:
    """Owns the pass's threads, which start with the first batch and end with `close`, collection or exit."""

    def __init__(
        self,
        source: StagedPass,
        update: Callable[[], object],
        finish: Callable[[StagedPass, _native.Batch], Any],
        begin: Callable[[], Callable[[int], None] | None] = lambda: None,
    ) -> None:
        """`begin` is called before the first batch, `finish` on each batch, and `update` after the last.

        If the pass is abandoned, the callback that `begin` returned gets the number of batches handed out.
        """
        self._source, self._update, self._finish, self._begin = source, update, finish, begin
        self._has_begun, self._length = False, 0
        self._dropped: Callable[[int], None] | None = None
        self._lock = threading.RLock()
        _live.add(self)

    def __iter__(self) -> "BatchIterator":
        return self

    def __next__(self) -> Any:
        try:
            return self._next()
        except ClosedError:
            # A daemon thread that is still reading when the program ends has done nothing wrong.
            if _exiting.is_set() and threading.current_thread().daemon:
                raise SystemExit from None
            raise

    def _next(self) -> Any:
        if not self._has_begun:
            self._dropped = self._begin()
            self._has_begun = True
        # `start` raises in a forked process. It comes first, as the fork may have copied a taken lock.
        self._source.start()
        with self._lock:
            try:
                batch = self._source.wait()
                if batch is not None:
                    finished = self._finish(self._source, batch)
                    self._source.source.commit(batch)
                    self._length += 1
                    return finished
            except BaseException as error:
                self._dropped = None
                # A batch may have been taken but not handed out, so continuing could lose it.
                self._source.close(f"this iterator ended with {error!a}. Call iter(loader) for a new one")
                raise
        self._dropped = None
        self.close()
        self._update()
        raise StopIteration

    def close(self) -> None:
        """Stops reading. Batches that were handed out stay valid."""
        self._source.close("this iterator was closed before its epoch ended. Call iter(loader) for a new one")
        self.__del__()

    def __del__(self) -> None:
        dropped, self._dropped = self._dropped, None
        if dropped and not _exiting.is_set():
            dropped(self._length)


@atexit.register
def _close_all() -> None:
    _exiting.set()
    for iterator in list(_live):
        iterator.close()
