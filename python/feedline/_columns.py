"""Converts in-memory Python values to the columns that the engine reads."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from feedline import _encoders, _tables
from feedline._errors import ArgumentTypeError
from feedline._fields import Array, BaseField, Bytes, Float, Image, Int, Json, Text
from feedline._mapped import MemmapView

_Array = np.ndarray[Any, Any]
#: An immutable little-endian array in C order, a view of a memmap, or an encoded file for each row.
_Rows = _Array | MemmapView | list[bytes]
#: The rows, or the rows and the indices of those that have no value.
Column = _Rows | tuple[_Rows, list[int]]
_Kind = type[Image | Array | Bytes | Text | Json]
#: The types of the fields that read a column.
Readers = frozenset[type]

#: Pillow's modes that convert to an array without loss.
_PLAIN_MODES = ("L", "RGB", "RGBA")


class _JsonRows(list[bytes]):
    """Rows that are each the JSON of their value. The engine tells them from other lists by their type."""


def numbers(value: Any) -> _Array | None:
    """`value` as a numeric array, which may share its memory, or None if it is not numeric."""
    if isinstance(value, str | bytes | Mapping):
        return None
    try:
        array = np.asarray(value)
    except ValueError:
        return None
    return array if array.dtype.kind in "biuf" and array.itemsize <= 8 else None


def _frozen(value: Any) -> _Array | None:
    """Like `numbers`, but little-endian and safe from changes: a writable array is copied."""
    if (array := numbers(value)) is None:
        return None
    # pandas gives read-only views of memory that it goes on writing to.
    convert: Any = np.array if array.flags.writeable or _tables.library_of(value) == "pandas" else np.asarray
    frozen: _Array = convert(array, array.dtype.newbyteorder("<"), order="C")
    return frozen


def _json(value: Any) -> bytes:
    try:
        return _encoders.json_text(value).encode()
    except (AttributeError, TypeError, ValueError):
        raise ArgumentTypeError(
            f"a {type(value).__name__} is not bytes, text, numbers, a picture or JSON. Convert it, "
            "or use Dataset.from_sequence with no fields"
        ) from None


def _encoded(value: Any) -> tuple[bytes, _Kind]:
    """Encodes one value as a member's bytes. Also returns the type of field that decodes them."""
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(value), Bytes
    if isinstance(value, str):
        return value.encode(), Text
    if _encoders.is_picture(value):
        if value.mode in ("1", "P", "LA", "I;16", "I", "F"):
            kind = "TIFF" if value.mode in ("I", "F") else "PNG"
            return _encoders.saved(lambda out: value.save(out, kind)), Image
        return _encoders.npy(value if value.mode in _PLAIN_MODES else value.convert("RGB")), Image
    if (array := _frozen(value)) is not None:
        return _encoders.npy(array), Array
    return _json(value), Json


def _cleaned(value: Any) -> Any:
    """Replaces each missing value but NaN with None, also in lists, where NumPy would drop a mask."""
    value = _tables.plain(value)
    if isinstance(value, list | tuple) and not _is_simple(value):
        value = [_cleaned(part) for part in value]
    return None if _tables.is_missing(value) else value


def _is_simple(values: Sequence[Any]) -> bool:
    """Whether no direct item of `values` is a masked array or an Arrow value."""
    modules = {kind.__module__ for kind in set(map(type, values))}
    return not any(module.startswith(("numpy.ma", "pyarrow")) for module in modules)


def _as_one_array(rows: Any, readers: Readers) -> _Array | None:
    """The rows as one numeric array, or None if that would lose anything."""
    if isinstance(rows, list | tuple) and not _is_simple(rows):
        return None
    first = rows[:1] if isinstance(rows, Sequence) else []
    if any(isinstance(row, str | bytes) or _encoders.is_picture(row) for row in first):
        return None
    library = None if _tables.column_names(rows) else _tables.library_of(rows)
    # Arrow's conversion fills a null in a dictionary column with some other row's value.
    if library == "pyarrow" and getattr(rows, "null_count", None) and hasattr(rows.type, "index_type"):
        return None
    array = _frozen(rows)
    # pandas, Arrow and Polars turn integers into floats in order to write NaN for a missing one.
    widened = (
        array is not None
        and library is not None
        and Float not in readers
        and np.isnan(array).any()
        and any(isinstance(_tables.plain(row), int | np.integer) for row in rows)
    )
    return None if widened else array


