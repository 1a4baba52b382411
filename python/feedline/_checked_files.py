"""Files that end in checksums of their content, and are verified wherever they are read.

A reader that goes by offsets never meets the checksums. `docs/formats.md` gives the layout.
"""

import io
import os
import struct
import zlib
from typing import Any

from feedline._errors import DataError

_CHUNK, _MARK = 1 << 20, b"FEEDSUM1"
_END = struct.Struct("<Q8s")


class Writer(io.RawIOBase):
    """Passes writes on to `file`. `finish` appends their checksums."""

    def __init__(self, file: Any) -> None:
        self._file, self._size = file, 0
        self._sums: list[int] = []

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._size

    def write(self, content: Any) -> int:
        rest = whole = memoryview(content).cast("B")
        while rest:
            count = min(len(rest), _CHUNK - self._size % _CHUNK)
            self._sums.append(zlib.crc32(rest[:count], self._sums.pop() if self._size % _CHUNK else 0))
            rest, self._size = rest[count:], self._size + count
        return int(self._file.write(whole))

    def finish(self) -> None:
        self._file.write(struct.pack(f"<{len(self._sums)}I", *self._sums) + _END.pack(self._size, _MARK))


class _Reader(io.RawIOBase):
    def __init__(self, file: Any, size: int, sums: tuple[int, ...]) -> None:
        self._file, self._size, self._sums = file, size, sums
        self._at, self._number, self._chunk = 0, -1, memoryview(b"")

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._at = offset + (0, self._at, self._size)[whence]
        return self._at

    def readinto(self, out: Any) -> int:
        if self._at >= self._size:
            return 0
        number, offset = divmod(self._at, _CHUNK)
        if number != self._number:
            self._file.seek(number * _CHUNK)
            chunk = self._file.read(min(_CHUNK, self._size - number * _CHUNK))
            if zlib.crc32(chunk) != self._sums[number]:
                raise _damaged(self._file)
            self._number, self._chunk = number, memoryview(chunk)
        part = self._chunk[offset : offset + len(out)]
        out[: len(part)], self._at = part, self._at + len(part)
        return len(part)


def _damaged(file: Any) -> DataError:
    return DataError(f"{file.name}: it is damaged: its checksum does not fit. Load another checkpoint")


def verified(file: Any) -> Any:
    """The content of `file`, or `file` itself if it has no checksums, as when another tool wrote it."""
    stored = file.seek(0, os.SEEK_END)
    file.seek(max(0, stored - _END.size))
    size, mark = _END.unpack(file.read().rjust(_END.size))
    if mark != _MARK:
        file.seek(0)
        return file
    count = -(-size // _CHUNK)
    if size + 4 * count + _END.size != stored:
        raise _damaged(file)
    file.seek(size)
    return io.BufferedReader(_Reader(file, size, struct.unpack(f"<{count}I", file.read(4 * count))))
