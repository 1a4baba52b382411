"""The base of the file systems: directory listings and file information, which are never cached."""

import json
import posixpath
from collections.abc import Iterator
from datetime import datetime, timezone
from typing import Any

from fsspec import AbstractFileSystem

from feedline import _storage
from feedline._errors import ArgumentError, NotFoundError

Info = dict[str, Any]


def _folder(name: str) -> Info:
    return {"name": name, "size": 0, "type": "directory", "Key": name, "Size": 0, "StorageClass": "DIRECTORY"}


def _described(listed: dict[str, Any]) -> Info:
    name, size, seconds = listed["url"].partition("://")[2], listed["size"], listed["modified"]
    if name.endswith("/"):
        return _folder(name[:-1])
    when = None if seconds is None else datetime.fromtimestamp(seconds, timezone.utc)
    details = {
        "Key": name,
        "Size": size,
        "ETag": f'"{listed["version"]}"',
        "LastModified": when,
        "mtime": seconds,
    }
    return {"name": name, "size": size, "type": "file", **details}


class ListingFileSystem(AbstractFileSystem):  # type: ignore[misc]
    protocol: tuple[str, ...]

    def __init__(self, **options: Any) -> None:
        super().__init__()
        self._store = _storage.store(options)

    def _url(self, path: Any) -> str:
        return f"{self.protocol[0]}://{self._strip_protocol(path).lstrip('/')}"

    def _pages(
        self, path: str, deep: bool = False, most: int | None = None, prefix: str = ""
    ) -> Iterator[list[Info]]:
        """Yields the folder's listing page by page, including its own marker if it has one."""
        folders = [self._url(path).removesuffix("/") + "/" + prefix]
        for folder in folders:
            # A hierarchical bucket names subfolders without entering them, even when asked to.
            start, named, entered = None, set(), {folder}
            while True:
                listed, start = json.loads(self._store.page(folder, deep, start, most))
                yield list(map(_described, listed))
                for url in (entry["url"] for entry in listed if deep):
                    if url.endswith("/"):
                        named.add(url)
                    while len(url) > len(folder) and (url := url[: url.rfind("/", 0, -1) + 1]) not in entered:
                        entered.add(url)
                if start is None:
                    break
            folders += sorted(url for url in named - entered if url.startswith(folder))

    def _file_info(self, path: str) -> Info | None:
        try:
            return _described(json.loads(self._store.stat(self._url(path)))) if "/" in path else None
        except NotFoundError:
            return None

    def info(
        self,
        path: str,
        bucket: str | None = None,
        key: str | None = None,
        version_id: str | None = None,
        **kwargs: Any,
    ) -> Info:
        """Returns the name, size and type of a file or folder, and for a file its ETag and time."""
        if version_id is not None:
            raise ArgumentError(f"{path}: only an object's current version is read. Leave version_id out")
        path = self._strip_protocol(path).lstrip("/")
        if found := self._file_info(path):
            return found
        if not self.isdir(path):
            raise NotFoundError(f"{self._url(path)}: there is no such file or folder. Check the name")
        return _folder(path)

    # fsspec's own `exists`, `isfile` and `isdir` would answer False during an outage.
    def exists(self, path: str, **kwargs: Any) -> bool:
        """Whether there is a file or a folder at `path`."""
        return self.isfile(path) or self.isdir(path)

    def isfile(self, path: str) -> bool:
        """Whether there is a file at `path`."""
        return self._file_info(self._strip_protocol(path)) is not None

    def isdir(self, path: str) -> bool:
        """Whether `path` is a bucket or a folder."""
        path = self._strip_protocol(path).lstrip("/")
        try:
            return not path or any(self._pages(path, most=1)) or "/" not in path
        except NotFoundError:
            return False

    def modified(self, path: str) -> datetime:
        """Returns the time at which a file was last written."""
        when: datetime | None = self.info(path).get("LastModified")
        if when is None:
            raise IsADirectoryError(f"{self._url(path)}: a folder has no time of change")
        return when

    def ls_iterate(
        self,
        path: str,
        detail: bool = False,
        versions: bool = False,
        batch_size: int = 1000,
        recursive: bool = False,
        **kwargs: Any,
    ) -> Iterator[list[Any]]:
        """Yields the listing of a folder in batches, each fetched when it is asked for."""
        if versions:
            raise ArgumentError(f"{path}: only current versions are listed. Leave versions out")
        path = self._strip_protocol(path).lstrip("/")
        folders = {path}
        for page in self._pages(path, recursive, min(batch_size, 1000)):
            new = [entry for entry in page if entry["type"] == "file" or entry["name"] not in folders]
            folders.update(entry["name"] for entry in new if entry["type"] != "file")
            if new:
                yield new if detail else [entry["name"] for entry in new]

    def ls(self, path: str, detail: bool = False, versions: bool = False, **kwargs: Any) -> list[Any]:
        """Lists a folder, sorted by name: names, or with `detail` what `info` gives."""
        found = {entry["name"]: entry for page in self.ls_iterate(path, True, versions) for entry in page}
        if not found and (itself := self.info(path))["type"] == "file":
            found = {itself["name"]: itself}
        return [found[name] if detail else name for name in sorted(found)]

    def find(
        self,
        path: str,
        maxdepth: int | None = None,
        withdirs: bool = False,
        detail: bool = False,
        prefix: str = "",
        **kwargs: Any,
    ) -> Any:
        """Lists the files at any depth below `path`. `prefix` filters the names directly in `path`."""
        path = self._strip_protocol(path).lstrip("/")
        if not path:
            raise ArgumentError("the whole store is not searched. Name a bucket")
        if maxdepth is not None and maxdepth < 1:
            raise ArgumentError("maxdepth must be at least 1")
        found = self._below(path, maxdepth, prefix)
        if not found and not prefix and (file := self._file_info(path)):
            found = {path: file}
        names = sorted(name for name, entry in found.items() if withdirs or entry["type"] == "file")
        return {name: found[name] for name in names} if detail else names

    def _below(self, path: str, levels: int | None, prefix: str = "") -> dict[str, Info]:
        try:
            entries = [entry for page in self._pages(path, levels is None, prefix=prefix) for entry in page]
        except NotFoundError:
            return {}
        found = {}
        for entry in entries:
            found[name := entry["name"]] = entry
            if levels is not None and levels > 1 and entry["type"] == "directory" and name != path:
                found |= self._below(name, levels - 1)
            while len(name) > len(path) and (name := posixpath.dirname(name)) not in found:
                found[name] = _folder(name)
        return found
