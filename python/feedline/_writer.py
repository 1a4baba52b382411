"""The `ShardWriter`, which writes samples into numbered tar shards."""

import json
import os
import shutil
import tarfile
import tempfile
import threading
from collections.abc import Callable, Mapping
from types import TracebackType
from typing import IO, Any

from feedline import _arguments, _encoders, _native, _storage, _tables, _terminal, _warnings
from feedline._errors import ArgumentError, ArgumentTypeError, ClosedError

_Sample = Mapping[str, Any]


class ShardWriter:
    """Writes WebDataset shards to a folder or a bucket. Each appears whole or not at all, with its index.

    Use it in a `with` block: a normal exit publishes the last shard, and an exception discards that
    unfinished shard. The arguments are those of webdataset's `ShardWriter`.

    Args:
        pattern: A path or URL with one `%d` or `%06d` for the shard's number.
        maxcount: The most samples in a shard.
        maxsize: The most bytes in a shard, counting the whole tar.
        post: Called with each shard's path or URL once it is published.
        start_shard: The number of the first shard.
        verbose: Print each shard's name once it is published.
        opener: Opens a shard's name for writing, in feedline's place. It gets each finished shard but no
            index, and it decides whether half a shard can be seen.
        compress: True or "gz" for gzip. By default a pattern that ends in `gz` or `zst` decides. Compressed
            shards get no index.
        encoder: True to encode values by their names' endings, False to take only bytes and text, a dict of
            further encoders by ending, or a function from a sample to a sample.
        keep_meta: Also write members whose names start with one underscore.
        user: The owner's name in the tar headers. This and the next three have defaults that make the bytes
            repeatable.
        group: The group's name in the headers.
        mode: The permissions in the headers, by default 0644.
        mtime: The modification time in the headers, by default the start of 1970.
        format: Any of `tarfile`'s formats. The headers are GNU's regardless, which all tar readers know.
        storage_options: The endpoint, credentials and other settings of a remote store.

    Attributes:
        total: Samples written in all.
        count: Samples in the shard that is being filled.
        size: Bytes of those samples' members.
    """

    _engine: _native.ShardWriter | None = None

    def __init__(
        self,
        pattern: _arguments.PathLike,
        maxcount: int = 100_000,
        maxsize: float = 3e9,
        post: Callable[[str], object] | None = None,
        start_shard: int = 0,
        verbose: int = 0,
        opener: Callable[[str], IO[bytes]] | None = None,
        *,
        compress: bool | str | None = None,
        encoder: bool | _encoders.Encoders | Callable[[Any], _Sample] | None = True,
        keep_meta: bool = False,
        user: str = "",
        group: str = "",
        mode: int = 0o644,
        mtime: float | None = None,
        format: int | None = None,
        storage_options: Mapping[str, Any] | None = None,
    ) -> None:
        for name, function in [("post", post), ("opener", opener)]:
            if not (function is None or callable(function)):
                raise ArgumentTypeError(f"{name} must be a function of a shard's name, not {function!r}")
        if not (isinstance(encoder, bool | Mapping | None) or callable(encoder)):
            raise ArgumentTypeError(f"encoder must be True, False, a dict or a function, not {encoder!r}")
        if compress not in (None, True, False, "gz"):
            raise ArgumentError(
                f'compress={compress!r} could not be read back. Use "gz", or end the name in .zst'
            )
        if format not in (None, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT, tarfile.USTAR_FORMAT):
            raise ArgumentError(f"format must be one of tarfile's, not {format!r}")
        self._pattern = target = _arguments.path("pattern", pattern)
        self._first = _arguments.integer("start_shard", start_shard, bits=63)
        self._post, self._verbose, self._opener, self._keep_meta = post, verbose, opener, keep_meta
        self._prepare = encoder if callable(encoder) else None
        extra = encoder if isinstance(encoder, Mapping) else {}
        self._encoders = {**_encoders.ENCODERS, **extra} if encoder else {}
        self._shards: list[str] = []
        #: The members in which text has been seen, and those in which NaN has.
        self._texts, self._nans = set[str](), set[str]()
        self._lock, self._pid = threading.RLock(), os.getpid()
        self.total = self.count = self.size = 0
        if opener is not None:
            self._staging = tempfile.TemporaryDirectory()
            target = os.path.join(self._staging.name, "%d." + self._name(self._first).rpartition(".")[2][-4:])
        options = {
            "max_count": _arguments.integer("maxcount", maxcount, 1),
            "max_size": _arguments.integer("maxsize", int(_arguments.number("maxsize", maxsize)), 1),
            "start_shard": self._first,
            "compress": None if compress is None else bool(compress),
            "owner": {
                "user": _arguments.text("user", user),
                "group": _arguments.text("group", group),
                "mode": _arguments.integer("mode", mode, bits=12),
                "mtime": _arguments.integer("mtime", int(_arguments.number("mtime", mtime or 0)), bits=63),
            },
        }
        self._engine = _native.ShardWriter(target, json.dumps(options), _storage.storage(storage_options))

    def _name(self, number: int) -> str:
        try:
            return self._pattern % number
        except (TypeError, ValueError):
            problem = "the pattern needs one place for the shard's number. Write it like train-%06d.tar"
            raise ArgumentError(f"{_terminal.shown(self._pattern)}: {problem}") from None

    def write(self, sample: _Sample) -> None:
        """Adds a sample, which is a dict of its `__key__` and a value for each member.

        Bytes and text are written as they are. Other values are encoded by the member's ending.
        """
        sample = sample if self._prepare is None else self._prepare(sample)
        if not isinstance(sample, Mapping) or "__key__" not in sample:
            raise ArgumentError('a sample is a dict with a "__key__", such as {"__key__": "0001", "cls": 3}')
        key, meta = _arguments.text("__key__", sample["__key__"]), "__" if self._keep_meta else "_"
        names = [name for name in sample if not _arguments.text("a member's name", name).startswith(meta)]
        members = [
            (name, _encoders.encode(key, name, sample[name], self._encoders, name in self._texts))
            for name in names
        ]
        self._note_kinds(sample, names)
        with self._lock:
            engine = self._open()
            engine.write(key, members)
            self.total, self.count = self.total + 1, engine.unpublished()
            self.size = sum((len(content) for _, content in members), self.size if self.count > 1 else 0)
            self._deliver_shards(engine)

    def _note_kinds(self, sample: _Sample, names: list[str]) -> None:
        """Warns if a member has both text and NaN, which is how pandas marks missing text."""
        for name in names:
            if _tables.is_nan(sample[name]):
                self._nans.add(name)
            elif name not in self._texts and isinstance(_tables.plain(sample[name]), str):
                self._texts.add(name)
                if name in self._nans:
                    problem = f'{name!r} holds text, but earlier samples had NaN, which was written as "nan"'
                    _warnings.warn(f"{problem}. Leave a missing member out")

    def _open(self) -> _native.ShardWriter:
        if self._engine is None or self._pid != os.getpid():
            raise ClosedError("this writer is closed, or belongs to another process. Make a new one")
        return self._engine

    def _deliver_shards(self, engine: _native.ShardWriter) -> None:
        """Passes each newly finished shard to `opener` and `post`."""
        for name in engine.shards(len(self._shards)):
            if self._opener is not None:
                staged, name = name, self._name(self._first + len(self._shards))
                with open(staged, "rb") as source, self._opener(name) as target:
                    shutil.copyfileobj(source, target, 1 << 20)
                os.remove(staged)
            self._shards.append(name)
            if self._verbose:
                print(_terminal.shown(f"# wrote {name}"))
            if self._post is not None:
                self._post(name)

    @property
    def shards(self) -> list[str]:
        """The paths or URLs of the shards that have been published."""
        with self._lock:
            return list(self._shards)

    @property
    def fname(self) -> str:
        """The name of the shard that is being filled, or that the next sample would begin."""
        with self._lock:
            return self._name(self._first + len(self._shards)) if self._opener else self._open().next_shard()

    def next_stream(self) -> None:
        """Publishes the shard that is being filled. The next sample begins another."""
        with self._lock:
            engine = self._open()
            engine.close()
            self.count = self.size = 0
            self._deliver_shards(engine)

    finish = next_stream

    def close(self) -> None:
        """Publishes the last shard. If that fails, nothing is lost and it can be tried again."""
        with self._lock:
            if self._engine is not None and self._pid == os.getpid():
                self.next_stream()
            self._discard()

    def _discard(self) -> None:
        self._engine = None
        if self._opener is not None and self._pid == os.getpid():
            self._staging.cleanup()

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
            _warnings.warn(f"{message}. Use a with block")
