"""Other tools' interfaces on top of the engine, so that existing code changes only its imports."""

from feedline.compat._base_tar import BaseTarDataset
from feedline.compat._datapipes import FSSpecFileLister, FSSpecFileOpener
from feedline.compat._handlers import (
    ignore_and_continue,
    ignore_and_stop,
    reraise_exception,
    warn_and_continue,
    warn_and_stop,
)
from feedline.compat._sources import split_by_node, split_by_worker
from feedline.compat._webdataset import WebDataset

__all__ = [
    "BaseTarDataset",
    "FSSpecFileLister",
    "FSSpecFileOpener",
    "WebDataset",
    "ignore_and_continue",
    "ignore_and_stop",
    "reraise_exception",
    "split_by_node",
    "split_by_worker",
    "warn_and_continue",
    "warn_and_stop",
]

# Pickles and tracebacks then use the public names, and the private modules stay free to move.
for _public in __all__:
    globals()[_public].__module__ = __name__
