"""Finishes checkpoints that are still being saved when the process exits, and gives up its claims to runs."""

import atexit
import os
import sys
import weakref

from feedline import _native
from feedline._errors import Error

#: Runs whose last save nobody has waited for. They are kept alive until the process exits.
pending: set[_native.Checkpoints] = set()
#: Runs that this process may have claimed, for as long as their owners live.
claimed: weakref.WeakKeyDictionary[object, _native.Checkpoints] = weakref.WeakKeyDictionary()
_watched_children: set[int] = set()


def wait_for(engine: _native.Checkpoints) -> None:
    pending.add(engine)
    # A child process of `multiprocessing` ends without running `atexit` handlers.
    multiprocessing = sys.modules.get("multiprocessing")
    if multiprocessing and multiprocessing.parent_process() and os.getpid() not in _watched_children:
        from multiprocessing import util

        _watched_children.add(os.getpid())
        util.Finalize(None, lambda: _finish_all() or os._exit(1), exitpriority=-100)


def _finish_all() -> bool:
    """Waits for every pending save and prints its problems. Returns whether all were committed."""
    committed = True
    while pending:
        engine = pending.pop()
        try:
            problems = [f"warning: {warning}" for warning in engine.wait()]
        except Error as error:
            committed, problems = False, [str(error)]
        except KeyboardInterrupt:
            committed, problems = False, [f"{engine.url()}: the last save was interrupted"]
        for problem in problems:
            print(f"feedline: {problem}", file=sys.stderr, flush=True)
        engine.release()
    for engine in claimed.values():
        engine.release()
    sys.stdout.flush()
    return committed


@atexit.register
def _finish() -> None:
    if (pending or claimed) and not _finish_all() and not _native.fail_at_exit():
        os._exit(1)
