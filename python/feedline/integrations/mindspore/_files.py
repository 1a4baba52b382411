"""Saves and loads `.ckpt` files on any store, through a temporary file, as MindSpore needs a local path."""

import os
import tempfile
from typing import Any

import mindspore

from feedline import _arguments, _storage
from feedline._errors import ArgumentError


def save_checkpoint(
    save_obj: Any, url: _arguments.PathLike, storage_options: _storage.Options = None, **options: Any
) -> None:
    """`mindspore.save_checkpoint` to any store. The file appears whole, or the old one stays."""
    if options.get("async_save"):
        raise ArgumentError("async_save would return before there is a file to send. Use fl.Checkpoints")
    with tempfile.TemporaryDirectory() as folder:
        local = os.path.join(folder, f"weights.{options.get('format', 'ckpt')}")
        mindspore.save_checkpoint(save_obj, local, **options)
        _storage.store(storage_options).copy_file(local, _arguments.path("url", url))


def load_checkpoint(
    url: _arguments.PathLike, net: Any = None, storage_options: _storage.Options = None, **options: Any
) -> Any:
    """`mindspore.load_checkpoint` from any store, with that function's keywords."""
    with tempfile.TemporaryDirectory() as folder:
        local = os.path.join(folder, f"weights.{options.get('format', 'ckpt')}")
        _storage.store(storage_options).copy_file(_arguments.path("url", url), local)
        return mindspore.load_checkpoint(local, net, **options)
