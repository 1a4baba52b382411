"""Datasets: immutable descriptions of samples, and of what to take from each."""

import dataclasses
import json
import operator
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, SupportsIndex

from numpy.typing import NDArray

from feedline import (
    _arguments,
    _arrow,
    _corpus,
    _in_memory,
    _indexing,
    _metadata,
    _native,
    _open_options,
    _selection,
    _spellings,
    _storage,
    _tables,
    _torchvision,
    _warnings,
)
from feedline._arrays import columns_of, rows_of
from feedline._errors import ArgumentError, ArgumentTypeError, DataError, MissingFieldError, OutOfRangeError
from feedline._fields import Key
from feedline._schema import Fields, Schema, failure_message

_MOST_WARNINGS = 5


@dataclasses.dataclass(frozen=True, kw_only=True)
class Shard:
    """One shard of a dataset, as listed in `Dataset.shards`.

    Attributes:
        url: Its path or URL.
        kind: "tar", "zip", "folder", "list", "files", "arrays", "sequence" or the name of a format.
        samples: The number of samples in it.
        ignored: The number of files that belong to no sample, such as a README or `.DS_Store`.
        ignored_names: The names of the first few ignored files.
        warnings: The warnings that opening it gave.
    """

    url: str
    kind: str
    samples: int
    ignored: int
    ignored_names: list[str]
    warnings: list[str]


class _Png(bytes):
    """PNG bytes that a notebook displays as a picture."""

    def _repr_png_(self) -> bytes:
        return bytes(self)


