"""A plugin that keeps Lightning's checkpoints on any store."""

import importlib.util
import inspect
from typing import Any

import fsspec
import torch
from lightning.fabric.plugins import CheckpointIO as _Base

from feedline import _arguments, _files, _storage
from feedline.fs import S3FileSystem

# Lightning lists checkpoint folders through fsspec, which needs a file system for s3://.
if importlib.util.find_spec("s3fs") is None and "s3" not in fsspec.registry:
    fsspec.register_implementation("s3", S3FileSystem)

# Before 2.6 Lightning passes no `weights_only`, and its own plugin loads with False.
_WEIGHTS_ONLY = None if "weights_only" in inspect.signature(_Base.load_checkpoint).parameters else False


class CheckpointIO(_Base):
    """A plugin for `Trainer(plugins=...)` that writes checkpoints to any store, whole or not at all."""

    def __init__(self, storage_options: _storage.Options = None) -> None:
        self._options = storage_options

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        """Writes `checkpoint` to `path` with `torch.save`."""
        with _files.open(path, "wb", storage_options or self._options) as file:
            torch.save(checkpoint, file)

    def load_checkpoint(
        self, path: Any, map_location: Any = "cpu", weights_only: bool | None = _WEIGHTS_ONLY
    ) -> dict[str, Any]:
        """Reads the checkpoint at `path` with `torch.load`."""
        with _files.open(path, "rb", self._options) as file:
            checkpoint: dict[str, Any] = torch.load(file, map_location, weights_only=weights_only)
        return checkpoint

    def remove_checkpoint(self, path: Any) -> None:
        """Deletes the checkpoint at `path`."""
        _storage.store(self._options).remove([_arguments.path("path", path)])
