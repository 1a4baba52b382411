"""The file systems: reading, writing and removing, and each vendor's arguments."""

import contextlib
import io
import mimetypes
import os
import shutil
import sys
import traceback
from types import TracebackType
from typing import Any

from fsspec.compression import compr
from fsspec.core import get_compression
from fsspec.implementations.local import LocalFileSystem
from fsspec.transaction import Transaction

from feedline import _files
from feedline._errors import AccessError, ArgumentError, ExistsError, NotFoundError, StorageError
from feedline.fs._listing import ListingFileSystem


class _Compressed(io.BufferedIOBase):
    """A compressed writer that closes its file, which fsspec's compressors would leave unpublished."""

    def __init__(self, file: _files.Writer, compressor: Any) -> None:
        self._file, self.name = file, file.name
        self.discard, self._dealloc_warn = file.discard, file._dealloc_warn
        # The compressor may outlive the file, and must not be what closes it.
        sink = io.BytesIO()
        vars(sink).update(
            write=lambda data: 0 if file.closed else file.write(data), tell=file.tell, close=tuple
        )
        self._stream = compressor(sink, mode="w")

    @property
    def closed(self) -> bool:
        return self._file.closed

    def writable(self) -> bool:
        return True

    def write(self, data: Any, /) -> int:
        return int(self._stream.write(data))

    def commit(self) -> None:
        self._stream.close()
        self._file.commit()

    def close(self) -> None:
        self._stream.close()
        self._file.close()

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.close() if error is None else self.discard()

    def __del__(self) -> None:
        self._dealloc_warn(self)


def _raise_if_lightning_would_drop(error: BaseException | None) -> None:
    """Raises another error for Lightning's `_atomic_save`, which would swallow a `PermissionError`.

    The checkpoint would then be lost unnoticed. Every other caller still gets an `AccessError`.
    """
    callers = (frame.f_code.co_name for frame, _ in traceback.walk_stack(sys._getframe()))
    if isinstance(error, PermissionError) and "_atomic_save" in callers:
        raise StorageError(f"the checkpoint was not saved: {error}") from error


class _Transaction(Transaction):  # type: ignore[misc]
    """Lightning saves within a transaction, so this sees every failure to open, write or commit."""

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        try:
            super().__exit__(kind, error, trace)
        except PermissionError as refused:
            _raise_if_lightning_would_drop(refused)
            raise
        _raise_if_lightning_would_drop(error)


def _content_type(name: str) -> str | None:
    kind, compression = mimetypes.guess_type(os.path.basename(name))
    return None if compression else kind


