"""Makes the test proxy answer as other kinds of store do, going by their manuals and their SDKs.

Each imitation is a value for `Proxy.vendor`, and expects the bucket `data`, addressed by path.
"""

import gzip
import random
import re
import threading
from collections.abc import Callable
from dataclasses import replace
from typing import Any
from urllib.parse import unquote, urlsplit

from s3_proxy import Reply, Request, refusal
from s3_server import BUCKET

Forward = Callable[[Request], Reply]


def key_of(request: Request) -> str:
    return unquote(urlsplit(request.path).path).partition(f"/{BUCKET}")[2].removeprefix("/")


def is_listing(request: Request) -> bool:
    return request.method == "GET" and not key_of(request) and "uploads" not in request.query


def publishes(request: Request) -> bool:
    """Whether the request makes an object visible: a whole PUT, or the end of a multipart upload."""
    is_part = "partNumber" in request.query or request.query.get("comp") == "block"
    return (request.method == "PUT" and not is_part) or (
        request.method == "POST" and "uploadId" in request.query
    )


class Hierarchical:
    """A store with real directories: writes create them, and they stay until deleted while empty."""

    #: The headers that mark a directory in the reply to HEAD.
    directory_headers: tuple[tuple[str, str], ...] = ()
    not_empty = refusal(409, "DirectoryIsNotEmpty")

    def __init__(self, client: Any) -> None:
        self.client, self.lock = client, threading.Lock()
        self.directories: set[str] = set()
        self.files: set[str] = set()

    def make_directory(self, name: str) -> None:
        self.client.put_object(Bucket=BUCKET, Key=f"{name}/")

    def remove_directory(self, name: str) -> None:
        self.client.delete_object(Bucket=BUCKET, Key=f"{name}/")

    def listing(self, request: Request, forward: Forward) -> Reply:
        return forward(request)

    def __call__(self, request: Request, forward: Forward) -> Reply:
        if is_listing(request):
            return self.listing(request, forward)
        key = key_of(request)
        with self.lock:
            if (name := key.removesuffix("/")) in self.directories:
                return self.on_directory(request, name)
            if request.method in ("PUT", "POST"):
                for slash in re.finditer("/", key):
                    if (above := key[: slash.start()]) not in self.directories:
                        self.make_directory(above)
                        self.directories.add(above)
        reply = forward(request)
        with self.lock:
            if reply.status < 300 and publishes(request) and not key.endswith("/"):
                self.files.add(key)
            elif request.method == "DELETE" and "uploadId" not in request.query:
                self.files.discard(key)
        return reply

    def on_directory(self, request: Request, name: str) -> Reply:
        if request.method in ("HEAD", "GET"):
            return Reply(200, headers=(("ETag", '"0"'), *self.directory_headers))
        if request.method != "DELETE":
            return Reply(200) if key_of(request).endswith("/") else refusal(409, "PathConflict")
        if any(other.startswith(f"{name}/") for other in self.files | self.directories):
            return self.not_empty
        self.remove_directory(name)
        self.directories.remove(name)
        return Reply(204)


class TosHierarchical(Hierarchical):
    """A TOS bucket with a hierarchical namespace, which refuses recursive listings."""

    directory_headers = (("x-tos-directory", "true"),)
    not_empty = refusal(409, "Conflict").changed({"x-tos-ec": "0026-00000013"})

    def listing(self, request: Request, forward: Forward) -> Reply:
        return forward(request) if "delimiter" in request.query else refusal(400, "InvalidArgument")


class ObsParallel(Hierarchical):
    """An OBS parallel file system, which marks a directory with a POSIX mode."""

    directory_headers = (("x-amz-meta-mode", str(0o40750)),)


class Unmarked(Hierarchical):
    """The worst case: no header marks a directory, and recursive listings stop at one level."""

    def listing(self, request: Request, forward: Forward) -> Reply:
        def keep(entry: re.Match[bytes]) -> bytes:
            key = re.findall(r"<Key>(.*?)</Key>", entry[0].decode())[0]
            rest = unquote(key)[len(request.query.get("prefix", "")) :]
            return b"" if "/" in rest[:-1] else entry[0]

        reply = forward(request)
        return reply.changed({}, re.sub(rb"<Contents>.*?</Contents>", keep, reply.body))