def _by_row(name: str, rows: list[Any], readers: Readers) -> tuple[Column, BaseField]:
    """Encodes each row as a file, for a column that is not one numeric array."""
    nan_is_value = Float in readers or all(isinstance(row, float | np.floating | None) for row in rows)
    gaps = [row is None or (_tables.is_nan(row) and not nan_is_value) for row in rows]
    files = [_encoded(row) for row in rows]
    kinds = {kind for (_, kind), gap in zip(files, gaps, strict=True) if not gap} or {Json}
    if not readers and (len(kinds) > 1 or any(gaps)):
        # When no field reads the column, JSON gives mixed or missing rows back as they are.
        if kinds <= {Text, Json, Array} and not any(getattr(row, "ndim", 0) for row in rows):
            return _JsonRows(_json(None if gap else row) for row, gap in zip(rows, gaps, strict=True)), Json(
                name
            )
        if len(kinds) > 1 and kinds != {Bytes, Text}:
            names = " and ".join(sorted(kind.__name__ for kind in kinds))
            raise ArgumentTypeError(
                f"from_arrays: {name!r} mixes rows for {names}. Give it a field, or rows of one kind"
            )
    field = (kinds.pop() if len(kinds) == 1 else Bytes)(name)
    if readers == {Json}:
        return [b"null" if gap else file for (file, _), gap in zip(files, gaps, strict=True)], field
    return ([file for file, _ in files], [at for at, gap in enumerate(gaps) if gap]), field


def of_rows(name: str, rows: Any, readers: Readers) -> tuple[Column, BaseField]:
    """Converts a column of `from_arrays`. Also returns the field that gives its rows back unchanged."""
    if (
        isinstance(rows, str | bytes | Mapping)
        or not hasattr(rows, "__len__")
        or getattr(rows, "ndim", 1) == 0
    ):
        raise ArgumentTypeError(
            f"from_arrays: {name!r} must be an array or a list, with a row for each sample"
        )
    if isinstance(rows, list | tuple) and set(map(type, rows)) in ({str}, {bytes}):
        # No row is missing or of another kind, which `_by_row` takes microseconds a row to find out.
        is_text = isinstance(rows[0], str)
        return (list(map(str.encode, rows)), Text(name)) if is_text else (list(rows), Bytes(name))
    mapped = MemmapView.of(rows)
    array = _as_one_array(rows, readers) if mapped is None else mapped.array
    if array is None and _tables.column_names(rows) is not None:
        raise ArgumentTypeError(
            f"from_arrays: {name!r} is a table with more than numbers in it. Give its columns by name"
        )
    if array is None:
        return _by_row(name, [_cleaned(row) for row in rows], readers)
    column: Column = mapped or array
    if np.ma.is_masked(rows):
        column = array, np.flatnonzero(np.ma.getmaskarray(rows).reshape(len(rows), -1).any(1)).tolist()
    if array.ndim == 1 and array.dtype.kind != "b":
        return column, (Float if array.dtype.kind == "f" else Int)(name, array.dtype.name)
    return column, Array(name)


def of_value(value: Any, readers: Readers) -> Column:
    """Converts one value of a sequence's item to a column of one row."""
    value = _cleaned(value)
    if value is None or (_tables.is_nan(value) and not readers & {Float, Array}):
        return [b"null"], [] if readers == {Json} else [0]
    is_odd_picture = _encoders.is_picture(value) and value.mode not in _PLAIN_MODES
    array = None if is_odd_picture else _frozen(value)
    return [_encoded(value)[0]] if array is None else array[None]