class _FileSystem(ListingFileSystem):
    transaction_type = _Transaction

    def _open(self, path: str, mode: str = "rb", autocommit: bool = True, **kwargs: Any) -> Any:
        url, (letter, _) = self._url(path), _files.split_mode(mode)
        if letter == "r":
            file: Any = _files.Reader(self._store.reader(url))
        else:
            file = _files.Writer(self._store.writer(url, letter, _content_type(url)), url, autocommit)
        file.fs, file.path, file.full_name = self, path, url
        return file

    def open(
        self,
        path: str,
        mode: str = "rb",
        block_size: int | None = None,
        cache_options: Any = None,
        compression: str | None = None,
        **kwargs: Any,
    ) -> Any:
        """Opens a file. A written file appears whole on a clean close, and otherwise not at all."""
        letter, is_text = _files.split_mode(mode)
        if letter == "r":
            return super().open(path, mode, block_size, cache_options, compression, **kwargs)
        file = super().open(path, f"{letter}b", autocommit=kwargs.get("autocommit", not self._intrans))
        if compression := get_compression(self._url(path), compression):
            file = _Compressed(file, compr[compression])
        text = {name: kwargs[name] for name in ("encoding", "errors", "newline") if name in kwargs}
        return _files.TextWriter(file, **text) if is_text else file

    def cat_file(self, path: str, start: int | None = None, end: int | None = None, **kwargs: Any) -> bytes:
        """Returns a file's bytes, or those from `start` to `end`."""
        reader = self._store.reader(self._url(path))
        first, last, _ = slice(start, end).indices(reader.size())
        return reader.read(first, max(last - first, 0))

    def pipe_file(self, path: str, value: bytes, mode: str = "overwrite", **kwargs: Any) -> None:
        """Writes `value` as a file. With `mode="create"`, an existing file is an error."""
        with self.open(path, "xb" if mode == "create" else "wb") as file:
            file.write(value)

    def touch(self, path: str, truncate: bool = True, **kwargs: Any) -> None:
        """Writes an empty file. With `truncate=False` an existing one is an error, as its time is fixed."""
        self.pipe_file(path, b"", "overwrite" if truncate else "create")

    def _transfer(self, source: str, target: str, callback: Any, content_type: str | None = None) -> None:
        size = self._store.copy_file(source, target, content_type or _content_type(source))
        if callback is not None:
            callback.set_size(size)
            callback.relative_update(size)

    def cp_file(
        self,
        path1: str,
        path2: str,
        preserve_etag: bool | None = None,
        managed_copy_threshold: int | None = None,
        **kwargs: Any,
    ) -> None:
        """Copies one file within the store."""
        try:
            self._transfer(self._url(path1), self._url(path2), None)
        except NotFoundError:
            if not self.isdir(path1):
                raise
            self.makedirs(path2, exist_ok=True)

    def put_file(
        self,
        lpath: str,
        rpath: str,
        chunksize: int | None = None,
        callback: Any = None,
        mode: str = "overwrite",
        **kwargs: Any,
    ) -> None:
        """Uploads one local file."""
        if os.path.isdir(lpath):
            return self.makedirs(rpath, exist_ok=True)
        if mode == "create" and self.isfile(rpath):
            raise ExistsError(f"{self._url(rpath)}: there is such a file already. Choose another name")
        self._transfer(os.path.abspath(lpath), self._url(rpath), callback, kwargs.get("ContentType"))

    def put(
        self,
        lpath: Any,
        rpath: Any,
        recursive: bool = False,
        *args: Any,
        disable_glob: bool = False,
        **kwargs: Any,
    ) -> None:
        """Uploads files. With `disable_glob`, characters such as `*` and `[` in `lpath` are literal."""
        if disable_glob and not isinstance(rpath, list):
            maxdepth = args[1] if len(args) > 1 else kwargs.get("maxdepth")
            lpath, rpath = self._literal_pairs(lpath, rpath, recursive, maxdepth)
        super().put(lpath, rpath, recursive, *args, **kwargs)

    def _literal_pairs(
        self, lpath: Any, rpath: str, recursive: bool, maxdepth: int | None
    ) -> tuple[list[str], list[str]]:
        """The local paths that `put` is to copy, and where each goes."""
        goes_inside = isinstance(lpath, list) or rpath.endswith("/") or self.isdir(rpath)
        disk, sources, targets = LocalFileSystem(), [], []
        for given in map(os.fspath, lpath if isinstance(lpath, list) else [lpath]):
            top, target = disk._strip_protocol(given), self._strip_protocol(rpath)
            if goes_inside and not given.endswith("/"):
                target += f"/{os.path.basename(top)}"
            found = [top]
            if disk.isdir(top):
                found = disk.find(top, maxdepth, withdirs=maxdepth is None) if recursive else []
            sources += found
            targets += [target + path.removeprefix(top) for path in found]
        return sources, targets

    def get_file(
        self, rpath: str, lpath: Any, callback: Any = None, outfile: Any = None, **kwargs: Any
    ) -> None:
        """Downloads one file, to a local path or a file object."""
        if outfile is not None or hasattr(lpath, "write"):
            with self.open(rpath) as file:
                return shutil.copyfileobj(file, lpath if outfile is None else outfile, 1 << 20)
        if ".." in self._strip_protocol(rpath).split("/"):
            raise ArgumentError(
                f"{self._url(rpath)!r}: a key with a '..' part is not copied to a disk. Rename it"
            )
        try:
            self._transfer(self._url(rpath), os.path.abspath(lpath), callback)
        except NotFoundError:
            if not self.isdir(rpath):
                raise
            os.makedirs(lpath, exist_ok=True)

    def mv(self, path1: Any, path2: Any, *args: Any, **kwargs: Any) -> None:
        """Copies and then removes, unless both paths name the same file, which would then be lost."""
        if self._strip_protocol(path1) != self._strip_protocol(path2):
            super().mv(path1, path2, *args, **kwargs)

    def mkdir(self, path: str, create_parents: bool = True, **kwargs: Any) -> None:
        """Makes a bucket, or a folder's marker within one."""
        if self.exists(path):
            raise ExistsError(f"{self._url(path)}: it exists already. Use makedirs(path, exist_ok=True)")
        if not create_parents and not self.isdir(parent := self._parent(path)):
            raise NotFoundError(f"{self._url(parent)}: there is no such folder. Pass create_parents=True")
        self._store.make_folder(self._url(path))

    def makedirs(self, path: str, exist_ok: bool = False) -> None:
        """Makes a folder but never a bucket, since libraries call it for whatever they write."""
        if "/" not in self._strip_protocol(path) and not self.isdir(path):
            raise NotFoundError(f"{self._url(path)}: there is no such bucket. Check its name, or use mkdir")
        if not (exist_ok and self.isdir(path)):
            self.mkdir(path)

    def rmdir(self, path: str) -> None:
        """Removes an empty folder or bucket."""
        if self.info(path)["type"] == "file":
            raise NotADirectoryError(f"{self._url(path)}: it is a file. Use rm")
        self._store.remove_folder(self._url(path))

    def rm_file(self, path: str) -> None:
        """Removes one file."""
        self._store.remove([self._url(path)])

    def rm(self, path: str | list[str], recursive: bool = False, maxdepth: int | None = None) -> None:
        """Removes files or folders. Nothing is removed if a path is missing or is a whole bucket."""
        to_remove: list[str] = []
        for one in path if isinstance(path, list | tuple) else [path]:
            # A name that exists is taken literally, even if it looks like a glob.
            for entry in map(self.info, [one] if self.exists(one) else self.expand_path(one)):
                name, url = entry["name"], self._url(entry["name"])
                if "/" not in name:
                    raise ArgumentError(f"{url}: a whole bucket is not removed this way. Name what is in it")
                below = (
                    {name: entry}
                    if entry["type"] == "file"
                    else self._below(name, maxdepth if recursive else 1)
                )
                if len(below) > 1 and not recursive:
                    raise IsADirectoryError(f"{url}: it is a folder, and not empty. Pass recursive=True")
                to_remove += [self._url(key) for key, found in below.items() if found["type"] == "file"]
                to_remove += [
                    f"{self._url(key)}/"
                    for key, found in below.items()
                    if found["type"] != "file" and maxdepth is None
                ]
        self._store.remove(to_remove)


