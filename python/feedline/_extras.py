"""Importing what only an extra installs."""

import importlib
from typing import Any

from feedline._errors import MissingExtraError


def require(module: str, extra: str | None = None) -> Any:
    """Imports `module`, or names the extra that brings it, which by default has the module's own name."""
    package = module.partition(".")[0]
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        missing = error.name or package
        raise MissingExtraError(
            f"{missing} is not installed. Run: pip install 'feedline[{extra or package}]'"
        ) from error
