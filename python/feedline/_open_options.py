"""Checks the options for opening a dataset, and describes them for the engine."""

import json
from typing import Any

from feedline import _arguments, _storage

Cache = _storage.Cache | _arguments.PathLike | bool | None


def to_json(
    classes: Any,
    cache: Cache = None,
    label: Any = None,
    columns: Any = None,
    saved_table: bool = False,
    **texts: Any,
) -> str:
    are_numbers = isinstance(classes, str) and classes == "numbers"
    is_one_hot = isinstance(label, list | tuple)
    texts["label"] = None if is_one_hot else label
    options = {
        "classes": None if are_numbers else _arguments.labels("classes", classes),
        "numbered_classes": are_numbers,
        "one_hot": _arguments.labels("label", label) if is_one_hot else None,
        "columns": _arguments.labels("columns", columns),
        "saved_table": bool(saved_table),
        "cache": _storage.cache_spec(cache),
    }
    given = {name: _arguments.text(name, text) for name, text in texts.items() if text is not None}
    return json.dumps(options | given)
