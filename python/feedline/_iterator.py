"""One pass over a loader."""

import atexit
import threading
import weakref
from collections.abc import Callable
from typing import Any

from feedline import _native
from feedline._errors import ClosedError

_live: "weakref.WeakSet[BatchIterator]" = weakref.WeakSet()
_exiting = threading.Event()


class BatchIterator:
    """Owns the pass's threads, which start with the first batch and end with `close`, collection or exit."""

    def __init__(
        self,
        source: _native.Pass,
        update: Callable[[], object],
        finish: Callable[[_native.Pass, _native.Batch], Any],
    ) -> None:
        """`update` is called before the first batch and after the last."""
        self._source, self._update, self._finish = source, update, finish
        self._has_begun = False
        self._turn = threading.RLock()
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
            self._update()
            self._has_begun = True
        # Before the lock, which a fork may have copied while it was held.
        self._source.start()
        with self._turn:
            try:
                batch = self._source.wait()
                if batch is not None:
                    finished = self._finish(self._source, batch)
                    self._source.commit(batch)
                    return finished
            except BaseException as error:
                # A batch may have been taken and not handed out, so going on could leave a hole.
                self._source.close(f"this iterator ended with {error!a}. Call iter(loader) for a new one")
                raise
        self.close()
        self._update()
        raise StopIteration

    def close(self) -> None:
        """Stops reading. Batches that were handed out stay valid."""
        self._source.close("this iterator was closed before its epoch ended. Call iter(loader) for a new one")


@atexit.register
def _close_all() -> None:
    _exiting.set()
    for iterator in list(_live):
        iterator.close()
