"""The Python side of a dataset: the structure of its samples, and the user's functions on them."""

import functools
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from feedline import _arguments
from feedline._annotations import Mask, Objects
from feedline._errors import ArgumentError, ArgumentTypeError
from feedline._fields import BaseField, Image, Valid
from feedline._generators import generator
from feedline._media import Audio, Length
from feedline._tokens import Packed, Tokens

Fields = Mapping[str, BaseField] | Sequence[BaseField] | None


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
    #: Whether the packed rows of a batch are joined into one.
    flattens: bool = False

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
        return json.dumps([field._following(self._followed(field)) for field in self.fields] or ["Raw"])

    def position(self, argument: str, field: str | int) -> int:
        """The position of the field that an `argument` gives by its name or its position."""
        if isinstance(field, str) and self.names is None:
            raise ArgumentError(f"{argument} is {field!r}, but the fields have no names. Give its position")
        if isinstance(field, str):
            return (self.names or ()).index(_arguments.choice(argument, field, *self.names or ()))
        return _arguments.integer(argument, field)

    def _followed(self, field: BaseField) -> int | None:
        """The position of the picture or the sound that `field` follows, if it is known."""
        if isinstance(field, Length):
            return self.position("Length: field", field._field)
        if not isinstance(field, Mask | Objects):
            return None
        images = [at for at, other in enumerate(self.fields) if isinstance(other, Image)]
        named = images if field._image is None else [self.position("image", field._image)]
        if len(named) == 1 and named[0] in images and self.fields[named[0]]._decode:
            raise ArgumentError(
                f"{type(field).__name__} cannot follow a picture whose last transforms run in Python. "
                "Leave those out, or run them in a map"
            )
        return named[0] if len(named) == 1 else None

    @functools.cached_property
    def unstacked(self) -> list[bool]:
        """For each field, whether its rows stay apart in a batch. A mask's do if its picture's do."""
        shaped_like = [self._followed(field) if isinstance(field, Mask) else None for field in self.fields]
        return [self.fields[own if at is None else at]._is_unstacked for own, at in enumerate(shaped_like)]

    @property
    def keys(self) -> Sequence[str | int]:
        """The name of each field, or else its position."""
        return self.names or range(len(self.fields))

    @functools.cached_property
    def pads(self) -> dict[str | int, int]:
        """The id that pads each `Tokens` field, by its key."""
        named = zip(self.keys, self.fields, strict=True)
        return {key: field._pad for key, field in named if isinstance(field, Tokens)}

    @functools.cached_property
    def sounds(self) -> dict[str | int, float]:
        """The value that pads each `Audio` field, by its key."""
        named = zip(self.keys, self.fields, strict=True)
        return {key: field._pad for key, field in named if isinstance(field, Audio)}

    @property
    def is_packed(self) -> bool:
        return any(isinstance(field, Packed) for field in self.fields)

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
