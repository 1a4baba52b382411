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
from feedline._frameworks import _tensors

_MAPPINGS = {"counter": collections.Counter, "ordered": collections.OrderedDict, "dict": dict}
_COLLECTIONS = {"tuple": tuple, "frozenset": frozenset, "set": set}
_DEEPEST = 100


def _kind(kinds: Mapping[str, Any], value: Any) -> str | None:
    return next((name for name, kind in kinds.items() if isinstance(value, kind)), None)


def _place(path: tuple[Any, ...]) -> str:
    return "state" + "".join(f"[{step!r}]" for step in path[:12])


class Flattened:
    """`state` as JSON text, with its tensors named but not yet copied."""

    def __init__(self, state: Any) -> None:
        self._tensors: dict[str, tuple[Any, tuple[Any, ...]]] = {}
        self._names: dict[Hashable, str] = {}
        self.json = json.dumps(self._encode(state, ()), separators=(",", ":"))
        _tensors.sync_xla([value for value, _ in self._tensors.values()])

    def snapshot(self) -> list[tuple[str, _native.Tensor]]:
        return [(name, _at(path, _tensors.snapshot, value)) for name, (value, path) in self._tensors.items()]

    def stored_bytes(self) -> Iterator[tuple[str, Any]]:
        """Yields each tensor's bytes in turn, so that at most one copy exists at a time."""
        for name, (value, path) in self._tensors.items():
            yield name, _at(path, _tensors.stored_bytes, value)

    def _name(self, value: Any, path: tuple[Any, ...]) -> str:
        key = _at(path, _tensors.storage_key, value)
        if key not in self._names:
            name = ".".join(map(str, path)).encode(errors="replace").decode() or "state"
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


def restore(text: str, tensors: Mapping[str, _native.Tensor], output: str, place: str) -> Any:
    """Rebuilds a state. With `output="saved"`, each tensor returns to the framework that it came from."""
    made: dict[tuple[str, str], Any] = {}

    def tensor(name: str, framework: str) -> Any:
        if (name, framework) not in made:
            made[name, framework] = _tensors.converter(framework)(tensors[name])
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
