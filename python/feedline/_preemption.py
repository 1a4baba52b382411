"""Notes SIGTERM, with which a scheduler asks a job to end, so that the job can save first."""

import os
import signal
import threading
from typing import Any

from feedline._errors import ArgumentError


class _Listener:
    def __init__(self) -> None:
        self.is_requested, self._pid = False, os.getpid()
        self.before = signal.signal(signal.SIGTERM, self._note)

    def _note(self, number: int, frame: Any) -> None:
        if os.getpid() != self._pid:
            # A forked child has inherited the handler, and must still be stoppable.
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)
        self.is_requested = True
        if callable(self.before):
            self.before(number, frame)


_listeners: list[_Listener] = []


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def is_requested() -> bool:
    """Whether SIGTERM has come since the first call."""
    if not _listeners:
        if not _is_main_thread():
            raise ArgumentError("only the main thread can listen for signals. Call exit_if_preempted there")
        _listeners.append(_Listener())
    return _listeners[0].is_requested


def settle() -> None:
    """Leaves the handler in place for a process that is exiting, since launchers repeat the signal."""
    _listeners.clear()


def stop_listening() -> None:
    """Restores the earlier handler. A signal that nothing has acted on takes its usual course."""
    if _listeners and _is_main_thread():
        listener = _listeners.pop()
        signal.signal(signal.SIGTERM, listener.before or signal.SIG_DFL)
        if listener.is_requested and not callable(listener.before):
            signal.raise_signal(signal.SIGTERM)
