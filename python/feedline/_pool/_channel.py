"""Passes messages between a loader and a worker.

Each message is a file in memory that has no name, and only its descriptor goes through the socket. So a
sender never waits for the receiver, nothing counts against /dev/shm, and a kill leaves nothing behind.
"""

import io
import itertools
import os
import pickle
import socket
import tempfile
from typing import Any

import numpy as np

from feedline import _extras, _native
from feedline._arrays import aligned

#: Each array starts at a multiple of this, as the engine's do.
_ALIGNMENT = 64
#: A smaller message is copied, since a process may have only so many mappings.
_SMALLEST_MAPPED = 1 << 16


class _Pickler(pickle.Pickler):
    """Sends plain tensors as arrays, which pickle leaves out of band."""

    def reducer_override(self, value: Any) -> Any:
        torch = _extras.imported("torch")
        if torch and type(value) is torch.Tensor:
            try:
                return torch.from_numpy, (value.numpy(),)
            except (RuntimeError, TypeError):
                pass
        return NotImplemented


def _starts(sizes: list[int]) -> list[int]:
    """Where each part starts, after the count and the sizes of all, and then where the last one ends."""
    lengths = [8 + 8 * len(sizes), *sizes]
    return list(itertools.accumulate(length + -length % _ALIGNMENT for length in lengths))


def send(connection: socket.socket, message: Any) -> None:
    stream, buffers = io.BytesIO(), list[pickle.PickleBuffer]()
    _Pickler(stream, 5, buffer_callback=buffers.append).dump(message)
    parts = [stream.getbuffer(), *(buffer.raw() for buffer in buffers)]
    sizes = [part.nbytes for part in parts]
    starts, head = _starts(sizes), np.array([len(sizes), *sizes], np.int64)
    has_memory_files = hasattr(os, "memfd_create")
    with open(os.memfd_create("feedline"), "wb") if has_memory_files else tempfile.TemporaryFile() as file:
        for start, part in zip([0, *starts], [head.data, *parts], strict=False):
            file.seek(start)
            file.write(part)
        file.truncate(starts[-1])
        socket.send_fds(connection, [b"."], [file.fileno()])


def receive(connection: socket.socket) -> Any:
    """The next message, whose arrays are writable. Raises `EOFError` if the other process has ended."""
    try:
        mark, descriptors, _, _ = socket.recv_fds(connection, 1, 1)
    except ConnectionError:
        raise EOFError from None
    if not descriptors:
        raise OSError("too many files are open to receive a batch. Raise ulimit -n") if mark else EOFError
    try:
        size = os.fstat(descriptors[0]).st_size
        memory = np.asarray(_native.map_shared(descriptors[0], size))
    finally:
        os.close(descriptors[0])
    if size < _SMALLEST_MAPPED:
        room = aligned(memory.dtype, (size,))
        room[:], memory = memory, room
    numbers = memory.view(np.int64)
    sizes = numbers[1 : 1 + numbers[0]].tolist()
    stream, *buffers = (
        memory[start : start + size] for start, size in zip(_starts(sizes), sizes, strict=False)
    )
    return pickle.loads(stream.data, buffers=buffers)
