"""Replacements for torchdata's fsspec datapipes, and their chain from file names to samples."""

import fnmatch
import functools
import io
import itertools
import json
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import feedline as fl
from feedline import _arguments, _native, _storage
from feedline.compat import _sources, _stream
from feedline.compat._handlers import reraise_exception
from feedline.compat._stream import Share


def _all(items: Iterable[Any], share: Share) -> Iterable[Any]:
    return items


def _shared(items: Iterator[Any], share: Share) -> Iterator[Any]:
    return share.of(items)


def _first(limit: int | None, items: Iterator[Any], share: Share) -> Iterator[Any]:
    return itertools.islice(items, limit)


def _mapped(function: Callable[[Any], Any], items: Iterator[Any], share: Share) -> Iterator[Any]:
    return map(function, items)


def _opened(mode: str, options: _storage.Options, text: dict[str, Any], url: str) -> list[tuple[str, Any]]:
    return [(url, fl.open(url, mode, options, **text))]


def _members(opened: tuple[str, Any]) -> Iterator[tuple[str, io.BytesIO]]:
    url, stream = opened
    with stream:
        for name, content in _sources.files_in(url, stream):
            yield f"{url}/{name}", io.BytesIO(content)


def _samples(members: Iterator[tuple[str, Any]], share: Share) -> Iterator[dict[str, Any]]:
    for key, files in _sources.grouped(members):
        yield {"__key__": key} | {f".{ending}": file for ending, file in files.items()}


def _dotted(sample: dict[str, Any]) -> dict[str, Any]:
    key = f"{sample.pop('__url__')}/{sample.pop('__key__')}"
    return {"__key__": key} | {f".{name}": io.BytesIO(content) for name, content in sample.items()}


class _Pipe(_stream.Stream):
    """A datapipe. A chain that only lists, shards, opens and unpacks tars is replaced by the engine."""

    #: How far that chain has come: "names", "files", "members" or "samples". None for any other chain.
    _holds: str | None = "names"
    _urls: list[str]
    _options: _storage.Options = None

    def _general(self, stage: Callable[..., Iterable[Any]], *arguments: Any) -> "_Pipe":
        keeps_samples = self._holds == "samples" and stage in (_mapped, _stream.filtered)
        return self._then(stage, *arguments)._changed(_holds="samples" if keeps_samples else None)

    def sharding_filter(self) -> "_Pipe":
        """Shards the items between ranks and workers."""
        shared = self._changed(_by_rank=True)
        return shared if self._by_rank or self._holds == "samples" else shared._then(_shared)

    def shuffle(self, *, buffer_size: int = 10000) -> "_Pipe":
        """Shuffles the items through a buffer. After `webdataset()`, it shuffles the whole dataset."""
        shuffled, size = self._changed(_shuffle=True), _arguments.integer("buffer_size", buffer_size, 1)
        return (
            shuffled
            if self._holds == "samples"
            else shuffled._then(_stream.buffer_shuffled, size, not self._by_rank)
        )

    def map(self, fn: Callable[[Any], Any]) -> "_Pipe":
        """Applies `fn` to each item."""
        return self._general(_mapped, fn)

    def filter(self, filter_fn: Callable[[Any], object]) -> "_Pipe":
        """Keeps the items for which `filter_fn` is true."""
        if self._holds == "names":
            urls = list(filter(filter_fn, self._urls))
            return self._changed(_urls=urls, _source=functools.partial(_all, urls))
        return self._general(_stream.filtered, filter_fn)

    def header(self, limit: int | None = 10) -> "_Pipe":
        """Keeps the first `limit` items."""
        return self._general(_first, limit)

    def batch(self, batch_size: int, drop_last: bool = False) -> "_Pipe":
        """Groups the items into lists of `batch_size`."""
        return self._general(_stream.listed, _arguments.integer("batch_size", batch_size, 1), not drop_last)

    def open_files_by_fsspec(self, mode: str = "r", **options: Any) -> "_Pipe":
        """Opens each URL, as `FSSpecFileOpener` does."""
        return FSSpecFileOpener(self, mode, **options)

    def load_from_tar(self, mode: str = "r:*") -> "_Pipe":
        """Unpacks each open tar, yielding the path and a file object of each member."""
        members = self._then(_stream.each, _members, reraise_exception)
        return members._changed(_holds="members" if self._holds == "files" else None)

    def webdataset(self) -> "_Pipe":
        """Groups members into samples: dicts of file objects, keyed by endings such as ".jpg"."""
        if self._holds != "members":
            return self._general(_samples)
        source = _sources.Indexed(fl.Dataset(self._urls, storage_options=self._options))
        return self._changed(_source=source, _stages=(), _holds="samples").map(_dotted)


class FSSpecFileLister(_Pipe):
    """Yields the sorted URLs of the files directly under `root` that match any of `masks`.

    feedline's index files are left out. The other keywords are `storage_options`.
    """

    def __init__(
        self,
        root: _arguments.PathLike | Iterable[_arguments.PathLike],
        masks: str | Iterable[str] = "",
        **options: Any,
    ) -> None:
        store = _storage.store(options)
        masks = [masks or "*"] if isinstance(masks, str) else list(masks) or ["*"]
        found = (file["url"] for one in _arguments.paths("root", root) for file in json.loads(store.ls(one)))
        self._urls = [
            url
            for url in found
            if not url.endswith(("/", _native.SIDECAR_SUFFIX))
            and any(fnmatch.fnmatchcase(url.rpartition("/")[2], mask) for mask in masks)
        ]
        super().__init__(functools.partial(_all, self._urls), by_rank=False)


class FSSpecFileOpener(_Pipe):
    """Yields each URL of `source_datapipe` with its open file. The other keywords are `storage_options`."""

    def __init__(
        self,
        source_datapipe: Iterable[str],
        mode: str = "r",
        *,
        kwargs_for_open: dict[str, Any] | None = None,
        **options: Any,
    ) -> None:
        if mode not in ("r", "rt", "rb"):
            raise fl.ArgumentError(f'mode must be "r" or "rb", not {mode!r}. To write, use fl.open')
        if not isinstance(source_datapipe, _Pipe):
            self._urls = _arguments.paths("source_datapipe", source_datapipe)
            super().__init__(functools.partial(_all, self._urls), by_rank=False)
        names = source_datapipe if isinstance(source_datapipe, _Pipe) else self
        text = {
            name: value
            for name, value in (kwargs_for_open or {}).items()
            if name in ("encoding", "errors", "newline")
        }
        files = names._then(_stream.each, functools.partial(_opened, mode, options, text), reraise_exception)
        vars(self).update(vars(files), _options=options, _holds="files" if names._holds == "names" else None)
