"""`torch.distributed.checkpoint` on any store. The files are in torch's format, so its readers open them."""

import contextlib
import dataclasses
import json
import re
import uuid
from collections.abc import Generator
from typing import Any, cast

from feedline import _arguments, _checked_files, _extras, _files, _native, _storage
from feedline._errors import NotFoundError

_extras.require("torch")

from torch.distributed.checkpoint.filesystem import (  # noqa: E402
    FileSystemBase,
    FileSystemReader,
    FileSystemWriter,
)

__all__ = ["StorageReader", "StorageWriter"]

_OWN_FILE = re.compile(r"__\d+_[0-9a-f]{8}_\d+\.distcp")


class _Files(FileSystemBase):
    """torch's file system interface. Writes are atomic, so its rename from a temporary file does nothing."""

    def __init__(self, options: _storage.Options) -> None:
        self._options, self.adds_checksums = options, True

    def store(self) -> _native.Store:
        return _storage.store(self._options)

    @contextlib.contextmanager
    def create_stream(self, path: Any, mode: str) -> Generator[Any, None, None]:
        with _files.open(str(path).removesuffix(".tmp"), mode, self._options) as file:
            if "r" in mode:
                yield _checked_files.verified(file)
            elif self.adds_checksums:
                yield (writer := _checked_files.Writer(file))
                writer.finish()
            else:
                yield file

    def rename(self, path: Any, new_path: Any) -> None:
        pass

    def rm_file(self, path: Any) -> None:
        pass

    def mkdir(self, path: Any) -> None:
        pass

    def init_path(self, path: Any) -> str:
        return _arguments.path("path", path)

    def concat_path(self, path: Any, suffix: str) -> str:
        return f"{str(path).rstrip('/')}/{suffix}"

    def exists(self, path: Any) -> bool:
        with contextlib.suppress(NotFoundError):
            return bool(self.store().stat(str(path)))
        return False

    @classmethod
    def validate_checkpoint_id(cls, checkpoint_id: Any) -> bool:
        return True


class StorageWriter(FileSystemWriter):
    """A `storage_writer` for `torch.distributed.checkpoint.save` and `async_save`, on any store.

    It takes the keywords of `FileSystemWriter`. Each save uses new file names, so a checkpoint that is being
    overwritten stays whole until the new one is complete. Each file gets checksums, which `StorageReader`
    verifies.
    """

    def __init__(
        self, path: _arguments.PathLike, storage_options: _storage.Options = None, **options: Any
    ) -> None:
        options["sync_files"] = False
        super().__init__(".", **options)
        files = self._files = _Files(storage_options)
        # A safetensors file may have nothing after its tensors.
        files.adds_checksums = getattr(options.get("serialization_format"), "value", None) != "safetensors"
        self.fs, self.path = cast(Any, files), files.init_path(path)

    def prepare_global_plan(self, plans: list[Any]) -> list[Any]:
        """Called by torch. Adds a random tag to the name of each file."""
        tag = uuid.uuid4().hex[:8]
        return [
            dataclasses.replace(plan, storage_data=dataclasses.replace(data, prefix=f"{data.prefix}{tag}_"))
            for plan in cast(list[Any], super().prepare_global_plan(plans))
            for data in [plan.storage_data]
        ]

    def finish(self, metadata: Any, results: list[list[Any]]) -> None:
        """Called by torch. Writes the metadata, and then removes the files of earlier saves."""
        super().finish(metadata, results)
        # Without collectives, no rank knows which files the others have written.
        if getattr(self, "use_collectives", True):
            used = {result.storage_data.relative_path for some in results for result in some}
            store = self._files.store()
            found = {
                file["url"].rpartition("/")[2]: file["url"] for file in json.loads(store.ls(str(self.path)))
            }
            store.remove(
                [url for name, url in found.items() if _OWN_FILE.fullmatch(name) and name not in used]
            )


class StorageReader(FileSystemReader):
    """A `storage_reader` for `torch.distributed.checkpoint.load`, on any store.

    The checkpoint's metadata is a pickle, so load only checkpoints that you trust.
    """

    def __init__(self, path: _arguments.PathLike, storage_options: _storage.Options = None) -> None:
        super().__init__(".")
        files = _Files(storage_options)
        self.fs, self.path = cast(Any, files), files.init_path(path)
