"""Samples that Python holds, in the forms that the engine reads: arrays, and lists of files."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from feedline import _arguments, _encoders
from feedline._errors import ArgumentError, ArgumentTypeError
from feedline._fields import Array, BaseField, Bytes, Float, Image, Int, Json, Text

Column = np.ndarray[Any, Any] | list[bytes]
Columns = list[tuple[str, Column]]

#: Pillow's modes that an array says all about.
_PLAIN_MODES = ("L", "RGB", "RGBA")


def _numbers(value: Any) -> np.ndarray[Any, Any] | None:
    """`value` as one array that nobody will change: itself if it is read-only, and else a copy."""
    if isinstance(value, str | bytes | Mapping):
        return None
    try:
        array = np.asarray(value)
    except ValueError:
        return None
    if array.dtype.kind not in "biuf" or array.itemsize > 8:
        return None
    convert: Any = np.array if array.flags.writeable else np.asarray
    fixed: np.ndarray[Any, Any] = convert(array, array.dtype.newbyteorder("<"), order="C")
    return fixed


def _file(value: Any) -> tuple[bytes, type[Image | Array | Bytes | Text | Json]]:
    """One sample's value as a file would hold it, and the field that reads that."""
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(value), Bytes
    if isinstance(value, str):
        return value.encode(), Text
    if _encoders.is_picture(value):
        if value.mode in ("1", "P", "LA", "I;16", "I", "F"):
            kind = "TIFF" if value.mode in ("I", "F") else "PNG"
            return _encoders.saved(lambda out: value.save(out, kind)), Image
        return _encoders.npy(value if value.mode in _PLAIN_MODES else value.convert("RGB")), Image
    if (array := _numbers(value)) is not None:
        return _encoders.npy(array), Array
    try:
        return _encoders.json_text(value).encode(), Json
    except (AttributeError, TypeError, ValueError):
        raise ArgumentTypeError(
            f"a {type(value).__name__} is not bytes, text, numbers, a picture or JSON. Convert it, "
            "or use Dataset.from_sequence with no fields"
        ) from None


def _column(name: str, rows: Any) -> tuple[Column, BaseField]:
    if (
        isinstance(rows, str | bytes | Mapping)
        or not hasattr(rows, "__len__")
        or getattr(rows, "ndim", 1) == 0
    ):
        raise ArgumentTypeError(
            f"from_arrays: {name!r} must be an array or a list, with a row for each sample"
        )
    array = (
        None if isinstance(rows, Sequence) and any(map(_encoders.is_picture, rows[:1])) else _numbers(rows)
    )
    if array is None:
        files = [_file(row) for row in rows]
        kinds = {kind for _, kind in files}
        return [content for content, _ in files], (kinds.pop() if len(kinds) == 1 else Bytes)(name)
    if array.ndim == 1 and array.dtype.kind != "b":
        return array, (Float if array.dtype.kind == "f" else Int)(name, array.dtype)
    return array, Array(name)


def _names(fields: Sequence[BaseField]) -> list[str]:
    """What the values of a tuple are called: the members that `fields` ask for, in their order."""
    return list(dict.fromkeys(field._member.split(";")[0].strip(" .") for field in fields if field._member))


def of_arrays(given: Any, fields: Sequence[BaseField]) -> tuple[Columns, list[BaseField]]:
    """The columns, and for each the field that gives its rows back."""
    if not isinstance(given, Mapping):
        given = given if isinstance(given, list | tuple) else [given]
        names = _names(fields) or [str(at) for at in range(len(given))]
        if len(names) != len(given):
            raise ArgumentError(
                f"from_arrays: there are {len(given)} arrays for the members {names}. "
                "Give one for each, or a dict of them by name"
            )
        given = dict(zip(names, given, strict=True))
    if not given:
        raise ArgumentError("from_arrays: there is no column. Give at least one")
    made = {name: _column(_arguments.text("a column's name", name), rows) for name, rows in given.items()}
    return [(name, column) for name, (column, _) in made.items()], [field for _, field in made.values()]


def _row(value: Any) -> Column:
    is_odd_picture = _encoders.is_picture(value) and value.mode not in _PLAIN_MODES
    array = None if is_odd_picture else _numbers(value)
    return [_file(value)[0]] if array is None else array[None]


class Items:
    """An object's items as the engine asks for them: columns of one row."""

    def __init__(self, sequence: Any, fields: Sequence[BaseField]) -> None:
        if not (hasattr(sequence, "__len__") and hasattr(sequence, "__getitem__")):
            raise ArgumentTypeError(
                f"from_sequence needs __len__ and __getitem__, which a {type(sequence).__name__} lacks. "
                "Make a list of it, or write it out with ShardWriter"
            )
        self._sequence, self._length, self._names = sequence, len(sequence), _names(fields)
        self._wanted = {
            name.strip(" .").lower() for field in fields for name in (field._member or "").split(";")
        }

    def __len__(self) -> int:
        return self._length

    def __call__(self, index: int) -> Columns:
        if not self._names:
            return []
        item = self._sequence[index]
        if not isinstance(item, Mapping):
            item = dict(zip(self._names, item if isinstance(item, tuple) else [item], strict=False))
        return [(str(name), _row(value)) for name, value in item.items() if self._wants(str(name), value)]

    def _wants(self, name: str, value: Any) -> bool:
        may_be_image = isinstance(value, bytes) or hasattr(value, "shape") or _encoders.is_picture(value)
        return name.lower() in self._wanted or (may_be_image and "image" in self._wanted)

    def item(self, sample: tuple[str]) -> Any:
        """The item whose key is in `sample`, untouched."""
        return self._sequence[int(sample[0])]
