"""The last stage of a pass, in which the engine's batches become the user's.

It runs on the thread that asks for the batch, so no native thread ever needs the GIL.
"""

import contextlib
import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

from feedline import _native, _seeding, _warnings
from feedline._arrays import columns_of
from feedline._assembly import Assembler, Decoded
from feedline._errors import ArgumentError, DataError
from feedline._in_memory import Items
from feedline._schema import Schema, failure_message

#: A raw batch has a key for each of the dataset's member names, unless there are more than this.
_MOST_RAW_NAMES = 64


@dataclasses.dataclass(frozen=True)
class Functions:
    """The `Loader` arguments of these names."""

    collate_fn: Callable[[list[Any]], Any] | None = None
    workers: int | None = None
    timeout: float = 0


class Stage:
    """What all the passes of one loader share."""

    def __init__(
        self, data: _native.Dataset, schemas: Sequence[Schema], functions: Functions, output: str
    ) -> None:
        self.schemas, self.functions = schemas, functions
        names = [] if schemas[0].fields else data.member_names()
        raw_names = ["__key__", "__url__", *(names if len(names) <= _MOST_RAW_NAMES else [])]
        self.assembler = Assembler(schemas, raw_names, functions.collate_fn, functions.workers is not None)
        self.has_sequence = any(isinstance(schema.in_memory, Items) for schema in schemas)
        #: Whether any function of the user's runs in it.
        self.runs_python = self.assembler.has_functions or self.has_sequence
        self._for_numpy = self.assembler.has_functions or output not in ("torch", "mindspore")
        self._warned: set[str] = set()

    def decoded(self, batch: _native.Batch) -> Decoded:
        sources, seeds = (batch.sources(), batch.seeds()) if self.runs_python else ([], [])
        return Decoded(columns_of(batch, self._for_numpy), sources, seeds, batch.mismatch() is not None)

    def warn(self, warnings: list[str]) -> None:
        for warning in warnings:
            if warning not in self._warned:
                self._warned.add(warning)
                _warnings.warn(warning)


class StagedPass:
    """One of the engine's passes, with the user's functions in this process."""

    def __init__(self, stage: Stage, source: _native.Pass, data: _native.Dataset) -> None:
        """`data` is the dataset that the batches of `source` refer to."""
        self.stage, self.source, self.data = stage, source, data

    def start(self) -> None:
        self.source.start()

    def _generators(self, are_used: bool) -> contextlib.AbstractContextManager[None]:
        is_seeded = are_used and self.stage.functions.workers is not None
        return _seeding.borrowed_generators() if is_seeded else contextlib.nullcontext()

    def wait(self) -> _native.Batch | None:
        """The next batch, which is then to be assembled and committed. None is the end of the epoch."""
        with self._generators(self.stage.has_sequence):
            return self.source.wait()

    def assemble(self, batch: _native.Batch) -> Any:
        stage, decoded, engine = self.stage, self.stage.decoded(batch), BatchEngine(self, batch)
        if stage.runs_python:
            self.source.time_callbacks(True)
            with self._generators(True):
                assembled, warnings = stage.assembler.run(decoded, engine)
            self.source.time_callbacks(False)
        else:
            assembled, warnings = stage.assembler.assemble(decoded, engine), []
        stage.warn(batch.warnings() + warnings)
        return assembled

    def close(self, reason: str) -> None:
        self.source.close(reason)


@dataclasses.dataclass
class BatchEngine:
    """The engine, as the assembly of `batch` sees it."""

    owner: StagedPass
    batch: _native.Batch

    def begin(self, row: int) -> None:
        """Only a worker needs watching."""

    def substitute(self, row: int, error: Exception, message: str | None = None) -> Decoded:
        try:
            single = self.owner.source.substitute(self.batch, row, message or failure_message(error))
        except DataError as refusal:
            raise refusal from error
        return self.owner.stage.decoded(single)

    def refuse_shapes(self, field: int, examples: dict[int, str]) -> None:
        data = self.owner.data
        one, other, *_ = (f"{data.describe(self.batch, row)} is {shape}" for row, shape in examples.items())
        raise ArgumentError(self.batch.mismatch() or data.shape_mismatch(field, one, other))
