"""Turns the engine's columns into the user's batch, running `decode`, `map` and `collate_fn` on the way.

It needs no engine, so it runs alike in the training process and in a worker.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

from feedline import _collate, _seeding, _tokens, _torchvision
from feedline._arrays import Rows, rows_of
from feedline._ragged import Ragged
from feedline._schema import Schema

#: The place of work that concerns no single row.
NO_ROW = -1


@dataclasses.dataclass
class Decoded:
    """What the engine made of a batch, or of one substitute."""

    columns: list[Any]
    #: For each row, its dataset of the mix and its seed.
    sources: list[int]
    seeds: list[int]
    #: Whether the rows of a column differ in shape, although they should have been stacked.
    is_mismatched: bool


class Engine(Protocol):
    """What the assembly of one batch may ask of the engine."""

    def begin(self, row: int) -> None:
        """Notes the row whose functions run next."""

    def substitute(self, row: int, error: Exception) -> Decoded:
        """Gives a sample in place of the one whose function raised `error`, or raises."""

    def refuse_shapes(self, field: int, examples: dict[int, str]) -> None:
        """Raises the error for a field whose rows cannot be stacked. `examples` describes two of them."""


def _ragged_ids(rows: list[Any]) -> Any:
    """Joins the rows of a column of tokens, unless a map has made them something else."""
    are_ids = all(np.ndim(row) == 1 and (not len(row) or np.asarray(row).dtype.kind in "iu") for row in rows)
    return Ragged.of(rows) if are_ids else _collate.stack(rows)


class Assembler:
    """Holds the user's functions for one loader."""

    def __init__(
        self,
        schemas: Sequence[Schema],
        raw_names: list[str],
        collate_fn: Callable[[list[Any]], Any] | None,
        is_seeded: bool,
    ) -> None:
        self._schemas, self._raw_names, self._collate_fn = schemas, raw_names, collate_fn
        self._is_seeded, self._watch = is_seeded, _torchvision.Watch()
        self._decoded = [any(field) for field in zip(*(schema.decoded for schema in schemas), strict=True)]
        first = schemas[0]
        #: How the rows that a map returns are joined, by name or position, if they are not stacked.
        self._joins: dict[Any, Callable[[list[Any]], Any]] = {
            key: Rows for key, is_apart in zip(first.keys, first.unstacked, strict=True) if is_apart
        }
        self._joins |= {key: functools.partial(_collate.pad_ends, pad) for key, pad in first.sounds.items()}
        if first.pads:
            self._joins |= dict.fromkeys([*first.pads, *_tokens.PER_TOKEN], _ragged_ids)
        self.maps = any(schema.maps for schema in schemas)
        self.changes_rows = self.maps or any(self._decoded)
        self.has_functions = self.changes_rows or collate_fn is not None

    def run(self, decoded: Decoded, engine: Engine) -> tuple[Any, list[str]]:
        """The batch, and any warnings about the functions."""
        with self._watch.functions(decoded.sources) as warnings:
            return self.assemble(decoded, engine), warnings

    def assemble(self, decoded: Decoded, engine: Engine) -> Any:
        columns, schema = decoded.columns, self._schemas[0]
        rows, substitutes = self._rows(decoded, engine) if self.has_functions else ([], {})
        if self._collate_fn is not None:
            _seeding.seed(_seeding.BATCH, decoded.seeds[0])
            return self._collate_fn(rows)
        if substitutes or decoded.is_mismatched:
            # A picture may get its final size from the function that decodes it.
            is_replaced = self._decoded or [False]
            columns = [
                column if is_replaced[at] else self._restacked(at, column, substitutes, engine)
                for at, column in enumerate(columns)
            ]
        if self.maps:
            return self._finished(_collate.collate(rows, self._joins))
        if not schema.fields:
            return _collate.transpose(columns[0], self._raw_names)
        for at, is_decoded in enumerate(self._decoded):
            if is_decoded:
                columns[at] = (Rows if schema.unstacked[at] else _collate.stack)([row[at] for row in rows])
            elif isinstance(columns[at], Rows) and schema.keys[at] in schema.sounds:
                columns[at] = self._joins[schema.keys[at]](columns[at])
        return self._finished(schema.pack(columns))

    def _finished(self, batch: Any) -> Any:
        schema = self._schemas[0]
        if schema.flattens:
            return _tokens.flattened(batch)
        return (
            _tokens.padded(batch, schema.pads) if schema.pads and isinstance(batch, dict | tuple) else batch
        )

    def _rows(self, decoded: Decoded, engine: Engine) -> tuple[list[Any], dict[int, list[Any]]]:
        """Runs the user's functions on each row. Also returns a substitute for each row they fail on."""
        rows: list[Any] = []
        substitutes: dict[int, list[Any]] = {}
        makes_samples = self.maps or self._collate_fn is not None
        functions = [schema.sample if makes_samples else schema.decode for schema in self._schemas]
        sources, seeds, given = decoded.sources, decoded.seeds, rows_of(decoded.columns)
        while (row := len(rows)) < len(sources):
            if self._is_seeded:
                engine.begin(row)
                _seeding.seed(_seeding.SAMPLE, seeds[row])
            try:
                rows.append(functions[sources[row]](given[row], seeds[row]))
            except Exception as error:
                substitute = engine.substitute(row, error)
                sources[row], seeds[row] = substitute.sources[0], substitute.seeds[0]
                substitutes[row], (given[row],) = substitute.columns, rows_of(substitute.columns)
        engine.begin(NO_ROW)
        return rows, substitutes

    def _restacked(self, field: int, column: Any, substitutes: dict[int, Any], engine: Engine) -> Any:
        """Stacks `column` again with the substitutes in their rows, or raises if the shapes then differ."""
        values = [substitutes[row][field][0] if row in substitutes else one for row, one in enumerate(column)]
        schema = self._schemas[0]
        if schema.fields and (schema.unstacked[field] or schema.keys[field] in schema.sounds):
            return Rows(values)
        if isinstance(column, Ragged):
            return Ragged.of(values)
        if not isinstance(values[0], np.ndarray | np.generic):
            return values
        examples = {f"{value.dtype} of shape {list(value.shape)}": row for row, value in enumerate(values)}
        if len(examples) > 1:
            engine.refuse_shapes(field, {row: shape for shape, row in examples.items()})
        return _collate.stack(values)
