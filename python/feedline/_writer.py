"""Writing samples into numbered tar shards."""

import io
import json
import os
import threading
import warnings
from collections.abc import Mapping
from types import TracebackType
from typing import Any

import numpy as np

from feedline import _arguments, _native
from feedline._errors import ArgumentError, ArgumentTypeError, ClosedError, DataWarning

_IMAGE_FORMATS = {"jpg": "JPEG", "jpeg": "JPEG", "png": "PNG", "webp": "WEBP"}
_IMAGE_QUALITY = 95


class ShardWriter:
    """Writes WebDataset shards to a folder or a bucket. Each appears whole or not at all, with its index.

    `pattern` has one `%d` or `%06d` for the shard's number. A new shard begins before one would pass
    `maxcount` samples or `maxsize` bytes. Use it in a `with` block: a normal exit publishes the last
    shard, and an exception discards that unfinished shard.
    """

    _engine: _native.ShardWriter | None = None

    def __init__(
        self,
        pattern: _arguments.PathLike,
        maxcount: int = 100_000,
        maxsize: float = 3e9,
        *,
        start_shard: int = 0,
        storage_options: Mapping[str, Any] | None = None,
    ) -> None:
        self._shards: list[str] = []
        self._turn, self._pid = threading.RLock(), os.getpid()
        self._engine = _native.ShardWriter(
            _arguments.path("pattern", pattern),
            _arguments.whole("maxcount", maxcount, 1),
            _arguments.whole("maxsize", int(_arguments.numbers("maxsize", maxsize, 1)[0]), 1),
            _arguments.whole("start_shard", start_shard, bits=63),
            _arguments.storage_json(storage_options),
        )

    def write(self, sample: Mapping[str, Any]) -> None:
        """Adds a sample: its `__key__`, and a value for each member.

        Bytes and text are written as they are. Other values are encoded by the member's last extension:
        `json`, `npy`, or (with Pillow) `jpg`, `png` and `webp`; a number is written as text.
        """
        if not isinstance(sample, Mapping) or "__key__" not in sample:
            raise ArgumentError('a sample is a dict with a "__key__", such as {"__key__": "0001", "cls": 3}')
        key = _arguments.text("__key__", sample["__key__"])
        names = [name for name in sample if not _arguments.text("a member's name", name).startswith("__")]
        members = [(name, _encode(key, name, sample[name])) for name in names]
        with self._turn:
            if self._engine is None or self._pid != os.getpid():
                raise ClosedError("this writer is closed, or belongs to another process. Make a new one")
            self._engine.write(key, members)

    @property
    def shards(self) -> list[str]:
        """The paths or URLs of the shards that have been published."""
        with self._turn:
            return self._shards if self._engine is None else self._engine.shards()

    def close(self) -> None:
        """Publishes the last shard. If that fails, nothing is lost and it can be tried again."""
        with self._turn:
            if self._engine is not None and self._pid == os.getpid():
                self._engine.close()
            self._discard()

    def _discard(self) -> None:
        self._shards, self._engine = self.shards, None

    def __enter__(self) -> "ShardWriter":
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if error is None:
            self.close()
        else:
            self._discard()

    def __del__(self) -> None:
        if self._engine is not None and self._pid == os.getpid() and (lost := self._engine.unpublished()):
            message = f"a ShardWriter was never closed, so its last {lost} samples were not written"
            warnings.warn(f"{message}. Use a with block", DataWarning, stacklevel=1)


def _encode(key: str, name: str, value: Any) -> bytes:
    extension = name.rpartition(".")[2].lower()
    out = io.BytesIO()
    try:
        if isinstance(value, bytes | bytearray | memoryview):
            return bytes(value)
        if isinstance(value, str):
            return value.encode()
        if extension in ("json", "jsn"):
            return json.dumps(value, ensure_ascii=False, default=lambda array: array.tolist()).encode()
        if extension == "npy":
            np.save(out, value, allow_pickle=False)
        elif extension in _IMAGE_FORMATS:
            _picture(value).save(out, _IMAGE_FORMATS[extension], quality=_IMAGE_QUALITY)
        elif (number := np.asarray(value)).ndim == 0 and number.dtype.kind in "biuf":
            return str(int(number) if number.dtype.kind == "b" else number.item()).encode()
        else:
            raise TypeError("there is no rule for it")
    except (TypeError, ValueError, AttributeError, OSError, ImportError) as error:
        raise ArgumentTypeError(
            f"sample {key!r}: a {type(value).__name__} cannot be written as {name!r} ({error}). "
            "Pass bytes instead"
        ) from error
    return out.getvalue()


def _picture(value: Any) -> Any:
    import PIL.Image

    if isinstance(value, PIL.Image.Image):
        return value
    pixels = np.asarray(value)
    if pixels.dtype != np.uint8 or pixels.ndim < 2 or pixels.shape[2:] not in ((), (1,), (3,), (4,)):
        raise TypeError(
            f"an image is uint8 of shape (height, width[, channels]), not {pixels.dtype} of {pixels.shape}"
        )
    return PIL.Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)
