"""The per-sample functions behind webdataset's stages. Each returns a list, empty to drop the sample."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

import feedline as fl
from feedline import _collate, _extras
from feedline._frameworks import _tensors

Function = Callable[[Any], Any]


def _alternatives(names: str | Sequence[str]) -> Sequence[str]:
    return names.split(";") if isinstance(names, str) else names


def _missing(sample: Mapping[str, Any], names: str | Sequence[str]) -> fl.Error:
    return fl.MissingFieldError(
        f"{sample.get('__url__')}: {sample.get('__key__')}: it has no {names!r}, only {list(sample)}. "
        "Name one of those"
    )


def first_of(sample: Mapping[str, Any], names: str | Sequence[str], is_needed: bool = True) -> Any:
    name = next((name for name in _alternatives(names) if name in sample), None)
    if name is None and is_needed:
        raise _missing(sample, names)
    return None if name is None else sample[name]


def mapped(function: Function, sample: Any) -> list[Any]:
    result = function(sample)
    if isinstance(result, dict) and isinstance(sample, dict):
        result["__key__"] = sample.get("__key__")
    return [] if result is None else [result]


def mapped_by_name(functions: Mapping[str, Function], sample: dict[str, Any]) -> list[Any]:
    return [sample | {name: function(first_of(sample, [name])) for name, function in functions.items()}]


def mapped_by_place(functions: Sequence[Function | None], sample: Sequence[Any]) -> list[Any]:
    changed = [
        function(value) if function else value for function, value in zip(functions, sample, strict=False)
    ]
    return [(*changed, *sample[len(changed) :])]


def as_tuple(names: Sequence[str], are_needed: bool, sample: Mapping[str, Any]) -> list[Any]:
    return [tuple(first_of(sample, name, are_needed) for name in names)]


def renamed(sources: Mapping[str, Any], keep: bool, sample: Mapping[str, Any]) -> list[Any]:
    old = {name for names in sources.values() for name in _alternatives(names)}
    kept = {name: value for name, value in sample.items() if keep and name not in old}
    return [kept | {name: first_of(sample, names) for name, names in sources.items()}]


def _stack(values: list[Any]) -> Any:
    """webdataset's rule, which unlike the loader's keeps torch tensors and goes by the first value."""
    if _tensors.framework_of(values[0]) == "torch":
        return _extras.require("torch").stack(values)
    return np.array(values) if isinstance(values[0], int | float | np.ndarray) else values


def collate(samples: list[Any]) -> Any:
    """Batches dicts by key and tuples by position. Every dict must have every key."""
    if isinstance(samples[0], Mapping):
        for name in dict.fromkeys(name for sample in samples for name in sample):
            for sample in samples:
                if name not in sample:
                    raise _missing(sample, [name])
    return _collate.by_column(samples, _stack)


#: The step of `unbatched`. Pickled streams name it here.
rows_of = _collate.uncollate
