"""Flattens a nested state to JSON and named tensors, and restores it. `docs/formats.md` gives the JSON."""

import collections
import json
import math
import sys
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any

import numpy as np

from feedline import _native
from feedline._errors import ArgumentError, ArgumentTypeError, DataError
from feedline._frameworks import _shards, _tensors

_MAPPINGS = {"counter": collections.Counter, "ordered": collections.OrderedDict, "dict": dict}
_COLLECTIONS = {"tuple": tuple, "frozenset": frozenset, "set": set}
_DEEPEST = 100


def _kind(kinds: Mapping[str, Any], value: Any) -> str | None:
    return next((name for name, kind in kinds.items() if isinstance(value, kind)), None)


def _place(path: tuple[Any, ...]) -> str:
    return "state" + "".join(f"[{step!r}]" for step in path[:12])


def _dotted(path: tuple[Any, ...]) -> str:
    return ".".join(map(str, path)).encode(errors="replace").decode() or "state"


def laid_out(like: Any, path: tuple[Any, ...] = ()) -> Iterator[tuple[str, Any]]:
    """Yields the tensors in `like` that say where their shards lie, by the names that a save gives them."""
    if isinstance(like, Mapping | list | tuple) and len(path) <= _DEEPEST:
        for key, item in like.items() if isinstance(like, Mapping) else enumerate(like):
            yield from laid_out(item, (*path, key))
    elif _shards.has_layout(like) and not str(like.dtype).startswith("key<"):
        yield _dotted(path), like


class Flattened:
    """`state` as JSON text, with its tensors named but not yet copied."""

    def __init__(self, state: Any) -> None:
        self._tensors: dict[str, tuple[Any, tuple[Any, ...]]] = {}
        self._names: dict[Hashable, str] = {}
        self.json = json.dumps(self._encode(state, ()), separators=(",", ":"))
        _tensors.sync_xla([value for value, _ in self._tensors.values()])

    def tensors(self) -> dict[str, Any]:
        return {name: value for name, (value, _) in self._tensors.items()}

    def apply(self, function: Callable[[Any], Any], name: str) -> Any:
        """Calls `function` on the tensor of that name. An error gets the tensor's place in the state."""
        value, path = self._tensors[name]
        return _at(path, function, value)

    def each(self, function: Callable[[Any], Any]) -> Iterator[tuple[str, Any]]:
        """Applies `function` to one tensor at a time, as the results are asked for."""
        return ((name, self.apply(function, name)) for name in self._tensors)

    def _name(self, value: Any, path: tuple[Any, ...]) -> str:
        key = _at(path, _tensors.storage_key, value)
        if key not in self._names:
            name = _dotted(path)
            while name in self._tensors or name == "__metadata__":
                name += "_"
            self._names[key], self._tensors[name] = name, (value, path)
        return self._names[key]

    def _encode(self, value: Any, path: tuple[Any, ...]) -> Any:
        if len(path) > _DEEPEST:
            raise ArgumentError(f"{_place(path)}...: it is nested too deeply, or holds itself")
        if isinstance(value, np.generic) and not isinstance(value, str | bytes):
            return {"scalar": self._name(value, path)}
        if value is None or isinstance(value, bool | int | str):
            return value
        if isinstance(value, float):
            return value if math.isfinite(value) else {"float": repr(value)}
        if isinstance(value, bytes):
            return {"bytes": self._name(np.frombuffer(value, np.uint8), path)}
        if framework := _tensors.framework_of(value):
            jax: Any = sys.modules.get("jax")
            if framework == "jax" and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key):
                return {
                    "jax_key": self._name(jax.random.key_data(value), path),
                    "of": str(jax.random.key_impl(value)),
                }
            return {"tensor": self._name(value, path), "of": framework}
        if isinstance(value, Mapping):
            pairs = [
                [self._encode(key, (*path, "key")), self._encode(item, (*path, key))]
                for key, item in value.items()
            ]
            node = {_kind(_MAPPINGS, value) or "dict": pairs}
            # A torch state dict records each layer's version in `_metadata`.
            if "ordered" in node and (versions := getattr(value, "_metadata", None)) is not None:
                node["metadata"] = self._encode(versions, (*path, "_metadata"))
            return node
        kind = _kind(_COLLECTIONS, value)
        if kind or isinstance(value, list):
            # The order of a set differs between processes, and equal states must give equal text.
            ordered = sorted(value, key=repr) if isinstance(value, set | frozenset) else value
            items = [self._encode(item, (*path, at)) for at, item in enumerate(ordered)]
            return {kind: items} if kind else items
        remedy = (
            "Save its state_dict()"
            if hasattr(value, "state_dict")
            else "Turn it into tensors and plain values"
        )
        raise ArgumentTypeError(
            f"{_place(path)}: a {type(value).__name__} cannot be saved without pickle. {remedy}"
        )


def _at(path: tuple[Any, ...], function: Callable[[Any], Any], value: Any) -> Any:
    try:
        return function(value)
    except ArgumentError as error:
        raise type(error)(f"{_place(path)}: {error}") from None


def restore(
    text: str, loaded: list[tuple[str, _native.Tensor]], like: Mapping[str, Any], output: str, place: str
) -> Any:
    """Rebuilds a state. With `output="saved"`, each tensor returns to the framework that it came from.

    A tensor that is in `like` was `loaded` by regions, and is laid out as that one is.
    """
    parts = collections.defaultdict(list)
    for name, part in loaded:
        parts[name].append(part)
    tensors = dict(loaded)
    made: dict[tuple[str, str], Any] = {}

    def tensor(name: str, framework: str) -> Any:
        if (name, framework) not in made:
            made[name, framework] = (
                _shards.assembled(like[name], parts[name])
                if name in like
                else _tensors.converter(framework)(tensors[name])
            )
        return made[name, framework]

    def decode(node: Any) -> Any:
        if not isinstance(node, dict):
            return list(map(decode, node)) if isinstance(node, list) else node
        kind, content = next(iter(node.items()))
        if kind in _COLLECTIONS:
            return _COLLECTIONS[kind](map(decode, content))
        if kind in _MAPPINGS:
            mapping = _MAPPINGS[kind]({decode(key): decode(item) for key, item in content})
            if "metadata" in node:
                mapping._metadata = decode(node["metadata"])
            return mapping
        if kind == "jax_key" and output in ("jax", "saved"):
            numbers = tensor(content, "jax")
            return sys.modules["jax"].random.wrap_key_data(numbers, impl=node["of"])
        if kind in ("tensor", "jax_key"):
            return tensor(content, node["of"] if output == "saved" else output)
        if kind == "float":
            return float(content)
        return {"scalar": lambda array: array[()], "bytes": bytes}[kind](tensor(content, "numpy"))

    try:
        return decode(json.loads(text))
    except ArgumentError:
        raise
    except (KeyError, TypeError, ValueError, AttributeError, StopIteration, RecursionError) as error:
        raise DataError(
            f"{place}: its manifest does not describe a state ({error!r}). Load another step"
        ) from error
