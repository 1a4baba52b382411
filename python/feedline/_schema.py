"""The Python side of a dataset: the structure of its samples, and the user's functions on them."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from feedline import _native
from feedline._errors import ArgumentTypeError
from feedline._fields import BaseField, Image, Valid
from feedline._generators import generator

Fields = Mapping[str, BaseField] | Sequence[BaseField] | None


def columns_of(batch: _native.Batch) -> list[Any]:
    """Takes the columns out of `batch`, an array or a list for each field. This works only once."""
    return [
        np.asarray(column) if isinstance(column, _native.Memory) else column
        for column in batch.take_columns()
    ]


def rows_of(columns: list[Any]) -> list[tuple[Any, ...]]:
    """The rows. Integers narrower than int64 stay NumPy scalars, so that they keep their type in a map."""
    return list(zip(*map(_values, columns), strict=True))


def _values(column: Any) -> Any:
    is_plain = isinstance(column, np.ndarray) and column.ndim == 1 and column.dtype in (np.int64, np.bool_)
    return column.tolist() if is_plain else column


@dataclass(frozen=True, eq=False)
class Schema:
    """One dataset's fields and `map` functions. A mix has a schema for each of its datasets."""

    #: Empty for raw samples.
    fields: tuple[BaseField, ...]
    #: None for tuples and raw samples.
    names: tuple[str, ...] | None
    #: Each `map` function, and whether it takes a random generator too.
    maps: tuple[tuple[Callable[..., Any], bool], ...] = ()
    #: The columns of `from_arrays`, or the `Items` of `from_sequence`.
    in_memory: Any = None
    #: The credentials provider. It is pickled here, since the engine's JSON cannot hold it.
    provider: Any = None
    #: The datasets that were joined to this one, for the same reason.
    tables: tuple[Any, ...] = ()

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Release 0.1 pickled `in_memory` as "held".
        vars(self).update({"in_memory": state.pop("held", None)} | state)

    @staticmethod
    def of(fields: Fields) -> "Schema":
        if fields is None:
            return Schema((), None)
        values = list(fields.values()) if isinstance(fields, Mapping) else fields
        if (
            not isinstance(values, list | tuple)
            or not values
            or not all(isinstance(one, BaseField) for one in values)
        ):
            raise ArgumentTypeError(
                'fields must be a dict or a tuple of fields, such as {"label": fl.Int("cls")}, '
                f"not {fields!r}"
            )
        return Schema(tuple(values), tuple(fields) if isinstance(fields, Mapping) else None)

    def to_json(self) -> str:
        return json.dumps([field._engine_spec for field in self.fields] or ["Raw"])

    @property
    def decoded(self) -> list[bool]:
        """For each field, whether a function of the user's decodes it."""
        return [field._decode is not None for field in self.fields]

    @property
    def has_untranslated(self) -> bool:
        return any(isinstance(field, Image) and field._decode for field in self.fields)

    @property
    def marks_padding(self) -> bool:
        return any(isinstance(field, Valid) for field in self.fields)

    @property
    def has_random_functions(self) -> bool:
        return any(field._rng for field in self.fields) or any(rng for _, rng in self.maps)

    def pack(self, values: list[Any]) -> Any:
        """Puts one value for each field into the dict or tuple that the user asked for."""
        if not self.fields:
            return values[0]
        return tuple(values) if self.names is None else dict(zip(self.names, values, strict=True))

    def decode(self, values: Sequence[Any], seed: int) -> list[Any]:
        decoded = list(values)
        for at, field in enumerate(self.fields):
            if (function := field._decode) is not None:
                value = values[at]
                decoded[at] = function(value, generator(0, at, seed)) if field._rng else function(value)
        return decoded

    def sample(self, values: Sequence[Any], seed: int) -> Any:
        sample = self.pack(self.decode(values, seed))
        for at, (function, rng) in enumerate(self.maps):
            sample = function(sample, generator(1, at, seed)) if rng else function(sample)
            if sample is None:
                raise ValueError("it returned None, and map cannot drop samples: use data.select for that")
        return sample


def failure_message(error: Exception) -> str:
    """The message for a sample on which a user's function raised `error`."""
    message = f"a decode or map function failed on it ({type(error).__name__}: {error})"
    return message.encode(errors="replace").decode()