class Dataset:
    """Samples that are read where they lie: tar shards, zips, class folders, label lists and tables.

    A dataset is an immutable description with an exact length. It can be indexed and pickled, and a `Loader`
    reads it in batches.

    Args:
        source: A path or URL, a brace pattern such as `train-{00..99}.tar`, a glob, or a list of them. The
            format is recognised. It may also be a `pyarrow.Table` or a `datasets.Dataset`.
        fields: What to take from each sample. A dict of fields gives dicts, and a tuple gives tuples. With
            none, a sample is a dict of `__key__`, `__url__` and the bytes of each member, or the values of
            a table's columns.
        storage_options: The endpoint, credentials and other settings of a remote store.
        cache: A folder, a `Cache` or True, to keep fetched data on the local disk.
        format: "tar", "zip", "folder", "list", "idx", "cifar", "parquet", "arrow", "jsonl", "csv",
            "mds", "tfrecord", "mindrecord", "coco", "yolo", "voc", "speech" or "tokens", if the source is not
            recognised rightly. Text files are cut into samples by "text", "paragraphs" or "lines".
        split: The split to read, such as "train". It is looked for in the names of files and folders, and in
            a label list's `split` column.
        config: The config to read of a Hugging Face dataset. By default the one that its README.md marks.
        root: Where the paths of a label list or a COCO file start: a folder, a zip or a tar, absolute or from
            that file's folder.
        columns: The headings of a label list that has none.
        classes: The names of the classes, in the order of their numbers. By default those found, sorted. With
            "numbers", a folder called `10` is class 10.
        label: The column of a label list that holds the label, if the headings do not make that clear; a list
            of one-hot columns; or "__shard__", if each shard is a class.
        encoding: The text encoding of a label list or of a zip's names. Without it, the encoding of text that
            is not UTF-8 is guessed, with a warning.
        saved_table: Keep the table of a folder's or a label list's files in the cache folder, and open from
            it the next time, with no listing.
    """

    _engine: _native.Dataset
    #: One for each dataset of a mix.
    _schemas: tuple[Schema, ...]
    _classes: list[str] | None = None
    #: `keys` and `targets`, once they have been asked for. Code for torchvision indexes them in loops.
    _keys: list[str] | None = None
    _targets: list[Any] | None = None
    #: How often `data[i]` has used the fixed augmentation of epoch 0, to warn if that looks like training.
    _fixed_reads = 0
    _watch: _torchvision.Watch | None = None

    @_spellings.explained
    def __init__(
        self,
        source: _arguments.PathLike | Iterable[Any],
        fields: Fields = None,
        *,
        storage_options: _storage.Options = None,
        cache: _open_options.Cache = None,
        format: str | None = None,
        split: str | None = None,
        config: str | None = None,
        root: _arguments.PathLike | None = None,
        columns: Iterable[str] | None = None,
        classes: Iterable[str] | None = None,
        label: str | Sequence[str] | None = None,
        encoding: str | None = None,
        saved_table: bool = False,
    ) -> None:
        storage = _storage.storage(storage_options)
        self._schemas = (dataclasses.replace(Schema.of(fields), provider=storage[1]),)
        start = os.fspath(root) if isinstance(root, os.PathLike) else root
        options = _open_options.to_json(
            classes,
            cache,
            label,
            columns,
            saved_table,
            format=format,
            split=split,
            config=config,
            root=start,
            encoding=encoding,
        )
        self._engine = _native.Dataset.open(
            _arrow.files_of(source) or _arguments.paths("source", source),
            self._schemas[0].to_json(),
            options,
            storage,
        )
        self._warn()

    @staticmethod
    @_spellings.explained
    def from_files(
        paths: Iterable[_arguments.PathLike],
        labels: Iterable[Any] | None = None,
        fields: Fields = None,
        *,
        storage_options: _storage.Options = None,
        cache: _open_options.Cache = None,
        classes: Iterable[str] | None = None,
    ) -> "Dataset":
        """Makes a dataset with one sample for each path or URL, in that order.

        `labels` has a number or a class name for each path, which becomes the member `cls`. The other
        arguments are those of `Dataset`.
        """
        storage = _storage.storage(storage_options)
        schema = dataclasses.replace(Schema.of(fields), provider=storage[1])
        engine = _native.Dataset.from_files(
            _arguments.paths("paths", paths),
            _arguments.labels("labels", labels),
            schema.to_json(),
            _open_options.to_json(classes, cache),
            storage,
        )
        made = Dataset._of(engine, [schema])
        made._warn()
        return made

    @staticmethod
    @_spellings.explained
    def from_arrays(
        columns: Mapping[str, Any] | Sequence[Any],
        fields: Fields = None,
        *,
        classes: Iterable[str] | None = None,
    ) -> "Dataset":
        """Makes a dataset from in-memory arrays or lists, each with a row for every sample.

        The keys of a dict are the members' names, and a tuple's arrays go to the fields in order. With no
        `fields`, the rows come back as they are. A data frame or an Arrow table counts as a dict of its
        columns.

        An array is copied unless it is read-only. A view of a read-only memmap pickles as its file's path.
        """
        columns, fields = _in_memory.arranged(columns, fields)
        samples, own = _in_memory.of_arrays(columns, Schema.of(fields).fields)
        if fields is None:
            fields = dict(zip(columns, own, strict=True)) if isinstance(columns, Mapping) else own
        return Dataset._from_memory(samples, Schema.of(fields), classes)

    @staticmethod
    @_spellings.explained
    def from_sequence(obj: Any, fields: Fields = None, *, classes: Iterable[str] | None = None) -> "Dataset":
        """Makes a dataset from any object with `__len__` and `__getitem__`, such as a torch dataset.

        `__getitem__` runs in the training process, or in a loader's `workers`. With `fields`, an item is a
        dict of members or a tuple with a value for each field, and it is decoded and transformed natively.
        With none, items are batched as they are.
        """
        fields = _in_memory.fields_of_items(obj, fields)
        schema = Schema.of(fields)
        items = _in_memory.Items(obj, schema.fields)
        if not fields:
            # The engine then only gives each sample's index, and a map function fetches the item.
            schema = Schema((Key(),), None, ((items.item, False),))
        return Dataset._from_memory(items, schema, classes)

    @staticmethod
    def _from_memory(samples: Any, schema: Schema, classes: Iterable[str] | None) -> "Dataset":
        engine = _native.Dataset.from_memory(samples, schema.to_json(), _open_options.to_json(classes))
        return Dataset._of(engine, [dataclasses.replace(schema, in_memory=samples)])

    def _warn(self, known: Iterable[str] = ()) -> None:
        old = set(known)
        found = self._engine.take_warnings() + [new for new in self._engine.warnings() if new not in old]
        if len(found) > _MOST_WARNINGS:
            found[_MOST_WARNINGS:] = [f"{len(found) - _MOST_WARNINGS} more warnings are in data.shards"]
        for warning in found:
            _warnings.warn(warning)

    @staticmethod
    def _of(engine: _native.Dataset, schemas: Iterable[Schema]) -> "Dataset":
        made = object.__new__(Dataset)
        made._engine, made._schemas = engine, tuple(schemas)
        return made

    def __len__(self) -> int:
        """The exact number of samples."""
        return self._engine.samples()

    def __getitem__(self, index: SupportsIndex) -> Any:
        """Returns one sample. Random transforms draw as in epoch 0 of an unshuffled loader with seed 0.

        When a `DataLoader` or another dataset is the caller, they draw anew each time, from torch's seed.
        """
        is_random = self._engine.is_augmented() or any(one.has_random_functions for one in self._schemas)
        seed = _indexing.seed_for_caller() if is_random else 0
        if seed is None:
            self._fixed_reads += 1
            _indexing.warn_of_repeats(self._fixed_reads, len(self))
        return self._get([index], seed or 0)[0]

    def __getitems__(self, indices: Sequence[SupportsIndex]) -> list[Any]:
        """Returns several samples, for a torch `DataLoader`. Random transforms follow torch's seed."""
        return self._get(indices, _indexing.fresh_seed())

    def _checked_index(self, index: SupportsIndex) -> int:
        if not hasattr(index, "__index__"):
            raise ArgumentTypeError(
                f"an index must be a whole number, not {index!r}. For several, use data.select"
            )
        at = operator.index(index)
        if not -len(self) <= at < len(self):
            raise OutOfRangeError(f"index {at} is outside a dataset of {len(self)} samples")
        return at % len(self)

    def _get(self, indices: Iterable[SupportsIndex], seed: int) -> list[Any]:
        batches, samples = self._engine.get(list(map(self._checked_index, indices)), seed), []
        self._watch = self._watch or _torchvision.Watch()
        with self._watch.functions(batch.sources()[0] for batch in batches) as found:
            for batch in batches:
                (values,) = rows_of(columns_of(batch))
                try:
                    samples.append(self._schemas[batch.sources()[0]].sample(values, batch.seeds()[0]))
                except Exception as error:
                    raise DataError(f"{self._engine.describe(batch, 0)}: {failure_message(error)}") from error
                found += batch.warnings()
        for warning in dict.fromkeys(self._engine.take_warnings() + found):
            _warnings.warn(warning)
        return samples

    def __iter__(self) -> Iterator[Any]:
        """Yields `data[0]`, `data[1]` and so on. A `Loader` is much faster, since it prefetches."""
        return (self[index] for index in range(len(self)))

    def __repr__(self) -> str:
        shards = self.shards
        return f"<feedline.Dataset of {len(self)} samples in {len(shards)} shards from {shards[0].url!r}>"

    def __getstate__(self) -> dict[str, Any]:
        return {
            **vars(self),
            "_engine": self._engine.to_description(),
            "_watch": None,
            "_keys": None,
            "_targets": None,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        live = [
            (one.in_memory, one.provider, [table._engine for table in one.tables])
            for one in state["_schemas"]
        ]
        vars(self).update(state, _engine=_native.Dataset.from_description(state["_engine"], live))

    @property
    def classes(self) -> list[str]:
        """The class names, indexed by class number. Labels that are only numbers are their own names."""
        if self._classes is None:
            self._classes = self._engine.classes()
        return list(self._classes)

    @property
    def keys(self) -> list[str]:
        """The key of each sample."""
        if self._keys is None:
            self._keys = self.column("__key__").tolist()
        return self._keys

    @property
    def targets(self) -> list[Any]:
        """The label of each sample, as in torchvision: what the first `Int` field reads, or else `cls`."""
        if self._targets is None:
            try:
                self._targets = _metadata.to_array(self._engine.targets()).tolist()
            except MissingFieldError as error:
                raise _metadata.NoTargetsError(str(error)) from None
        return self._targets

    def column(self, member: str, dtype: Any = None, *, default: Any = None) -> NDArray[Any]:
        """Returns a member's value for every sample, on every rank, without reading the other members.

        Args:
            member: A member, a path such as "json/score", "__key__" or "__url__".
            dtype: By default int64, float64 or bool, an array's own type, or else objects. With `str`, text
                stays text even if it is all numbers.
            default: The value of a sample that has none, which is otherwise an error.
        """
        return _metadata.column(self._engine, member, dtype, default)

    def join(
        self,
        table: Any,
        on: str = "__key__",
        right_on: str | None = None,
        missing: str = "raise",
        *,
        columns: Iterable[str] | None = None,
        label: str | None = None,
        classes: Iterable[str] | None = None,
    ) -> "Dataset":
        """Adds a table's columns to the samples as members, in place of any with the same names.

        Args:
            table: The path or URL of a table, a data frame, a dict of columns, or a dataset.
            on: The member that holds each sample's key.
            right_on: The table's column of keys, if it has another name.
            missing: "raise", or "drop" to leave out the samples that have no row.
            columns: The columns to add. By default all.
            label: The column that becomes the label, `cls`. By default one with a heading such as "label",
                if the samples have no label yet.
            classes: The names of that label's classes, in the order of their numbers.
        """
        options = {
            "on": _arguments.text("on", on),
            "right_on": None if right_on is None else _arguments.text("right_on", right_on),
            "missing": _arguments.choice("missing", missing, "raise", "drop"),
            "columns": _arguments.labels("columns", columns),
            "label": None if label is None else _arguments.text("label", label),
            "classes": _arguments.labels("classes", classes),
        }
        if isinstance(table, str | os.PathLike | list | tuple):
            opened = self._engine.open_table(_arguments.paths("table", table))
            table = self._of(opened, [Schema((), None, provider=self._schemas[0].provider)])
            table._warn()
        elif not isinstance(table, Dataset):
            names = _tables.column_names(table)
            table = Dataset.from_arrays(
                table if names is None else {str(name): table[name] for name in names}
            )
        schemas = (dataclasses.replace(one, tables=(*one.tables, table)) for one in self._schemas)
        return self._of(self._engine.join(table._engine, json.dumps(options)), schemas)

    def with_fields(self, fields: Fields) -> "Dataset":
        """Returns the same samples with other fields, such as other transforms or the members of a join."""
        if any(one.maps or isinstance(one.in_memory, _in_memory.Items) for one in self._schemas):
            raise ArgumentError(
                "with_fields must come before map, and a sequence gets its fields in from_sequence"
            )
        new = Schema.of(fields)
        schemas = (dataclasses.replace(one, fields=new.fields, names=new.names) for one in self._schemas)
        made = self._of(self._engine.with_fields(new.to_json()), schemas)
        made._warn(self._engine.warnings())
        return made

    def resample(
        self,
        weights: Any = "balanced",
        epoch_size: int | None = None,
        *,
        by: str | None = None,
        seed: int = 0,
    ) -> "Dataset":
        """Returns a dataset whose epochs draw the samples by weight, and other samples in each epoch.

        Args:
            weights: "balanced" for the same share of every class, or a weight for each sample.
            epoch_size: The samples in an epoch. By default as many as there are now.
            by: The member that holds the class. By default that of the first `Int` field, or else `cls`.
            seed: Decides which samples fall into which epoch.
        """
        if (numbers := _metadata.weights(weights)) is not None and by is not None:
            raise ArgumentError('resample: by goes with "balanced". Leave it out')
        member = None if by is None else _arguments.text("by", by)
        size = _arguments.optional_int("epoch_size", epoch_size, 1)
        return self._of(
            self._engine.resample(numbers, member, size, _arguments.integer("seed", seed)), self._schemas
        )

    def preview(
        self,
        url: _arguments.PathLike | None = None,
        *,
        count: int = 36,
        seed: int = 0,
        size: int = 160,
        predictions: Iterable[SupportsIndex] | None = None,
    ) -> bytes:
        """Draws a grid of samples with their labels, and returns it as a PNG that a notebook displays.

        It shows the first image field, transformed but with its normalisation undone, and its objects and
        masks. Functions given to `map` are not applied.

        Args:
            url: Also write the PNG here.
            count: How many samples to show.
            seed: Decides which samples, and their random transforms.
            size: The side of each tile, in pixels.
            predictions: A class number for every sample of the dataset, to show in place of the labels: right
                ones in green, and wrong ones in red over the label.
        """
        target = None if url is None else _arguments.path("url", url)
        count, seed = _arguments.integer("count", count), _arguments.integer("seed", seed)
        if predictions is not None:
            predictions = [_arguments.integer("a prediction", one) for one in predictions]
        tile = _arguments.integer("size", size, bits=32)
        return _Png(self._engine.preview(target, count, seed, tile, predictions))

    @property
    def shards(self) -> list[Shard]:
        """Every shard that was opened, in order, whether or not a split or selection draws on it."""
        return [Shard(**shard) for shard in json.loads(self._engine.shards())]

    def split(
        self, fractions: Sequence[float], seed: int = 0, by: str = "sample", stratify: bool | str = False
    ) -> list["Dataset"]:
        """Splits the dataset at random into disjoint parts, each in storage order.

        Args:
            fractions: Shares that add up to 1, or counts that add up to the number of samples or shards.
            seed: Decides the split.
            by: "sample", or "shard" to keep shards whole.
            stratify: True splits each class in the same proportions, going by the first `Int` field or else
                by `cls`. A string names another member that holds the class.
        """
        by = _arguments.choice("by", by, "sample", "shard")
        if not isinstance(stratify, bool | str):
            raise ArgumentTypeError(
                "stratify must be True, False or the name of the member that holds the class"
            )
        if stratify and by == "shard":
            raise ArgumentError('whole shards cannot be stratified. Use by="sample", or stratify=False')
        shares = _arguments.numbers("fractions", fractions)
        label = stratify if isinstance(stratify, str) else None
        seed = _arguments.integer("seed", seed)
        parts = self._engine.split(shares, seed, "class" if stratify else by, label)
        return [self._of(part, self._schemas) for part in parts]

    def select(self, indices: Iterable[int] | slice) -> "Dataset":
        """Keeps the samples at `indices`, or where a mask is true, in storage order and with any repeats."""
        return self._of(_selection.selected(self._engine, indices, len(self)), self._schemas)

    def map(self, fn: Callable[..., Any], *, rng: bool = False) -> "Dataset":
        """Returns a dataset that applies `fn` to each decoded sample.

        It runs on the thread that asks for the batch, or in a loader's `workers`. With `rng=True` the call is
        `fn(sample, rng)`, with a NumPy generator that depends only on the seed, the epoch and the sample.
        """
        if not callable(fn):
            raise ArgumentTypeError(f"map takes a function of one sample, not {fn!r}")
        return self._of(
            self._engine,
            (dataclasses.replace(one, maps=(*one.maps, (fn, bool(rng)))) for one in self._schemas),
        )

    def tokenized(
        self, *, workers: int | None = None, on_error: str = "raise", pad: int | None = None
    ) -> "Dataset":
        """Returns the documents as `input_ids` and any `labels`, read from token files in the cache folder.

        A `Tokens` field is tokenised the first time only. A `map` that returns a dict with those keys runs
        now, once for each sample. All other fields but `Valid` are left behind.

        Args:
            workers: The processes that run a `map`.
            on_error: "raise", or "skip" to leave out bad samples, with a warning.
            pad: The id to pad with. By default that of the `Tokens` field, or else 0.
        """
        return self._of(*_corpus.tokenized(self._engine, self._schemas, workers, on_error, pad))

    def pack(self, length: int, mode: str = "concat", *, flatten: bool = False) -> "Dataset":
        """Packs the documents into rows of `length` tokens, which a shuffled loader makes anew in each epoch.

        A row has `input_ids`, `labels` (-100 at padding and at each document's first token) and
        `position_ids` (from 0 in each document). The dataset is `tokenized` first.

        Args:
            length: The tokens in a row.
            mode: "concat" cuts the stream of documents into rows. "fit" keeps documents whole, and pads.
            flatten: Join a batch's rows into one, and add `cu_seq_lens_q`, `max_length_q` and their twins for
                keys, as FlashAttention wants.
        """
        return self._of(*_corpus.packed(self._engine, self._schemas, length, mode, bool(flatten)))

    @property
    def packing(self) -> _corpus.Packing | None:
        """What `pack` does with the tokens. It is None for any other dataset, such as a split or a mix."""
        return (counts := json.loads(self._engine.packing())) and _corpus.Packing(**counts)


def mix(datasets: Iterable[Dataset], weights: Sequence[float], epoch_size: int | None = None) -> Dataset:
    """Combines datasets, giving each an exact quota of every epoch in proportion to its weight.

    Each dataset continues through its samples from epoch to epoch, and repeats none until it has used all.
    The datasets must have the same field names. `epoch_size` defaults to the sum of their lengths.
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
    size = _arguments.optional_int("epoch_size", epoch_size, 1)
    engine = _native.Dataset.mix(
        [part._engine for part in parts], _arguments.numbers("weights", weights), size
    )
    return Dataset._of(engine, schemas)
