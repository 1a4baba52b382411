"""Turns the engine's batches into the user's, running `decode` and `map` functions on the way.

This stage runs on the thread that asks for the batch, so no native thread ever needs the GIL.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline import _collate, _native, _torchvision, _warnings
from feedline._errors import ArgumentError, DataError
from feedline._in_memory import Items
from feedline._schema import Schema, columns_of, failure_message, rows_of

#: A raw batch has a key for each of the dataset's member names, unless there are more than this.
_MOST_RAW_NAMES = 64


class Stage:
    """Holds the user's functions for one loader, and applies them to each batch."""

    def __init__(self, data: _native.Dataset, schemas: Sequence[Schema]) -> None:
        self._data, self._schemas = data, schemas
        self.maps = any(schema.maps for schema in schemas)
        self._decoded = [any(field) for field in zip(*(schema.decoded for schema in schemas), strict=True)]
        self.changes_rows = self.maps or any(self._decoded)
        #: Whether any function of the user's runs here.
        self.runs_python = self.changes_rows or any(isinstance(one.in_memory, Items) for one in schemas)
        self._watch = _torchvision.Watch()
        self._warned: set[str] = set()
        names = [] if schemas[0].fields else data.member_names()
        self._raw_names = ["__key__", "__url__", *(names if len(names) <= _MOST_RAW_NAMES else [])]

    def run(self, source: _native.Pass, batch: _native.Batch) -> Any:
        columns = columns_of(batch)
        if self.runs_python:
            source.time_callbacks(True)
            with self._watch.functions(batch.sources()) as found:
                assembled = self._assemble(source, batch, columns)
            source.time_callbacks(False)
        else:
            assembled, found = self._assemble(source, batch, columns), []
        for warning in batch.warnings() + found:
            if warning not in self._warned:
                self._warned.add(warning)
                _warnings.warn(warning)
        return assembled

    def _assemble(self, source: _native.Pass, batch: _native.Batch, columns: list[Any]) -> Any:
        if batch.mismatch():
            columns = [_unstacked(column) for column in columns]
        rows: list[Any] = []
        substitutes: dict[int, list[Any]] = {}
        if self.changes_rows:
            rows, substitutes = self._rows(source, batch, columns)
        if substitutes or batch.mismatch():
            # A picture may get its final size from the function that decodes it.
            is_replaced = self._decoded or [False]
            columns = [
                column if is_replaced[at] else self._restacked(batch, at, column, substitutes)
                for at, column in enumerate(columns)
            ]
        if self.maps:
            return _collate.collate(rows)
        if not self._schemas[0].fields:
            return _collate.transpose(columns[0], self._raw_names)
        for at, is_decoded in enumerate(self._decoded):
            if is_decoded:
                columns[at] = _collate.stack([row[at] for row in rows])
        return self._schemas[0].pack(columns)

    def _rows(
        self, source: _native.Pass, batch: _native.Batch, columns: list[Any]
    ) -> tuple[list[Any], dict[int, list[Any]]]:
        """Runs the user's functions on each row. Also returns a substitute for each row they fail on."""
        rows: list[Any] = []
        substitutes: dict[int, list[Any]] = {}
        functions = [schema.sample if self.maps else schema.decode for schema in self._schemas]
        sources, seeds, given = batch.sources(), batch.seeds(), rows_of(columns)
        while (row := len(rows)) < len(sources):
            try:
                rows.append(functions[sources[row]](given[row], seeds[row]))
            except Exception as error:
                try:
                    substitute = source.substitute(batch, row, failure_message(error))
                except DataError as refusal:
                    raise refusal from error
                sources[row], seeds[row] = substitute.sources()[0], substitute.seeds()[0]
                substitutes[row] = columns_of(substitute)
                (given[row],) = rows_of(substitutes[row])
        return rows, substitutes

    def _restacked(self, batch: _native.Batch, field: int, column: Any, substitutes: dict[int, Any]) -> Any:
        """Stacks `column` again with the substitutes in their rows, or raises if the shapes then differ."""
        values = [substitutes[row][field][0] if row in substitutes else one for row, one in enumerate(column)]
        if not isinstance(values[0], np.ndarray | np.generic):
            return values
        examples = {(value.dtype, value.shape): row for row, value in enumerate(values)}
        if len(examples) > 1:
            one, other, *_ = (
                f"{self._data.describe(batch, row)} is {dtype} of shape {list(shape)}"
                for (dtype, shape), row in examples.items()
            )
            raise ArgumentError(batch.mismatch() or self._data.shape_mismatch(field, one, other))
        return _collate.stack(values)


def _unstacked(column: Any) -> Any:
    """Converts a column whose rows differ in shape, which comes as a list of the engine's arrays."""
    return list(map(np.asarray, column)) if isinstance(column[0], _native.Memory) else column