class AzureHierarchical(Hierarchical):
    """Azure Data Lake, built on Azurite's container client. A directory is a blob with no final slash."""

    directory_headers = (("x-ms-resource-type", "directory"),)

    def make_directory(self, name: str) -> None:
        self.client.upload_blob(name, b"")

    def remove_directory(self, name: str) -> None:
        self.client.delete_blob(name)

    def on_directory(self, request: Request, name: str) -> Reply:
        return refusal(400, "InvalidUri") if key_of(request) != name else super().on_directory(request, name)

    def listing(self, request: Request, forward: Forward) -> Reply:
        def mark(blob: re.Match[str]) -> str:
            if blob[1] not in self.directories:
                return blob[0]
            if "delimiter" not in request.query:
                return blob[0].replace("<Properties>", "<Properties><ResourceType>directory</ResourceType>")
            prefix = f"<BlobPrefix><Name>{blob[1]}/</Name></BlobPrefix>"
            return "" if prefix in text else prefix

        reply = forward(request)
        text = reply.body.decode()
        return reply.changed({}, re.sub(r"<Blob><Name>(.*?)</Name>.*?</Blob>", mark, text).encode())


class R2:
    """Cloudflare R2: all the parts of an upload but the last have one size, and the last is no larger."""

    def __init__(self) -> None:
        self.uploads: dict[str, dict[int, int]] = {}

    def __call__(self, request: Request, forward: Forward) -> Reply:
        parts = self.uploads.setdefault(request.query.get("uploadId", ""), {})
        if "partNumber" in request.query:
            parts[int(request.query["partNumber"])] = len(request.body)
        elif request.method == "POST" and parts:
            *leading, last = (parts[number] for number in sorted(parts))
            if len(set(leading)) > 1 or last > max(leading, default=last):
                return refusal(400, "InvalidPart", "All non-trailing parts must have the same length.")
        return forward(request)


def object_lock(request: Request, forward: Forward) -> Reply:
    """A bucket with Object Lock, where each upload needs a checksum. MinIO verifies the value."""
    is_upload = request.method == "PUT" and "x-amz-copy-source" not in request.headers
    if is_upload and not request.headers.keys() & {"content-md5", "x-amz-checksum-crc32"}:
        return refusal(400, "InvalidRequest", "Content-MD5 OR x-amz-checksum- HTTP header is required")
    return forward(request)


def google_gzip(request: Request, forward: Forward) -> Reply:
    """Google sends a gzipped object with no length, and whole and decompressed unless gzip is accepted."""
    if "accept-encoding" in request.headers.get("authorization", ""):
        return refusal(403, "SignatureDoesNotMatch")
    reply = forward(request)
    if reply.header("content-encoding") != "gzip":
        return reply
    size = (reply.header("content-range") or f"/{reply.header('content-length')}").rpartition("/")[2]
    stored = {"x-goog-stored-content-encoding": "gzip", "x-goog-stored-content-length": size}
    reply = reply.changed({**stored, "content-length": None, "transfer-encoding": "chunked"})
    if "gzip" in request.headers.get("accept-encoding", ""):
        return reply
    # The Range header may be signed and so cannot be dropped. A partial reply gets substitute bytes.
    body = gzip.decompress(reply.body) if len(reply.body) == int(size) else b"decompressed"
    dropped = dict.fromkeys(["content-encoding", "content-range", "etag"])
    return replace(reply.changed(dropped), status=200, body=body)


def directory_bucket(request: Request, forward: Forward) -> Reply:
    """S3 Express lists only whole folders, only with V2, and in no order."""
    if not is_listing(request):
        return forward(request)
    if "list-type" not in request.query or not request.query.get("prefix", "/").endswith("/"):
        return refusal(400, "InvalidRequest")
    reply, entry = forward(request), re.compile(rb"<(Contents|CommonPrefixes)>.*?</\1>")
    entries = [found[0] for found in entry.finditer(reply.body)]
    random.Random(0).shuffle(entries)
    return reply.changed({}, entry.sub(lambda _: entries.pop(), reply.body))
