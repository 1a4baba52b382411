"""The base class of fields and transforms."""

from typing import Any


class Description:
    """Holds `_spec`, the JSON-safe data from which the engine builds the field or the transform."""

    _spec: Any

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash(repr(self))

    def __repr__(self) -> str:
        (arguments,) = self._spec.values() if isinstance(self._spec, dict) else [{}]
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in arguments.items())})"
