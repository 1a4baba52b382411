"""Imports optional packages, and finds those that the program has imported."""

import importlib
import sys
from typing import Any

from feedline._errors import MissingExtraError


def require(module: str, extra: str | None = None) -> Any:
    """Imports `module`, or raises an error that names the pip extra, by default the package's own name."""
    package = module.partition(".")[0]
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        missing = error.name or package
        raise MissingExtraError(
            f"{missing} is not installed. Run: pip install 'feedline[{extra or package}]'"
        ) from error


def imported(name: str) -> Any:
    """The module if the program has imported it, or else None, as it is while an import is under way."""
    module = sys.modules.get(name)
    return None if getattr(getattr(module, "__spec__", None), "_initializing", False) else module