class S3FileSystem(_FileSystem):
    """S3, or a store that speaks its protocol. It takes `storage_options` as keywords."""

    protocol = ("s3", "s3a")


class ObsFileSystem(_FileSystem):
    """Huawei OBS. It takes `storage_options` as keywords."""

    protocol = ("obs",)


class TosFileSystem(_FileSystem):
    """Volcengine TOS, with tosfs's arguments and methods. It takes `storage_options` as keywords too."""

    protocol = ("tos",)

    def __init__(
        self,
        endpoint: str | None = None,
        key: str = "",
        secret: str = "",
        region: str | None = None,
        session_token: str | None = None,
        max_retry_num: int | None = None,
        max_connections: int | None = None,
        connection_timeout: float | None = None,
        socket_timeout: float | None = None,
        **options: Any,
    ) -> None:
        given = {
            "endpoint_url": options.pop("endpoint_url", None) or endpoint,
            "key": key,
            "secret": secret,
            "region": region,
        }
        limits = {"connection_timeout": connection_timeout, "socket_timeout": socket_timeout}
        if max_retry_num is not None or "retry_for" not in options:
            options.setdefault("max_attempts", 20 if max_retry_num is None else max_retry_num)
        if "checksums" not in options:
            options.setdefault("enable_crc", True)
        super().__init__(**given, **limits, session_token=session_token, **options)

    def put_file(self, lpath: str, rpath: str, *args: Any, **kwargs: Any) -> None:
        """Uploads one local file. As in tosfs, if `rpath` is a folder the file goes inside it."""
        # The credentials may allow writing but not listing.
        with contextlib.suppress(AccessError):
            if not os.path.isdir(lpath) and self.isdir(rpath):
                rpath = f"{self._strip_protocol(rpath)}/{os.path.basename(lpath)}"
        super().put_file(lpath, rpath, *args, **kwargs)
