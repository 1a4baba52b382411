"""Issues warnings at the user's own line, and detects loops that keep restarting an epoch."""

import os
import sys
import traceback
import warnings
from collections.abc import Callable, Iterator
from typing import Any

from feedline._errors import DataWarning

_PACKAGE = os.path.dirname(__file__) + os.sep


def warn(message: str, category: type[Warning] = DataWarning) -> None:
    """Issues a warning that points at the nearest caller outside this package."""
    frames = enumerate(traceback.walk_stack(sys._getframe()), 1)
    outside = (level for level, (frame, _) in frames if not frame.f_code.co_filename.startswith(_PACKAGE))
    warnings.warn(message, category, stacklevel=next(outside, 1))


class Repeats:
    """Warns once about a loop that keeps leaving shuffled data early, and so keeps rereading its start.

    One abandoned pass may be a peek or a sanity check before the real one. So the warning takes two such
    passes, or three if they are of a single batch.
    """

    def __init__(self, epoch: Callable[[], int], remedy: str) -> None:
        self._epoch, self._remedy, self._has_warned = epoch, remedy, False
        self.forget()

    def forget(self) -> None:
        """Resets the count, because the position has moved or the program has asked for this one."""
        #: The batches that each abandoned pass from the present position handed out.
        self._lengths: list[int] = []
        self._counted_epoch = self._epoch()

    def begin(self) -> Callable[[int], None]:
        """Records a new pass. Returns the callback that takes its length if it is abandoned."""
        if self._epoch() != self._counted_epoch:
            self.forget()
        # Check again here: if a filter makes the warning an error, an iterator's finalizer swallows it.
        self._check()
        lengths, epoch, pid = self._lengths, self._epoch(), os.getpid()

        def dropped(length: int) -> None:
            if length and os.getpid() == pid and self._epoch() == epoch:
                lengths.append(length)
                self._check()

        return dropped

    def _check(self) -> None:
        if not self._has_warned and (len(self._lengths) > 2 or sum(one > 1 for one in self._lengths) > 1):
            warn(
                f"{len(self._lengths)} loops in a row left this shuffled data before the end of the epoch, "
                f"and each began with the same samples, so the rest is never read. {self._remedy}"
            )
            self._has_warned = True


class CountingIterator:
    """Wraps an iterator and its attributes. When collected, it calls `dropped` with the items taken."""

    def __init__(self, items: Iterator[Any], dropped: Callable[[int], None]) -> None:
        self._items, self._dropped, self._taken = items, dropped, 0

    def __iter__(self) -> "CountingIterator":
        return self

    def __next__(self) -> Any:
        item = next(self._items)
        self._taken += 1
        return item

    def __getattr__(self, name: str) -> Any:
        return getattr(self._items, name)

    def __del__(self) -> None:
        self._dropped(self._taken)
