"""Datasets: immutable descriptions of samples, and of what to take from each."""

import dataclasses
import json
import operator
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, SupportsIndex

import numpy as np

from feedline import _arguments, _native
from feedline._errors import ArgumentError, ArgumentTypeError, DataError, DataWarning, OutOfRangeError
from feedline._schema import Fields, Schema, blame, columns_of, row_of

_MOST_WARNINGS = 5


@dataclasses.dataclass(frozen=True, kw_only=True)
class Shard:
    """What a shard holds."""

    url: str
    samples: int
    #: Files that belong to no sample, such as a README or `.DS_Store`.
    ignored: int
    warnings: list[str]


class Dataset:
    """WebDataset tar shards, read in place. They are indexed on first open, and the index is kept.

    `source` is a path or an s3:// URL (of a shard or a folder), a brace pattern, a glob, or a list of
    them. A dict of `fields` gives dicts and a tuple gives tuples. With none, a sample is `__key__`,
    `__url__` and the bytes of each member.
    """

    _engine: _native.Dataset
    #: One for each dataset of a mix.
    _schemas: tuple[Schema, ...]

    def __init__(
        self,
        source: _arguments.PathLike | Iterable[_arguments.PathLike],
        fields: Fields = None,
        *,
        storage_options: Mapping[str, Any] | None = None,
        cache: None = None,
    ) -> None:
        if cache is not None:
            raise ArgumentError(
                "cache= must be None: data is not cached. FEEDLINE_CACHE sets where indexes are kept"
            )
        if isinstance(source, set | frozenset):
            raise ArgumentTypeError("a set of sources has another order in each process. Pass sorted(source)")
        several = isinstance(source, Iterable) and not isinstance(source, str | bytes)
        given: Any = source if several else [source]
        sources = [_arguments.path("source", one) for one in given]
        self._schemas = (Schema.of(fields),)
        self._engine = _native.Dataset.open(
            sources, self._schemas[0].to_json(), _arguments.storage_json(storage_options)
        )
        found = self._engine.warnings()
        if len(found) > _MOST_WARNINGS:
            found[_MOST_WARNINGS:] = [f"{len(found) - _MOST_WARNINGS} more warnings are in data.shards"]
        for warning in found:
            warnings.warn(warning, DataWarning, stacklevel=2)

    @staticmethod
    def _of(engine: _native.Dataset, schemas: Iterable[Schema]) -> "Dataset":
        made = object.__new__(Dataset)
        made._engine, made._schemas = engine, tuple(schemas)
        return made

    def __len__(self) -> int:
        return self._engine.samples()

    def __getitem__(self, index: SupportsIndex) -> Any:
        """One sample. Random transforms draw as they do in epoch 0 of an unshuffled loader with seed 0."""
        if not hasattr(index, "__index__"):
            raise ArgumentTypeError(
                f"an index must be a whole number, not {index!r}. For several, use data.select"
            )
        at = operator.index(index)
        if not -len(self) <= at < len(self):
            raise OutOfRangeError(f"index {at} is outside a dataset of {len(self)} samples")
        batch = self._engine.get(at % len(self))
        values = row_of(columns_of(batch), 0)
        try:
            return self._schemas[batch.sources()[0]].sample(values)
        except Exception as error:
            raise DataError(f"{self._engine.describe(batch, 0)}: {blame(error)}") from error

    def __iter__(self) -> Iterator[Any]:
        """`data[0]`, `data[1]` and so on. A `Loader` is much faster, since it reads ahead."""
        return (self[index] for index in range(len(self)))

    def __repr__(self) -> str:
        shards = self.shards
        return f"<feedline.Dataset of {len(self)} samples in {len(shards)} shards from {shards[0].url!r}>"

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_engine": self._engine.to_recipe()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _engine=_native.Dataset.from_recipe(state["_engine"]))

    @property
    def shards(self) -> list[Shard]:
        """Every shard that was opened, in order, whether or not a split or selection draws on it."""
        return [Shard(**shard) for shard in json.loads(self._engine.shards())]

    def split(
        self, fractions: Sequence[float], seed: int = 0, by: str = "sample", stratify: bool | str = False
    ) -> list["Dataset"]:
        """Parts that share nothing, each in storage order.

        `fractions` add up to 1, or are counts that add up to the number of samples or shards.
        `by="shard"` keeps shards whole. `stratify=True` shares out each class in the same proportions,
        by the first `Int` field or else by `cls`; a string names another member.
        """
        by = _arguments.choice("by", by, "sample", "shard")
        if not isinstance(stratify, bool | str):
            raise ArgumentTypeError(
                "stratify must be True, False or the name of the member that holds the class"
            )
        if stratify and by == "shard":
            raise ArgumentError('whole shards cannot be stratified. Use by="sample", or stratify=False')
        shares, label = (
            _arguments.numbers("fractions", fractions),
            stratify if isinstance(stratify, str) else None,
        )
        parts = self._engine.split(shares, _arguments.whole("seed", seed), "class" if stratify else by, label)
        return [self._of(part, self._schemas) for part in parts]

    def select(self, indices: Iterable[int] | slice) -> "Dataset":
        """The samples at `indices`, or where a mask is true, in storage order. Repeats are kept."""
        size = len(self)
        wanted: Any = np.arange(*indices.indices(size)) if isinstance(indices, slice) else indices
        chosen = np.asarray(
            list(wanted) if isinstance(wanted, Iterable) and not hasattr(wanted, "shape") else wanted
        )
        if chosen.dtype == bool and chosen.shape == (size,):
            chosen = np.flatnonzero(chosen)
        if chosen.ndim != 1 or (chosen.size and chosen.dtype.kind not in "iu"):
            raise ArgumentTypeError(
                f"select takes a list of whole numbers, a slice, or a mask of {size} booleans"
            )
        for index in (chosen.min(), chosen.max()) if chosen.size else ():
            if not -size <= int(index) < size:
                raise OutOfRangeError(f"select: index {index} is outside a dataset of {size} samples")
        return self._of(self._engine.select((chosen.astype(np.int64) % max(size, 1)).tolist()), self._schemas)

    def map(self, fn: Callable[[Any], Any]) -> "Dataset":
        """Applies `fn` to each decoded sample. It runs in Python, on the thread that asks for the batch."""
        if not callable(fn):
            raise ArgumentTypeError(f"map takes a function of one sample, not {fn!r}")
        return self._of(
            self._engine, (dataclasses.replace(one, maps=(*one.maps, fn)) for one in self._schemas)
        )


def mix(datasets: Iterable[Dataset], weights: Sequence[float], epoch_size: int | None = None) -> Dataset:
    """Gives each dataset an exact quota of every epoch, in proportion to its weight.

    A dataset goes on through its samples from epoch to epoch, and repeats none until it has used all.
    `epoch_size` defaults to the sum of the lengths.
    """
    parts: list[Any] = [] if isinstance(datasets, Dataset) else list(datasets)
    if not parts or not all(isinstance(part, Dataset) for part in parts):
        raise ArgumentTypeError("mix takes a list of datasets and a list of their weights")
    schemas = [schema for part in parts for schema in part._schemas]
    if other := next((schema for schema in schemas if schema.names != schemas[0].names), None):
        raise ArgumentError(
            f"mix: one dataset has the fields {schemas[0].names}, and another {other.names}. "
            "Give them the same names, in the same order"
        )
    size = _arguments.optional_whole("epoch_size", epoch_size, 1)
    engine = _native.Dataset.mix(
        [part._engine for part in parts], _arguments.numbers("weights", weights), size
    )
    return Dataset._of(engine, schemas)
