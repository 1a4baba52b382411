"""Patches another library's functions without importing it, whether it is imported before or after us."""

import functools
import importlib
import sys
import types
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from typing import Any

_waiting: dict[str, Callable[[Any], None]] = {}


class _ImportWatcher:
    """An import finder that delegates to the others, and calls back once the module has been executed."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> ModuleSpec | None:
        if name not in _waiting:
            return None
        others = (finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec"))
        specs = (finder.find_spec(name, path, target) for finder in others)
        spec: Any = next(filter(None, specs), None)
        if spec and spec.loader:
            spec.loader.exec_module = functools.partial(self._execute, spec.loader.exec_module)
        return spec  # type: ignore[no-any-return]

    def _execute(self, exec_module: Callable[[Any], None], module: Any) -> None:
        exec_module(module)
        if callback := _waiting.pop(module.__name__, None):
            callback(module)


_watcher = _ImportWatcher()


def when_imported(name: str, callback: Callable[[Any], None]) -> None:
    """Calls `callback` with the module: at once if the program has imported it, or else when it does."""
    if sys.modules.get(name):
        return callback(importlib.import_module(name))
    _waiting[name] = callback
    if _watcher not in sys.meta_path:
        sys.meta_path.insert(0, _watcher)


def _forward(*arguments: Any, _feedline_around: Callable[..., Any], **keywords: Any) -> Any:
    return _feedline_around(*arguments, **keywords)


def intercept(owner: Any, name: str, around: Callable[..., Any]) -> None:
    """Makes each call of a function or method of `owner` go to `around(original, ...)`.

    The function object is changed in place, because `from library import name` may have run already. That is
    impossible for a function with a closure, so its name is rebound instead.
    """
    function = getattr(owner, name)
    original = types.FunctionType(
        function.__code__, function.__globals__, None, function.__defaults__, function.__closure__
    )
    original.__kwdefaults__ = function.__kwdefaults__
    original.__annotations__ = function.__annotations__
    if function.__closure__:
        function = functools.wraps(function)(types.FunctionType(_forward.__code__, {}))
        setattr(owner, name, function)
    function.__code__, function.__defaults__ = _forward.__code__, None
    function.__kwdefaults__ = {"_feedline_around": functools.partial(around, original)}
    # `inspect.signature` follows `__wrapped__`, and so reports the original signature.
    function.__wrapped__ = original
