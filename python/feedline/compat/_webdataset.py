"""A replacement for `webdataset.WebDataset` and its chain of methods."""

import functools
import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import feedline as fl
from feedline import _arguments, _storage
from feedline.compat import _sources, _steps, _stream
from feedline.compat._decoding import Decoder, Rule
from feedline.compat._handlers import Handler, reraise_exception
from feedline.compat._steps import Function

_USUAL_SPLITTERS = ("split_by_node", "split_by_worker", "single_node_only")


def _splits(name: str, splitter: Any) -> bool:
    if splitter and getattr(splitter, "__name__", None) not in _USUAL_SPLITTERS:
        raise fl.ArgumentError(
            f"{name}: samples are shared out here, not shards. Leave it out, or pass None for no sharing"
        )
    return bool(splitter)


class WebDataset(_stream.Stream):
    """Yields samples as dicts of bytes, and has webdataset's methods to transform them.

    Ranks and workers share samples rather than shards, so all ranks get equally many. Any shuffle is of the
    whole dataset. `repeat`, `detshuffle`, `empty_check` and `verbose` are accepted and ignored.

    Args:
        urls: Patterns, `pipe:` commands, or a `feedline.Dataset` without fields, such as a part of a split.
        handler: Decides what happens to a shard that cannot be opened.
        resampled: Give one shuffled epoch after another, without end.
        shardshuffle: Shuffle the dataset.
        cache_size: The most bytes to keep in `cache_dir`.
        cache_dir: A local folder for fetched data. The variable `WDS_CACHE` overrides it.
        nodesplitter: None gives every rank all the samples.
        workersplitter: None gives every worker all of its rank's samples.
        seed: Decides the shuffle.
        storage_options: The endpoint, credentials and other settings of a remote store.
    """

    def __init__(
        self,
        urls: _arguments.PathLike | Iterable[_arguments.PathLike] | fl.Dataset,
        handler: Handler = reraise_exception,
        *,
        resampled: bool = False,
        repeat: bool = False,
        shardshuffle: bool | int | None = None,
        cache_size: int = -1,
        cache_dir: _arguments.PathLike | None = None,
        detshuffle: bool = False,
        nodesplitter: Any = _sources.split_by_node,
        workersplitter: Any = _sources.split_by_worker,
        empty_check: bool = True,
        verbose: bool = False,
        seed: int | None = None,
        storage_options: _storage.Options = None,
    ) -> None:
        source: _stream.Source
        names = [] if isinstance(urls, fl.Dataset) else _arguments.paths("urls", urls)
        if isinstance(urls, fl.Dataset):
            source = _sources.Indexed(urls)
        elif any(name.startswith("pipe:") for name in names):
            source = _sources.Piped(_sources.expanded(names), handler, storage_options)
        else:
            folder = os.environ.get("WDS_CACHE", cache_dir)
            cache = (
                fl.Cache(folder, cache_size if cache_size > 0 else None) if folder and cache_size else None
            )
            source = _sources.Indexed(
                _sources.open_readable(names, handler, cache=cache, storage_options=storage_options)
            )
        by_rank, by_worker = _splits("nodesplitter", nodesplitter), _splits("workersplitter", workersplitter)
        # A resampled stream is always sharded by rank, since its purpose is to give each different samples.
        super().__init__(
            source,
            by_rank=by_rank or resampled,
            by_worker=by_worker,
            seed=_arguments.integer("seed", seed or 0),
        )
        self._shuffle, self._is_resampled = bool(shardshuffle or resampled), resampled
        self._cycles = None if resampled else 1
        self._length: int | None = None
        #: Whether the engine's shuffle is enough: no pipe is the source, and no custom stage has been added.
        self._is_plain = isinstance(source, _sources.Indexed)

    def __len__(self) -> int:
        if self._length is None:
            raise fl.ArgumentTypeError("a WebDataset has no length until with_length gives it one")
        return self._length

    def __bool__(self) -> bool:
        return True

    def __enter__(self) -> "WebDataset":
        return self

    def __exit__(self, *error: object) -> None:
        pass

    def _each(
        self, handler: Handler, function: Callable[..., Iterable[Any]], *arguments: Any
    ) -> "WebDataset":
        return self._then(_stream.each, functools.partial(function, *arguments), handler)

    def shuffle(self, size: int, *, seed: int | None = None, **ignored: Any) -> "WebDataset":
        """Shuffles the whole dataset. After `compose` or a pipe, it uses a buffer of `size` items."""
        if size <= 1:
            return self
        shuffled = self._changed(_shuffle=True, _seed=self._seed if seed is None else seed)
        return shuffled if self._is_plain else shuffled._then(_stream.buffer_shuffled, size, False)

    def decode(
        self,
        *rules: str | Rule,
        only: str | Iterable[str] | None = None,
        partial: bool = False,
        handler: Handler = reraise_exception,
    ) -> "WebDataset":
        """Decodes members by their endings. `rules` are image styles such as "pil", or functions."""
        return self._each(handler, Decoder(rules, only))

    def map(self, f: Function, handler: Handler = reraise_exception) -> "WebDataset":
        """Applies `f` to each sample, and drops those for which it returns None."""
        return self._each(handler, _steps.mapped, f)

    def map_dict(self, handler: Handler = reraise_exception, **functions: Function) -> "WebDataset":
        """Applies each function to the member that its keyword names."""
        return self._each(handler, _steps.mapped_by_name, functions)

    def map_tuple(self, *functions: Function | None, handler: Handler = reraise_exception) -> "WebDataset":
        """Applies each function to the value at its position. None leaves a value as it is."""
        return self._each(handler, _steps.mapped_by_place, functions)

    def to_tuple(
        self, *names: str, handler: Handler = reraise_exception, missing_is_error: bool = True
    ) -> "WebDataset":
        """Turns each sample into a tuple of the named members, with `;` between alternatives."""
        return self._each(
            handler, _steps.as_tuple, names[0].split() if len(names) == 1 else names, missing_is_error
        )

    def rename(self, handler: Handler = reraise_exception, keep: bool = True, **sources: Any) -> "WebDataset":
        """Renames members, as in `image="jpg;png"`. With `keep=False` the others are dropped."""
        return self._each(handler, _steps.renamed, sources, keep)

    def select(self, predicate: Callable[[Any], object]) -> "WebDataset":
        """Keeps the samples for which `predicate` is true."""
        return self._then(_stream.filtered, predicate)

    def compose(self, *stages: Callable[[Iterator[Any]], Iterable[Any]]) -> "WebDataset":
        """Adds stages, each a function from an iterator of samples to another."""
        composed = self._changed(_is_plain=False)
        for stage in stages:
            composed = composed._then(_stream.piped, stage)
        return composed

    def listed(self, batchsize: int, partial: bool = True) -> "WebDataset":
        """Groups samples into lists of `batchsize`. `partial` keeps a shorter last one."""
        return self._then(_stream.listed, _arguments.integer("batchsize", batchsize, 1), partial)

    def batched(
        self, batchsize: int, collation_fn: Function | None = _steps.collate, partial: bool = True
    ) -> "WebDataset":
        """Groups samples as `listed` does, and collates each list into a batch."""
        lists = self.listed(batchsize, partial)
        return lists if collation_fn is None else lists.map(collation_fn)

    def unbatched(self) -> "WebDataset":
        """Splits batches back into samples."""
        return self._each(reraise_exception, _steps.rows_of)

    def repeat(self, nepochs: int = -1, nbatches: int = -1) -> "WebDataset":
        """Repeats the data `nepochs` times or for ever, up to `nbatches` items. It changes this object."""
        self._cycles = nepochs if nepochs > 0 and not self._is_resampled else None
        self._limit = nbatches if nbatches > 0 else None
        return self

    def with_epoch(self, nsamples: int = -1, nbatches: int = -1) -> "WebDataset":
        """Makes each worker give exactly this many items, repeating if need be. It changes this object."""
        return self.repeat(nbatches=max(nsamples, nbatches))

    def with_length(self, n: int, silent: bool = False) -> "WebDataset":
        """Sets what `len` returns, and nothing else. It changes this object."""
        self._length = _arguments.integer("n", n)
        return self
