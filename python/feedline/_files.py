"""`open` and `copy`: file objects on any store, and copies between stores."""

import dataclasses
import io
import json
import os
import sys
import threading
from collections.abc import Iterable
from types import TracebackType
from typing import Any

import numpy as np

from feedline import _arguments, _native, _storage, _warnings
from feedline._errors import ArgumentError, DataWarning

#: Reads and writes smaller than this are buffered in Python.
_BUFFER = 64 << 10


class _RawReader(io.RawIOBase):
    mode = "rb"

    def __init__(self, engine: _native.FileReader) -> None:
        self._engine, self._position = engine, 0
        self.name, self.size = engine.url(), engine.size()

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        position = offset + (0, self._position, self.size)[whence]
        if position < 0:
            raise OSError(f"{self.name}: position {position} lies before the start")
        self._position = position
        return position

    def readinto(self, buffer: Any, /) -> int:
        count = self._engine.read_into(self._position, np.frombuffer(buffer, np.uint8))
        self._position += count
        return count

    def readall(self) -> bytes:
        content = self._engine.read(self._position, self.size)
        self._position += len(content)
        return content

    def close(self) -> None:
        vars(self).pop("_engine", None)
        super().close()


class Reader(io.BufferedReader):
    """Reads one version of a file. If the file is replaced, reading fails rather than mixing versions."""

    def __init__(self, engine: _native.FileReader) -> None:
        super().__init__(_RawReader(engine), _BUFFER)
        self.size = engine.size()


class Writer(io.BufferedIOBase):
    """A file that appears whole on a clean close, and otherwise not at all."""

    mode = "wb"

    def __init__(self, engine: _native.FileWriter, name: str, autocommit: bool = True) -> None:
        self._engine, self.name, self._autocommit = engine, name, autocommit
        self._pending, self._size = bytearray(), engine.size()
        self._lock, self._pid = threading.RLock(), os.getpid()
        self._handling, self._committed = sys.exc_info()[1], False

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._size

    def write(self, data: Any, /) -> int:
        view = memoryview(data)
        with self._lock:
            if self.closed:
                raise ValueError(f"{self.name}: the file is closed")
            try:
                self._take(view)
            except BaseException:
                # Part of the data may have been written, and a file with a hole must never appear.
                self._engine.discard()
                raise
        return view.nbytes

    def _take(self, view: memoryview) -> None:
        if view.nbytes < _BUFFER or not view.c_contiguous:
            self._pending += view.tobytes()
        else:
            self._send()
            self._engine.write(np.frombuffer(view, np.uint8))
        if len(self._pending) >= _BUFFER:
            self._send()
        self._size += view.nbytes

    def _send(self) -> None:
        pending, self._pending = self._pending, bytearray()
        if pending:
            self._engine.write(np.frombuffer(pending, np.uint8))

    def commit(self) -> None:
        """Closes the file and publishes it, even while an exception is being handled."""
        with self._lock:
            try:
                if not self._committed:
                    self._send()
                    self._engine.commit()
                    self._committed = True
            finally:
                self.discard()

    def discard(self) -> None:
        """Closes the file without publishing it, so any earlier version stays."""
        with self._lock:
            super().close()
            self._engine.discard()

    def _finish(self) -> None:
        if self._pid != os.getpid():
            super().close()
        elif not self.closed:
            self.commit() if self._autocommit else super().close()

    def close(self) -> None:
        """Publishes the file, unless the call is part of cleaning up after an exception."""
        error = sys.exc_info()[1]
        if error is None or error is self._handling or isinstance(error, StopIteration | EOFError):
            self._finish()
        else:
            self._abandon(
                f"it was closed during a {type(error).__name__}. To keep it, call commit()", RuntimeWarning
            )

    def _abandon(self, reason: str, category: type[Warning]) -> None:
        if not self.closed and self._pid == os.getpid():
            self.discard()
            _warnings.warn(f"{self.name} was not written, since {reason}", category)

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self._finish() if error is None or self._pid != os.getpid() else self.discard()

    def _dealloc_warn(self, wrapper: object) -> None:
        """The wrappers in `io` call this when they are collected, just before they call `close`."""
        self._abandon("it was never closed. Use a with block", DataWarning)

    def __del__(self) -> None:
        self._dealloc_warn(self)


class TextWriter(io.TextIOWrapper):
    """A `Writer` for text."""

    def __init__(self, writer: Writer, **text: Any) -> None:
        self._writer = writer
        stream: Any = writer
        super().__init__(stream, **text)

    def commit(self) -> None:
        """Closes the file and publishes it."""
        self.flush()
        self._writer.commit()

    def discard(self) -> None:
        """Closes the file without publishing it."""
        self._writer.discard()

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.close() if error is None else self._writer.__exit__(kind, error, trace)


def split_mode(mode: str) -> tuple[str, bool]:
    """Splits a mode into its letter (r, w, x or a) and whether it is for text."""
    letter = _arguments.text("mode", mode).replace("b" if "b" in mode else "t", "", 1)
    if letter not in ("r", "w", "x", "a"):
        raise ArgumentError(f'mode must be "r", "w", "x" or "a", with or without "b", not {mode!r}')
    return letter, "b" not in mode


def open(
    url: _arguments.PathLike,
    mode: str = "rb",
    storage_options: _storage.Options = None,
    *,
    encoding: str | None = None,
    errors: str | None = None,
    newline: str | None = None,
) -> Any:
    """Opens a file on disk, in a bucket or on a web server, like the built-in `open`.

    `mode` is "r", "w", "x" or "a", with "b" for bytes. Text is UTF-8 unless `encoding` says otherwise.

    A written file appears whole when it is closed cleanly. After an exception, an interrupt, a kill or no
    close at all, any earlier version stays. A writer also has `commit()` and `discard()`.
    """
    url, (letter, is_text) = _arguments.path("url", url), split_mode(mode)
    store = _storage.store(storage_options)
    text: dict[str, Any] = {"encoding": encoding or "utf-8", "errors": errors, "newline": newline}
    if letter == "r":
        reader = Reader(store.reader(url))
        return io.TextIOWrapper(reader, **text) if is_text else reader
    writer = Writer(store.writer(url, letter), url)
    return TextWriter(writer, **text) if is_text else writer


@dataclasses.dataclass(frozen=True, kw_only=True)
class Copied:
    """What `copy` did.

    Attributes:
        copied: The number of files copied.
        skipped: The number of files that were there already.
        bytes: The size of the files that were copied.
    """

    copied: int
    skipped: int
    bytes: int


def copy(
    source: _arguments.PathLike | Iterable[_arguments.PathLike],
    destination: _arguments.PathLike,
    storage_options: _storage.Options = None,
    *,
    destination_options: _storage.Options = None,
    overwrite: bool = False,
) -> Copied:
    """Copies a file, the matches of a pattern, or a folder's contents between any two stores, in parallel.

    Each file appears whole or not at all, and one that is there already is skipped unless `overwrite` is set.
    `storage_options` apply to the destination too, unless `destination_options` are given.
    """
    store = _storage.store(storage_options)
    other = store if destination_options is None else _storage.store(destination_options)
    sources, target = _arguments.paths("source", source), _arguments.path("destination", destination)
    return Copied(**json.loads(store.copy(sources, other, target, bool(overwrite))))
