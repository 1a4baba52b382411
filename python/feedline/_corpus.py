"""Turns a dataset's documents into token files, and those into packed rows."""

import dataclasses
import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from feedline import _arguments, _native, _warnings
from feedline._errors import ArgumentError
from feedline._fields import BaseField, Valid
from feedline._iterator import BatchIterator
from feedline._pool import PooledPass
from feedline._ragged import Ragged
from feedline._schema import Schema
from feedline._stage import Functions, Stage, StagedPass
from feedline._tokens import IDS, LABELS, POSITIONS, Packed, Tokens

#: How many documents a user's function tokenises between two writes.
_BATCH_SIZE = 64
_Made = tuple[_native.Dataset, list[Schema]]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Packing:
    """What becomes of the tokens in each epoch of a packed dataset, as given by `Dataset.packing`.

    Attributes:
        documents: The number of documents.
        tokens: The tokens of all documents.
        remainder: The tokens that fill no row, and are left out. There are fewer than a row holds.
        padding: The places in rows that hold no token.
    """

    documents: int
    tokens: int
    remainder: int
    padding: int


def _schema(original: Schema, fields: Mapping[str, BaseField], **changes: Any) -> Schema:
    """A schema of `fields`, and of the original's `Valid` if it has one."""
    named = zip(original.names or ["valid"] * len(original.fields), original.fields, strict=True)
    marks = [(name, field) for name, field in named if isinstance(field, Valid)][:1]
    return dataclasses.replace(Schema.of({**fields, **dict(marks)}), provider=original.provider, **changes)


def tokenized(
    data: _native.Dataset, schemas: tuple[Schema, ...], workers: Any, on_error: Any, pad: Any
) -> _Made:
    """Does the work of `Dataset.tokenized`."""
    if len(schemas) > 1:
        raise ArgumentError(
            "a mix has other documents in each epoch. Tokenise or pack each dataset, then mix"
        )
    (schema,), skips = schemas, _arguments.choice("on_error", on_error, "raise", "skip") == "skip"
    found = {name: at for at, name in enumerate(schema.keys) if isinstance(schema.fields[at], Tokens)}
    labels = found.pop(LABELS, None)
    ids = found.get(IDS, next(iter(found.values()), None))
    if schema.is_packed:
        raise ArgumentError("the dataset is packed already. Use its documents instead")
    if schema.maps:
        made, skipped, has_labels = _of_function(
            data, schema, _arguments.optional_int("workers", workers), skips
        )
    elif ids is None:
        raise ArgumentError(f"the dataset has no tokens. Give it a Tokens field, or a map that returns {IDS}")
    else:
        made, skipped = data.tokenized(json.dumps({"ids": ids, "labels": labels, "skip_bad": skips}))
        has_labels = labels is not None
    if skipped:
        _warnings.warn(f"{skipped[0]}. It was left out, as were {len(skipped) - 1} more")
    if pad is None and ids is not None:
        pad = schema.pads[schema.keys[ids]]
    fields = {IDS: Tokens(pad=pad)} | ({LABELS: Tokens(LABELS)} if has_labels else {})
    return made, [_schema(schema, fields)]


def packed(
    data: _native.Dataset, schemas: tuple[Schema, ...], length: Any, mode: Any, flatten: bool
) -> _Made:
    """Does the work of `Dataset.pack`."""
    options = {
        "length": _arguments.integer("length", length, 1, 32),
        "mode": _arguments.engine_choice("mode", mode, "pack_mode"),
    }
    documents, (schema,) = tokenized(data, schemas, None, "raise", None)
    fields = {name: Packed(name) for name in (IDS, LABELS, POSITIONS)}
    return documents.pack(json.dumps(options | {"pad": schema.pads[IDS]})), [
        _schema(schema, fields, flattens=flatten)
    ]


def _int32(name: str, values: Any) -> Any:
    array = np.asarray(values)
    if array.ndim != 1 or (
        array.size and (array.dtype.kind not in "iu" or (array != array.astype("i4")).any())
    ):
        raise ValueError(f"{name} must be one list of ids, not {array.dtype} of shape {list(array.shape)}")
    return array


def _document(sample: Any) -> tuple[Any, Any]:
    """The last map: the ids that the user's returned, and any labels."""
    if not isinstance(sample, Mapping) or IDS not in sample:
        raise ValueError(f"it must return a dict with {IDS}, and may add {LABELS}")
    ids, labels = _int32(IDS, sample[IDS]), _int32(LABELS, sample[LABELS]) if LABELS in sample else None
    if labels is not None and len(labels) != len(ids):
        raise ValueError(f"it gave {len(ids)} ids and {len(labels)} labels. Give a label for each, unshifted")
    return ids, labels


def _joined(documents: list[tuple[Any, Any]]) -> tuple[Ragged, Ragged, bool]:
    """The ids, the labels, and whether any document has labels of its own."""
    labels = [ids if own is None else own for ids, own in documents]
    has_labels = any(own is not None for _, own in documents)
    return Ragged.of([ids for ids, _ in documents], np.int32), Ragged.of(labels, np.int32), has_labels


def _of_function(
    data: _native.Dataset, schema: Schema, workers: int | None, skips: bool
) -> tuple[_native.Dataset, list[str], bool]:
    """Runs the maps on each sample. Also returns the errors of those left out, and whether labels came."""
    last = dataclasses.replace(schema, maps=(*schema.maps, (_document, False)))
    stage = Stage(data, [last], Functions(_joined, workers), "numpy")
    # A substitute is left out together with its batch, so then a batch is one sample.
    options = {"batch_size": {"per_rank": 1 if skips else _BATCH_SIZE}, "rank": 0, "world_size": 1}
    options |= {"on_error": "skip" if skips else "raise", "max_skipped": data.samples()}
    options |= {"shuffle": False, "seed": 0, "last_batch": "short", "trace": False}
    loader = _native.Loader(data, json.dumps(options), "[]", [])
    source = (PooledPass if workers else StagedPass)(stage, loader.new_pass(0, 1), loader.dataset())
    batches = BatchIterator(source, tuple, lambda own, batch: (own.assemble(batch), batch.first_skipped()))
    writer, skipped, has_labels = _native.TokenWriter(data), [], False
    for (ids, labels, are_own), error in batches:
        if error:
            skipped.append(error)
        else:
            writer.write(ids.values, labels.values, np.diff(ids.offsets).tolist())
            has_labels |= are_own
    return writer.finish(has_labels, schema.marks_padding), skipped, has_labels
