"""Matches the values given to `from_arrays` and `from_sequence` with the fields that read them."""

import contextlib
import copy
from collections.abc import Mapping, Sequence
from typing import Any

from feedline import _arguments, _columns, _encoders, _native, _seeding, _tables, _warnings
from feedline._errors import ArgumentError, ArgumentTypeError
from feedline._fields import Array, BaseField, Image
from feedline._mapped import MemmapView
from feedline._schema import Fields, Schema

Columns = list[tuple[str, _columns.Column]]

#: How many items of a sequence are tried, to find one that shows their structure.
_PEEKS = 4
#: A 2-D array with at most this many columns holds boxes or points, and is not a picture.
_MOST_COORDINATES = 6
#: The readers assumed for a value that no field names. With these, NaN stays a number.
_ANY: _columns.Readers = frozenset([Array])


def _members(field: BaseField) -> list[str]:
    return _native.alternatives(field._member) if field._member else []


def _first_members(fields: Sequence[BaseField]) -> list[str]:
    """The first alternative of each field that reads a member."""
    return [members[0] for members in map(_members, fields) if members]


def _tuple_names(fields: Sequence[BaseField]) -> list[str]:
    """The names for a tuple's values: the members that `fields` ask for, in order and without repeats."""
    return list(dict.fromkeys(_first_members(fields)))


def _readers(fields: Sequence[BaseField], name: str) -> _columns.Readers:
    """The types of the fields that read the member `name`. One that no field names may be the image."""
    found = {type(field) for field in fields if name.lower() in _members(field)}
    return frozenset(found or ([Image] if fields else []))


def _with_named_members(fields: Fields, positional: bool) -> Fields:
    """Copies `fields` with every member named. With `positional`, repeated names are made distinct."""
    schema, seen, renamed = Schema.of(fields), set[str](), []
    for at, field in enumerate(schema.fields):
        if members := _members(field):
            is_repeat = positional and members[0] in seen
            seen.add(members[0])
            field = copy.copy(field)
            ((kind, spec),) = field._spec.items()
            field._spec = {kind: spec | {"member": f"{members[0]}#{at}" if is_repeat else field._member}}
        renamed.append(field)
    return None if fields is None else schema.pack(renamed)


def arranged(given: Any, fields: Fields) -> tuple[Any, Fields]:
    """Normalises the arguments of `from_arrays`: a table becomes a dict, and a tuple's arrays get members."""
    wanted = _first_members(Schema.of(fields).fields)
    if (names := _tables.column_names(given)) is not None:
        # A table of numbers is one array, unless the fields ask for more or for one of its columns.
        by_name = len(set(wanted)) > 1 or any(str(name).lower() in wanted for name in names)
        if by_name or _columns.numbers(given) is None:
            if len(set(map(str, names))) < len(names):
                raise ArgumentError(f"from_arrays: the table's columns {names} repeat a name. Rename one")
            return {str(name): given[name] for name in names}, fields
    if not isinstance(given, list | tuple):
        return given, fields
    return given, _with_named_members(fields, len(given) == len(wanted))


def of_arrays(given: Any, fields: Sequence[BaseField]) -> tuple[Columns, list[BaseField]]:
    """The columns, and for each the field that gives its rows back."""
    if not isinstance(given, Mapping):
        given = given if isinstance(given, list | tuple) else [given]
        names = _tuple_names(fields) or [str(at) for at in range(len(given))]
        if len(names) != len(given):
            raise ArgumentError(
                f"from_arrays: there are {len(given)} arrays for the members {names}. "
                "Give one for each, or a dict of them by name"
            )
        given = dict(zip(names, given, strict=True))
    if not given:
        raise ArgumentError("from_arrays: there is no column. Give at least one")
    made = {
        name: _columns.of_rows(_arguments.text("a column's name", name), rows, _readers(fields, name))
        for name, rows in given.items()
    }
    return [(name, column) for name, (column, _) in made.items()], [field for _, field in made.values()]


def _kind(value: Any) -> str | None:
    """Roughly what `value` is, to tell a second picture from a label. None for a missing value."""
    if _tables.is_missing(value := _tables.plain(value)):
        return None
    if isinstance(value, bytes | bytearray | memoryview) or _encoders.is_picture(value):
        return "picture"
    if (array := _columns.numbers(value)) is None:
        return "text" if isinstance(value, str) else "other"
    if array.ndim == 2 and array.shape[1] <= _MOST_COORDINATES:
        return "table"
    return ("number", "vector", "picture")[min(array.ndim, 2)]


