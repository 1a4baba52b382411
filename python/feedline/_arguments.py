"""Validates arguments, with errors that name the argument."""

import math
import operator
import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from feedline import _native, _tables
from feedline._errors import ArgumentError, ArgumentTypeError

PathLike = str | os.PathLike[str]


def integer(name: str, value: Any, least: int = 0, bits: int = 64) -> int:
    """An int from `least` to below `2**bits`. A whole float will do, as sizes are often written like 3e9."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise ArgumentTypeError(f"{name} must be a whole number, not {value!r}")
    number = operator.index(value)
    if not least <= number < 2**bits:
        raise ArgumentError(f"{name} must be at least {least} and below 2**{bits}, not {number}")
    return number


def optional_int(name: str, value: Any, least: int = 0) -> int | None:
    return None if value is None else integer(name, value, least)


def numbers(name: str, values: Any, count: int | None = None) -> list[float]:
    """A list of finite floats, `count` of them if that is given. One number counts as a list of one."""
    values = values.tolist() if hasattr(values, "tolist") else values
    try:
        if isinstance(values, str | bytes | Mapping):
            raise TypeError
        found = [float(value) for value in (values if isinstance(values, Iterable) else [values])]
    except (TypeError, ValueError):
        raise ArgumentTypeError(f"{name} must be a number or a list of numbers, not {values!r}") from None
    if count not in (None, len(found)) or not all(map(math.isfinite, found)):
        raise ArgumentError(f"{name} must be {count or 'only'} finite numbers, not {values!r}")
    return found


def number(name: str, value: Any) -> float:
    return numbers(name, value, 1)[0]


def choice(name: str, value: Any, *choices: str) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ArgumentError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return value


def engine_choice(name: str, value: Any, option: str | None = None) -> str:
    """Checks `value` against the engine's choices for `option`, which by default is `name`."""
    return choice(name, value, *_native.choices(option or name))


def dtype(value: Any, option: str) -> str:
    """The name of a NumPy or torch dtype, which must be among the engine's choices for `option`."""
    try:
        name = np.dtype(value).name
    except TypeError:
        name = str(value).removeprefix("torch.")
    return engine_choice("dtype", name, option)


def text(name: str, value: Any) -> str:
    if not isinstance(value, str):
        raise ArgumentTypeError(f"{name} must be a string, not {value!r}")
    try:
        value.encode()
    except UnicodeEncodeError:
        raise ArgumentError(f"{name} must be valid Unicode, unlike {value!r}. Rename it") from None
    return value


def path(name: str, value: Any) -> str:
    return text(name, os.fspath(value) if isinstance(value, os.PathLike) else value)


def paths(name: str, values: Any) -> list[str]:
    """A list of paths or URLs. One path counts as a list of one."""
    if isinstance(values, set | frozenset):
        raise ArgumentTypeError(f"a set has another order in each process. Pass sorted({name})")
    values = _tables.plain(values)
    several = isinstance(values, Iterable) and not isinstance(values, str | bytes)
    return [path(name, one) for one in (values if several else [values])]


def labels(name: str, values: Any) -> list[str] | None:
    """A list of class names or numbers, each as text."""
    values = _tables.plain(values)
    values = values.tolist() if hasattr(values, "tolist") else values
    if values is None:
        return None
    is_other = isinstance(values, str | bytes | set | frozenset | Mapping) or _tables.column_names(values)
    if is_other or not isinstance(values, Iterable):
        raise ArgumentTypeError(f"{name} must be a list of names or numbers, not a {type(values).__name__}")
    plain = [one.tolist() if hasattr(one, "tolist") else _tables.plain(one) for one in values]
    for at, one in enumerate(plain):
        if _tables.is_missing(one) or _tables.is_nan(one):
            raise ArgumentTypeError(
                f"{name}: item {at} has no value, only {one!r}. Fill it in, or leave it out"
            )
    # Adding 0 turns a bool into its number.
    return [str(one + 0) if isinstance(one, int | float) else text(f"each of {name}", one) for one in plain]