def _is_own_value(field: BaseField, first: Any, value: Any) -> bool:
    """Whether `value` is meant for `field`, given that an earlier field of the same member took `first`."""
    kinds = {_kind(first), _kind(value)} - {None}
    if isinstance(field, Array):
        return not kinds & {"text", "other"} or len(kinds) < 2
    if kinds == {"picture", "table"} and hasattr(first, "shape") and hasattr(value, "shape"):
        # A narrow array is still a mask if it has the picture's size.
        return tuple(value.shape[:2]) in (tuple(first.shape[:2]), tuple(first.shape[-2:]))
    return len(kinds) < 2


def _item_values(item: Any, fields: Sequence[BaseField]) -> Sequence[Any]:
    """The separate values of `item`. A list may instead be one value, such as a vector or rows of pixels."""
    if not isinstance(item, list) or not item:
        return item if isinstance(item, tuple) else ()
    if len(_tuple_names(fields)) > 1 or _kind(item[0]) == "picture":
        return item
    is_one = isinstance(fields[0], Image) or (isinstance(fields[0], Array) and _kind(item[0]) == "number")
    return () if is_one or len(item) != len(fields) else item


def _first_item(sequence: Any) -> Any:
    for index in range(_PEEKS):
        # A failure is reported, or skipped, when that sample is read.
        with contextlib.suppress(Exception):
            return sequence[index] if index < len(sequence) else None
    return None


def fields_of_items(sequence: Any, fields: Fields) -> Fields:
    """Adapts the fields of `from_sequence` to the structure of the sequence's first item.

    Fields that name the same member each get a value of their own if the item has a similar value for each.
    An item such as `(picture, label)` does not, so two image fields are then two views of the picture.
    """
    reading = [field for field in Schema.of(fields).fields if field._member]
    wanted = _first_members(reading)
    distinct = list(dict.fromkeys(wanted))
    values = _item_values(_first_item(sequence), reading) if len(distinct) < len(wanted) else ()
    kinds = list(map(_kind, values))
    positional = len(values) >= len(wanted) and all(
        _is_own_value(field, values[wanted.index(name)], value)
        for field, name, value in zip(reading, wanted, values, strict=False)
    )
    shared = {kind for name, kind in zip(distinct, kinds, strict=False) if wanted.count(name) > 1}
    if not positional and shared & set(kinds[len(distinct) :]):
        _warnings.warn(
            f"from_sequence: an item has {len(kinds)} values for {len(wanted)} fields, so fields of one "
            "member share a value and the last values are not read. Give each value's field a member of "
            'its own, such as fl.Image("mask")'
        )
    return _with_named_members(fields, positional)


class Items:
    """Wraps a user's sequence for the engine, which calls it with an index and gets columns of one row."""

    #: Defaults for pickles of release 0.1, which lack these attributes.
    _readers: Mapping[str, _columns.Readers] | None = None
    _mapped: MemmapView | None = None

    def __init__(self, sequence: Any, fields: Sequence[BaseField]) -> None:
        if not (hasattr(sequence, "__len__") and hasattr(sequence, "__getitem__")):
            raise ArgumentTypeError(
                f"from_sequence needs __len__ and __getitem__, which a {type(sequence).__name__} lacks. "
                "Make a list of it, or write it out with ShardWriter"
            )
        if _tables.column_names(sequence) is not None:
            raise ArgumentTypeError("from_sequence: a table's items are its columns. Use Dataset.from_arrays")
        self._sequence, self._length, self._names = sequence, len(sequence), _tuple_names(fields)
        self._wanted = {name for field in fields for name in _members(field)}
        self._readers = {name: _readers(fields, name) for name in self._wanted}
        self._mapped = MemmapView.of(sequence)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | ({} if self._mapped is None else {"_sequence": None})

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if self._mapped is not None:
            self._sequence = getattr(self._mapped, "array", self._mapped)

    def __len__(self) -> int:
        return self._length

    def __call__(self, index: int, seed: int | None = None) -> Columns:
        if not self._names:
            return []
        if seed is not None:
            _seeding.seed(_seeding.ITEM, seed)
        item = _tables.plain(self._sequence[index])
        if not isinstance(item, Mapping):
            is_several = isinstance(item, tuple) or (isinstance(item, list) and len(self._names) > 1)
            item = dict(zip(self._names, item if is_several else [item], strict=False))
        readers = self._readers or {}
        return [
            (str(name), _columns.of_value(value, readers.get(str(name).lower(), _ANY)))
            for name, value in item.items()
            if self._wants(str(name), value)
        ]

    def _wants(self, name: str, value: Any) -> bool:
        may_be_image = isinstance(value, bytes) or hasattr(value, "shape") or _encoders.is_picture(value)
        return name.lower() in self._wanted or (may_be_image and "image" in self._wanted)

    def item(self, sample: tuple[str]) -> Any:
        """The `map` function of a dataset without fields. The key in `sample` is the index of the item."""
        return self._sequence[int(sample[0])]
